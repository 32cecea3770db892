"""Pipes whose tokens say where they came from, and runs of them that change course."""

import itertools
import json
from dataclasses import dataclass, replace

import feedline as fl
from support.loaders import Again, flat, on_ranks, through_json

SIZES = {"web": 70, "code": 45, "books": 30, "math": 25}


def tokens_of(document):
    """A document is a source's name and a number. No two tokens are equal."""
    name, number = document
    first = (list(SIZES).index(name) * 10**6 + number) * 100
    return list(range(first, first + (number * 7 + len(name)) % 13))


def source_of(token):
    return list(SIZES)[token // 10**8]


def tokenize(documents):
    return [tokens_of(document) for document in documents]


def everything(names):
    return sorted(flat(tokens_of((name, i)) for name in names for i in range(SIZES[name])))


def indexed(name):
    return fl.Range(SIZES[name]).map(lambda i: (name, i))


def write_files(folder):
    for name, size in SIZES.items():
        (folder / name).mkdir()
        for shard in range(3):
            lines = (json.dumps([name, i]) + "\n" for i in range(shard, size, 3))
            (folder / name / f"{shard}.jsonl").write_text("".join(lines))


#: Ways to make a source, from its name and the folder that `write_files` filled.
SOURCES = {
    "indexed": lambda name, _: indexed(name).shuffle(),
    "files": lambda name, folder: fl.JsonLines(folder / name).shuffle(buffer_size=6),
    "batched": lambda name, _: indexed(name).shuffle().map_batches(list, 4),
    "iterable": lambda name, _: fl.IterableWrapper(Again(list(indexed(name)))).shuffle(
        buffer_size=5
    ),
    "sampled": lambda name, _: indexed(name).filter(lambda _: fl.rng().random() < 0.7).shuffle(),
    "endless": lambda name, _: fl.Range(10**6).map(lambda i: (name, i)),
}


@dataclass(frozen=True)
class Course:
    """What may change at a resume."""

    names: tuple = ("web", "code")
    seq_len: int = 8
    group: int = 5
    weights: tuple = (1, 1, 1, 1)

    def but(self, **changes):
        return replace(self, **changes)


def pipe_of(course, stages, mode="concat", lanes=3, sources=("indexed",), folder=None):
    """`stages` names those after the mix. With "rows", each source is packed by itself."""

    def pack(pipe):
        return pipe.pack(course.seq_len, mode=mode, buffer_size=3, pad_value=-1)

    steps = {
        "shard": lambda pipe: pipe.sharding_filter(lanes=lanes),
        "shuffle": lambda pipe: pipe.shuffle(buffer_size=7),
        "filter": lambda pipe: pipe.filter(lambda _: True),
        "map": lambda pipe: pipe.map(tokens_of),
        "map_batches": lambda pipe: pipe.map_batches(tokenize, course.group),
        "pack": pack,
        "header": lambda pipe: pipe.header(10**6),
    }
    pipes, weights = {}, {}
    for name in course.names:
        number = list(SIZES).index(name)
        pipes[name] = SOURCES[sources[number % len(sources)]](name, folder)
        weights[name] = course.weights[number]
        if "rows" in stages:
            pipes[name] = pack(steps["map"](steps["shard"](pipes[name])))
    pipe = fl.mix(pipes, weights)
    for stage in stages.removeprefix("rows").split():
        pipe = steps[stage](pipe)
    return pipe


def run(pipe, state=None, steps=None, *, world=1, batch=2, strict=False, **options):
    """The samples of each step over all ranks, and the state after them."""

    def rank(service):
        loader = fl.DataLoader(
            pipe.batch(batch), reading_service=service, uneven="mask", tensors="numpy", **options
        )
        if state:
            loader.load_state_dict(state, strict=strict)
        taken = [samples[: valid.sum()] for samples, valid in itertools.islice(loader, steps)]
        return taken, through_json(loader.state_dict())

    results = on_ranks(world, rank) if world > 1 else [rank(options.pop("service", None))]
    assert all(other == results[0][1] for _, other in results)
    return flat(flat(zip(*(taken for taken, _ in results), strict=True))), results[0][1]


def tokens_in(samples):
    rows = (x["tokens"].tolist() if isinstance(x, dict) else x for x in samples)
    return [token for token in flat(rows) if token >= 0]
