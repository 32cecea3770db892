"""Map-style datapipes, and the conversions between the two kinds."""

import contextlib
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from torch.utils.data import IterDataPipe, MapDataPipe
from torch.utils.data.datapipes.map import Mapper

from feedline.torchdata._operators.base import (
    Function,
    Source,
    checked_function,
    functional,
    length_of,
)
from feedline.torchdata._operators.splitting import kept_columns

Table = MapDataPipe[Any]


@functional("to_map_datapipe", on=IterDataPipe)
class IterToMapConverterMapDataPipe(Table):
    """A table of the input's `(key, value)` pairs, or of `key_value_fn(item)`. It loads lazily."""

    def __init__(self, datapipe: Source, key_value_fn: Function | None = None) -> None:
        if not isinstance(datapipe, IterDataPipe):
            raise TypeError(
                f"IterToMapConverter can only apply on IterDataPipe, got {type(datapipe)}"
            )
        self.datapipe = datapipe
        self.key_value_fn = None if key_value_fn is None else checked_function(key_value_fn)
        self._map: dict[Any, Any] | None = None

    def _loaded(self) -> dict[Any, Any]:
        if self._map is None:
            table = {}
            for item in self.datapipe:
                key, value = _pair(item if self.key_value_fn is None else self.key_value_fn(item))
                if key in table:
                    warnings.warn(f"Found duplicate key {key}. Its last value stays.", stacklevel=2)
                table[key] = value
            self._map = table
        return self._map

    def __getitem__(self, index: Any) -> Any:
        table = self._loaded()
        if index not in table:
            raise IndexError(f"Index {index} is invalid for IterToMapConverter.")
        return table[index]

    def __len__(self) -> int:
        if self._map is None:
            with contextlib.suppress(TypeError, NotImplementedError):
                return length_of(self.datapipe)
            warnings.warn(
                "Data from prior DataPipe are loaded to get length of IterToMapConverter, since "
                "its input has no length.",
                stacklevel=2,
            )
        return len(self._loaded())


def _pair(item: Any) -> tuple[Any, Any]:
    if not hasattr(item, "__len__"):
        raise TypeError(f"Cannot convert dictionary update element {item!r} to a sequence")
    if len(item) != 2:
        raise ValueError(
            f"dictionary update sequence element has length {len(item)}, 2 is required"
        )
    key, value = item
    return key, value


@functional("to_iter_datapipe", on=MapDataPipe)
class MapToIterConverterIterDataPipe(Source):
    """The items at `indices`, by default from 0 to the length."""

    def __init__(self, datapipe: Table, indices: Sequence[Any] | None = None) -> None:
        if not isinstance(datapipe, MapDataPipe):
            raise TypeError(
                f"MapToIterConverter can only apply on MapDataPipe, got {type(datapipe)}"
            )
        self.datapipe = datapipe
        self.indices = range(length_of(datapipe)) if indices is None else indices

    def __iter__(self) -> Iterator[Any]:
        for index in self.indices:
            yield self.datapipe[index]

    def __len__(self) -> int:
        return len(self.indices)


@functional("in_memory_cache")
class InMemoryCacheHolderMapDataPipe(Table):
    """Keeps each item from its first use on."""

    def __init__(self, source_dp: Table) -> None:
        self.source_dp = source_dp
        self.cache: dict[Any, Any] = {}

    def __getitem__(self, index: Any) -> Any:
        if index not in self.cache:
            self.cache[index] = self.source_dp[index]
        return self.cache[index]

    def __len__(self) -> int:
        return length_of(self.source_dp)


@functional("unzip")
class UnZipperMapDataPipe(Table):
    """A datapipe for each column."""

    def __new__(
        cls,
        source_datapipe: Table,
        sequence_length: int,
        columns_to_skip: Sequence[int] | None = None,
    ) -> Any:
        if sequence_length < 1:
            raise ValueError(f"Expected `sequence_length` larger than 0, got {sequence_length}")
        columns = kept_columns(cls.__name__, sequence_length, columns_to_skip)
        return [Mapper(source_datapipe, operator.itemgetter(column)) for column in columns]
