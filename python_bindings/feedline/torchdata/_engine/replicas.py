"""Runs a copy of the whole graph for each worker, as torchdata does.

That is needed where the user's hooks may rewrite the graph for each worker.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES

from feedline._worker.hooks import WorkerInfo
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.rules import Lowered
from feedline.torchdata._engine.sections import tickets
from feedline.torchdata._engine.seed_generator import SeedGenerator
from feedline.torchdata._engine.streams import portable
from feedline.torchdata._operators.running import (
    FullSyncIterDataPipe,
    ShardingRoundRobinDispatcherIterDataPipe,
)


@dataclass(frozen=True)
class Hooks:
    """Each takes a datapipe and a `WorkerInfo`, and `reset` also a `SeedGenerator`."""

    init: Callable[..., Any] | None = None
    reset: Callable[..., Any] | None = None

    def __bool__(self) -> bool:
        return self.init is not None or self.reset is not None


def _returned(datapipe: Any, hook: str) -> Any:
    if not hasattr(datapipe, "__iter__") and not hasattr(datapipe, "__getitem__"):
        raise TypeError(f"{hook} must return the datapipe, and returned {datapipe!r}")
    return datapipe


class _Replica:
    def __init__(self, root: Any, hooks: Hooks, info: WorkerInfo, lanes: int) -> None:
        self.__name__ = f"replica {info.worker_id}"
        self._root = root
        self._hooks = hooks
        self._info = info
        self._lanes = lanes
        self._made: dict[int, Any] = {}

    def _make(self, lane: int) -> Any:
        root, info = graph.copied(self._root, tables=True), self._info
        graph.shard(root, self._lanes, lane, SHARDING_PRIORITIES.DISTRIBUTED)
        graph.shard(root, info.num_workers, info.worker_id, SHARDING_PRIORITIES.MULTIPROCESSING)
        init = self._hooks.init
        return root if init is None else _returned(init(root, info), "the init function")

    def __call__(self, ticket: tuple[int, int]) -> Iterator[Any]:
        lane, seed = ticket
        if lane not in self._made:
            self._made[lane] = self._make(lane)
        root, info = self._made[lane], self._info
        graph.seed(root, seed, (lane, info.worker_id))
        if self._hooks.reset is not None:
            seeds = SeedGenerator(seed).spawn(lane).spawn(info.worker_id)
            root = _returned(self._hooks.reset(root, info, seeds), "the reset function")
        yield from portable(root)


def is_single(node: Any) -> bool:
    is_replicable = getattr(node, "is_replicable", lambda: True)
    return isinstance(node, ShardingRoundRobinDispatcherIterDataPipe) or not is_replicable()


def replicated(root: Any, hooks: Hooks, count: int, lanes: int) -> Lowered:
    """One item from each of `count` copies in turn. In each lane they are sharded for that lane."""
    if any(map(is_single, graph.nodes(root))):
        count = 1
    if count > 1:
        graph.check_shard_points(root, graph.is_shard_point)
    while isinstance(root, FullSyncIterDataPipe):
        root = root.source_datapipe
    source = tickets(lanes)
    infos = [WorkerInfo(count, worker) for worker in range(count)]
    first, *others = [source.flatmap(_Replica(root, hooks, info, lanes)) for info in infos]
    return Lowered(first.mux_longest(*others) if others else first, is_sharded=True)
