"""Lets samples that hold open streams wait in the engine, and travel between processes."""

import contextlib
import functools
import io
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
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

    def __init__(self, *place: Any) -> None:
        self._place = place

    @functools.cached_property
    def _file(self) -> Any:
        path, position, options = self._place
        file = Path(path).open(**options)  # noqa: SIM115 - whoever reads the sample closes it
        file.seek(position)
        return file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __iter__(self) -> Iterator[Any]:
        yield from self._file

    def __next__(self) -> Any:
        return next(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        path, position, options = self._place
        return _ClosedFile, (
            path,
            self._file.tell() if "_file" in vars(self) else position,
            options,
        )

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()


def _as_closed_file(file: Any) -> _ClosedFile | None:
    raw = getattr(getattr(file, "buffer", file), "raw", None)
    if type(raw) is not io.FileIO or not isinstance(raw.name, str) or not Path(raw.name).is_file():
        return None
    options = {"mode": "rb"}
    if isinstance(file, io.TextIOWrapper):
        options = {"mode": "r", "encoding": file.encoding, "errors": file.errors or "strict"}
    with contextlib.suppress(OSError):  # Text does not tell its place while it is being iterated.
        return _ClosedFile(Path(raw.name).absolute(), file.tell(), options)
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
    return value


def portable(items: Iterable[Any]) -> Iterator[Any]:
    """The items, with each stream replaced by one that does not depend on what made it.

    A local file is opened again when it is read. The rest of any other stream is read now.
    """
    for item in items:
        yield _portable(item, _DEPTH)
