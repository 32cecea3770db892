"""A pipe for each operator in the table of docs/operators.md, and what its ranks do with it."""

import os
from typing import Any, NamedTuple

import numpy as np

import feedline as fl
from support.loaders import filled_buffer, plain
from support.operators import CASES

RANKS = 3
BATCH = 4
DATA = list(range(44))
LABELS = [x % 4 for x in DATA]
POLICIES = ["balance", "mask", "drop", "allow"]


class Parts(NamedTuple):
    """What a pipe is built from."""

    source: Any
    """Makes an unsharded pipe of a list."""
    watched: Any = lambda function: function
    """Wraps the operator's own function."""

    def sharded(self, items=DATA):
        return self.source(items).sharding_filter(lanes=RANKS)


def running_in(process, expected):
    """A `Parts.watched` whose functions fail unless being in that process is `expected`."""

    def watched(function):
        def checked(*arguments):
            assert (os.getpid() == process) == expected
            return function(*arguments)

        return checked

    return watched


def numbers_in(task):
    return {name: part["data"].tolist() for name, part in task.items()}


# These give samples, and are followed by a batch. So does any other operator, whose row in CASES
# serves if it has no function to watch and gives each rank a few samples.
SAMPLES = {
    "map": lambda p: p.sharded().map(p.watched(str)),
    "filter": lambda p: p.sharded().filter(p.watched(lambda x: x % 3 > 0 or x < 9)),
    "flatmap": lambda p: p.sharded().flatmap(p.watched(lambda x: [x] * (x % 3 + 1))),
    "map_batches": lambda p: p.sharded().map_batches(p.watched(lambda xs: xs[1:]), 5),
    "demux": lambda p: p.sharded().demux(2, p.watched(lambda x: x % 2))[1],
    "sharding_filter": lambda p: p.source(DATA).sharding_filter(),
    "header": lambda p: p.sharded().header(10),
    "fork": lambda p: fl.Pipe.concat(*p.sharded().fork(2)),
    "set_length": lambda p: p.sharded().set_length(len(DATA)),
    "zip": lambda p: p.sharded().zip(p.sharded(LABELS)),
    "unbatch": lambda p: p.sharded([[x, -x] for x in DATA]).unbatch(),
    "mux": lambda p: p.sharded().mux(p.sharded(LABELS[:10])),
    "mux_longest": lambda p: p.sharded().mux_longest(p.sharded(LABELS[:10])),
    "pack": lambda p: p.sharded().map(np.arange).pack(16),
    "groupby": lambda p: p.sharded().groupby(p.watched(lambda x: x % 7)),
    "compose": lambda p: p.sharded().compose(p.watched(lambda xs: (-x for x in xs))),
    "replay": lambda p: p.sharded().replay(filled_buffer(list("abcdefgh")), 0.25),
    "episodes": lambda p: p.sharded().episodes(2, 1, 1, 26, labels=LABELS).map(numbers_in),
    "split_classes": lambda p: p.sharded().split_classes([1, 1], 0, labels=LABELS)[0],
    "select_classes": lambda p: p.sharded().select_classes([0, 3], labels=LABELS),
}

BATCHES = {
    "batch": lambda p: p.sharded().batch(BATCH),
    "collate": lambda p: p.sharded().batch(BATCH).collate(p.watched(np.array)),
    "batch_by": lambda p: p.sharded().batch_by(p.watched(lambda x: x % 5 // 2), BATCH),
    "bucketbatch": lambda p: p.sharded().bucketbatch(
        BATCH, batch_num=2, sort_key=p.watched(sorted)
    ),
    "max_token_bucketize": lambda p: p.sharded().max_token_bucketize(
        90, p.watched(lambda x: x + x % 3 * 20)
    ),
}


def build(operator, parts):
    if operator in BATCHES:
        return BATCHES[operator](parts)
    if operator in SAMPLES:
        return SAMPLES[operator](parts).batch(BATCH)
    return CASES[operator].build(parts.sharded).batch(BATCH)


class Epoch(NamedTuple):
    """One rank's."""

    steps: int = 0
    samples: tuple = ()
    """As text, and without padding."""
    dropped: int = 0
    """Steps, where an operator's batches have no fixed size."""
    refusal: str = ""


def run_epoch(pipe, uneven="balance", service=None):
    steps, samples = 0, []
    try:
        with fl.DataLoader(pipe, reading_service=service, uneven=uneven, tensors="numpy") as loader:
            for step in loader:
                batch, valid = plain(step) if uneven == "mask" else (plain(step), [True])
                flags = valid * len(batch) if len(valid) == 1 else valid
                samples += [str(x) for x, flag in zip(batch, flags, strict=True) if flag]
                steps += 1
            return Epoch(steps, tuple(samples), loader.stats().dropped)
    except (fl.Error, ValueError) as error:
        return Epoch(steps, refusal=str(error))
