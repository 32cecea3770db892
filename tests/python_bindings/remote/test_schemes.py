"""What holds for every scheme that has folders."""

import io
import json
import pickle
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.files import example, json_lines, tar, tfrecords, zipped
from support.stores import Gcs, Hub


@pytest.fixture(params=["hf", "gs", "memory"])
def upload(request, server, other_server, monkeypatch):
    """A function that stores files, and returns their folder's URL."""
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    folder = f"memory://{uuid.uuid4().hex}"
    store = {"hf": lambda: Hub(server, other_server), "gs": lambda: Gcs(server)}
    store = store.get(request.param, lambda: None)()
    stored = {}

    def upload(files):
        stored.update(files)
        if request.param == "hf":
            store.commit(dict(stored))
            return "hf://datasets/acme/corpus"
        for name, data in files.items():
            if store:
                store.put(name, data)
            else:
                fsspec.filesystem("memory").pipe_file(f"{folder}/{name}", data)
        return "gs://data" if store else folder

    return upload


def test_names_folders_globs_and_braces_find_their_files(upload):
    names = ["a=1&é%.txt", "b0.txt", "b1.txt", "deep/c.txt", "deep/er/d.txt"]
    files = {f"set +1/{name}": name.encode() for name in names}
    root = upload(files | {"set +1/empty.txt": b"", "set +10/other.txt": b"other"})
    for pattern, expected in {
        "": names,
        "/": names,
        "/a=1&é%.txt": names[:1],
        "/b?.txt": names[1:3],
        "/b{1,0}.txt": ["b1.txt", "b0.txt"],
        "/*/c.txt": names[3:4],
        "/**/[cd].txt": names[3:],
    }.items():
        assert list(fl.TextLines(f"{root}/set +1{pattern}")) == expected, pattern
    assert len(fl.FileLister(root, recursive=True)) == 7
    for missing in ["nothing", "set +1/no*.txt", "set", "no/such/*/a.txt"]:
        with pytest.raises(ValueError, match=f"no file.*{root}/"):
            fl.TextLines(f"{root}/{missing}")


def test_every_source_reads_them(upload):
    array, table, arrow = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pa.feather.write_feather(pa.table({"n": [1]}), arrow, "uncompressed")
    np.save(array, np.arange(6).reshape(3, 2))
    pq.write_table(pa.table({"n": [1, 2, 3]}), table, row_group_size=1)
    root = upload(
        {
            "a.jsonl": json_lines([{"n": 1}]),
            "a.json": b"[1, 2]",
            "a.arrow": arrow.getvalue(),
            "a.csv": b"n\n1\n",
            "a.tar": tar([("k.txt", b"text")]),
            "a.tfrecord": tfrecords([example(1)]),
            "a.npy": array.getvalue(),
            "a.bin": np.arange(8, dtype=np.uint16).tobytes(),
            "a.parquet": table.getvalue(),
            "photos/cat/1.jpg": b"cat",
            "photos/dog/1.jpg": b"dog",
            "photos.zip": zipped([("cat/1.jpg", b"zipped")]),
        }
    )
    assert list(fl.JsonLines(f"{root}/a.jsonl")) == [{"n": 1}]
    assert list(fl.Json(f"{root}/a.json")) == [1, 2]
    assert fl.Arrow(f"{root}/a.arrow")[0] == {"n": 1}
    assert list(fl.Csv(f"{root}/a.csv")) == [{"n": "1"}]
    assert [sample["__key__"] for sample in fl.WebDataset(f"{root}/a.tar")] == ["k"]
    assert len(list(fl.TFRecord(f"{root}/a.tfrecord"))) == 1
    assert fl.Npy(f"{root}/a.npy")[2].tolist() == [4, 5]
    assert fl.TokenFile(f"{root}/a.bin", "uint16", 4)[1].tolist() == [4, 5, 6, 7]
    assert [row["n"] for row in fl.Parquet(f"{root}/a.parquet")] == [1, 2, 3]
    assert [sample["image"] for sample in fl.ImageFolder(f"{root}/photos")] == [b"cat", b"dog"]
    assert fl.ImageFolder(f"{root}/photos.zip")[0]["image"] == b"zipped"
    assert list(fl.FileLister(f"{root}/photos/*/*").map(fl.ReadFile())) == [b"cat", b"dog"]


def test_read_file_takes_them_as_a_root_or_whole(upload):
    large = bytes(range(256)) * 20_000
    root = upload({"train/a b#.jpg": large, "train/empty": b"", "secret": b"no"})
    read = fl.ReadFile(f"{root}/train")
    assert read("a b#.jpg") == large
    assert read("empty") == b""
    assert fl.ReadFile()(f"{root}/secret") == b"no"
    with pytest.raises(fl.DataError, match="leaves the root"):
        read("../secret")
    pipe = fl.IterableWrapper(["gone", "empty"]).map(read)
    assert list(fl.DataLoader(pipe, on_error="skip")) == [b""]


def test_a_state_resumes_until_the_data_changes(upload):
    def load():
        return fl.DataLoader(fl.TextLines(f"{root}/*.txt").batch(2))

    root = upload({"a.txt": b"1\n2\n3\n4\n5\n6\n"})
    loader = load()
    assert next(iter(loader)) == ["1", "2"]
    state = json.loads(json.dumps(loader.state_dict()))
    upload({"README.md": b"Another file does not matter."})
    resumed = load()
    resumed.load_state_dict(state)
    assert list(resumed) == [["3", "4"], ["5", "6"]]
    upload({"a.txt": b"6\n5\n4\n3\n2\n1\n"})
    with pytest.raises(fl.StateError):
        load().load_state_dict(state)


def test_the_cache_keeps_each_version(upload, monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_CACHE", str(tmp_path / "cache"))
    root = upload({"a.txt": b"old\n"})
    assert list(fl.TextLines(f"{root}/a.txt")) == ["old"]
    (entry,) = (tmp_path / "cache").glob("feedline-*")
    entry.write_bytes(b"hit\n")
    assert list(fl.TextLines(f"{root}/a.txt")) == ["hit"]
    upload({"a.txt": b"new\n"})
    assert list(fl.TextLines(f"{root}/a.txt")) == ["new"]


def test_a_copy_has_the_same_files_without_asking_again(upload, server):
    root = upload({"a.txt": b"a\n"})
    pipe = fl.TextLines(f"{root}/*.txt")
    upload({"b.txt": b"b\n"})
    server.seen.clear()
    copy = pickle.loads(pickle.dumps(pipe))
    assert server.seen == []
    assert list(copy) == ["a"]
    assert list(fl.TextLines(f"{root}/*.txt")) == ["a", "b"]
