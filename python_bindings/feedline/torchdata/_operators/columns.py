"""Datapipes that rearrange the columns of each item."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from feedline.torchdata._operators.base import ItemWise, Source, functional

Indices = Hashable | list[Hashable]


def _as_list(indices: Indices) -> list[Any]:
    return indices if isinstance(indices, list) else [indices]


def _like(item: Any, columns: Iterable[Any]) -> Any:
    return tuple(columns) if isinstance(item, tuple) else list(columns)


def _chosen(item: Any, indices: list[Any], wanted: bool) -> Any:
    """The columns that are among `indices`, or those that are not, in the item's own order."""
    if isinstance(item, dict):
        return {key: value for key, value in item.items() if (key in indices) == wanted}
    if isinstance(item, tuple | list):
        return _like(item, (x for i, x in enumerate(item) if (i in indices) == wanted))
    return _unchanged(item)


def _unchanged(item: Any) -> Any:
    warnings.warn(
        "The next item was not an iterable and cannot be filtered, so it is yielded as it is.",
        stacklevel=2,
    )
    return item


def _warn_of_missing(item: Any, indices: list[Any]) -> None:
    with contextlib.suppress(IndexError, KeyError):
        for index in indices:
            item[index]
        return
    warnings.warn(
        f"At least one index in the filter is not present in the item: it asks for {indices}.",
        stacklevel=2,
    )


@functional("drop")
class DropperIterDataPipe(ItemWise):
    """Removes a column, or a list of columns, from each tuple, list or dict."""

    def __init__(self, datapipe: Source, indices: Indices) -> None:
        super().__init__(datapipe)
        self.indices = _as_list(indices)

    def _apply(self, item: Any) -> Any:
        rest = _chosen(item, self.indices, wanted=False)
        _warn_of_missing(item, self.indices)
        return rest


@functional("slice")
class SliceIterDataPipe(ItemWise):
    """Keeps `item[index:stop:step]`, or the columns in the list `index`, or one key of a dict."""

    def __init__(
        self, datapipe: Source, index: Any, stop: int | None = None, step: int | None = None
    ) -> None:
        super().__init__(datapipe)
        self.index = index
        self.stop = stop
        self.step = step
        if isinstance(index, list) and (stop or step):
            warnings.warn(
                "A list of indices was passed as well as a stop or step. Only the list is used.",
                stacklevel=2,
            )

    def _apply(self, item: Any) -> Any:
        if isinstance(self.index, list):
            part = _chosen(item, self.index, wanted=True)
            _warn_of_missing(item, self.index)
            return part
        if isinstance(item, tuple | list):
            return item[self.index : self.stop : self.step]
        if not isinstance(item, dict):
            return _unchanged(item)
        if self.index in item:
            return {self.index: item[self.index]}
        warnings.warn(
            f"Dictionaries are not sliced by steps, and this one has no key {self.index!r}, so it "
            "is yielded as it is.",
            stacklevel=2,
        )
        return item


@functional("flatten")
class FlattenIterDataPipe(ItemWise):
    """Spreads nested columns over the item, by one level: those in `indices`, or else all."""

    def __init__(self, datapipe: Source, indices: Indices = None) -> None:
        super().__init__(datapipe)
        # As in torchdata, a bare 0 also means all columns.
        self.indices = _as_list(indices) if indices else []

    def _apply(self, item: Any) -> Any:
        if isinstance(item, dict):
            flat = self._flat_dict(item)
        else:
            flat = _like(item, self._flat_columns(item))
        _warn_of_missing(item, self.indices)
        return flat

    def _spreads(self, index: Hashable) -> bool:
        return not self.indices or index in self.indices

    def _flat_columns(self, item: Any) -> Iterable[Any]:
        for index, column in enumerate(item):
            is_spread = self._spreads(index) and isinstance(column, tuple | list)
            yield from column if is_spread else [column]

    def _flat_dict(self, item: dict[Any, Any]) -> dict[Any, Any]:
        flat = {}
        for key, column in item.items():
            if not (self._spreads(key) and isinstance(column, dict)):
                flat[key] = column
                continue
            for inner, value in column.items():
                if inner not in item:
                    flat[inner] = value
                    continue
                warnings.warn(
                    f"Flattener tried to insert the same key twice, and drops the inner {inner!r}",
                    stacklevel=2,
                )
        return flat


@functional("rows2columnar")
class Rows2ColumnarIterDataPipe(ItemWise):
    """Turns each batch of rows into a dict of lists.

    `column_names` names the columns of rows that are lists, and chooses among those of dicts.
    """

    def __init__(self, source_datapipe: Source, column_names: list[str] | None = None) -> None:
        super().__init__(source_datapipe)
        self.column_names = column_names or []

    def _apply(self, item: Any) -> Any:
        columns = defaultdict(list)
        for row in item:
            if isinstance(row, dict):
                for name in self.column_names or row:
                    columns[name].append(row[name])
            else:
                for index, value in enumerate(row):
                    columns[self.column_names[index]].append(value)
        return columns
