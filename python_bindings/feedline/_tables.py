"""The sources whose rows lie in Arrow's record batches."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from typing import TYPE_CHECKING

from feedline import _file_arguments as parse
from feedline._file_sources import FileSource
from feedline._native import MAX_RECORD_BYTES
from feedline._pipe import Pipe

if TYPE_CHECKING:
    from feedline._file_arguments import Paths


def _need_pyarrow(source: str) -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise ImportError(f"{source} needs pyarrow: run `pip install pyarrow`", name="pyarrow")


def _columns(columns: Iterable[str] | None) -> list[str] | None:
    names = parse.names("columns", columns)
    if names is not None and not 0 < len(names) == len(set(names)):
        raise ValueError("columns must list at least one name, and none twice")
    return names


class Parquet(FileSource):
    """Each row as a dict, as pyarrow's `to_pylist` gives it. A stream that has a length.

    Folders such as `kind=ant/` are columns too. All files must have the same columns, in any order.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. The files are found
            when the pipe is built, and a pattern that matches nothing is a ValueError.
        columns: Reads only these columns.
        typed: Whether numbers collate to the file's type, and a list of numbers is a tensor.
        max_record_bytes: A larger row is a DataError.
    """

    def __init__(
        self,
        paths: Paths,
        columns: Iterable[str] | None = None,
        *,
        typed: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        _need_pyarrow("Parquet")
        options = _columns(columns), parse.limit(max_record_bytes), bool(typed)
        super().__init__("parquet", parse.encoded(paths), *options)


class Arrow(FileSource):
    """Each row of Arrow IPC files and streams, as a dict. Indexed.

    The files are mapped into memory. One that is compressed or remote is first copied to a
    temporary file.

    Args:
        paths: A path, folder, glob, brace range or URL, or a list of those. A folder may be one
            that Hugging Face's `save_to_disk` wrote, or a dataset in its cache.
        columns: Reads only these columns.
        typed: Whether numbers collate to their column's type, and a list of numbers is a tensor.
            Otherwise a row is what pyarrow's `to_pylist` gives.
    """

    def __init__(
        self, paths: Paths, columns: Iterable[str] | None = None, *, typed: bool = False
    ) -> None:
        _need_pyarrow("Arrow")
        from feedline._values.arrow_files import ArrowFiles

        if hasattr(paths, "cache_files"):
            raise TypeError(
                "Arrow takes paths, not a dataset. Pass the folder that its save_to_disk wrote, or "
                "give the dataset to Table or SequenceWrapper."
            )
        super().__init__("arrow", parse.encoded(paths), ArrowFiles(_columns(columns)), bool(typed))


class Table(Pipe):
    """Each row of a table in memory, as a dict, by position. Indexed.

    It keeps one copy of the data for all ranks and workers on a machine. Later changes to `data`
    do not show.

    Args:
        data: A pandas or Polars DataFrame, an Arrow table, a Hugging Face Dataset, or a dict of
            equally long lists, arrays or tensors.
        typed: Whether numbers collate to their column's type, and a list of numbers is a tensor.
            Otherwise a row is what pyarrow's `to_pylist` gives.
    """

    def __init__(self, data: object, *, typed: bool = False) -> None:
        _need_pyarrow("Table")
        from feedline._values.frames import TableData

        super().__init__("table", TableData(data), bool(typed))
