"""TextLines and JsonLines, and the compression that every stream of files shares."""

import gzip
import json
import math
import random
import struct

import pytest
import zstandard

import feedline as fl
from support.files import COMPRESSORS, json_lines, tar, write

LINES = ["première", "second line ", "三 🙂"]
TEXT = "\n".join(LINES) + "\n"


def noise(count):
    """Lines that compress little, so that they span several of the reader's chunks."""
    rng = random.Random(0)
    return [f"{i} {rng.randbytes(100).hex()}" for i in range(count)]


@pytest.mark.parametrize(
    "contents",
    [
        TEXT.encode(),
        TEXT.rstrip("\n").encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\r\n").encode(),
        ("\n" + TEXT.replace("\n", "\n \t\n") + "\x1a").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-32"),
        gzip.compress(TEXT.encode("utf-16")),
    ],
)
def test_text_reads_alike_however_it_was_saved(tmp_path, contents):
    assert list(fl.TextLines(write(tmp_path / "my café" / "a b.txt", contents))) == LINES


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["1\n", "1\n2\n3\n4\n5\n", "Łukasz,Kraków\n"])
def test_utf16_without_a_mark_is_recognised(tmp_path, text, encoding):
    assert list(fl.TextLines(write(tmp_path / "a", text.encode(encoding)))) == text.split()


@pytest.mark.parametrize("line", ["+/v8 is not UTF-7", "a\0b"])
def test_utf8_is_not_taken_for_another_encoding(tmp_path, line):
    assert list(fl.TextLines(write(tmp_path / "a", f"{line}\n".encode()))) == [line]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(
    "text",
    [
        "Здравствуйте\n" * 2,
        "你好\n",
        "上海是中国最大的城市之一\n",
        "ਸਤਿਸ੍ਰੀਅਕਾਲ\n",
        "Здравствуйте,друзья",
        "Здравствуйте " * 900,
    ],
)
def test_wide_text_without_a_mark_is_never_read_as_utf8(tmp_path, text, encoding):
    path = write(tmp_path / "a", text.encode(encoding))
    with pytest.raises(fl.DataError, match=r"NUL bytes.*UTF-16.*encoding="):
        list(fl.TextLines(path))
    assert list(fl.TextLines(path, encoding=encoding)) == text.splitlines()


def test_a_stray_nul_byte_at_the_end_of_a_line_is_kept(tmp_path):
    lines = ["première ligne", "from a fixed-width export\0", "third"]
    assert list(fl.TextLines(write(tmp_path / "a", "\n".join(lines)))) == lines


def test_nul_bytes_stay_in_declared_utf8_and_a_hole_spoils_only_its_line(tmp_path):
    assert list(fl.TextLines(write(tmp_path / "a", "a\0\nb\n"), encoding="utf-8")) == ["a\0", "b"]
    holed = fl.JsonLines(write(tmp_path / "b", "123456789\n" * 9 + "\0" * 512 + "\n2\n"))
    assert list(fl.DataLoader(holed, on_error="skip")) == [123456789] * 9 + [2]


def test_blank_lines_can_be_kept(tmp_path):
    path = write(tmp_path / "a", "a\n\n \r\nb\n")
    assert list(fl.TextLines(path, keep_blank_lines=True)) == ["a", "", " ", "b"]


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "mac_roman", "iso8859_15"])
def test_a_legacy_encoding_must_be_named(tmp_path, encoding):
    path = write(tmp_path / "old.txt", "plain\ncafé\n".encode(encoding))
    with pytest.raises(fl.DataError, match=r"old\.txt, line 2 .*not UTF-8.*encoding="):
        list(fl.TextLines(path))
    assert list(fl.TextLines(path, encoding=encoding)) == ["plain", "café"]


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("cp949", "똠방 C:\\"),
        ("shift_jis", "表 C:\\~"),
        ("euc_jp", "1〜2"),
        ("cp437", "5 µm"),
        ("cp874", "ก…"),
        ("iso8859_16", "șț"),
    ],
)
def test_an_encoding_means_what_it_does_in_python(tmp_path, encoding, line):
    path = write(tmp_path / "a.txt", f"{line}\n\x1a".encode(encoding))
    assert list(fl.TextLines(path, encoding=encoding)) == [line]


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compression_is_recognised_by_its_bytes_and_read_past_the_first_frame(tmp_path, compress):
    lines = noise(3000)
    data = "\n".join(lines).encode()
    frames = [data[:7], b"", data[7:300_000], data[300_000:]]
    assert list(fl.TextLines(write(tmp_path / "a.txt", b"".join(map(compress, frames))))) == lines


def test_thousands_of_small_gzip_members_with_names(tmp_path):
    lines = noise(5000)
    with (tmp_path / "a").open("wb") as out:
        for line in lines:
            with gzip.GzipFile("n" * 200, "wb", fileobj=out) as member:
                member.write(line.encode() + b"\n")
    assert list(fl.TextLines(tmp_path / "a")) == lines


def test_zstd_with_skippable_frames_and_a_long_window(tmp_path):
    parameters = zstandard.ZstdCompressionParameters(window_log=31)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    frame = packer.compress(TEXT.encode()) + packer.flush()
    assert zstandard.get_frame_parameters(frame).window_size == 2**31
    skippable = struct.pack("<II", 0x184D2A53, 3) + b"abc"
    assert list(fl.TextLines(write(tmp_path / "a", skippable + frame + skippable))) == LINES


