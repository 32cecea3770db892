"""A pipe for each operator, and what it must give. A new operator adds one row to `cases_of`."""

import itertools
from typing import Any, NamedTuple

import numpy as np

import feedline as fl
from support.loaders import SOURCES, filled_buffer, flat


class Case(NamedTuple):
    build: Any
    """Takes a function that makes a source of a list."""
    expected: list
    view: Any = list
    """What of the output is compared, for operators whose order is random."""
    sources: tuple = tuple(SOURCES)


def chunks(items, size):
    return [items[i : i + size] for i in range(0, len(items), size)]


def spread(x):
    yield from range(x % 4)


def running_sum(samples):
    yield from itertools.accumulate(samples)


class RunningSum:
    total = 0

    def __call__(self, samples):
        for sample in samples:
            self.total += sample
            yield self.total

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


def is_odd(x):
    return x % 2 == 1


def sorted_flat(batches):
    return sorted(flat(batches))


def firsts(pairs):
    return sorted(pair[0] for pair in pairs)


def tokens_of(rows):
    return [row["tokens"] for row in rows]


def classes_of(tasks):
    """Of each task's support and query, in the order of their new labels."""
    return [[[x % 3 for x in part["data"]] for part in task.values()] for task in tasks]


def are_matched(tasks):
    return [query == sorted(support * 2, key=support.index) for support, query in classes_of(tasks)]


DOCUMENTS = [[1, 2, 3], [4], [], [5, 6, 7, 8, 9, 10, 11, 12, 13], [14, 15], [16, 17, 18]]
INDEXED = ("indexed",)


