"""Recognises the format of a dataset from its path."""

from __future__ import annotations

import itertools
import os
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from feedline import _file_sources as sources
from feedline._cli.errors import UsageError
from feedline._errors import DataError
from feedline._pipe import Pipe
from feedline._tables import Arrow, Parquet

#: Each format's extensions. Of two formats with as much data, the earlier is taken.
FORMATS = {
    "webdataset": "tar tgz tzst txz tbz tbz2",
    "images": "jpg jpeg jpe jfif png webp avif bmp gif pbm pgm ppm tif tiff",
    "audio": "wav wave flac ogg oga opus mp3 mp2 m4a aac mka aif aiff aifc au caf w64 rf64 sph",
    "video": "mp4 m4v mov webm mkv avi",
    "parquet": "parquet parq pq",
    "arrow": "arrow arrows feather ipc",
    "tfrecord": "tfrecord tfrecords tfrec",
    "npy": "npy",
    "tokens": "bin",
    "megatron": "idx",
    "jsonl": "jsonl ndjson jsonlines jl json",
    "json": "",
    "csv": "csv tsv",
    "text": "txt text log",
    "files": "",
}
COMPRESSORS = ("gz", "gzip", "zst", "zstd", "xz", "bz2")

_BY_EXTENSION = {extension: name for name, all in FORMATS.items() for extension in all.split()}
_SOURCES = {
    "webdataset": sources.WebDataset,
    "parquet": Parquet,
    "arrow": Arrow,
    "tfrecord": sources.TFRecord,
    "npy": sources.Npy,
    "megatron": sources.Megatron,
    "jsonl": sources.JsonLines,
    "csv": sources.Csv,
    "text": sources.TextLines,
}
_FILES_TO_LOOK_AT = 2000


def format_by_name(path: str) -> str | None:
    name = (path.partition("?")[0] if "://" in path else path).rpartition("/")[2]
    _, *extensions = name.lower().split(".")
    if extensions and extensions[-1] in COMPRESSORS:
        extensions.pop()
    # TensorFlow numbers shards after the extension: "train.tfrecord-00001-of-00128".
    return _BY_EXTENSION.get(extensions[-1].partition("-")[0]) if extensions else None


def open_dataset(
    path: str, format: str | None, dtype: str | None, seq_len: int, field: str | None = None
) -> Pipe:
    """The source for the files at `path`."""
    if field is not None and format not in (None, "json"):
        raise UsageError(f"--field is for JSON, not for --format {format}")
    if field is not None or format == "json":
        return sources.Json(path, field)
    is_zip = ".zip/" in f"{path.lower()}/" and not Path(path).is_dir()
    if is_zip and format in (None, *_MEDIA):
        return _zip(path, format)
    if format == "megatron" or (format is None and _is_prefix(path)):
        return sources.Megatron(path)
    files = list(itertools.islice(_files(path), _FILES_TO_LOOK_AT))
    if not files:
        raise UsageError(f"the folder {path} has no files")
    if format is None:
        format = _recognise(path, files)
        tokens = next((file for file in files if file.endswith(".bin")), None)
        if tokens and format in ("tokens", "megatron"):
            index = tokens.removesuffix(".bin") + ".idx"
            is_pair = index in files or Path(index).is_file()
            format = "megatron" if is_pair and dtype is None else "tokens"
        if format == "jsonl" and _is_json_document(path):
            return sources.Json(path)
    if format in _MEDIA:
        return _media(path, files, format)
    if format == "files":
        return sources.FileLister(path, recursive=True)
    if format == "tokens":
        return sources.TokenFile(path, dtype or _token_dtype(files), seq_len)
    source: Pipe = _SOURCES[format](path)
    return source


def _files(path: str) -> Iterator[str]:
    """A local folder is walked lazily, since it may hold millions."""
    if not Path(path).is_dir():
        yield from sources.FileLister(path, recursive=True)
        return
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (f"{folder}/{name}" for name in sorted(names) if not name.startswith("."))


def _recognise(path: str, files: list[str]) -> str:
    """The format that holds the most bytes, so that a list of classes does not count."""
    sizes: Counter[str] = Counter()
    for file in files:
        if format := format_by_name(file):
            sizes[format] += 1 + (Path(file).stat().st_size if Path(file).is_file() else 0)
    if sizes:
        return max(FORMATS, key=lambda name: sizes[name])
    if Path(files[0]).is_file() and (format := _format_by_contents(Path(files[0]))):
        return format
    raise UsageError(f"cannot tell the format of {path}; pass --format with {', '.join(FORMATS)}")


def _is_json_document(path: str) -> bool:
    """Arrays and JSON lines are both named ".json", so the source that reads lines decides."""
    try:
        next(iter(sources.JsonLines(path)), None)
    except DataError as error:
        return "but for JsonLines" in str(error)
    return False


def _format_by_contents(file: Path) -> str | None:
    with file.open("rb") as stream:
        head = stream.read(512)
    marks = [("webdataset", 257, b"ustar"), ("parquet", 0, b"PAR1"), ("npy", 0, b"\x93NUMPY")]
    marks += [("jsonl", 0, start) for start in (b'{"', b"[{", b"[\n", b"[\r")]
    marks.append(("arrow", 0, b"ARROW1"))
    return next((name for name, place, mark in marks if head.startswith(mark, place)), None)


def _is_prefix(path: str) -> bool:
    """Whether it is what Megatron's own options take: a pair's path without its extension."""
    return not Path(path).exists() and Path(f"{path}.idx").is_file()


def _token_dtype(files: list[str]) -> str:
    """uint16, unless the first file has llm.c's header in the version for large vocabularies."""
    first = Path(next((file for file in files if file.endswith(".bin")), files[0]))
    if not first.is_file():
        return "uint16"
    with first.open("rb") as stream:
        return "uint32" if stream.read(8) == struct.pack("<ii", 20240801, 7) else "uint16"


def _media(path: str, files: list[str], format: str) -> Pipe:
    if "://" in path:
        noun = "images" if format == "images" else f"{format} files"
        raise UsageError(f"{noun} on a server must be in WebDataset shards")
    source, read = _MEDIA[format]
    folders = [Path(file).parent for file in files if format_by_name(file) == format]
    if Path(path).is_dir() and 2 * folders.count(Path(path)) <= len(folders):
        return source(path)
    masks = [f"*.{case}" for end in FORMATS[format].split() for case in (end, end.upper())]
    return sources.FileLister(path, masks, recursive=True).map(read)


def _zip(path: str, format: str | None) -> Pipe:
    """The medium of which it has the most files."""
    found, refusals = [], []
    for medium in [format] if format else _MEDIA:
        try:
            found.append(_MEDIA[medium][0](path))
        except ValueError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return max(found, key=len)


def read_image(path: str) -> dict[str, bytes | str]:
    return {"image": Path(path).read_bytes(), "key": Path(path).name}


def read_sound(path: str) -> dict[str, bytes | str]:
    return {"audio": Path(path).read_bytes(), "key": Path(path).name}


def name_video(path: str) -> dict[str, bytes | str]:
    return {"video": path, "key": Path(path).name}


#: The source for a folder of classes, and what makes a sample of any other file.
_MEDIA: dict[str, tuple[Callable[[str], Pipe], Callable[[str], object]]] = {
    "images": (sources.ImageFolder, read_image),
    "audio": (sources.AudioFolder, read_sound),
    "video": (sources.VideoFolder, name_video),
}
