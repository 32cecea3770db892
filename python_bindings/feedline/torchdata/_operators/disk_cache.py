"""`on_disk_cache` and `end_caching`, which run what is between them only for missing files."""

import contextlib
import fcntl
import inspect
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.datapipes.utils.common import StreamWrapper

from feedline.torchdata._engine import graph
from feedline.torchdata._operators.base import Function, Source, Stage, checked_function, functional
from feedline.torchdata._operators.storage import check_digest, checked_hash_type, digest_of

#: Names the files that were made for an item, unless that is just the item's own file. torchdata
#: writes the same, so its caches stay valid.
_LIST_SUFFIX = ".torchdata_list"
_POLL_SECONDS = 0.02


@functional("on_disk_cache")
class OnDiskCacheHolderIterDataPipe(Stage):
    """Starts the datapipes that `end_caching` runs for an item unless `filepath_fn(item)` exists.

    A file is made again if its hash is not `hash_dict[path]`, or `extra_check_fn(path)` is False.
    """

    def __init__(
        self,
        source_datapipe: Source,
        filepath_fn: Function | None = None,
        hash_dict: dict[str, str] | None = None,
        hash_type: str = "sha256",
        extra_check_fn: Function | None = None,
    ) -> None:
        if inspect.isgeneratorfunction(filepath_fn):
            raise AssertionError("filepath_fn must return one path, and cannot be a generator")
        super().__init__(source_datapipe)
        self.filepath_fn = os.fspath if filepath_fn is None else checked_function(filepath_fn)
        self.hash_dict = hash_dict
        self.hash_type = hash_type if hash_dict is None else checked_hash_type(hash_type)
        self.extra_check_fn = extra_check_fn

    def __iter__(self) -> NoReturn:
        raise RuntimeError("Please call `end_caching()` before iteration.")

    def __add__(self, other_datapipe: Any) -> NoReturn:
        raise RuntimeError("`OnDiskCacheHolder` doesn't support add operation")


@dataclass
class _Section:
    """The datapipes from `start` to `end`, where a search of the graph does not find them."""

    start: OnDiskCacheHolderIterDataPipe
    end: Source


@functional("end_caching")
class EndOnDiskCacheHolderIterDataPipe(Stage):
    """Saves each `(name, data)` to `filepath_fn(name)`, and yields the paths, saved now or before.

    The data is a stream or a series of chunks, or with `skip_read` what is to be written.
    `same_filepath_fn` takes the function of `on_disk_cache`. Of several processes, one makes a
    file, and the others wait up to `timeout` seconds for it.
    """

    def __init__(
        self,
        datapipe: Source,
        mode: str = "wb",
        filepath_fn: Function | None = None,
        *,
        same_filepath_fn: bool = False,
        skip_read: bool = False,
        timeout: float = 300,
    ) -> None:
        if filepath_fn is not None and same_filepath_fn:
            raise ValueError("`filepath_fn` is mutually exclusive with `same_filepath_fn`")
        start = _start_of(datapipe)
        super().__init__(start.source_datapipe)
        alone = graph.shallow(start, {id(start.source_datapipe): None})
        self._section = _Section(alone, graph.copied(datapipe, {id(start): alone}))
        self.mode = mode if "w" in mode else f"w{mode}"
        self.filepath_fn = start.filepath_fn if same_filepath_fn else filepath_fn or os.fspath
        self.skip_read = skip_read
        self.timeout = timeout

    def set_timeout(self, timeout: float) -> None:
        self.timeout = timeout
        for inner in graph.nodes(self._section.end):
            if isinstance(inner, EndOnDiskCacheHolderIterDataPipe):
                inner.set_timeout(timeout)

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            path = self._section.start.filepath_fn(item)
            if isinstance(path, list | tuple):
                raise RuntimeError(f"filepath_fn of on_disk_cache must return one path, got {path}")
            yield from self._paths(item, os.fspath(path))

    def _paths(self, item: Any, path: str) -> list[str]:
        lock = Path(f"{path}.lock")
        if (found := self._cached(path)) is not None and not lock.exists():
            return found
        with _locked(lock, self.timeout) as descriptor:
            # A lock file that is not empty was left by a process that did not finish.
            found = None if os.fstat(descriptor).st_size else self._cached(path)
            if found is None:
                os.write(descriptor, b"begun")
                found = self._make(item, path)
            lock.unlink()
        return found

    def _cached(self, path: str) -> list[str] | None:
        start, listing = self._section.start, Path(path + _LIST_SUFFIX)
        paths = listing.read_text().splitlines() if listing.exists() else [path]
        if not all(Path(each).exists() for each in paths):
            return None
        if start.hash_dict is not None and any(
            self._digest(Path(each)) != start.hash_dict.get(each) for each in paths
        ):
            return None
        return paths if start.extra_check_fn is None or start.extra_check_fn(path) else None

    def _digest(self, path: Path) -> str:
        with path.open("rb") as file:
            return digest_of(file, self._section.start.hash_type)

    def _make(self, item: Any, path: str) -> list[str]:
        source = IterableWrapper([item], deepcopy=False)
        made = graph.copied(self._section.end, {id(self._section.start): source})
        paths = [self._save(os.fspath(self.filepath_fn(name)), data) for name, data in made]
        listing = Path(path + _LIST_SUFFIX)
        if paths in ([], [path]):
            listing.unlink(missing_ok=True)
        else:
            listing.write_text("".join(f"{each}\n" for each in paths))
        return paths

    def _save(self, path: str, data: Any) -> str:
        """The file gets its name only once it is whole and has the right hash."""
        partial = Path(f"{path}.{os.getpid()}.part")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open(self.mode) as file:
                if self.skip_read or isinstance(data, str | bytes):
                    file.write(data)
                elif hasattr(data, "read"):
                    shutil.copyfileobj(data, file)
                else:
                    file.writelines(data)
            if (hash_dict := self._section.start.hash_dict) is not None:
                check_digest(path, self._digest(partial), hash_dict)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
            StreamWrapper.close_streams(data)
        return path


def _start_of(end: Source) -> OnDiskCacheHolderIterDataPipe:
    starts = [x for x in graph.nodes(end) if isinstance(x, OnDiskCacheHolderIterDataPipe)]
    if not starts:
        raise RuntimeError(
            "Expected `OnDiskCacheHolder` existing in pipeline when `end_caching` is invoked"
        )
    for node in graph.nodes(end, graph.streams_into, stop=[starts[-1]]):
        if graph.is_shard_point(node) or not graph.streams_into(node):
            raise ValueError(
                f"the datapipes between on_disk_cache and end_caching run for one item at a time, "
                f"so {type(node).__name__} cannot be among them. Move it before on_disk_cache."
            )
    return starts[-1]


@contextlib.contextmanager
def _locked(lock: Path, timeout: float) -> Iterator[int]:
    """Holds the lock file, which its holder may unlink. A process that dies releases it."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_held = os.path.samestat(os.fstat(file.fileno()), lock.stat())
            except (BlockingIOError, FileNotFoundError):
                is_held = False
            if is_held:
                yield file.fileno()
                return
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"OnDiskCache Exception: another process has held {lock} for over {timeout} s. If "
                "it needs longer, raise the timeout of end_caching, or use CacheTimeout."
            )
        time.sleep(_POLL_SECONDS)
