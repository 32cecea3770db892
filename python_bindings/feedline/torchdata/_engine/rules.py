"""For each datapipe that the engine has an operator for: how to write it with that operator."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from torch.utils.data import DataChunk, default_collate
from torch.utils.data.datapipes import iter as torchs

from feedline._arguments import name_of
from feedline._objects import length_of
from feedline._pipe import Pipe
from feedline._random import rng
from feedline.torchdata._engine.links import Link, is_plain_shard_point
from feedline.torchdata._engine.streams import portable
from feedline.torchdata._operators import (
    archives,
    batching,
    columns,
    counting,
    joining,
    mapping,
    running,
)

#: PyTorch's default. A smaller buffer may be meant to keep items near their place.
_USUAL_BUFFER = 10000

EXPANDERS = (mapping.FlatMapperIterDataPipe, torchs.UnBatcher, archives.ShardExpanderIterDataPipe)
ITEM_WISE = (
    columns.DropperIterDataPipe,
    columns.FlattenIterDataPipe,
    columns.Rows2ColumnarIterDataPipe,
    columns.SliceIterDataPipe,
    joining.MapKeyZipperIterDataPipe,
)


@dataclasses.dataclass(frozen=True)
class Lowered:
    """A pipe, and what the next rule must know of it."""

    pipe: Pipe
    is_sharded: bool = False
    #: Whether the elements are the batches that the engine balances among the ranks.
    is_batched: bool = False
    #: What is yet to be applied to each element, such as the class of a batch.
    wrap: Callable[[Any], Any] | None = None
    #: Whether the elements are bare lists that the engine may split to give the ranks equal steps.
    is_divisible: bool = False

    @property
    def settled(self) -> Pipe:
        return self.pipe if self.wrap is None else self.pipe.map(self.wrap)

    @property
    def stream(self) -> Pipe:
        """An operator on a sharded stream sees one rank's share, as a datapipe does."""
        pipe = self.settled
        return pipe.unbatch(0) if self.is_sharded and pipe._native.indexed() else pipe

    def then(self, pipe: Pipe) -> "Lowered":
        return Lowered(pipe, self.is_sharded)

    def mapped(self, fn: Callable[..., Any]) -> "Lowered":
        return self.one_to_one(self.settled.map(fn))

    def one_to_one(self, pipe: Pipe) -> "Lowered":
        return Lowered(pipe, self.is_sharded, self.is_batched)


def divisible(lists: Pipe, wrap: Callable[[Any], Any] | None) -> Lowered:
    """Sharded batches of any size. The last ones are split until they divide among the ranks."""
    return Lowered(Pipe("as_groups", lists), True, True, wrap, is_divisible=True)


class Method:
    """A datapipe's method under the name of the user's function, for errors and statistics."""

    def __init__(self, link: Link, method: str, expands: bool = False) -> None:
        self._node = link.alone
        self._method = method
        self._expands = expands
        held = vars(link.node)
        self.__name__ = name_of(held.get("fn") or held.get("filter_fn") or link.node)

    def __call__(self, item: Any) -> Any:
        result = getattr(self._node, self._method)(item)
        # The engine would take a dict for columns, and refuses text.
        return portable(result) if self._expands and type(result) not in (list, tuple) else result


def kind_of(node: Any) -> type | None:
    """The built-in datapipe that `node` behaves as: its class, or a thin subclass's base."""
    for kind in type(node).__mro__:
        if kind is torchs.Collator:
            continue
        if kind.__module__.startswith(("torch.", "feedline.")):
            return kind
        if any(callable(x) and name not in _HARMLESS for name, x in vars(kind).items()):
            break
    return None


_HARMLESS = ("__init__", "__len__", "__init_subclass__", "__getstate__", "__setstate__")


def _map(before: Lowered, link: Link) -> Lowered:
    node = link.node
    if node.fn is default_collate and node.input_col is None and before.wrap is DataChunk:
        return before.one_to_one(before.pipe.collate())
    if hasattr(node.fn, "_function"):  # A native transform fuses with its neighbours.
        return before.one_to_one(before.settled.map(node.fn, node.input_col, node.output_col))
    return before.mapped(node.fn if node.input_col is None else Method(link, "_apply_fn"))


def _shuffle(before: Lowered, link: Link) -> Lowered:
    if not link.node._enabled:
        return before
    bare = dataclasses.replace(before, wrap=None) if before.is_divisible else before
    pipe, size = bare.stream, link.node.buffer_size
    fits = (length := length_of(pipe)) is not None and length <= size
    if size < _USUAL_BUFFER and pipe._native.indexed() and not fits:
        pipe = pipe.unbatch(0)
    pipe = pipe.shuffle(buffer_size=size)
    return divisible(pipe, before.wrap) if before.is_divisible else before.then(pipe)


def _batch(before: Lowered, link: Link) -> Lowered:
    node = link.node
    pipe = before.settled.batch(node.batch_size, node.drop_last)
    wrap = None if node.wrapper_class is list else node.wrapper_class
    is_batched = before.is_sharded and node.batch_size > 1
    return Lowered(pipe, before.is_sharded, is_batched, wrap, is_batched and not node.drop_last)


