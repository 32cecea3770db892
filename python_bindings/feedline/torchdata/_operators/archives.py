"""Datapipes that unpack `(path, stream)` pairs into more of them."""

import bz2
import contextlib
import enum
import gzip
import itertools
import lzma
import os
import re
import tarfile
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from torch.utils.data.datapipes.utils.common import StreamWrapper, validate_pathname_binary_tuple

from feedline.torchdata._operators.base import NominalLength, Source, Stage, functional


@contextlib.contextmanager
def unpacking(kind: str, item: Any) -> Iterator[None]:
    """Names the file if it is bad, and closes its stream once those made from it are closed."""
    validate_pathname_binary_tuple(item)
    path, stream = item
    try:
        yield
    except Exception as error:
        warnings.warn(f"Unable to read the corrupted {kind} stream {path}: {error}", stacklevel=2)
        raise
    finally:
        if isinstance(stream, StreamWrapper):
            stream.autoclose()


def _child(file: Any, parent: Any, name: str) -> tuple[str, StreamWrapper]:
    return name, StreamWrapper(file, parent if isinstance(parent, StreamWrapper) else None, name)


def _open_tar(stream: Any, mode: Any = "r:*") -> Any:
    can_seek = getattr(stream, "seekable", bool)()
    return tarfile.open(fileobj=stream, mode=mode if can_seek else mode.replace(":", "|"))


class _Unpacker(NominalLength):
    _kind = ""

    def _files(self, path: str, stream: Any) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            with unpacking(self._kind, item):
                for name, file in self._files(*item):
                    yield _child(file, item[1], name)


def _member_path(path: str, name: str) -> str:
    return os.path.normpath(os.path.join(path, name))  # noqa: PTH118 - Path would keep ".."


@functional("load_from_tar")
class TarArchiveLoaderIterDataPipe(_Unpacker):
    """Yields `(path/name, stream)` for each regular file of each tar, opened with `mode`."""

    _kind = "tarfile"

    def __init__(self, datapipe: Source, mode: str = "r:*", length: int = -1) -> None:
        super().__init__(datapipe, length)
        self.mode = mode

    def _files(self, path: str, stream: Any) -> Iterator[tuple[str, Any]]:
        archive = getattr(stream, "file_obj", None)
        if not isinstance(archive, tarfile.TarFile):
            archive = _open_tar(stream, self.mode)
        for member in archive:
            if member.isfile():
                yield _member_path(path, member.name), archive.extractfile(member)


@functional("load_from_zip")
class ZipArchiveLoaderIterDataPipe(_Unpacker):
    """Yields `(path/name, stream)` for each file in each zip."""

    _kind = "zipfile"

    def _files(self, path: str, stream: Any) -> Iterator[tuple[str, Any]]:
        archive = getattr(stream, "file_obj", None)
        if not isinstance(archive, zipfile.ZipFile):
            archive = zipfile.ZipFile(stream)
        for member in archive.infolist():
            if not member.is_dir():
                yield _member_path(path, member.filename), archive.open(member)


@functional("load_from_xz")
class XzFileLoaderIterDataPipe(_Unpacker):
    """Yields each path without ".xz", and its decompressed stream."""

    _kind = "xz/lzma"

    def _files(self, path: str, stream: Any) -> Iterator[tuple[str, Any]]:
        yield path.removesuffix(".xz"), lzma.LZMAFile(stream)  # noqa: SIM115 - its reader closes it


@functional("load_from_bz2")
class Bz2FileLoaderIterDataPipe(_Unpacker):
    """Yields each path without ".bz2", and its decompressed stream."""

    _kind = "bzip2"

    def _files(self, path: str, stream: Any) -> Iterator[tuple[str, Any]]:
        yield path.removesuffix(".bz2"), bz2.BZ2File(stream)