def cases_of(count):
    """The rows, over inputs of `count` samples."""
    data = list(range(count))
    rows = [{"a": x, "b": -x} for x in data]
    pairs = [(x, x + 1) for x in data]
    words = ["w" * (x * 7 % 9 + 1) for x in data]
    labels = [x % 3 for x in data]
    return {
        "source": Case(lambda s: s(data), data),
        "map": Case(lambda s: s(data).map(lambda x: x * x), [x * x for x in data]),
        "map column": Case(lambda s: s(rows).map(str, "b"), [{"a": x, "b": str(-x)} for x in data]),
        "map columns": Case(lambda s: s(rows).map(min, ["a", "b"]), [{"a": -x} for x in data]),
        "map append": Case(lambda s: s(pairs).map(max, (0, 1), -1), [(x, y, y) for x, y in pairs]),
        "map to columns": Case(
            lambda s: s(rows).map(lambda x: divmod(x, 4), "a", ("b", "c")),
            [{"a": x, "b": x // 4, "c": x % 4} for x in data],
        ),
        "map random": Case(lambda s: s(data).map(lambda x: (x, fl.rng().random())), data, firsts),
        "filter": Case(lambda s: s(data).filter(is_odd), data[1::2]),
        "filter column": Case(lambda s: s(rows).filter(is_odd, "a"), rows[1::2]),
        "flatmap list": Case(
            lambda s: s(data).flatmap(lambda x: [x, -x]), flat((x, -x) for x in data)
        ),
        "flatmap generator": Case(lambda s: s(data).flatmap(spread), flat(map(spread, data))),
        "flatmap long": Case(lambda s: s([40, 0, 3]).flatmap(range), [*range(40), 0, 1, 2]),
        "map_batches": Case(
            lambda s: s(data).map_batches(lambda xs: [sum(xs), len(xs)], 5),
            flat((sum(xs), len(xs)) for xs in chunks(data, 5)),
        ),
        "enumerate": Case(lambda s: s(words).enumerate(3), list(enumerate(words, 3))),
        "enumerate batches": Case(
            lambda s: s(data).batch(4).enumerate(), [*enumerate(chunks(data, 4))]
        ),
        "shuffle": Case(lambda s: s(data).shuffle(buffer_size=5), data, sorted),
        "sharding_filter": Case(lambda s: s(data).sharding_filter(), data),
        "lanes": Case(
            lambda s: s(data).sharding_filter(lanes=3).filter(is_odd), data[1::2], sorted
        ),
        "header": Case(lambda s: s(data).header(7), data[:7]),
        "cycle": Case(lambda s: s(data[:9]).cycle(3), data[:9] * 3),
        "cycle endless": Case(lambda s: s(data[:4]).cycle().header(11), (data[:4] * 3)[:11]),
        "cycle shuffled": Case(
            lambda s: s(data[:9]).shuffle().cycle(3), sorted(data[:9] * 3), sorted
        ),
        "repeat": Case(lambda s: s(data).repeat(2), sorted(data * 2)),
        "sample": Case(
            lambda s: s(data).sample(40, weights=[x in (1, 5) for x in data]), {1, 5}, set, INDEXED
        ),
        "sample without replacement": Case(
            lambda s: s(data).sample(count - 1, weights=data, replacement=False),
            data[1:],
            sorted,
            INDEXED,
        ),
        "random_split": Case(
            lambda s: fl.Pipe.concat(*s(data).random_split([2, 1], 5)), data, sorted
        ),
        "batch": Case(lambda s: s(data).batch(4), chunks(data, 4)),
        "batch drop_last": Case(lambda s: s(data).batch(4, True), chunks(data, 4)[:-1]),
        "batch twice": Case(lambda s: s(data).batch(3).batch(2), chunks(chunks(data, 3), 2)),
        "batch_by": Case(
            lambda s: s(data).batch_by(is_odd, 5),
            sorted(chunks(data[::2], 5) + chunks(data[1::2], 5)),
            sorted,
        ),
        "batch_by drop_last": Case(
            lambda s: s(data[:11]).batch_by(is_odd, 2, True),
            [[0, 2], [1, 3], [4, 6], [5, 7], [8, 10]],
        ),
        "collate": Case(
            lambda s: s(rows).batch(5).collate(),
            [{"a": xs, "b": [-x for x in xs]} for xs in chunks(data, 5)],
        ),
        "collate padded": Case(
            lambda s: s([1, 3, 2]).map(np.arange).batch(2).collate(pad_value=-1),
            [[[0, -1, -1], [0, 1, 2]], [[0, 1]]],
        ),
        "collate_fn": Case(
            lambda s: s(data).batch(5).collate(sum), list(map(sum, chunks(data, 5)))
        ),
        "unbatch": Case(lambda s: s(data).batch(3).batch(2).unbatch(-1), data),
        "groupby": Case(lambda s: s(data).groupby(lambda x: x % 3), [data[k::3] for k in range(3)]),
        "groupby size": Case(
            lambda s: s(data[:9]).groupby(is_odd, group_size=2, keep_key=True),
            [(False, [0, 2]), (True, [1, 3]), (False, [4, 6]), (True, [5, 7]), (False, [8])],
        ),
        "bucketbatch": Case(
            lambda s: s(data[::-1]).bucketbatch(3, batch_num=2, sort_key=sorted),
            sorted(flat(chunks(sorted(bucket), 3) for bucket in chunks(data[::-1], 6))),
            sorted,
        ),
        "max_token_bucketize": Case(
            lambda s: s(words).max_token_bucketize(12, buffer_size=8), sorted(words), sorted_flat
        ),
        "concat": Case(lambda s: s(data).concat(s([]), s(words[:4])), data + words[:4]),
        "zip": Case(lambda s: s(data).zip(s(words[:9])), list(zip(data, words[:9], strict=False))),
        "mux": Case(lambda s: s(data).mux(s(["a", "b"])), [0, "a", 1, "b"]),
        "mux_longest": Case(lambda s: s([0, 1, 2, 3]).mux_longest(s(["a"])), [0, "a", 1, 2, 3]),
        "fork": Case(
            lambda s: fl.Pipe.zip(*s(data).shuffle().fork(2)), [(x, x) for x in data], sorted
        ),
        "demux": Case(lambda s: fl.Pipe.concat(*s(data).demux(2, is_odd)), data[::2] + data[1::2]),
        "mix": Case(lambda s: fl.mix([s(data[:15]), s(data[15:])], [1, 3]), data, sorted),
        "pack": Case(lambda s: s(DOCUMENTS).pack(4), chunks([*range(1, 19), 0, 0], 4), tokens_of),
        "pack long": Case(
            lambda s: s([[x + 1] * 4 for x in data]).pack(2),
            [[x // 2 + 1] * 2 for x in range(2 * count)],
            tokens_of,
        ),
        "pack columns": Case(
            lambda s: s(
                [{"ids": [0] * (x % 2 * 3 + 1), "n": [x] * (x % 2 * 3 + 1)} for x in range(24)]
            ).pack(1, input_col="ids", columns={"n": -1}, overlong="truncate"),
            [[x] for x in range(24)],
            lambda rows: [row["n"] for row in rows],
        ),
        "pack best_fit": Case(
            lambda s: s(DOCUMENTS).pack(4, mode="best_fit", buffer_size=2),
            [
                [1, 2, 3, 4],
                [5, 6, 7, 8],
                [9, 10, 11, 12],
                [13, 0, 0, 0],
                [14, 15, 0, 0],
                [16, 17, 18, 0],
            ],
            tokens_of,
        ),
        "episodes": Case(
            lambda s: s(data).episodes(2, 1, 2, 9, labels=labels), [True] * 9, are_matched, INDEXED
        ),
        "split_classes": Case(
            lambda s: fl.Pipe.concat(*s(data).split_classes([2, 1], 5, labels=labels)),
            data,
            sorted,
            INDEXED,
        ),
        "select_classes": Case(
            lambda s: s(data).select_classes([1], labels=labels), data[1::3], list, INDEXED
        ),
        "replay": Case(
            lambda s: s(data[:12]).replay(filled_buffer([-1, -2, -3, -4]), 0.25),
            list(range(-4, 12)),
            sorted,
        ),
        "compose": Case(lambda s: s(data).compose(running_sum), list(running_sum(data))),
        "compose with state": Case(
            lambda s: s(data).compose(RunningSum()), list(running_sum(data))
        ),
        "in_memory_cache": Case(lambda s: s(data).map(str).in_memory_cache(), list(map(str, data))),
        "set_length": Case(lambda s: s(data).filter(is_odd).set_length(count // 2), data[1::2]),
        "settings": Case(
            lambda s: s(data).prefetch(3).sharding_round_robin_dispatch().fullsync().map(abs), data
        ),
    }


CASES = cases_of(23)
#: Long enough for each of several lanes to go through several blocks.
LONG_CASES = cases_of(59)

#: The stages that take each rank's batch size, and so change with the layout.
BATCHERS = {
    "batch": lambda pipe, size: pipe.batch(size),
    "bucketbatch": lambda pipe, size: pipe.bucketbatch(size, batch_num=2),
    "bucketbatch sorted": lambda pipe, size: pipe.bucketbatch(size, batch_num=3, sort_key=sorted),
    "bucketbatch across buckets": lambda pipe, size: pipe.bucketbatch(
        size, batch_num=2, bucket_num=2, sort_key=sorted, use_in_batch_shuffle=False
    ),
}
