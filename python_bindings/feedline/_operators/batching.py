"""The operators that group samples, and take groups apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from feedline import _arguments as check
from feedline._operators.base import Function, Operators
from feedline._recipe import RankLocal

if TYPE_CHECKING:
    from feedline._pipe import Pipe


class BatchingOperators(Operators):
    def batch(self, batch_size: int, drop_last: bool = False) -> Pipe:
        """Lists of `batch_size` samples. After the shard point, that is each rank's batch size."""
        return self._then("batch", check.integer("batch_size", batch_size), bool(drop_last))

    def collate(
        self, collate_fn: Function | None = None, *, pad_value: float | None = None
    ) -> Pipe:
        """Stacks each batch as PyTorch's default does, or passes it to `collate_fn`.

        Mixed dtypes are promoted, rules in torch's `default_collate_fn_map` are followed, and a
        field that holds a None is a list. With `pad_value`, tensors of unequal shape are padded at
        the end of each dimension.
        """
        function = check.optional_function("collate_fn", collate_fn)
        return self._then_collating("collate", function, check.pad_value(pad_value))

    def unbatch(self, unbatch_level: int = 1) -> Pipe:
        """Yields the samples in lists that are nested `unbatch_level` deep. -1 is any depth."""
        return self._then("unbatch", check.integer("unbatch_level", unbatch_level))

    def groupby(
        self,
        group_key_fn: Function,
        *,
        keep_key: bool = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> Pipe:
        """Lists of samples with equal keys, or `(key, list)` with `keep_key`.

        A group leaves when it has `group_size` samples, or when `buffer_size` samples are waiting
        and it is the largest. If it is then below `guaranteed_group_size`, that is a `DataError`,
        or with `drop_remaining` it is dropped.
        """
        return self._then(
            "groupby",
            RankLocal(check.function("group_key_fn", group_key_fn)),
            bool(keep_key),
            check.integer("buffer_size", buffer_size),
            check.optional_integer("group_size", group_size),
            check.optional_integer("guaranteed_group_size", guaranteed_group_size),
            bool(drop_remaining),
        )

    def bucketbatch(
        self,
        batch_size: int,
        drop_last: bool = False,
        batch_num: int = 100,
        bucket_num: int = 1,
        sort_key: Callable[[list[Any]], Sequence[Any]] | None = None,
        use_in_batch_shuffle: bool = True,
    ) -> Pipe:
        """Batches of similar samples.

        `bucket_num` buckets of `batch_num` batches are shuffled together. `sort_key` takes each
        bucket as a list and returns it sorted. The batches then come in random order: bucket by
        bucket, or across the buckets if `use_in_batch_shuffle` is False.
        """
        return self._then(
            "bucketbatch",
            check.integer("batch_size", batch_size),
            bool(drop_last),
            check.integer("batch_num", batch_num),
            check.integer("bucket_num", bucket_num),
            _rank_local("sort_key", sort_key),
            bool(use_in_batch_shuffle),
        )

    def max_token_bucketize(
        self,
        max_token_count: int,
        len_fn: Callable[[Any], int] | None = None,
        min_len: int = 0,
        max_len: int | None = None,
        buffer_size: int = 1000,
        include_padding: bool = False,
    ) -> Pipe:
        """Batches of up to `max_token_count` tokens, from each `buffer_size` samples by length.

        Samples shorter than `min_len` or longer than `max_len`, by default `max_token_count`, are
        dropped and counted.
        """
        return self._then(
            "max_token_bucketize",
            check.integer("max_token_count", max_token_count),
            _rank_local("len_fn", len_fn),
            check.integer("min_len", min_len),
            check.optional_integer("max_len", max_len),
            check.integer("buffer_size", buffer_size),
            bool(include_padding),
        )


def _rank_local(name: str, function: Function | None) -> RankLocal | None:
    return None if function is None else RankLocal(check.function(name, function))
