"""Files and states are only ever data, and a loader opens nothing to other users."""

import io
import os
import pickle
import stat
import tarfile
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.files import COMPRESSORS, tar, tar_entry, write
from support.web_server import Fault, WebServer


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def trap(tmp_path):
    trap = Trap(tmp_path / "sprung")
    pickle.loads(pickle.dumps(trap))
    trap.path.rmdir()
    yield trap
    assert not trap.path.exists()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A folder so deep that names with a few ".." would still land inside the test's own."""
    folder = tmp_path / "a" / "b" / "c" / "cache"
    folder.mkdir(parents=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_CACHE", str(folder / "downloads"))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    with WebServer() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def test_an_array_of_objects_is_refused(trap, tmp_path):
    file = io.BytesIO()
    np.save(file, np.array([trap]), allow_pickle=True)
    with pytest.raises(fl.DataError, match="only numbers"):
        list(fl.Npy(write(tmp_path / "a.npy", file.getvalue())))
    with pytest.raises(fl.DataError, match="only numbers"):
        list(fl.WebDataset(write(tmp_path / "a.tar", tar([("a.npy", file.getvalue())]))))


@pytest.mark.parametrize("workers", [0, 1])
def test_pickles_in_a_tar_stay_bytes(trap, tmp_path, workers):
    members = dict.fromkeys(["pyd", "pkl", "pickle", "pth", "pt", "npz"], pickle.dumps(trap))
    path = write(tmp_path / "a.tar", tar((f"a.{name}", data) for name, data in members.items()))
    service = fl.MultiProcessingReadingService(workers)
    with fl.DataLoader(fl.WebDataset(path), reading_service=service) as loader:
        assert list(loader) == [{"__key__": "a", **members}]


def test_a_pickled_type_in_a_parquet_file_is_not_loaded(trap, tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    extension = {
        "ARROW:extension:name": "arrow.py_extension_type",
        "ARROW:extension:metadata": pickle.dumps(trap, protocol=0),
    }
    schema = pyarrow.schema([pyarrow.field("x", pyarrow.int64(), metadata=extension)])
    parquet.write_table(pyarrow.table([[7]], schema=schema), tmp_path / "a.parquet")
    assert list(fl.Parquet(tmp_path / "a.parquet")) == [{"x": 7}]


def test_a_pickle_in_any_place_of_a_state_is_not_loaded(trap):
    loader = fl.DataLoader(fl.Range(9).filter(bool).shuffle(buffer_size=2))
    next(iter(loader))
    state, code = loader.state_dict(), pickle.dumps(trap)
    for damaged in [code, *({**state, name: code} for name in state)]:
        with pytest.raises((fl.StateError, TypeError)):
            loader.load_state_dict(damaged)


def test_a_pickle_in_place_of_a_saved_index_is_replaced(trap, tmp_path, cache):
    path = write(tmp_path / "a.tar", tar([("a.cls", b"1")]))
    expected = list(fl.WebDataset(path))
    [index] = files_in(cache)
    index.write_bytes(pickle.dumps(trap))
    assert list(fl.WebDataset(path)) == expected


@pytest.mark.parametrize("kind", ["plain", "compressed", "remote"])
def test_no_name_in_a_tar_becomes_a_file(kind, tmp_path, cache, server):
    names = ["../../up", f"{tmp_path}/absolute", "link/through"]
    link = tar_entry("link", tarfile.SYMTYPE, str(tmp_path))
    data = tar([link, *((f"{name}.txt", b"x") for name in names)])
    path = write(tmp_path / "a.tar", COMPRESSORS["gzip"](data) if kind == "compressed" else data)
    pipe = fl.WebDataset(server.put("a.tar", data) if kind == "remote" else path)
    assert [sample["__key__"] for sample in pipe] == names
    assert [file for file in files_in(tmp_path) if cache not in file.parents] == [path]
    assert not [file for file in files_in(cache) if file.suffix == ".txt"]


def test_no_key_in_a_listing_becomes_a_file(tmp_path, cache, server):
    keys = ["set/../../../up.txt", f"set/{tmp_path}/absolute.txt"]
    for key in keys:
        server.put(f"bucket/{key}", b"line\n")
    etag = server.files[f"/bucket/{keys[0]}"][1]
    entries = "".join(
        f"<Contents><Key>{key}</Key><Size>5</Size><ETag>{etag}</ETag></Contents>" for key in keys
    )
    listing = Fault(status=200, body=f"<ListBucketResult>{entries}</ListBucketResult>".encode())
    server.faults.extend([listing, listing])
    paths = list(fl.FileLister("s3://bucket/set/", recursive=True))
    assert list(fl.TextLines([f"s3://bucket/{key}" for key in keys])) == ["line", "line"]
    assert all(path.startswith("s3://bucket/set/") for path in paths)
    stored = [file for file in files_in(tmp_path) if file.name != ".lock"]
    assert [file.parent for file in stored] == [cache / "downloads"] * 2
    assert all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in stored)


def open_things(pid):
    targets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        if int(descriptor.name) > 2 and descriptor.exists():
            targets.add(str(descriptor.readlink()))
    return targets


def test_workers_have_no_port_and_no_path():
    before = open_things("self")
    pipe = fl.Range(8).map(lambda _: (os.getpid(), os.getppid(), bytes(10_000)))
    with fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(2)) as loader:
        pids = {pid for worker, helper, _ in loader for pid in (worker, helper)}
        things = (open_things("self") - before).union(*map(open_things, pids))
        unix = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    # An eighth field is an address, and the state 03 is "connected".
    pairs = {f"socket:[{fields[6]}]" for fields in unix if len(fields) == 7 and fields[5] == "03"}
    assert len(things & pairs) >= 4
    assert all(thing.startswith(("anon_inode:", "/memfd:")) for thing in things - pairs), things
