import gzip
import io
import os
import tarfile

import numpy as np
import pytest

import feedline as fl
from support.files import COMPRESSORS, public, tar, tar_entry, write

pytestmark = pytest.mark.filterwarnings("ignore:.*An epoch will fail")


@pytest.fixture(params=["indexed", "stream"])
def shard(request, tmp_path):
    """Opens the bytes of a tar as a plain file, or as a compressed one."""

    def open_shard(data, **options):
        packed = data if request.param == "indexed" else gzip.compress(data)
        return fl.WebDataset(write(tmp_path / "shard.tar", packed), **options)

    return open_shard


def pairs(count):
    return [(f"{i}.{ext}", str(i).encode()) for i in range(count) for ext in ("jpg", "cls")]


def test_members_are_grouped_by_key_and_decoded_by_extension(shard):
    array = io.BytesIO()
    np.save(array, np.arange(6, dtype=">i2").reshape(2, 3).T)
    members = [
        ("./v1.0/a.JPG", b"\xff"),
        ("./v1.0/a.seg.cls", b" 7\n"),
        ("./v1.0/a.txt.gz", gzip.compress("é\n".encode())),
        ("./v1.0/a.json", b'{"k": [1]}'),
        ("./v1.0/a.npy", array.getvalue()),
    ]
    (sample,) = shard(tar(members))
    assert sample.pop("npy").tolist() == [[0, 3], [1, 4], [2, 5]]
    assert sample == {
        "__key__": "./v1.0/a",
        "jpg": b"\xff",
        "seg.cls": 7,
        "txt": "é\n",
        "json": {"k": [1]},
    }
    (raw,) = shard(tar(members[1:3]), decode=False)
    assert raw == {"__key__": "./v1.0/a", "seg.cls": b" 7\n", "txt.gz": members[2][1]}


def test_what_is_no_part_of_a_sample_is_ignored(shard):
    members = [
        tar_entry("d.x", tarfile.DIRTYPE),
        ("d.x/._a.jpg", b"fork"),
        ("d.x/a.jpg", b"1"),
        ("d.x/.DS_Store", b""),
        ("README", b""),
        ("__meta__/info.json", b"{"),
        ("d.x/a.cls", b"1"),
    ]
    assert list(shard(tar(members))) == [{"__key__": "d.x/a", "jpg": b"1", "cls": 1}]


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_foreign_names_and_hard_links(shard, dialect):
    keys = ["long/" * 40 + "a", os.fsdecode(b"caf\xe9"), "e\u0301"]
    links = [tar_entry(f"z{i}.bin", tarfile.LNKTYPE, f"{keys[i]}.bin") for i in (2, 1, 2)]
    links[2].name = "last.bin"
    data = tar(
        [*((f"{key}.bin", bytes([i])) for i, key in enumerate(keys)), *links], format=dialect
    )
    found = [(sample["__key__"], sample["bin"][0]) for sample in shard(data)]
    assert found == [*zip(keys, range(3), strict=True), ("z2", 2), ("z1", 1), ("last", 2)]


def test_joined_tars_are_read_to_the_end(shard):
    assert [sample["cls"] for sample in shard(tar(pairs(2)[:2]) + tar(pairs(2)[2:]))] == [0, 1]


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_a_compressed_tar_is_a_stream_of_the_same_samples(tmp_path, compress):
    indexed = fl.WebDataset(write(tmp_path / "a.tar", tar(pairs(700))))
    stream = fl.WebDataset(write(tmp_path / "b.tar", compress(tar(pairs(700)))))
    assert (len(indexed), indexed[-1]["cls"]) == (700, 699)
    assert list(stream) == list(indexed)
    with pytest.raises(TypeError):
        len(stream)


def test_scattered_members_are_grouped_in_an_index_and_an_error_in_a_stream(tmp_path):
    data = tar(sorted(pairs(20), key=lambda member: member[0].endswith("cls")))
    assert [len(sample) for sample in fl.WebDataset(write(tmp_path / "a.tar", data))] == [3] * 20
    with pytest.raises(fl.DataError, match=r"a\.tgz, member 0\.cls .*not adjacent"):
        next(iter(fl.WebDataset(write(tmp_path / "a.tgz", gzip.compress(data)))))
    with pytest.raises(fl.DataError, match="not adjacent"):
        list(fl.DataLoader(fl.WebDataset(tmp_path / "a.tgz"), on_error="skip"))


