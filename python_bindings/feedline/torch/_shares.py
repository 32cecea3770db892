"""How `shard=True` divides an epoch among ranks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from feedline._distributed import DistributedReadingService
from feedline._errors import DistributedError, StateError, UnevenError
from feedline._loader import DataLoader
from feedline._pipe import Pipe
from feedline._services import InProcessReadingService, ReadingService, SequentialReadingService
from feedline._sources import Range

#: The next `n` items, or fewer at the end.
Take = Callable[[int], list[Any]]

SAME_ON_ALL_RANKS = (
    "If the dataset or the sampler already gives each rank its share, leave shard=True out. "
    "Otherwise give it the same seed on every rank."
)


class Alone(ReadingService):
    """Keeps a loader from looking for other ranks."""

    def ranks(self) -> tuple[int, int]:
        return 0, 1


def on_this_thread(pipe: Pipe, *services: ReadingService, **options: Any) -> DataLoader:
    """A loader that has no threads, so that samplers and datasets run where the loop does."""
    chain = SequentialReadingService(InProcessReadingService(0), *services)
    return DataLoader(pipe, reading_service=chain, tensors="torch", **options)


def steps_of(loader: DataLoader) -> Iterator[Any]:
    """`iter(loader)`, unseen by the hooks that follow the loaders of trainers."""
    return loader._native.iterate(loader)


class Ranks:
    """The job's ranks, or model replicas, as any loader finds them."""

    def __init__(self, *services: ReadingService) -> None:
        steps = Range(1 << 50).sharding_filter().batch(1, drop_last=True)
        self._loader = on_this_thread(steps, *services)
        self._steps: Iterator[Any] | None = None

    @property
    def place(self) -> tuple[int, int]:
        return self._loader.rank, self._loader.world_size

    def gather(self, value: object) -> list[Any] | None:
        """Every rank's value, or None if the ranks cannot communicate. Collective."""
        if self._loader.world_size == 1:
            return [value]
        self._steps = self._steps or steps_of(self._loader)
        try:
            next(self._steps)
            return list(self._loader.gather([value]))
        except BaseException as error:
            self._steps = None
            if isinstance(error, DistributedError) and "ranks that communicate" in str(error):
                return None
            raise


@contextmanager
def in_terms_of_shard() -> Iterator[None]:
    """The remedies in the engine's messages name arguments that this loader does not have."""
    try:
        yield
    except UnevenError as error:
        reason = str(error).partition(". Pass ")[0].replace('uneven="balance"', "shard=True")
        raise UnevenError(
            f"{reason}. Use a batch_size of 2 or more, or drop_last=True, or leave shard=True out."
        ) from None
    except DistributedError as error:
        reason, found, _ = str(error).partition(" Give it the same seed")
        if not found:
            raise
        raise DistributedError(f"{reason} {SAME_ON_ALL_RANKS}") from None


class Share(NamedTuple):
    """One rank's part of a step."""

    items: list[Any]
    #: For each item, its number in what is being dealt.
    numbers: Sequence[int]
    #: The items of all ranks, where this step finishes them.
    finished: list[Any]
    #: Whether the step is the first of two that share the last batches.
    is_half: bool = False


class Dealer:
    """Gives each rank the positions that the engine gives it."""

    def __init__(self, place: tuple[int, int], size: int, drop_last: bool) -> None:
        self.rank, self.world = place
        self._size = size
        self._drop_last = drop_last
        self.dropped = 0

    def count_steps(self, samples: int) -> int:
        with in_terms_of_shard():
            loader = self._loader(samples)
            next(steps_of(loader), None)
            return loader._native.size()

    def keep_all(self, take: Take) -> Iterator[Share]:
        """The steps of a rank that is alone. Nothing is taken before it is needed."""
        for done in itertools.count(0, self._size):
            items = take(self._size)
            if not items or (self._drop_last and len(items) < self._size):
                self.dropped = len(items)
                return
            yield Share(items, range(done, done + len(items)), items)

    def deal_samples(self, take: Take) -> Iterator[Share]:
        full = self.world * self._size
        done, rest = 0, take(2 * full)
        while len(rest) == 2 * full:
            numbers = range(done + self.rank, done + full, self.world)
            yield Share(rest[self.rank : full : self.world], numbers, rest[:full])
            done, rest = done + full, rest[full:] + take(full)
        loader, first = self._loader(len(rest)), 0
        with in_terms_of_shard():
            for own in steps_of(loader):
                end = loader.state_dict()["samples"]
                yield Share([rest[i] for i in own], [done + i for i in own], rest[first:end])
                first = end
        self.dropped = len(range(first + self.rank, len(rest), self.world))

    def deal_batches(self, take: Take, half: int | None) -> Iterator[Share]:
        """For a user's batch sampler. `half` is the world size at which a half step was taken."""
        if half not in (None, self.world):
            raise StateError(
                f"the state was saved between the two steps into which an epoch's last batches "
                f"were split for {half} ranks, so this epoch must end on as many ranks"
            )
        done, rest = 0, take(2 * self.world)
        while len(rest) in (self.world, 2 * self.world):
            yield Share([rest[self.rank]], [done + self.rank], rest[: self.world])
            done, rest = done + self.world, rest[self.world :] + take(self.world)
        pieces = self._split(rest)
        if len(pieces) > self.world and half is None:
            yield Share([pieces[self.rank]], [done + self.rank], [], is_half=True)
        if pieces:
            own = len(pieces) - self.world + self.rank
            yield Share([pieces[own]], [done + own], rest)

    def _split(self, batches: list[Any]) -> list[list[Any]]:
        """Halves the largest until they divide among the ranks. A piece is a list."""
        pieces = [list(batch) for batch in batches]
        while len(pieces) % self.world:
            at = max(reversed(range(len(pieces))), key=lambda i: len(pieces[i]))
            if len(largest := pieces[at]) < 2:
                raise UnevenError(
                    f"shard=True cannot give {self.world} ranks the same steps and every sample "
                    f"once: the batch sampler's last {len(batches)} batches hold only "
                    f"{sum(map(len, pieces))} samples. Let it yield a multiple of {self.world}."
                )
            middle = (len(largest) + 1) // 2
            pieces[at : at + 1] = [largest[:middle], largest[middle:]]
        return pieces

    def _loader(self, samples: int) -> DataLoader:
        pipe = Range(samples).sharding_filter().batch(self._size, self._drop_last)
        return on_this_thread(
            pipe, DistributedReadingService(rank=self.rank, world_size=self.world)
        )
