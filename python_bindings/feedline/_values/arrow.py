"""What the sources that read through pyarrow share: errors, checks of schemas, and odd cells."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import pyarrow
from pyarrow import types

from feedline._errors import DataError

if tuple(map(int, re.findall(r"\d+", pyarrow.__version__)[:3])) < (14, 0, 1):
    raise ImportError(
        f"pyarrow {pyarrow.__version__} runs code that a Parquet or Arrow file brings along "
        "(CVE-2023-47248). Install 14.0.1 or later."
    )

_REFUSALS = (pyarrow.ArrowException, OSError, ValueError, OverflowError)


@contextlib.contextmanager
def reading(what: str = "the file") -> Iterator[None]:
    """Turns pyarrow's errors into a DataError."""
    try:
        yield
    except (MemoryError, DataError):
        raise
    except _REFUSALS as error:
        raise DataError(f"pyarrow cannot read {what}: {str(error).strip()}") from error


def cells(array: Any, name: str) -> Any:
    with reading(f"column {name!r}"):
        return array.to_pylist()


def cell(array: Any, name: str, row: int) -> Any:
    try:
        return array[row].as_py()
    except _REFUSALS:
        with reading(f"column {name!r}"):
            raise


def validate(array: Any, name: str) -> None:
    with reading(f"column {name!r}"):
        array.validate(full=True)


def chosen(schema: Any, columns: list[str] | None) -> Any:
    """`schema` with only `columns`, in their order."""
    names = schema.names
    for name in columns or names:
        if name not in names:
            raise DataError(f"the file has no column {name!r}; its columns are {names}")
        if len(schema.get_all_field_indices(name)) > 1:
            raise DataError(f"two columns are named {name!r}")
    return pyarrow.schema([schema.field(name) for name in columns]) if columns else schema


class Schemas:
    """Checks that the files of one source give rows alike."""

    def __init__(self, expected: Any, first: str, *, exact: bool) -> None:
        """`expected` is from the file `first`. Unless `exact`, others may have more columns."""
        self.names: list[str] = expected.names
        self._expected = expected
        self._first = first
        self._exact = exact
        #: Each column's types, with a file that has each. The first may be only that of nulls.
        self._types = [[(field.type, first)] for field in expected]

    def admit(self, schema: Any, file: str) -> None:
        """Raises DataError unless `schema` is like all those before it."""
        if schema.equals(self._expected):
            return
        names = schema.names
        remedy = "Name those that all files have in `columns`"
        if self._exact and (lost := [name for name in self.names if name not in names]):
            raise DataError(f"the file has no column {lost[0]!r}, unlike {self._first}. {remedy}")
        fields = chosen(schema, self.names) if self.names else []
        columns = list(zip(fields, self._types, strict=True))
        for field, known in columns:
            for other, where in known:
                if not _alike(field.type, other):
                    raise DataError(
                        f"column {field.name!r} is {field.type}, but in {where} {other}"
                    )
        if self._exact and (extra := [name for name in names if name not in self.names]):
            raise DataError(
                f"the file has a column {extra[0]!r}, which {self._first} lacks. {remedy}"
            )
        for field, known in columns:
            if all(field.type != other for other, _ in known):
                known.append((field.type, file))


def _alike(a: Any, b: Any) -> bool:
    """Whether two types differ only in how they are stored. A column of nulls fits any type."""
    a, b = (kind.value_type if types.is_dictionary(kind) else kind for kind in (a, b))
    if a == b or types.is_null(a) or types.is_null(b):
        return True
    if _family(a) != _family(b):
        return False
    if types.is_struct(a):
        fields = {field.name: field.type for field in b}
        same_names = sorted(field.name for field in a) == sorted(fields)
        return same_names and all(_alike(field.type, fields[field.name]) for field in a)
    if types.is_map(a):
        return _alike(a.key_type, b.key_type) and _alike(a.item_type, b.item_type)
    if _family(a) == "list":
        return _alike(a.value_type, b.value_type)
    return _family(a) in ("string", "binary")


def _family(kind: Any) -> str:
    """A type's name without its parameters and its layout: "list" for `large_list<int8>`."""
    return re.sub(r"^(large_|fixed_size_)|(_view)?([<\[(].*)?$", "", str(kind), flags=re.DOTALL)