class CompressionType(enum.Enum):
    GZIP = "gzip"
    LZMA = "lzma"
    TAR = "tar"
    ZIP = "zip"
    BZIP2 = "bz2"


#: Each type's file endings, and what opens it. Tars come first, since they may be compressed.
_FORMATS: dict[CompressionType, tuple[tuple[str, ...], Any]] = {
    CompressionType.TAR: ((".tar", ".tar.gz", ".tar.xz", ".tar.bz2"), _open_tar),
    CompressionType.GZIP: ((".gz",), gzip.open),
    CompressionType.LZMA: ((".xz",), lzma.open),
    CompressionType.ZIP: ((".zip",), zipfile.ZipFile),
    CompressionType.BZIP2: ((".bz2",), bz2.open),
}


@functional("extract")
@functional("decompress")
class DecompressorIterDataPipe(Stage):
    """Wraps each stream in the reader of `file_type`, or of the type that its path ends in."""

    types = CompressionType

    def __init__(
        self, source_datapipe: Source, file_type: str | CompressionType | None = None
    ) -> None:
        super().__init__(source_datapipe)
        is_name = isinstance(file_type, str)
        self.file_type = CompressionType(str(file_type).lower()) if is_name else file_type

    def _opener(self, path: str) -> Any:
        for kind, (endings, opener) in _FORMATS.items():
            if kind is self.file_type or (self.file_type is None and path.endswith(endings)):
                return opener
        raise RuntimeError(
            f"The file extension of {path} does not match any that decompress knows. Name its "
            f"file_type: one of {[kind.value for kind in CompressionType]}."
        )

    def __iter__(self) -> Iterator[Any]:
        for path, stream in self.source_datapipe:
            child = _child(self._opener(path)(stream), stream, path)
            if isinstance(stream, StreamWrapper):
                stream.autoclose()
            yield child


ExtractorIterDataPipe = DecompressorIterDataPipe


def pathsplit(p: str) -> tuple[str, str]:
    """A member's path up to the first dot of its name, and the rest with that dot."""
    folder, slash, name = p.replace("\\", "/").rpartition("/")
    stem, dot, extension = name.partition(".")
    return folder + slash + stem, dot + extension


@functional("webdataset")
class WebDatasetIterDataPipe(Stage):
    """Joins neighbouring `(path, data)` pairs of one stem into a dict by extension, as ".jpg"."""

    def _fields(self) -> Iterator[tuple[str, str, Any]]:
        for path, data in self.source_datapipe:
            if not isinstance(path, str):
                raise AssertionError(f"webdataset needs (path, data) pairs, got the path {path!r}")
            key, extension = pathsplit(path)
            if extension:
                yield key, extension, data

    def __iter__(self) -> Iterator[Any]:
        for key, fields in itertools.groupby(self._fields(), lambda field: field[0]):
            yield {"__key__": key} | {extension: data for _, extension, data in fields}


def expanded(pattern: str) -> Iterator[str]:
    found = re.search(r"\{(\d+)\.\.(\d+)\}", pattern)
    if found is None:
        yield pattern
        return
    low, high = found.groups()
    if len(low) > len(high):
        raise ValueError(f"shard_expand: low bound must be shorter than high bound in {pattern}")
    if len(low) < len(high) and low.startswith("0") and low != "0":
        raise ValueError(f"shard_expand: a shorter low bound must not start with 0 in {pattern}")
    if int(low) >= int(high):
        raise ValueError(f"shard_expand: bad range in {pattern}")
    for number in range(int(low), int(high) + 1):
        for rest in expanded(pattern[found.end() :]):
            yield f"{pattern[: found.start()]}{number:0{len(low)}}{rest}"


@functional("shard_expand")
class ShardExpanderIterDataPipe(Stage):
    """Yields each name that a pattern such as "train-{000..127}.tar" stands for."""

    def __iter__(self) -> Iterator[Any]:
        for pattern in self.source_datapipe:
            yield from expanded(pattern)