def _keyed_chunk(group: tuple[Any, list[Any]]) -> tuple[Any, DataChunk[Any]]:
    return group[0], DataChunk(group[1])


def _groupby(before: Lowered, link: Link) -> Lowered:
    node = link.node
    pipe = before.stream.groupby(
        node.group_key_fn,
        keep_key=node.keep_key,
        buffer_size=node.max_buffer_size or 2**62,
        group_size=node.group_size,
        guaranteed_group_size=node.guaranteed_group_size,
        drop_remaining=node.drop_remaining,
    )
    return Lowered(pipe, before.is_sharded, wrap=_keyed_chunk if node.keep_key else DataChunk)


def _dive(node: Any, item: Any) -> Iterable[Any]:
    return list(node._dive(item, node.unbatch_level))


def _unbatch(before: Lowered, link: Link) -> Lowered:
    if before.wrap is DataChunk and link.node.unbatch_level == 1:
        return before.then(before.pipe.unbatch())
    return before.then(before.settled.flatmap(functools.partial(_dive, link.alone)))


def in_batch_shuffle(batch: Any) -> list[Any]:
    return [batch[index] for index in rng().permutation(len(batch))]


def _shuffle_batches(before: Lowered, link: Link) -> Lowered:
    if not link.node._enabled:
        return before
    bare = dataclasses.replace(before, wrap=None) if before.wrap is DataChunk else before
    return dataclasses.replace(bare.mapped(in_batch_shuffle), wrap=DataChunk)


def _header(before: Lowered, link: Link) -> Lowered:
    limit = link.node.limit
    return before if limit is None else before.then(before.stream.header(max(0, int(limit))))


def _marked(marker: Callable[[Pipe, Any], Pipe]) -> Callable[[Lowered, Link], Lowered]:
    return lambda before, link: dataclasses.replace(before, pipe=marker(before.pipe, link.node))


def _streamed(operator: Callable[[Pipe, Link], Pipe]) -> Callable[[Lowered, Link], Lowered]:
    return lambda before, link: before.then(operator(before.stream, link))


RULES: dict[Any, Callable[[Lowered, Link], Lowered]] = {
    torchs.Batcher: _batch,
    torchs.Filter: _streamed(lambda pipe, x: pipe.filter(Method(x, "_apply_filter_fn"))),
    torchs.Grouper: _groupby,
    torchs.IterableWrapper: lambda before, _: before,
    torchs.Mapper: _map,
    torchs.Shuffler: _shuffle,
    torchs.UnBatcher: _unbatch,
    archives.ShardExpanderIterDataPipe: _streamed(lambda pipe, _: pipe.flatmap(archives.expanded)),
    batching.InBatchShufflerIterDataPipe: _shuffle_batches,
    counting.CyclerIterDataPipe: _streamed(lambda pipe, x: pipe.cycle(x.node.count)),
    counting.EnumeratorIterDataPipe: _streamed(
        lambda pipe, x: pipe.enumerate(x.node.starting_index)
    ),
    counting.HeaderIterDataPipe: _header,
    counting.IndexAdderIterDataPipe: _streamed(
        lambda pipe, x: pipe.enumerate().map(Method(x, "_apply"))
    ),
    counting.LengthSetterIterDataPipe: lambda before, _: before,
    counting.RepeaterIterDataPipe: _streamed(lambda pipe, x: pipe.repeat(x.node.times)),
    mapping.BatchMapperIterDataPipe: _streamed(
        lambda pipe, x: pipe.map_batches(Method(x, "_apply", expands=True), x.node.batch_size)
    ),
    mapping.FlatMapperIterDataPipe: _streamed(
        lambda pipe, x: pipe.flatmap(Method(x, "_apply", expands=True))
    ),
    running.FullSyncIterDataPipe: _marked(lambda pipe, node: pipe.fullsync(node.timeout)),
    running.PinMemoryIterDataPipe: _marked(lambda pipe, _: pipe.pin_memory()),
    running.PrefetcherIterDataPipe: _marked(lambda pipe, node: pipe.prefetch(node.buffer_size)),
    running.ShardingRoundRobinDispatcherIterDataPipe: lambda before, _: before,
} | dict.fromkeys(ITEM_WISE, lambda before, link: before.mapped(Method(link, "_apply")))

#: The datapipes of several inputs, and the engine's operators for them.
JOINS = {
    torchs.Concater: Pipe.concat,
    torchs.Multiplexer: Pipe.mux,
    torchs.Zipper: Pipe.zip,
    joining.MultiplexerLongestIterDataPipe: Pipe.mux_longest,
}


def applies(link: Link, distributed: bool) -> bool:
    """Whether the engine runs `link`, which is not the first, with an operator of its own."""
    node, kind = link.node, kind_of(link.node)
    if not link.is_single:
        return False
    if kind is running.FullSyncIterDataPipe:
        return distributed
    if kind is running.PinMemoryIterDataPipe:
        return bool(node.pin_memory_fn is running.pin_memory_fn)
    if kind is torchs.IterableWrapper:
        return node.iterable is link.source
    return kind in RULES or is_plain_shard_point(node)