def test_the_zeros_of_an_unfinished_download_are_not_taken_for_padding(shard):
    data = tar(pairs(300))
    assert len(list(shard(data.ljust(2**20, b"\0")))) == 300  # tar -b 2048
    half = len(data) // 2
    for damaged in (data[:half], data[:1024] + bytes(half - 1024) + data[half:], b""):
        with pytest.raises(fl.DataError, match=r"shard\.tar.*more zeros"):
            list(shard(damaged.ljust(len(data), b"\0")))


def test_a_tar_cut_anywhere_gives_whole_samples_and_then_an_error(shard):
    data = tar(pairs(3))
    for size in range(0, 12 * 512 + 1, 256):
        pipe = shard(data[:size])
        with pytest.raises(fl.DataError, match=r"shard\.tar"):
            list(pipe)
        with fl.DataLoader(pipe, on_error="skip", max_errors=1) as loader:
            whole = max(size - 512, 0) // 2048
            assert [len(sample) for sample in loader] == [3] * whole


def test_a_damaged_tar_is_reported_when_it_is_indexed(tmp_path):
    data = bytearray(tar(pairs(3)))
    data[4096 + 1] ^= 1
    with pytest.warns(UserWarning, match=r"a\.tar, after member 1\.cls: .*byte 4096 is damaged"):
        fl.WebDataset(write(tmp_path / "a.tar", bytes(data)))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("b.cls", b"cat")], r"b\.cls .*must be an integer"),
        ([("b.json", b"{")], r"b\.json .*invalid JSON"),
        ([("b.txt", b"\xe9")], r"b\.txt .*not UTF-8"),
        ([("b.jpg", b""), ("b.jpg", b"")], r"b\.jpg .*second member"),
        ([("b.jpg", bytes(101)), ("b.cls", b"1")], r"b\.jpg .*max_record_bytes"),
        ([("b.bin.gz", gzip.compress(bytes(101)))], r"b\.bin\.gz .*max_record_bytes"),
        ([tar_entry("b.jpg", tarfile.SYMTYPE, "/data/b.jpg")], r"b\.jpg .*symbolic link"),
        ([tar_entry("b.jpg", tarfile.LNKTYPE, "gone.jpg")], r"b\.jpg .*hard link"),
    ],
)
def test_a_bad_member_spoils_only_its_sample(shard, members, message):
    pipe = shard(tar([("a.cls", b"1"), *members, ("c.cls", b"3")]), max_record_bytes=100)
    with pytest.raises(fl.DataError, match=rf"shard\.tar, member {message}"):
        list(pipe)
    assert [sample["cls"] for sample in fl.DataLoader(pipe, on_error="skip")] == [1, 3]


@pytest.mark.parametrize("value", ["a café", b"raw", "", [["a", "bc"], ["", "d"]], [b"x", b"yz"]])
def test_an_npy_member_of_strings_is_what_was_saved(shard, value):
    array = io.BytesIO()
    np.save(array, np.array(value, order="F"))
    assert list(shard(tar([("a.npy", array.getvalue())]))) == [{"__key__": "a", "npy": value}]


def test_a_later_stage_names_the_member(shard):
    with pytest.raises(ZeroDivisionError) as raised:
        list(shard(tar(pairs(3))).map(lambda label: 1 / (label - 2), input_col="cls"))
    assert "shard.tar, member 2.cls" in raised.value.__notes__[0]


def test_a_member_beyond_4_gib_is_found(tmp_path):
    hole = tarfile.TarInfo("filler")
    hole.size = 9 << 30
    with (tmp_path / "big.tar").open("wb") as out:
        out.write(hole.tobuf(tarfile.GNU_FORMAT))
        out.seek(hole.size, os.SEEK_CUR)
        out.write(tar(pairs(2)))
    assert [sample["cls"] for sample in fl.WebDataset(tmp_path / "big.tar")] == [0, 1]


def test_every_public_tar_reads_as_tarfile_reads_it():
    paths = [*public("tar").rglob("*.tar*"), *public("webdataset").iterdir()]
    assert len(paths) == 27
    for path in paths:
        expected = {}
        with tarfile.open(path) as archive:
            for member in archive:
                if (member.isfile() or member.islnk()) and "." in member.name.split("/")[-1]:
                    expected[member.name] = archive.extractfile(member).read()
        found = {
            f"{sample['__key__']}.{extension}": contents
            for sample in fl.WebDataset(path, decode=False)
            for extension, contents in sample.items()
            if extension != "__key__"
        }
        assert found == expected, path.name
