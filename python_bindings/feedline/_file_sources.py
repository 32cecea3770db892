"""The sources that read files."""

from __future__ import annotations

import functools
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from feedline import _arguments as check
from feedline import _file_arguments as parse
from feedline import _native
from feedline._native import MAX_JSON_DEPTH, MAX_RECORD_BYTES
from feedline._pipe import Pipe
from feedline._storage.listing import look_up_once

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from feedline._file_arguments import Path, Paths


class FileSource(Pipe):
    """Remembers what a copy in a worker needs to find the same files.

    That is the working folder for relative paths, and what servers answered about URLs.
    """

    def __init__(self, op: str, *args: object) -> None:
        paths = args[0] if isinstance(args[0], list) else []
        self._listing = look_up_once(paths, functools.partial(super().__init__, op, *args))
        try:
            self._working_folder = str(pathlib.Path.cwd())
        except FileNotFoundError:  # It has been deleted, so the paths are not relative.
            self._working_folder = os.curdir

    def __setstate__(self, state: dict[str, Any]) -> None:
        build = functools.partial(super().__setstate__, state)
        _native.with_listing(state.get("_listing", b""), build)


class FileLister(FileSource):
    """The paths of the files in `root`, sorted by bytes. Indexed.

    Args:
        root: A folder, path, glob, brace range or URL, or a list of those.
        masks: Shell patterns such as "*.jpg". If there are any, a file's own name must match one.
        recursive: Whether the files in subfolders are listed too.
    """

    def __init__(
        self, root: Paths, masks: str | Iterable[str] = "", recursive: bool = False
    ) -> None:
        super().__init__(
            "file_lister", parse.encoded(root), parse.encoded(masks or []), bool(recursive)
        )


class _ClassFolder(FileSource):
    """A source over a folder with one subfolder for each class."""

    @functools.cached_property
    def classes(self) -> list[str]:
        """The subfolders' names, sorted by bytes. A label is a place in this list."""
        return list(self._native.classes())

    @functools.cached_property
    def labels(self) -> list[int]:
        """Every sample's label, found without reading a file."""
        return list(self._native.labels())


