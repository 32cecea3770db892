"""Zips, as ImageFolder and ReadFile read them."""

import io
import random
import stat
import struct
import zipfile

import pytest

import feedline as fl
from feedline import vision as v
from feedline._cli.datasets import open_dataset
from support.files import write, zipped
from support.loaders import SERVICES

NOISE = random.Random(0).randbytes(70_000)
IMAGES = {
    "dog/b.jpg": NOISE,
    "dog/old/a.PNG": b"old" * 999,
    "dog/z.jpg": b"",
    "cat/é 1.bmp": b"cat",
    "cat-like/1.jpg": b"lynx",
}
CLUTTER = {
    "cat/notes.txt": b"x",
    "cat/.hidden.jpg": b"x",
    "__MACOSX/cat/._1.jpg": b"x",
    "a.jpg": b"x",
}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize(("inside", "named"), [("", ""), ("x/photos/", ""), ("train/", "/train")])
def test_a_zip_gives_what_its_folder_gives_and_takes_its_states(tmp_path, method, inside, named):
    for name, data in (IMAGES | CLUTTER).items():
        write(tmp_path / "photos" / name, data)
    (tmp_path / "photos/empty").mkdir()
    members = {inside + name: data for name, data in (IMAGES | CLUTTER | {"empty/": b""}).items()}
    members |= {"README": b"x", "__MACOSX/x/._a.jpg": b""} | (
        {"val/cat/1.jpg": b"x"} if named else {}
    )
    path = write(tmp_path / "photos.zip", zipped(members.items(), method))

    folder, archive = fl.ImageFolder(tmp_path / "photos"), fl.ImageFolder(f"{path}{named}")
    assert archive.classes == folder.classes == ["cat", "cat-like", "dog", "empty"]
    assert archive.labels == folder.labels
    assert list(archive) == list(folder) == list(open_dataset(f"{path}{named}", None, "", 0))
    fl.DataLoader(archive).load_state_dict(fl.DataLoader(folder).state_dict())


def test_a_zip_of_one_class_is_not_taken_for_a_folder_of_classes(tmp_path):
    names = ["cat/1.jpg", "cat/2.jpg", "cat/old/3.jpg"]
    pipe = fl.ImageFolder(write(tmp_path / "a.zip", zipped((name, b"x") for name in names)))
    assert [sample["key"] for sample in pipe] == names


@pytest.mark.parametrize("service", ["threads", "workers"])
def test_threads_and_workers_read_one_zip(tmp_path, service):
    members = [(f"{n % 3}/{n}.jpg", NOISE[n : 2 * n]) for n in range(200)]
    pipe = fl.ImageFolder(write(tmp_path / "no suffix", zipped(members))).map(bytes, "image")
    with fl.DataLoader(pipe, reading_service=SERVICES[service]()) as loader:
        assert {sample["key"]: sample["image"] for sample in loader} == dict(members)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_habits_of_other_writers(tmp_path):
    class Unseekable(io.BytesIO):
        """Sizes then follow the data."""

        def seek(self, *_):
            raise OSError

    windows, padded = zipfile.ZipInfo("a\\b.bin"), zipfile.ZipInfo("padded")
    windows.create_system = 0
    padded.extra = struct.pack("<HH", 0xCAFE, 900) + bytes(900)
    out = Unseekable()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("twice", b"first")
        for name in (windows, padded, "./dotted", "twice"):
            archive.writestr(name, NOISE)
        with archive.open("wide", "w", force_zip64=True) as member:
            member.write(NOISE)
    read = fl.ReadFile(write(tmp_path / "a.zip", out.getvalue()))
    assert [read(name) for name in ("a/b.bin", "padded", "dotted", "twice", "wide")] == [NOISE] * 5


def test_offsets_beyond_4_gib(tmp_path):
    with (tmp_path / "a.zip").open("wb") as file:
        file.seek(5 << 30)  # a hole, which takes no room
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("far", NOISE)
    assert fl.ReadFile(tmp_path / "a.zip")("far") == NOISE


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_changed_byte_gives_other_contents(tmp_path, method):
    data = b"contents " * 9
    whole = zipped([("a", data)], method)
    refused = 0
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 0x55
        try:
            assert fl.ReadFile(write(tmp_path / f"{place}.zip", bytes(changed)))("a") == data
        except fl.DataError:
            refused += 1
    assert refused > 30


def test_errors_name_the_zip_and_the_member(tmp_path):
    whole = zipped([("cat/1.jpg", b"no image"), ("cat/2.jpg", NOISE)], zipfile.ZIP_STORED)
    path = write(tmp_path / "a.zip", whole.replace(NOISE[:9], bytes(9)))
    with pytest.raises(fl.DataError, match=r"a.zip, member cat/2.jpg .*damaged"):
        list(fl.ImageFolder(path))
    with pytest.raises(fl.DataError, match=r"a.zip, member cat/1.jpg \(stage Decode"):
        fl.ImageFolder(path).map(v.Decode(), "image")[0]
    with pytest.raises(fl.DataError, match=r"cat/2.jpg .*max_record_bytes"):
        fl.ImageFolder(path, max_record_bytes=1000)[1]
    with pytest.raises(ValueError, match=r"a.zip has no folder dog/"):
        fl.ImageFolder(path / "dog")
    with pytest.raises(fl.DataError, match=r"cut.zip: the zip is cut or damaged"):
        fl.ImageFolder(write(tmp_path / "cut.zip", whole[:-30]))


def test_members_that_cannot_be_read_say_why(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    with pytest.raises(fl.DataError, match="symbolic link"):
        fl.ReadFile(write(tmp_path / "a.zip", zipped([(link, b"target")])))("link")
    with pytest.raises(fl.DataError, match="method 14"):
        fl.ReadFile(write(tmp_path / "b.zip", zipped([("a", b"x")], zipfile.ZIP_LZMA)))("a")
    locked = bytearray(zipped([("a", b"x" * 20)], zipfile.ZIP_STORED))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(fl.DataError, match="encrypted"):
        fl.ReadFile(write(tmp_path / "c.zip", bytes(locked)))("a")


def test_a_zip_that_changes_is_an_error_and_is_indexed_again(tmp_path):
    path = write(tmp_path / "a.zip", zipped([("cat/1.jpg", b"old")]))
    pipe = fl.ImageFolder(path)
    write(path, zipped([("dog/1.jpg", b"newer")]))
    with pytest.raises(fl.DataError, match="has changed"):
        pipe[0]
    assert fl.ImageFolder(path)[0] == {"image": b"newer", "label": 0, "key": "dog/1.jpg"}
