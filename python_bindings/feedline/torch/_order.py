"""An epoch of a map-style dataset's sampler, as requests for batches."""

from __future__ import annotations

import array
import copy
import itertools
import operator
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch.utils import data

from feedline._errors import StateError
from feedline._objects import identity
from feedline.torch._draws import OwnDraws
from feedline.torch._generators import key_of
from feedline.torch._position import Position
from feedline.torch._shares import Dealer, Share

#: These draw from a global generator only for their first index.
_DRAW_AT_ONCE = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
    list,
    range,
    tuple,
)

#: How many items a resume takes from the sampler at a time.
_REPLAY = 1 << 16


class Request(NamedTuple):
    #: What the dataset is given: a batch's indices, or with `batch_size=None` one index.
    indices: Any
    #: The batch's seed, and under `shard=True` one for each sample.
    key: int
    keys: list[int] | None
    #: How many of the sampler's items are used up after it, their digest, and see `Share.is_half`.
    place: tuple[int, int, int | None]


def digest_of(items: list[Any], digest: int = 0) -> int:
    """Continues a digest. It does not depend on how the items are divided among the calls."""
    try:
        return zlib.crc32(array.array("q", items), digest)
    except (TypeError, OverflowError):
        for item in items:
            digest = _digest_of_one(item, digest)
        return digest


def _digest_of_one(item: Any, digest: int) -> int:
    item = item.tolist() if hasattr(item, "tolist") else item
    if isinstance(item, dict | slice):
        item = list(item.items()) if isinstance(item, dict) else [item.start, item.stop, item.step]
    if isinstance(item, list | tuple | range):
        return zlib.crc32(b"]", digest_of(list(item), digest))
    if isinstance(item, int) and abs(item) < 1 << 63:
        return zlib.crc32(array.array("q", [operator.index(item)]), digest)
    return zlib.crc32(identity(item).encode(), digest)


class Layout:
    """What a loader takes from which sampler, and among which ranks it divides that."""

    def __init__(self, loader: data.DataLoader[Any], place: tuple[int, int] | None) -> None:
        """`place` is this rank's, if the loader is to divide the epoch."""
        sampler: Any = loader._index_sampler
        self.place = place
        self.is_batched = loader._auto_collation
        #: Whether this makes the batches, so that their size may change at a resume.
        self.makes_batches = self.is_batched and type(sampler) is data.BatchSampler
        self.size = sampler.batch_size if self.makes_batches else 1
        self.drop_last = self.makes_batches and sampler.drop_last
        self.sampler = sampler.sampler if self.makes_batches else sampler

    def undo_distributed_sampler(self, place: tuple[int, int]) -> None:
        """Takes the whole order of a `DistributedSampler`, unpadded, to divide it among the ranks.

        Lightning adds one to every loader. Any other way of dividing the data stays as it is.
        """
        sampler = self.sampler
        if type(sampler) is not data.DistributedSampler or not self.makes_batches:
            return
        count = len(sampler.dataset)  # type: ignore[arg-type]
        if not self.drop_last and count % place[1] and (self.size == 1 or count < place[1]):
            return  # Only padding gives equal steps.
        if (sampler.rank, sampler.num_replicas) != place or sampler.drop_last:
            return
        whole = self.sampler = copy.copy(sampler)
        whole.rank, whole.num_replicas = 0, 1
        whole.num_samples = whole.total_size = count
        self.place = place

    @property
    def has_own_batches(self) -> bool:
        return self.is_batched and not self.makes_batches

    def dealer(self) -> Dealer:
        return Dealer(self.place or (0, 1), self.size, self.drop_last)

    def make_a_step(self, items: int) -> bool:
        return items >= (self.size * self.dealer().world if self.drop_last else 1)

    def count_steps(self, items: int) -> int:
        dealer = self.dealer()
        return -(-items // dealer.world) if self.has_own_batches else dealer.count_steps(items)


class Order:
    """Reads the sampler on the caller's thread, at the moments at which PyTorch's loader does."""

    def __init__(self, layout: Layout, draws: OwnDraws) -> None:
        self._layout = layout
        self._draws = draws
        self._dealer = layout.dealer()
        self._items: Iterator[Any] | None = None
        self._unread: list[Any] = []
        self._ended = False
        if not layout.makes_batches:  # A BatchSampler starts its sampler only when it is read.
            with draws:
                self._items = iter(layout.sampler)

    @property
    def dropped(self) -> int:
        return self._dealer.dropped

    @property
    def is_random(self) -> bool:
        """Whether the sampler has drawn from a generator so far."""
        return bool(self._draws.starts)

    def replay(self, place: Any, checks: bool) -> None:
        """Passes over what an earlier run has delivered."""
        wanted, expected, _ = place or (0, 0, None)
        taken = digest = 0
        while taken < wanted and (items := self._take(min(_REPLAY, wanted - taken))):
            taken, digest = taken + len(items), digest_of(items, digest)
        if taken < wanted or (checks and digest != expected):
            raise StateError(
                f"{type(self._layout.sampler).__name__} does not yield the indices that it did "
                "before the state was saved, so going on would lose some samples and repeat "
                "others. Its data or its seed has changed, it makes a generator without a seed, or "
                "it shuffles a list of its own in place. Seed it and let it shuffle a copy, or "
                "give up this epoch and do not load the state."
            )

    def first_items(self, count: int) -> list[Any]:
        """They are still to be requested."""
        self._unread = self._take(count)
        return self._unread

    def requests(self, start: Position) -> Iterator[Request]:
        layout = self._layout
        taken, digest, half = start.place or (0, 0, None)
        seed, first = (start.seed, start.repeats), taken
        for share in self._shares(half):
            taken, digest = taken + len(share.finished), digest_of(share.finished, digest)
            keys = None
            if layout.place is None:
                # With the digest, ranks that have the same seed augment their samples differently.
                key = key_of(*seed, taken, digest)
            else:
                key = key_of(*seed, first + share.numbers[0], "batch")
                if layout.makes_batches:
                    keys = [key_of(*seed, first + number) for number in share.numbers]
            indices = share.items if layout.makes_batches else share.items[0]
            place = (taken, digest, self._dealer.world if share.is_half else None)
            yield Request(indices, key, keys, place)

    def _shares(self, half: int | None) -> Iterator[Share]:
        if self._dealer.world == 1 and half is None:
            return self._dealer.keep_all(self._take)
        if self._layout.has_own_batches:
            return self._dealer.deal_batches(self._take, half)
        return self._dealer.deal_samples(self._take)

    def _take(self, count: int) -> list[Any]:
        items, self._unread = self._unread[:count], self._unread[count:]
        if len(items) == count or self._ended:
            return items
        with self._draws:
            if self._items is None:
                self._items = iter(self._layout.sampler)
            more = itertools.islice(self._items, count - len(items))
            # A batch sampler may yield one list again and again.
            items += more if self._layout.makes_batches else map(_own_list, more)
        self._ended = len(items) < count
        if type(self._layout.sampler) in _DRAW_AT_ONCE:
            self._draws.watch_only_own_generators()
        return items


def _own_list(item: Any) -> Any:
    return item.copy() if type(item) is list else item
