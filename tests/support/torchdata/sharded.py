"""Datapipes of every shape that DataLoader2 treats differently."""

import io
import random

import numpy as np

from feedline.torchdata.datapipes.iter import (
    IterableWrapper,
    IterDataPipe,
    SampleMultiplexer,
)
from support.torchdata.material import Numbers, Squares, same

COUNT = 45


class OwnShare(IterDataPipe):
    """Divides its items itself."""

    count, index = 1, 0

    def apply_sharding(self, count, index):
        self.count, self.index = count, index

    def __iter__(self):
        yield from range(self.index, COUNT, self.count)


class OwnShuffle(IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        items = list(iter(self.source))
        random.shuffle(items)
        yield from items


class Remembers(IterDataPipe):
    """Each epoch's order follows from those before it."""

    def __init__(self):
        self.items, self.epoch, self.generator = list(range(COUNT)), 0, np.random.default_rng(0)

    def __iter__(self):
        self.epoch += 1
        random.Random(self.epoch).shuffle(self.items)
        yield from np.roll(self.items, self.generator.integers(COUNT)).tolist()


def numbers():
    return IterableWrapper(range(COUNT))


def lines_of(part):
    return str(part), io.StringIO("\n".join(map(str, range(COUNT)[part::4])))


def rejoined(datapipe):
    even, odd = datapipe.demux(2, lambda x: x % 2)
    return even.mux_longest(odd)


#: Each yields the numbers below COUNT, shuffled and sharded.
PIPES = {
    "indexed": lambda: numbers().shuffle().sharding_filter().map(same),
    "map-style": lambda: Squares(COUNT).shuffle().sharding_filter().map(lambda x: round(x**0.5)),
    "own source": lambda: Numbers(COUNT).shuffle(buffer_size=8).sharding_filter(),
    "own stage before": lambda: numbers().map(same).shuffle().in_pairs().sharding_filter(),
    "own stage after": lambda: numbers().shuffle().sharding_filter().in_pairs().map(same),
    "own shard point": lambda: OwnShare().shuffle(buffer_size=5),
    "own draws": lambda: OwnShuffle(numbers().map(same)).sharding_filter(),
    "own memory": lambda: Remembers().sharding_filter().shuffle(buffer_size=4),
    "files": lambda: (
        IterableWrapper(range(4))
        .shuffle()
        .sharding_filter()
        .map(lines_of)
        .readlines(return_path=False)
        .map(int)
    ),
    "branches": lambda: rejoined(numbers().shuffle().sharding_filter()),
    "mixed": lambda: SampleMultiplexer(
        {
            IterableWrapper(range(30)).shuffle().sharding_filter(): 2,
            IterableWrapper(range(30, COUNT)).sharding_filter().shuffle(): 1,
        }
    ),
    "mixed by a seed": lambda: SampleMultiplexer(
        {Numbers(COUNT).sharding_filter().shuffle(): 2, Numbers(0).sharding_filter(): 1}, seed=1
    ),
    "zip of streams": lambda: (
        Numbers(COUNT).sharding_filter().zip(Numbers(COUNT).sharding_filter()).shuffle().map(max)
    ),
    "zip of batches": lambda: (
        numbers().shuffle().sharding_filter().batch(4).zip(numbers().sharding_filter().batch(4))
    ).flatmap(same, 0),
    "shuffled batches": lambda: numbers().sharding_filter().batch(4).shuffle().unbatch(),
    "buckets": lambda: numbers().sharding_filter().bucketbatch(4, batch_num=2).unbatch(),
}


def epochs(loader, seed, count=2):
    with loader:
        loader.seed(seed)
        return [list(loader) for _ in range(count)]


def keep(datapipe, *_):
    return datapipe
