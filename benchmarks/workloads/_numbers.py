"""The loaders of the overhead workloads, whose samples are ints and cost nothing to make."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from workloads._feedline import loader_of

COUNT = 2_000_000
BATCH = 256

NODES = ("torch", "torchdata", "torchdata.nodes")

Map = Callable[[int], int] | None


def with_feedline(_: Path, fn: Map = None, **options: Any) -> Iterator[int]:
    import feedline as fl

    pipe = fl.Range(COUNT).shuffle().sharding_filter()
    pipe = pipe.map(fn).batch(BATCH) if fn else pipe.batch(BATCH).collate()
    with loader_of(pipe, **options) as loader:
        while True:
            yield from map(len, loader)


def with_plain_loop(_: Path, fn: Callable[[int], int]) -> Iterator[int]:
    import numpy as np

    while True:
        order = np.random.default_rng().permutation(COUNT)
        for first in range(0, COUNT, BATCH):
            yield len(list(map(fn, order[first : first + BATCH].tolist())))


def with_nodes(_: Path, fn: Map = None) -> Iterator[int]:
    from torch.utils.data import DistributedSampler
    from torchdata import nodes

    node = nodes.SamplerWrapper(DistributedSampler(range(COUNT), num_replicas=1, rank=0))
    loader = nodes.Loader(nodes.Batcher(nodes.Mapper(node, fn) if fn else node, BATCH))
    while True:
        yield from map(len, loader)
