"""Datapipes that count items, or repeat them."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from feedline.torchdata._operators.base import SameLength, Source, Stage, functional, length_of


@functional("header")
class HeaderIterDataPipe(Stage):
    """The first `limit` items, or all for None."""

    def __init__(self, source_datapipe: Source, limit: int | None = 10) -> None:
        super().__init__(source_datapipe)
        self.limit = limit

    def __iter__(self) -> Iterator[Any]:
        stop = None if self.limit is None else max(0, int(self.limit))
        yield from itertools.islice(self.source_datapipe, stop)

    def __len__(self) -> int:
        try:
            length = length_of(self.source_datapipe)
        except TypeError as error:
            if self.limit is None:
                raise TypeError(
                    "The length of this HeaderIterDataPipe cannot be determined."
                ) from error
            warnings.warn(
                "The length of this HeaderIterDataPipe is inferred to be equal to its limit. Its "
                "source has no length, and may end sooner.",
                stacklevel=2,
            )
            return self.limit
        return length if self.limit is None else min(length, self.limit)


@functional("set_length")
class LengthSetterIterDataPipe(Stage):
    """Has `len()` answer `length`. The items are neither cut nor counted."""

    def __init__(self, source_datapipe: Source, length: int) -> None:
        if length < 0:
            raise AssertionError(f"length must be at least 0, got {length}")
        super().__init__(source_datapipe)
        self.length = length

    def __iter__(self) -> Iterator[Any]:
        yield from self.source_datapipe

    def __len__(self) -> int:
        return self.length


@functional("cycle")
class CyclerIterDataPipe(Stage):
    """Goes through its input `count` times, or forever."""

    def __init__(self, source_datapipe: Source, count: int | None = None) -> None:
        if count is not None and count < 0:
            raise ValueError(f"Expected non-negative count, got {count}")
        super().__init__(source_datapipe)
        self.count = count

    def __iter__(self) -> Iterator[Any]:
        for _ in itertools.count() if self.count is None else range(self.count):
            yield from self.source_datapipe

    def __len__(self) -> int:
        if self.count is None:
            raise TypeError(
                f"This {type(self).__name__} instance cycles forever, and therefore doesn't have "
                "valid length"
            )
        return self.count * length_of(self.source_datapipe)


@functional("repeat")
class RepeaterIterDataPipe(Stage):
    """Yields each item `times` times in a row, without copying it."""

    def __init__(self, source_datapipe: Source, times: int) -> None:
        if times <= 1:
            raise ValueError(f"The number of repetition must be > 1, got {times}")
        super().__init__(source_datapipe)
        self.times = times

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            yield from itertools.repeat(item, self.times)

    def __len__(self) -> int:
        return self.times * length_of(self.source_datapipe)


@functional("enumerate")
class EnumeratorIterDataPipe(SameLength):
    """Yields `(position, item)`."""

    def __init__(self, source_datapipe: Source, starting_index: int = 0) -> None:
        super().__init__(source_datapipe)
        self.starting_index = starting_index

    def __iter__(self) -> Iterator[Any]:
        yield from enumerate(self.source_datapipe, self.starting_index)


@functional("add_index")
class IndexAdderIterDataPipe(SameLength):
    """Writes each dict's position into it, under `index_name`."""

    def __init__(self, source_datapipe: Source, index_name: str = "index") -> None:
        super().__init__(source_datapipe)
        self.index_name = index_name

    def _apply(self, numbered: tuple[int, Any]) -> Any:
        position, row = numbered
        if not isinstance(row, dict):
            raise NotImplementedError(
                "We only support adding index to row or batch in dict type, and this item is a "
                f"{type(row).__name__}"
            )
        row[self.index_name] = position
        return row

    def __iter__(self) -> Iterator[Any]:
        yield from map(self._apply, enumerate(self.source_datapipe))
