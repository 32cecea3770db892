"""Datapipes that call a function on items or on batches."""

import asyncio
import contextlib
import inspect
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from torch.utils.data.datapipes.iter import Batcher, Mapper
from torch.utils.data.datapipes.utils.common import validate_input_col

from feedline.torchdata._operators.base import (
    Function,
    SameLength,
    Shuffling,
    Source,
    Stage,
    asserted_positive,
    checked_function,
    functional,
    lengths,
    positive,
)
from feedline.torchdata._operators.running import in_order


def _arguments(item: Any, input_col: Any) -> list[Any]:
    if input_col is None:
        return [item]
    columns = input_col if isinstance(input_col, list | tuple) else [input_col]
    return [item[column] for column in columns]


def _itself(*arguments: Any) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


class _Expanding(Stage):
    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__}'s length relies on the output of its function.")


@functional("flatmap")
class FlatMapperIterDataPipe(_Expanding):
    """Yields the items of `fn(item)`, or without `fn` those of the item itself."""

    def __init__(self, datapipe: Source, fn: Function | None = None, input_col: Any = None) -> None:
        super().__init__(datapipe)
        self.fn = _itself if fn is None else checked_function(fn)
        self.input_col = input_col
        validate_input_col(self.fn, input_col)

    def _apply(self, item: Any) -> Iterable[Any]:
        items: Iterable[Any] = self.fn(*_arguments(item, self.input_col))
        return items

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            yield from self._apply(item)


@functional("shuffled_flatmap")
class ShuffledFlatMapperIterDataPipe(Shuffling, FlatMapperIterDataPipe):
    """A `flatmap` that keeps `buffer_size` results open, and takes each item from a random one."""

    def __init__(
        self,
        datapipe: Source,
        fn: Function | None = None,
        input_col: Any = None,
        buffer_size: int = 100,
    ) -> None:
        super().__init__(datapipe, fn, input_col)
        self.buffer_size = asserted_positive("buffer_size", buffer_size)

    def __len__(self) -> int:
        """Without a function, it reads the input to add up the lengths of its items."""
        return sum(map(len, self.source_datapipe)) if self.fn is _itself else super().__len__()

    def __iter__(self) -> Iterator[Any]:
        if not self._enabled:
            yield from itertools.chain.from_iterable(map(self._apply, self.source_datapipe))
            return
        choose = self._generator().randrange
        opened: list[Iterator[Any]] = []
        end = object()
        slot = choose(self.buffer_size)
        for item in self.source_datapipe:
            while len(opened) == self.buffer_size:
                if (taken := next(opened[slot], end)) is end:
                    del opened[slot]
                else:
                    yield taken
                    slot = choose(self.buffer_size)
            opened.append(iter(self._apply(item)))
        while opened:
            slot = choose(len(opened))
            if (taken := next(opened[slot], end)) is end:
                del opened[slot]
            else:
                yield taken


@functional("map_batches")
class BatchMapperIterDataPipe(_Expanding):
    """Calls `fn` on lists of up to `batch_size` items, and yields the items that it returns."""

    def __init__(
        self, datapipe: Source, fn: Function, batch_size: int, input_col: Any = None
    ) -> None:
        super().__init__(datapipe)
        self.fn = checked_function(fn)
        self.batch_size = asserted_positive("Batch size", batch_size)
        self.input_col = input_col

    def _apply(self, batch: list[Any]) -> Iterable[Any]:
        rows = [_arguments(item, self.input_col) for item in batch]
        several = isinstance(self.input_col, list | tuple)
        items: Iterable[Any] = self.fn(rows if several else [row[0] for row in rows])
        return items

    def __iter__(self) -> Iterator[Any]:
        for batch in Batcher(self.source_datapipe, self.batch_size):
            yield from self._apply(batch)


@functional("threadpool_map")
class ThreadPoolMapperIterDataPipe(Mapper[Any]):
    """A `map` on `max_workers` threads, with `scheduled_tasks` items under way. It keeps the order.

    Further keywords go to `ThreadPoolExecutor`.
    """

    def __init__(
        self,
        source_datapipe: Source,
        fn: Function,
        input_col: Any = None,
        output_col: Any = None,
        scheduled_tasks: int = 128,
        max_workers: int | None = None,
        **threadpool_kwargs: Any,
    ) -> None:
        super().__init__(source_datapipe, fn, input_col, output_col)
        self.scheduled_tasks = positive("scheduled_tasks", scheduled_tasks)
        self.max_workers = None if max_workers is None else positive("max_workers", max_workers)
        self.threadpool_kwargs = threadpool_kwargs

    def __iter__(self) -> Iterator[Any]:
        pool = ThreadPoolExecutor(self.max_workers, **self.threadpool_kwargs)
        calls = (pool.submit(self._apply_fn, item) for item in self.datapipe)
        yield from in_order(pool, calls, self.scheduled_tasks)


class _BatchAsyncMapperIterDataPipe(SameLength):
    """Awaits `async_fn` for the items of one batch at a time."""

    def __init__(
        self, batches: Source, async_fn: Function, input_col: Any, output_col: Any, limit: int
    ) -> None:
        if not inspect.iscoroutinefunction(async_fn):
            raise ValueError(
                f"Expected a coroutine function with an async def syntax, got {type(async_fn)}"
            )
        super().__init__(batches)
        validate_input_col(async_fn, input_col)
        self.async_fn = async_fn
        self.input_col = input_col
        self.output_col = Mapper(batches, _itself, input_col, output_col).output_col
        self.max_concurrency = positive("max_concurrency", limit)

    def __iter__(self) -> Iterator[Any]:
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            for batch in self.source_datapipe:
                yield loop.run_until_complete(self._batch(batch))

    async def _batch(self, batch: list[Any]) -> list[Any]:
        turn = asyncio.Semaphore(self.max_concurrency)
        calls = [asyncio.ensure_future(self._item(item, turn)) for item in batch]
        try:
            return list(await asyncio.gather(*calls))
        finally:
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)

    async def _item(self, item: Any, turn: asyncio.Semaphore) -> Any:
        async with turn:
            result = await self.async_fn(*_arguments(item, self.input_col))
        columns = {"input_col": self.input_col, "output_col": self.output_col}
        placing: Any = SimpleNamespace(fn=lambda *_: result, **columns)
        return Mapper._apply_fn(placing, item)


class _FlatBatchesIterDataPipe(Stage):
    """The items of `_BatchAsyncMapperIterDataPipe`, which are as many as went into its batches."""

    def __iter__(self) -> Iterator[Any]:
        yield from itertools.chain.from_iterable(self.source_datapipe)

    def __len__(self) -> int:
        return lengths(self, [self.datapipe.datapipe.datapipe])[0]


@functional("async_map_batches")
class BatchAsyncMapperIterDataPipe(Source):
    """A `map` with a coroutine function, on up to `max_concurrency` items of a batch at once.

    With `flatten=False` it yields the batches.
    """

    def __new__(
        cls,
        source_datapipe: Source,
        async_fn: Function,
        batch_size: int,
        input_col: Any = None,
        output_col: Any = None,
        max_concurrency: int = 32,
        flatten: bool = True,
    ) -> Any:
        batches = _BatchAsyncMapperIterDataPipe(
            Batcher(source_datapipe, batch_size), async_fn, input_col, output_col, max_concurrency
        )
        return _FlatBatchesIterDataPipe(batches) if flatten else batches