class ImageFolder(_ClassFolder):
    """`{"image": bytes, "label": int, "key": relative path}` for each image. Indexed.

    Args:
        root: A folder with one subfolder for each class, a zip of one, or a folder inside a zip,
            as in "photos.zip/train".
        max_record_bytes: A larger image file is a DataError.
    """

    def __init__(self, root: Path, *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        super().__init__("image_folder", [os.fsencode(root)], parse.limit(max_record_bytes))


class AudioFolder(_ClassFolder):
    """`{"audio": bytes, "label": int, "key": relative path}` for each sound file. Indexed.

    It takes the arguments of `ImageFolder`.
    """

    def __init__(self, root: Path, *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        super().__init__("audio_folder", [os.fsencode(root)], parse.limit(max_record_bytes))


class VideoFolder(_ClassFolder):
    """`{"video": path, "label": int, "key": relative path}` for each video. Indexed.

    It takes the arguments of `ImageFolder`. Given the path, a decoder reads only the parts that it
    needs. A zip's members have no path, and come as bytes.
    """

    def __init__(self, root: Path, *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        super().__init__("video_folder", [os.fsencode(root)], parse.limit(max_record_bytes))


class WebDataset(FileSource):
    """`{"__key__": str, extension: value}` for each sample of some tars.

    It is indexed if all the tars are local and not compressed.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        decode: Whether members named `cls`, `txt`, `json` and `npy` are decoded, and `x.gz` is
            unpacked as `x`. All other members stay bytes.
        fields: Such as `{"image": "jpg;png", "caption": "txt"}`. A sample then has only `__key__`
            and these, each from the first of its extensions that the sample has. A sample that has
            none of them is a DataError.
        max_record_bytes: A larger member, packed or unpacked, is a DataError.
    """

    def __init__(
        self,
        paths: Paths,
        decode: bool = True,
        *,
        fields: Mapping[str, str] | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        options = bool(decode), parse.limit(max_record_bytes), parse.fields(fields)
        super().__init__("web_dataset", parse.encoded(paths), *options)


class TextLines(FileSource):
    """Each line as a str, without its ending.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        keep_blank_lines: Whether lines that hold only white space are samples too.
        encoding: Such as "cp1252". UTF-8, UTF-16 and UTF-32 need none.
        max_record_bytes: A larger line is a DataError.
        indexed: Gives the source a length, a full shuffle and an instant resume, through an index
            that is built once and saved. The files must be local and not compressed.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        keep_blank_lines: bool = False,
        encoding: str | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
        indexed: bool = False,
    ) -> None:
        options = bool(keep_blank_lines), parse.encoding(encoding), parse.limit(max_record_bytes)
        super().__init__("text_lines", parse.encoded(paths), *options, bool(indexed))


class JsonLines(FileSource):
    """Each line's JSON value.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        columns: Keeps only these fields. A line that lacks one is a DataError.
        encoding: Such as "cp1252". UTF-8, UTF-16 and UTF-32 need none.
        max_record_bytes: A larger line is a DataError. So is one whose values would take over
            twice that much memory, and at least 64 MiB.
        max_depth: A value that is nested more deeply is a DataError.
        indexed: Gives the source a length, a full shuffle and an instant resume, through an index
            that is built once and saved. The files must be local and not compressed.
    """

    def __init__(
        self,
        paths: Paths,
        columns: Iterable[str] | None = None,
        *,
        encoding: str | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
        max_depth: int = MAX_JSON_DEPTH,
        indexed: bool = False,
    ) -> None:
        super().__init__(
            "json_lines",
            parse.encoded(paths),
            parse.names("columns", columns),
            parse.encoding(encoding),
            parse.limit(max_record_bytes),
            check.count("max_depth", max_depth),
            bool(indexed),
        )


class Json(FileSource):
    """The items of each file's JSON array, read one at a time.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        field: Where each file is an object, its field that holds the array.
        encoding: Such as "cp1252". UTF-8, UTF-16 and UTF-32 need none.
        max_record_bytes: A larger item is a DataError, as a line is for `JsonLines`.
        max_depth: An item that is nested more deeply is a DataError.
    """

    def __init__(
        self,
        paths: Paths,
        field: str | None = None,
        *,
        encoding: str | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
        max_depth: int = MAX_JSON_DEPTH,
    ) -> None:
        if not isinstance(field, str | None):
            raise TypeError(f"field must be a str, got {type(field).__name__}")
        name = None if field is None else str.__str__(field)
        limits = parse.limit(max_record_bytes), check.count("max_depth", max_depth)
        super().__init__("json", parse.encoded(paths), name, parse.encoding(encoding), *limits)


class Csv(FileSource):
    """Each row as a dict of str, keyed by its file's header or by `fieldnames`.

    Unless they are given, `delimiter` and `skip_lines` are found from the start of each file, and
    any doubt about them is a DataError. Columns with no name or a repeated one are named as by
    pandas.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        delimiter: One ASCII character. By default a comma, tab, semicolon or vertical bar.
        skip_lines: How many lines stand above the header.
        fieldnames: The names of the columns, for files that have no header.
        quoting: With False, quotation marks are ordinary characters, as in many TSV files.
        encoding: Such as "cp1252". UTF-8, UTF-16 and UTF-32 need none.
        max_record_bytes: A larger row is a DataError.
        dtypes: Such as `{"price": "float32"}`. These columns are numbers that collate to their
            type. An empty cell is NaN in a float column, and any other misfit is a DataError.
        indexed: Gives the source a length, a full shuffle and an instant resume, through an index
            that is built once and saved. The files must be local and not compressed.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        delimiter: str | None = None,
        skip_lines: int | None = None,
        fieldnames: Iterable[str] | None = None,
        quoting: bool = True,
        encoding: str | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
        dtypes: Mapping[str, DTypeLike] | None = None,
        indexed: bool = False,
    ) -> None:
        if not isinstance(delimiter, str | None):
            raise TypeError(f"delimiter must be a str, got {type(delimiter).__name__}")
        if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
            raise ValueError(f"delimiter must be one ASCII character, got {delimiter!r}")
        if not isinstance(quoting, bool):
            # The csv module's constant for no quoting is 3, and its default is 0.
            raise TypeError(f"quoting must be True or False, got {quoting!r}")
        super().__init__(
            "csv",
            parse.encoded(paths),
            delimiter,
            None if skip_lines is None else check.count("skip_lines", skip_lines),
            parse.names("fieldnames", fieldnames),
            quoting,
            parse.encoding(encoding),
            parse.limit(max_record_bytes),
            parse.dtypes(dtypes),
            bool(indexed),
        )


class TFRecord(FileSource):
    """Each Example or SequenceExample as a dict of tensors and lists of bytes.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        max_record_bytes: A larger record is a DataError.
    """

    def __init__(self, paths: Paths, *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        super().__init__("tf_record", parse.encoded(paths), parse.limit(max_record_bytes))


class Npy(FileSource):
    """The rows of the arrays in .npy files. Indexed.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        max_record_bytes: A larger row is a DataError.
    """

    def __init__(self, paths: Paths, *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        super().__init__("npy", parse.encoded(paths), parse.limit(max_record_bytes))


class TokenFile(FileSource):
    """Windows of `seq_len` tokens, as int64. Indexed.

    The tokens after a file's last whole window are not used.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        dtype: The type of the little-endian integers in the files, such as "uint16".
        seq_len: How many tokens a window has.
        stride: How many tokens apart the windows start, by default `seq_len`. With
            `seq_len=n + 1, stride=n`, every token but a file's first is a target once.
        offset: The bytes before each file's first token. The header of a `.npy` file, or of one
            that llm.c wrote, is recognised without it.
    """

    def __init__(
        self,
        paths: Paths,
        dtype: DTypeLike,
        seq_len: int,
        *,
        stride: int | None = None,
        offset: int = 0,
    ) -> None:
        import numpy

        library, _, name = str(dtype).partition(".")
        kind = numpy.dtype(name if library == "torch" else dtype)
        if kind.byteorder == ">":
            raise ValueError(f"tokens must be little-endian, got {kind}")
        super().__init__(
            "token_file",
            parse.encoded(paths),
            kind.name,
            check.integer("seq_len", seq_len),
            check.optional_integer("stride", stride),
            check.integer("offset", offset),
        )


class Megatron(FileSource):
    """Each document of Megatron-LM's `.bin` and `.idx` pairs, as an int64 tensor. Indexed.

    A document of several sequences is one sample.

    Args:
        paths: Either file of a pair, or their common prefix. It may also be a folder, glob, brace
            range or URL, or a list of those.
    """

    def __init__(self, paths: Paths) -> None:
        super().__init__("megatron", parse.encoded(paths))
