"""Turns what `Table` is given into Arrow's record batches."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow

from feedline._errors import warn
from feedline._objects import is_a
from feedline._sources import is_frame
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


def _as_table(data: Any) -> Any:
    if isinstance(data, pyarrow.Table):
        return data
    if is_a(data, "polars", "DataFrame"):
        return data.to_arrow()
    if is_a(data, "datasets", "Dataset"):
        if data.format["type"] == "custom":
            warn(
                "Table takes the Dataset's rows as they are stored, without its transform. Apply "
                "that in a map, or use SequenceWrapper(dataset)."
            )
        # Its table alone would ignore `select`, `filter` and `shuffle`.
        return data.with_format("arrow")[:]
    if is_a(data, "pandas", "DataFrame"):
        return _from_columns((str(name), column) for name, column in data.items())
    if isinstance(data, Mapping) and not is_a(data, "datasets", "DatasetDict"):
        return _from_columns(data.items())
    is_column = any(is_a(data, *kind) for kind in _COLUMNS)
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
    if is_frame(column):
        raise TypeError("it is a table itself. Give each of its columns, or one array of them all")
    if is_a(column, "numpy", "matrix"):  # It would keep two dimensions in any shape.
        column = column.A
    if is_a(column, "polars", "Series"):
        return column.to_arrow()
    if is_a(column, "pandas", "Series") and is_a(column.dtype, "numpy", "dtype"):
        # pyarrow would take pandas's NaN for a null, also inside a list.
        missing = column.isna().to_numpy() if column.dtype.kind == "O" else None
        if missing is not None and missing.any():
            return pyarrow.array(column.to_numpy(), mask=missing)
        column = column.to_numpy()
    column = _stacked(_as_numpy(column))
    if not is_a(column, "numpy", "ndarray"):
        return pyarrow.array(column)
    if column.ndim < 2:
        # pyarrow would end a string at its first NUL.
        is_text = column.dtype.kind in "SU"
        return pyarrow.array(column.tolist() if is_text else column)
    if math.prod(column.shape[1:]) == 0:
        raise ValueError(f"its rows are empty: it has shape {column.shape}")
    array = _as_array(column.reshape(-1))
    for extent in reversed(column.shape[1:]):
        array = pyarrow.FixedSizeListArray.from_arrays(array, extent)
    return array


def _as_numpy(value: Any) -> Any:
    """A tensor or an array as an array that pyarrow takes. Anything else stays as it is."""
    if is_a(value, "torch", "Tensor"):
        return value.detach().cpu().numpy()
    if is_a(value, "numpy", "ndarray") and not value.dtype.isnative:
        return value.astype(value.dtype.newbyteorder("="))
    return value


def _stacked(column: Any) -> Any:
    """Prepares a column of tensors or arrays, of which pyarrow takes only NumPy's vectors."""
    holds_objects = (
        is_a(column, "numpy", "ndarray") and column.dtype.kind == "O" and column.ndim == 1
    )
    if not (holds_objects or isinstance(column, list | tuple)) or len(column) == 0:
        return column
    first = column[0]
    if not is_a(first, "torch", "Tensor") and not (
        is_a(first, "numpy", "ndarray") and first.ndim != 1
    ):
        return column
    import numpy

    cells = [_as_numpy(cell) for cell in column]
    return cells if first.ndim == 1 else numpy.stack(cells)
