"""Datapipes that change how items are delivered, and not what they are."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data._utils import pin_memory
from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES

from feedline._distributed import DistributedReadingService
from feedline._objects import footprint
from feedline.torchdata._engine.peers import Peers
from feedline.torchdata._operators.base import (
    Function,
    SameLength,
    Source,
    Stage,
    functional,
    length_of,
    lengths,
    positive,
)

_END = object()


def in_order(pool: ThreadPoolExecutor, calls: Iterator[Future[Any]], ahead: int) -> Iterator[Any]:
    """The results of `calls`, with `ahead` of them under way. It shuts the pool down."""
    try:
        pending = deque(itertools.islice(calls, ahead))
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(calls, 1))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def pin_memory_fn(data: Any, device: Any = None) -> Any:
    """`data` with its tensors in pinned memory. An object may have a `pin_memory` method."""
    return pin_memory.pin_memory(data)


@functional("prefetch")
class PrefetcherIterDataPipe(Stage):
    """Reads up to `buffer_size` items ahead on a thread."""

    _pool: ThreadPoolExecutor | None = None

    def __init__(self, source_datapipe: Source, buffer_size: int = 10) -> None:
        super().__init__(source_datapipe)
        self.buffer_size = positive("buffer_size", buffer_size)

    def _items(self) -> Iterable[Any]:
        return self.source_datapipe

    def __iter__(self) -> Iterator[Any]:
        pool = self._pool = ThreadPoolExecutor(1, "prefetch")
        items = iter(self._items())
        calls = (pool.submit(next, items, _END) for _ in itertools.count())
        for item in in_order(pool, calls, self.buffer_size):
            if item is _END:
                return
            yield item

    def reset(self) -> None:
        """An abandoned pass must leave the input alone before the next one reads it."""
        if (pool := vars(self).pop("_pool", None)) is not None:
            pool.shutdown(cancel_futures=True)

    shutdown = reset

    def __getstate__(self) -> Any:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_pool"}

    def __len__(self) -> int:
        return lengths(self, [self.source_datapipe])[0]


@functional("pin_memory")
class PinMemoryIterDataPipe(PrefetcherIterDataPipe):
    """Moves the items to pinned memory on a thread, with `pin_memory_fn(item, device)`."""

    def __init__(
        self, source_datapipe: Source, device: Any = None, pin_memory_fn: Function = pin_memory_fn
    ) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError("``pin_memory`` can only be used when CUDA is available.")
        super().__init__(source_datapipe, buffer_size=2)
        self.device = torch.cuda.current_device() if device is None else device
        self.pin_memory_fn = pin_memory_fn

    def _items(self) -> Iterable[Any]:
        torch.cuda.set_device(self.device)
        for item in self.source_datapipe:
            yield self.pin_memory_fn(item, self.device)


@functional("fullsync")
class FullSyncIterDataPipe(Stage):
    """Stops on all ranks when the first runs out. It waits `timeout` seconds for the others."""

    def __init__(self, datapipe: Source, timeout: float = 1800) -> None:
        super().__init__(datapipe)
        self.timeout = timeout

    def __iter__(self) -> Iterator[Any]:
        peers = Peers(DistributedReadingService(self.timeout))
        try:
            if peers.world_size == 1 and not torch.distributed.is_initialized():
                raise RuntimeError(
                    "Torch Distributed is required to be initialized to use `FullSync`."
                )
            yield from peers.in_step(iter(self.source_datapipe))
        finally:
            peers.shutdown()


@functional("sharding_round_robin_dispatch")
class ShardingRoundRobinDispatcherIterDataPipe(SameLength):
    """Marks an input that cannot be replicated. DataLoader2 runs such a source once in any case."""

    def __init__(self, source_datapipe: Source, sharding_group_filter: Any = None) -> None:
        if sharding_group_filter not in (None, SHARDING_PRIORITIES.MULTIPROCESSING):
            raise NotImplementedError(
                "`sharding_round_robin_dispatch` currently only supports "
                "`SHARDING_PRIORITIES.MULTIPROCESSING`. Divide among ranks with sharding_filter()."
            )
        super().__init__(source_datapipe)
        self.sharding_group_filter = sharding_group_filter

    def __iter__(self) -> Iterator[Any]:
        yield from self.source_datapipe


@functional("in_memory_cache")
class InMemoryCacheHolderIterDataPipe(Stage):
    """Keeps the items of the first whole pass: all, or the last `size` megabytes of them."""

    def __init__(self, source_dp: Source, size: int | None = None) -> None:
        super().__init__(source_dp)
        self.size = None if size is None else size * 2**20
        self.cache: deque[Any] | None = None
        #: How many items come before the cached ones.
        self.idx = 0

    def __iter__(self) -> Iterator[Any]:
        if self.cache is not None:
            if self.idx:
                yield from itertools.islice(self.source_datapipe, self.idx)
            yield from self.cache
            return
        kept: deque[Any] = deque()
        sizes: deque[int] = deque()
        held = pushed_out = 0
        for item in self.source_datapipe:
            kept.append(item)
            if self.size is not None:
                sizes.append(footprint(item))
                held += sizes[-1]
                while held > self.size:
                    kept.popleft()
                    held, pushed_out = held - sizes.popleft(), pushed_out + 1
            yield item
        self.cache, self.idx = kept, pushed_out

    def __len__(self) -> int:
        try:
            return length_of(self.source_datapipe)
        except TypeError as error:
            if self.cache is None:
                raise TypeError(
                    f"{type(self).__name__} instance doesn't have valid length until the cache is "
                    "loaded."
                ) from error
            return self.idx + len(self.cache)
