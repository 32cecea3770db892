"""Turns what `Table` is given into Arrow's record batches."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow

from feedline._values.arrow_files import MappedFile, written

#: Each batch costs a little memory and time, so smaller ones are joined.
_FEWEST_ROWS = 256
_COLUMNS = (("pandas", "Series"), ("polars", "Series"), ("pyarrow", "ChunkedArray"))


class TableData:
    """A copy of a table, in memory that workers, and ranks with an equal table, map."""

    def __init__(self, data: object) -> None:
        table = _as_table(data)
        names = self._names = table.column_names
        if not names:
            raise ValueError("Table needs at least one column")
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}")
        if max(column.num_chunks for column in table.columns) > 1 + len(table) // _FEWEST_ROWS:
            table = table.combine_chunks()
        self._file = written(table.schema, table.to_batches(), in_memory=True).shared()
        #: Set when the first pipe is made of it.
        self.fingerprint: str | None = None

    def batches(self) -> Iterator[Any]:
        return MappedFile(self._file.path).batches(self._names)


def _is(value: object, module: str, name: str) -> bool:
    """Imports nothing: no value is of a library that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _as_table(data: Any) -> Any:
    if isinstance(data, pyarrow.Table):
        return data
    if _is(data, "polars", "DataFrame"):
        return data.to_arrow()
    if _is(data, "datasets", "Dataset"):
        # Its table alone would ignore `select`, `filter` and `shuffle`.
        return data.with_format("arrow")[:]
    if _is(data, "pandas", "DataFrame"):
        return _from_columns((str(name), column) for name, column in data.items())
    if isinstance(data, Mapping) and not _is(data, "datasets", "DatasetDict"):
        return _from_columns(data.items())
    is_column = any(_is(data, *kind) for kind in _COLUMNS)
    if hasattr(data, "__arrow_c_stream__") and not is_column:
        return pyarrow.table(data)
    raise TypeError(
        "Table takes a pandas or Polars DataFrame, an Arrow table, a Hugging Face Dataset or a "
        f"dict of columns, not a {type(data).__name__}. SequenceWrapper takes a list of rows."
    )


def _from_columns(columns: Iterable[tuple[Any, Any]]) -> Any:
    names: list[str] = []
    arrays: list[Any] = []
    for name, column in columns:
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a str, got {name!r}")
        try:
            array = _as_array(column)
        except (pyarrow.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"Arrow cannot hold column {name!r}: {error}") from error
        if arrays and len(array) != len(arrays[0]):
            raise ValueError(
                f"column {name!r} has {len(array)} rows, but {names[0]!r} has {len(arrays[0])}"
            )
        names.append(name)
        arrays.append(array)
    return pyarrow.Table.from_arrays(arrays, names)


def _as_array(column: Any) -> Any:
    if isinstance(column, pyarrow.Array | pyarrow.ChunkedArray):
        return column
    if isinstance(column, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"it is a {type(column).__name__}, not a sequence of cells")
    if _is(column, "polars", "Series"):
        return column.to_arrow()
    if _is(column, "torch", "Tensor"):
        column = column.detach().cpu().numpy()
    # pyarrow would take pandas's NaN for a null.
    if _is(column, "pandas", "Series") and _is(column.dtype, "numpy", "dtype"):
        column = column.to_numpy() if column.dtype.kind == "f" else column
    if not _is(column, "numpy", "ndarray") or column.ndim < 2:
        return pyarrow.array(column)
    if math.prod(column.shape[1:]) == 0:
        raise ValueError(f"its rows are empty: it has shape {column.shape}")
    array = pyarrow.array(column.reshape(-1))
    for extent in reversed(column.shape[1:]):
        array = pyarrow.FixedSizeListArray.from_arrays(array, extent)
    return array
