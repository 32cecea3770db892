"""Lets samples that hold open streams wait in the engine, and travel between processes."""

import contextlib
import dataclasses
import functools
import io
import operator
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataChunk
from torch.utils.data.datapipes.utils.common import StreamWrapper

ATOMS = frozenset([int, float, bool, str, bytes, type(None)])
_DEPTH = 4


class _Portable(StreamWrapper):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Portable, (self.file_obj, None, self.name)


class _ClosedFile:
    """Opens a file again at its first use, so that waiting samples hold no descriptors."""

    def __init__(self, opener: Callable[[], Any], position: int) -> None:
        self._opener = opener
        self._position = position

    @functools.cached_property
    def _file(self) -> Any:
        file = self._opener()
        file.seek(self._position)
        return file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __iter__(self) -> Iterator[Any]:
        yield from self._file

    def __next__(self) -> Any:
        return next(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        position = self._file.tell() if "_file" in vars(self) else self._position
        return _ClosedFile, (self._opener, position)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()


def _local_path(file: Any) -> Path | None:
    file = getattr(file, "file_obj", file)
    raw = getattr(getattr(file, "buffer", file), "raw", None)
    is_named = type(raw) is io.FileIO and isinstance(raw.name, str)
    return path.absolute() if is_named and (path := Path(file.name)).is_file() else None


def _read_member(path: Path, offset: int, size: int) -> io.BytesIO:
    with path.open("rb") as archive:
        archive.seek(offset)
        if len(data := archive.read(size)) < size:
            raise tarfile.ReadError(f"{path} ends inside the member at byte {offset}")
    return io.BytesIO(data)


def _opener(file: Any) -> Callable[[], Any] | None:
    """What opens a local file again, or a member of a local tar that is not compressed."""
    if isinstance(file, tarfile.ExFileObject):
        member: Any = file.raw
        path = _local_path(member.fileobj) if len(member.map) == 1 and member.map[0][0] else None
        return functools.partial(_read_member, path, member.offset, member.size) if path else None
    if (path := _local_path(file)) is None:
        return None
    if isinstance(file, io.TextIOWrapper):
        return functools.partial(path.open, encoding=file.encoding, errors=file.errors)
    return functools.partial(path.open, "rb")


def _as_closed_file(file: Any) -> _ClosedFile | None:
    if (opener := _opener(file)) is not None:
        with contextlib.suppress(OSError):  # Text does not tell its place while it is iterated.
            return _ClosedFile(opener, file.tell())
    return None


def _portable_stream(stream: Any) -> Any:
    file = getattr(stream, "file_obj", stream)
    is_archive = isinstance(file, tarfile.TarFile | zipfile.ZipFile)
    is_output = getattr(file, "mode", None) in ("w", "wb", "a", "ab")
    if is_archive or is_output or stream.closed or not hasattr(file, "read"):
        return stream
    twin: Any = _as_closed_file(file)
    if twin is None:
        rest = file.read()
        twin = io.StringIO(rest, newline="\n") if isinstance(rest, str) else io.BytesIO(rest)
    name = vars(stream).get("name") if isinstance(stream, StreamWrapper) else None
    return _Portable(twin, None, name)


def _portable(value: Any, depth: int) -> Any:
    if type(value) in ATOMS or depth == 0:
        return value
    if isinstance(value, _Portable | io.BytesIO | io.StringIO):
        return value
    if isinstance(value, StreamWrapper | io.IOBase):
        return _portable_stream(value)
    if isinstance(value, dict):
        for key, field in value.items():
            if type(field) not in ATOMS and (twin := _portable(field, depth - 1)) is not field:
                value[key] = twin
    elif type(value) in (tuple, list, DataChunk) and not ATOMS.issuperset(map(type, value)):
        return type(value)([_portable(part, depth - 1) for part in value])
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        parts = [_portable(part, depth - 1) for part in value]
        return value if all(map(operator.is_, parts, value)) else value._make(parts)
    elif dataclasses.is_dataclass(type(value)):
        _portable(getattr(value, "__dict__", None), depth)
    return value


def portable(items: Iterable[Any]) -> Iterator[Any]:
    """The items, with each stream replaced by one that does not depend on what made it.

    A local file, or a member of a plain tar, is opened again when it is read. The rest of any other
    stream is read now.
    """
    for item in items:
        yield _portable(item, _DEPTH)
