"""ReadFile on local files. remote/test_read_file.py has servers."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline import vision as v
from support.files import write, zipped
from support.loaders import SERVICES

FILES = {"a.bin": b"first", "deep/b [1].bin": b"second", "empty": b""}


@pytest.fixture(params=["train", "train.zip", "all.zip/train/"])
def root(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    everything = {f"train/{name}": data for name, data in FILES.items()}
    everything |= {"secret": b"x", "train2/secret": b"x"}
    for name, data in everything.items():
        write(Path(name), data)
    write(Path("train.zip"), zipped(FILES.items()))
    write(Path("all.zip"), zipped(everything.items()))
    return request.param


@pytest.mark.parametrize("service", ["threads", "workers"])
def test_a_column_of_paths_becomes_bytes_also_from_another_working_folder(root, service):
    rows = fl.IterableWrapper([{"path": name} for name in FILES])
    pipe = rows.map(fl.ReadFile(root), "path", "data").map(dict)
    os.chdir("train2")
    with fl.DataLoader(pipe, reading_service=SERVICES[service]()) as loader:
        assert {row["path"]: row["data"] for row in loader} == FILES


def test_it_takes_every_kind_of_path_and_pickles(root):
    read = pickle.loads(pickle.dumps(fl.ReadFile(Path(root))))
    paths = ["a.bin", b"a.bin", Path("a.bin"), np.str_("a.bin"), "./deep/../a.bin"]
    assert [read(path) for path in paths] == [b"first"] * 5
    assert list(fl.SequenceWrapper(paths).map(read)) == [b"first"] * 5


def test_a_path_cannot_leave_the_root(root, tmp_path):
    outside = ["../secret", "deep/../../secret", "../train2/secret", "..", tmp_path / "secret"]
    for path in [*outside, f"file://{tmp_path}/secret"]:
        with pytest.raises(fl.DataError, match="leaves the root"):
            fl.ReadFile(root)(path)


def test_links_are_followed_only_inside_the_root(tmp_path):
    write(tmp_path / "root/disk/a", b"linked")
    write(tmp_path / "root2/secret", b"x")
    links = {"set": tmp_path / "root/disk", "b": "disk/a", "out": "../root2", "c": "out/secret"}
    for name, target in {**links, "broken": "nowhere"}.items():
        (tmp_path / "root" / name).symlink_to(target)
    (tmp_path / "alias").symlink_to("root")
    for read in (fl.ReadFile(tmp_path / "root"), fl.ReadFile(f"{tmp_path}/alias/")):
        assert read("set/a") == read("b") == b"linked"
        for path in ("out/secret", "c"):
            with pytest.raises(fl.DataError, match="leaves the root, through a symbolic link"):
                read(path)
        for path in ("out/../root2/secret", "broken"):
            with pytest.raises(fl.DataError, match="no such file"):
                read(path)
    assert fl.ReadFile()(tmp_path / "root/c") == b"x"


def test_without_a_root_it_reads_any_path(tmp_path):
    write(tmp_path / "a", b"first")
    assert list(fl.FileLister(tmp_path).map(fl.ReadFile())) == [b"first"]


def test_a_bad_path_spoils_only_its_sample(root):
    os.mkfifo("train/fifo")
    paths = ["gone", "a.bin", "deep", "", None, "a.bin\0", "fifo", "deep/b [1].bin"]
    pipe = fl.SequenceWrapper(paths).map(fl.ReadFile(root, max_record_bytes=5))
    loader = fl.DataLoader(pipe, on_error="skip")
    assert list(loader) == [b"first"]
    assert loader.stats().skipped == 7


def test_errors_name_the_row_and_the_file_in_whichever_column_it_is(root):
    write(Path("rows.csv"), "path,label\na.bin,cat\ngone.jpg,dog\n")
    pipe = fl.Csv("rows.csv").map(fl.ReadFile(root), "path", "image")
    with pytest.raises(fl.DataError, match=r"rows.csv, line 3 .*train.*gone.jpg: .*no such"):
        list(pipe)
    with pytest.raises(fl.DataError, match=r"rows.csv, line 2 .*train.*a.bin: expected a JPEG"):
        list(pipe.map(v.Decode(), "image"))


def test_wrong_arguments_are_refused(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        fl.ReadFile(tmp_path / "gone")
    with pytest.raises(ValueError, match="another kind of file"):
        fl.ReadFile(write(tmp_path / "a.txt", "text"))
    with pytest.raises(TypeError, match="input_col"):
        fl.ReadFile()({"path": "a"})