def test_text_that_starts_like_bzip2_is_text(tmp_path):
    assert list(fl.TextLines(write(tmp_path / "a", "BZh9 is a word\n"))) == ["BZh9 is a word"]


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_a_compressed_file_cut_anywhere_is_an_error(tmp_path, compress):
    data = compress(TEXT.encode())
    for size in range(len(data)):
        with pytest.raises(fl.DataError, match=r"cut\.gz, line \d"):
            list(fl.TextLines(write(tmp_path / "cut.gz", data[:size])))


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_damage_inside_a_compressed_file_is_an_error(tmp_path, compress):
    data = bytearray(compress("\n".join(noise(100)).encode()))
    data[len(data) // 2] ^= 0x01
    with pytest.raises(fl.DataError, match="bad"):
        list(fl.TextLines(write(tmp_path / "bad", bytes(data))))


def test_a_line_over_the_limit_is_one_bad_sample(tmp_path):
    path = write(tmp_path / "a", "short\n" + "x" * 900_000 + "\nlast\n")
    assert [len(line) for line in fl.TextLines(path, max_record_bytes=900_000)] == [5, 900_000, 4]
    for limit in (1000, 899_999):
        pipe = fl.TextLines(path, max_record_bytes=limit)
        with pytest.raises(fl.DataError, match=r"line 2 .*max_record_bytes"):
            list(pipe)
        assert list(fl.DataLoader(pipe, on_error="skip")) == ["short", "last"]


def test_json_values_are_what_python_reads(tmp_path):
    values = [
        {"a": [1, -2.5, None, True, "é\n\0🙂"], "b": {}},
        [2**63 - 1, 2**63, 2**64, -(10**30), math.inf, -math.inf, 'NaN \\" 1' + "0" * 30],
        {str(i): i for i in range(500)},
        "text",
        None,
    ]
    assert list(fl.JsonLines(write(tmp_path / "a", json_lines(values)))) == values
    (row,) = fl.JsonLines(write(tmp_path / "b", '{"x": NaN, "y": 1, "y": 2}'))
    assert math.isnan(row["x"])
    assert row["y"] == 2


def test_long_integers_pass_through_workers(tmp_path):
    pipe = fl.JsonLines(write(tmp_path / "a", json_lines([2**70]))).map(lambda n: n + 1)
    with fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1)) as loader:
        assert list(loader) == [2**70 + 1]


def test_columns_are_picked_and_required(tmp_path):
    path = write(tmp_path / "a.jsonl", json_lines([{"a": 1, "b": 2, "c": 3}, {"a": 4, "c": 5}]))
    assert list(fl.JsonLines(path, columns=["c", "a"])) == [{"c": 3, "a": 1}, {"c": 5, "a": 4}]
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 2 .*no field 'b'"):
        list(fl.JsonLines(path, columns=["b"]))


def test_bad_json_arrives_in_sequence_with_its_line(tmp_path):
    rows = iter(fl.JsonLines(write(tmp_path / "a.jsonl", '1\n\n2\n{"cut": ')))
    assert [next(rows), next(rows)] == [1, 2]
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 4 \(stage JsonLines, rank 0\)"):
        next(rows)


def test_an_indented_array_is_told_apart_from_json_lines(tmp_path):
    with pytest.raises(fl.DataError, match="each line must hold one whole value"):
        list(fl.JsonLines(write(tmp_path / "a.json", json.dumps([{"a": 1}], indent=2))))


@pytest.mark.parametrize("core", ["", "1"])
def test_json_depth_is_limited(tmp_path, core):
    def count(depth, **options):
        path = write(tmp_path / "deep", "[" * depth + core + "]" * depth)
        return len(list(fl.JsonLines(path, **options)))

    assert count(1024) == 1
    assert count(10_000, max_depth=10_000) == 1
    for depth in (1025, 1_000_000):
        with pytest.raises(fl.DataError, match="max_depth"):
            count(depth)


def test_bad_arguments_are_refused_when_the_pipe_is_built(tmp_path):
    path = write(tmp_path / "a", "1")
    for options in [{"encoding": "elvish"}, {"max_record_bytes": -1}, {"columns": ["a", "a"]}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            fl.JsonLines(path, **options)
    with pytest.raises(TypeError, match="columns"):
        fl.JsonLines(path, columns="text")
    with pytest.raises(TypeError, match="path"):
        fl.JsonLines(3)
    with pytest.raises(ValueError, match=r"no file matches .*\*\.jsonl"):
        fl.JsonLines(tmp_path / "*.jsonl")


@pytest.mark.parametrize("source", [fl.TextLines, fl.JsonLines, fl.Csv])
def test_a_tar_is_not_taken_for_the_text_in_it(tmp_path, source):
    path = write(tmp_path / "a.tar.gz", gzip.compress(tar([("a.txt", b"1\n2\n")])))
    with pytest.raises(fl.DataError, match="this is a tar archive"):
        list(source(path))


def test_parts_that_lose_to_a_schema_beside_them_are_named(tmp_path):
    write(tmp_path / "part-00000", "1\n")
    assert list(fl.JsonLines(tmp_path)) == [1]
    write(tmp_path / "schema.json", "{}")
    with pytest.warns(UserWarning, match="part-00000 is not read"):
        fl.JsonLines(tmp_path)
