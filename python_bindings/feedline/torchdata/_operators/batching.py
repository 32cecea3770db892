"""Datapipes that make batches of similar items, or shuffle within batches."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import DataChunk
from torch.utils.data.datapipes.iter import Batcher, Mapper, Shuffler, UnBatcher

from feedline.torchdata._operators.base import (
    Function,
    SameLength,
    Shuffling,
    Source,
    Stage,
    asserted_positive,
    functional,
    positive,
)


@functional("in_batch_shuffle")
class InBatchShufflerIterDataPipe(Shuffling, SameLength):
    """Shuffles the items of each batch."""

    def __init__(self, datapipe: Source) -> None:
        super().__init__(datapipe)

    def __iter__(self) -> Iterator[Any]:
        if not self._enabled:
            yield from self.source_datapipe
            return
        generator = self._generator()
        for batch in self.source_datapipe:
            yield DataChunk(generator.sample(batch, len(batch)))


@functional("bucketbatch")
class BucketBatcherIterDataPipe(Source):
    """Batches of similar items.

    `sort_key` takes a bucket of `batch_num` batches as a list, and returns it sorted. With several
    buckets, or without `sort_key`, the items of `bucket_num` buckets are shuffled first. Sorted
    batches are then shuffled in groups of `bucket_num`, or with `use_in_batch_shuffle=False` in a
    buffer that has a place for each item of a bucket.
    """

    def __new__(
        cls,
        datapipe: Source,
        batch_size: int,
        drop_last: bool = False,
        batch_num: int = 100,
        bucket_num: int = 1,
        sort_key: Function | None = None,
        use_in_batch_shuffle: bool = True,
    ) -> Any:
        def shuffled(source: Source, group: int, buffer_size: int) -> Source:
            if use_in_batch_shuffle:
                return UnBatcher(InBatchShufflerIterDataPipe(Batcher(source, group)))
            return Shuffler(source, buffer_size=buffer_size)

        bucket = asserted_positive("Batch size", batch_size)
        bucket *= asserted_positive("Number of batches", batch_num)
        pool = bucket * asserted_positive("Number of buckets", bucket_num)
        if bucket_num > 1 or sort_key is None:
            datapipe = shuffled(datapipe, pool, pool)
        if sort_key is None:
            return Batcher(datapipe, batch_size, drop_last)
        ordered = UnBatcher(Mapper(Batcher(datapipe, bucket), sort_key))
        return shuffled(Batcher(ordered, batch_size, drop_last), bucket_num, bucket)


@dataclass(order=True)
class _Measured:
    length: int
    item: Any = field(compare=False)


@functional("max_token_bucketize")
class MaxTokenBucketizerIterDataPipe(Stage):
    """Batches of up to `max_token_count` tokens, each item the shortest of `buffer_size` waiting.

    Items shorter than `min_len` or longer than `max_len`, by default `max_token_count`, are
    dropped. With `include_padding`, each item of a batch counts as long as its longest.
    """

    def __init__(
        self,
        datapipe: Source,
        max_token_count: int,
        len_fn: Function = len,
        min_len: int = 0,
        max_len: int | None = None,
        buffer_size: int = 1000,
        include_padding: bool = False,
    ) -> None:
        super().__init__(datapipe)
        self.max_len = max_token_count if max_len is None else max_len
        if not 0 <= min_len <= self.max_len:
            raise ValueError(
                f"``min_len`` should be larger than 0 and at most ``max_len``, got {min_len}"
            )
        if self.max_len > max_token_count:
            raise ValueError("``max_token_count`` must be equal to or greater than ``max_len``.")
        self.max_token_count = max_token_count
        self.len_fn = len_fn
        self.min_len = min_len
        self.buffer_size = positive("buffer_size", buffer_size)
        self.include_padding = include_padding

    def _shortest_first(self) -> Iterator[_Measured]:
        heap: list[_Measured] = []
        for item in self.source_datapipe:
            if self.min_len <= (length := self.len_fn(item)) <= self.max_len:
                heapq.heappush(heap, _Measured(length, item))
                if len(heap) == self.buffer_size:
                    yield heapq.heappop(heap)
        while heap:
            yield heapq.heappop(heap)

    def __iter__(self) -> Iterator[Any]:
        batch: list[Any] = []
        total = longest = 0
        for measured in self._shortest_first():
            total, longest = total + measured.length, max(longest, measured.length)
            tokens = longest * (len(batch) + 1) if self.include_padding else total
            if tokens > self.max_token_count:
                yield DataChunk(batch)
                batch, total, longest = [], measured.length, measured.length
            batch.append(measured.item)
        if batch:
            yield DataChunk(batch)
