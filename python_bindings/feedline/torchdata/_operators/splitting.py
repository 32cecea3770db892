"""Datapipes that split one input into several."""

import random
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from torch.utils.data.datapipes.iter import combining

from feedline.torchdata._operators.base import Source, Stage, functional, length_of


def kept_columns(owner: str, length: int, skipped: Sequence[int] | None) -> list[int]:
    kept = [column for column in range(length) if column not in (skipped or ())]
    if not kept:
        raise RuntimeError(
            f"All instances are being filtered out in {owner}: no column of {length} is left after "
            f"columns_to_skip={skipped}"
        )
    return kept


class _UnZipperIterDataPipe(combining._ForkerIterDataPipe):
    """A `fork` whose branches each take a column."""

    def __init__(self, datapipe: Source, columns: list[int], buffer_size: int) -> None:
        super().__init__(datapipe, len(columns), buffer_size)
        self.columns = columns

    def get_next_element_by_instance(self, instance_id: int) -> Iterator[Any]:
        for row in super().get_next_element_by_instance(instance_id):
            yield row[self.columns[instance_id]]

    def __getstate__(self) -> Any:
        return super().__getstate__(), self.columns  # type: ignore[no-untyped-call]

    def __setstate__(self, state: Any) -> None:
        forked, self.columns = state
        super().__setstate__(forked)  # type: ignore[no-untyped-call]


@functional("unzip")
class UnZipperIterDataPipe(Source):
    """A datapipe for each column. One may get `buffer_size` items ahead, or any number for -1."""

    def __new__(
        cls,
        source_datapipe: Source,
        sequence_length: int,
        buffer_size: int = 1000,
        columns_to_skip: Sequence[int] | None = None,
    ) -> Any:
        columns = kept_columns(cls.__name__, sequence_length, columns_to_skip)
        shared = _UnZipperIterDataPipe(source_datapipe, columns, buffer_size)  # type: ignore[abstract]
        return [combining._ChildDataPipe(shared, branch) for branch in range(len(columns))]


class _Dealer:
    """The classifier that gives the items to the branches in turn."""

    def __init__(self, branches: int) -> None:
        self._branches = branches
        self._dealt = 0

    def __call__(self, _: object) -> int:
        self._dealt += 1
        return (self._dealt - 1) % self._branches


class _RoundRobinDemultiplexerIterDataPipe(combining._DemultiplexerIterDataPipe):
    def get_next_element_by_instance(self, instance_id: int) -> Iterator[Any]:
        if self._datapipe_iterator is None and self._child_stop[instance_id]:
            self.classifier_fn = _Dealer(self.num_instances)
        yield from super().get_next_element_by_instance(instance_id)

    def get_length_by_instance(self, instance_id: int) -> int:
        return len(range(instance_id, length_of(self.main_datapipe), self.num_instances))


@functional("round_robin_demux")
class RoundRobinDemultiplexerIterDataPipe(Source):
    """Deals the items to `num_instances` datapipes in turn. `buffer_size` items may be waiting."""

    def __new__(cls, datapipe: Source, num_instances: int, buffer_size: int = 1000) -> Any:
        if num_instances < 1:
            raise ValueError(f"Expected `num_instances` larger than 0, got {num_instances}")
        if num_instances == 1:
            warnings.warn(
                "The operation of `round_robin_demux` changes nothing with `num_instances=1`",
                stacklevel=2,
            )
            return [datapipe]
        shared = _RoundRobinDemultiplexerIterDataPipe(  # type: ignore[abstract]
            datapipe, num_instances, _Dealer(num_instances), False, buffer_size
        )
        return [combining._ChildDataPipe(shared, branch) for branch in range(num_instances)]


def _scaled(weights: list[float], total: int) -> list[float]:
    whole = sum(weights)
    return [weight * total / whole for weight in weights] if whole else weights


class _Split:
    """Which part each item belongs to. The parts share it, and so its seed."""

    def __init__(self, weights: dict[Hashable, float], seed: int, total_length: int) -> None:
        self.names = list(weights)
        self.sizes = _scaled([float(weight) for weight in weights.values()], total_length)
        self.seed = seed
        self.total_length = total_length

    def draws(self) -> Iterator[Hashable]:
        """Draws without replacement, so that the parts come out at their sizes."""
        generator, room = random.Random(self.seed), list(self.sizes)
        for left in reversed(range(self.total_length)):
            (part,) = generator.choices(range(len(room)), room)
            room[part] -= 1
            if room[part] < 0:
                room[part] = 0
                room = _scaled(room, left)
            yield self.names[part]
        raise ValueError(f"random_split has more items than its total_length, {self.total_length}")


class SplitterIterator(Stage):
    """One part of a `random_split`."""

    def __init__(self, source_datapipe: Source, split: _Split, target: Hashable) -> None:
        super().__init__(source_datapipe)
        self._split = split
        self.target = target

    def override_seed(self, seed: int) -> "SplitterIterator":
        """Gives all parts of the split another seed, from their next pass on."""
        self._split.seed = seed
        return self

    def __iter__(self) -> Iterator[Any]:
        for item, part in zip(self.source_datapipe, self._split.draws(), strict=False):
            if part == self.target:
                yield item

    def __len__(self) -> int:
        if not all(size.is_integer() for size in self._split.sizes):
            raise TypeError(
                "Lengths of the split cannot be known in advance. Give whole weights that add up "
                "to total_length, or state the length with set_length()."
            )
        return int(self._split.sizes[self._split.names.index(self.target)])


@functional("random_split")
class RandomSplitterIterDataPipe(Source):
    """Disjoint parts in proportion to the dict `weights`, or only the part named `target`.

    Each pass gives the same parts. They read the same input, so iterate one at a time.
    """

    def __new__(
        cls,
        source_datapipe: Source,
        weights: dict[Hashable, float],
        seed: int,
        total_length: int | None = None,
        target: Hashable = None,
    ) -> Any:
        if total_length is None:
            try:
                total_length = length_of(source_datapipe)
            except TypeError as error:
                raise TypeError(
                    f"RandomSplitter needs `total_length`, since {source_datapipe} has no length"
                ) from error
        split = _Split(weights, seed, total_length)
        if target is None:
            return [SplitterIterator(source_datapipe, split, name) for name in weights]
        if target not in weights:
            raise KeyError(f"`target={target}` does not match any key in `weights`.")
        return SplitterIterator(source_datapipe, split, target)
