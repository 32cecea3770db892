import sys
import threading
from collections import deque
from typing import ClassVar

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import feedline as fl

LINES = [f"{n:01023}" for n in range(9000)]  # more than two chunks
URL = "flaky://me:hunter2@host/data"


class Flaky(MemoryFileSystem):
    """Each read or listing first calls the next of `faults`."""

    protocol = "flaky"
    faults: ClassVar = deque()

    @classmethod
    def _strip_protocol(cls, path):
        return "/flaky" + path.removeprefix("/flaky").rpartition("@host")[2].rstrip("/")

    def cat_file(self, *args, **kwargs):
        self._fail()
        return super().cat_file(*args, **kwargs)

    def ls(self, *args, **kwargs):
        self._fail()
        return super().ls(*args, **kwargs)

    def _fail(self):
        if self.faults and (error := self.faults.popleft()()):
            raise error


@pytest.fixture
def flaky(monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "2")
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    Flaky.faults.clear()
    system = Flaky()
    system.pipe_file("/data/deep/a.txt", "\n".join(LINES).encode())
    yield system
    system.rm("/data", recursive=True)


def test_passing_failures_are_retried_in_listings_and_in_mid_file(flaky):
    flaky.faults.extend([lambda: None, TimeoutError])
    pipe = fl.TextLines(URL)
    flaky.faults.extend([ConnectionError, OSError, lambda: None, ConnectionError, OSError])
    assert list(pipe) == LINES
    assert not flaky.faults


def test_a_read_that_hangs_is_given_up_and_tried_again(flaky, monkeypatch):
    pipe = fl.TextLines(URL)
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_TIMEOUT", "0.2")
    over = threading.Event()
    flaky.faults.append(lambda: over.wait() and None)
    assert list(pipe) == LINES
    over.set()


@pytest.mark.parametrize(("kind", "left"), [(ConnectionError, 1), (PermissionError, 3)])
def test_an_outage_or_a_refusal_is_never_skipped_and_shows_no_secret(
    flaky, monkeypatch, kind, left
):
    options = {"account_key": "sesame", "client_kwargs": {"secret": "mellon"}}
    monkeypatch.setitem(fsspec.config.conf, "flaky", options)
    pipe = fl.TextLines(URL)
    flaky.faults.extend([lambda: kind("hunter2, mellon, sesame at https://a/b?sig=hidden")] * 4)
    with pytest.raises(
        fl.DataError, match=rf"flaky://host/data/deep/a.txt.*{kind.__name__}"
    ) as error:
        list(fl.DataLoader(pipe, on_error="skip"))
    assert not any(
        secret in str(error.value) for secret in ["hunter2", "mellon", "sesame", "hidden"]
    )
    assert len(flaky.faults) == left


@pytest.mark.parametrize("whole", [False, True])
def test_a_file_that_is_replaced_while_it_is_read_is_an_error(flaky, whole):
    def replace():
        flaky.pipe_file("/data/deep/a.txt", "\n".join(reversed(LINES)).encode())

    pipe = fl.FileLister(f"{URL}/*/*").map(fl.ReadFile()) if whole else fl.TextLines(URL)
    flaky.faults.extend([lambda: None, replace])
    with pytest.raises(fl.DataError, match="has changed"):
        list(pipe)


def test_workers_get_a_class_and_options_that_were_set_while_the_program_ran(tmp_path, monkeypatch):
    class Folder(fsspec.AbstractFileSystem):
        protocol = "folder"

        def info(self, path):
            return {"name": path, "type": "file", "size": len(self.cat_file(path))}

        def cat_file(self, path, start=None, end=None):
            return (self.storage_options["place"] / path).read_bytes()[start:end]

    fsspec.register_implementation("folder", Folder, clobber=True)
    monkeypatch.setitem(fsspec.config.conf, "folder", {"place": tmp_path})
    (tmp_path / "a").write_bytes(b"found")
    pipe = fl.SequenceWrapper(["a"]).map(fl.ReadFile("folder://"))
    with fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1)) as loader:
        assert list(loader) == [b"found"]


@pytest.mark.parametrize("make", [fl.TextLines, fl.ReadFile])
def test_a_scheme_that_nothing_serves_is_refused(make, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot read nosuch://.*not known"):
        make("nosuch://me:hunter2@host/a")
    with pytest.raises(ValueError, match="chain of URLs"):
        make("zip://a.txt::memory://b.zip")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ValueError, match="install fsspec"):
        make("memory://a")
