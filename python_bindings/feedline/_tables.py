"""The sources whose rows lie in Arrow's record batches."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from typing import TYPE_CHECKING

from feedline._file_sources import FileSource, _names, _paths
from feedline._pipe import Pipe

if TYPE_CHECKING:
    from feedline._file_sources import Paths


def _need_pyarrow(source: str) -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise ImportError(f"{source} needs pyarrow: run `pip install pyarrow`", name="pyarrow")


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

        names = _names("columns", columns)
        if names is not None and not 0 < len(names) == len(set(names)):
            raise ValueError("columns must list at least one name, and none twice")
        super().__init__("arrow", _paths(paths), ArrowFiles(names), bool(typed))


class Table(Pipe):
    """Each row of a table in memory, as a dict, by position. Indexed.

    It keeps one copy of the data, which all its workers share. Later changes to `data` do not show.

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
