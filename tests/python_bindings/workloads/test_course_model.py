"""Random sequences of saves, changes and layouts. In the end, every token has come once."""

import os
import random

import pytest

from support.courses import (
    SIZES,
    Course,
    everything,
    pipe_of,
    run,
    source_of,
    tokens_in,
    write_files,
)

#: The stages after the mix, for which sources may be removed at any step.
TAILS = [
    "shard map",
    "shard map pack",
    "shard map_batches pack",
    "shard shuffle map_batches pack",
    "shuffle filter shard map_batches shuffle pack",
    "shard filter map_batches pack shuffle",
    "map_batches shard pack",
    "map_batches shuffle pack shard",
    "map pack shuffle shard shuffle",
    "rows",
    "rows shuffle",
]
SEEDS = range(int(os.environ.get("FEEDLINE_COURSE_SEEDS", "6")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_files(path := tmp_path_factory.mktemp("sources"))
    return path


def changed(course, chance, may_remove, may_resize):
    names = list(course.names)
    if chance.random() < 0.4 and (absent := [name for name in SIZES if name not in names]):
        names.insert(chance.randint(0, len(names)), chance.choice(absent))
    if chance.random() < 0.4 and len(names) > 1 and may_remove:
        names.remove(chance.choice(names))
    if chance.random() < 0.3:
        chance.shuffle(names)
    options = {
        "seq_len": chance.choice([3, 8, 11, 16]) if may_resize else course.seq_len,
        "group": chance.randint(1, 6),
        "weights": tuple(chance.choice([0.2, 1, 4]) for _ in SIZES),
    }
    chosen = {name: value for name, value in options.items() if chance.random() < 0.4}
    return course.but(names=tuple(names), **chosen)


def wander(chance, make, course, change):
    """The tokens of one epoch, which ends with all sources, and whose course keeps changing."""
    samples, state = run(make(course), steps=1)
    delivered = tokens_in(samples)
    for turns_left in range(chance.randint(2, 8), -1, -1):
        course = change(course)
        if not turns_left:
            course = course.but(names=(*course.names, *sorted(SIZES.keys() - course.names)))
        layout = {"world": chance.choice([1, 1, 2, 3]), "batch": chance.choice([1, 2, 3])}
        steps = chance.choice([0, 1, 1, 2, 4]) if turns_left else None
        samples, after = run(make(course), state, steps, **layout)
        if after["epoch"] > 0 and turns_left:
            continue  # The sources at hand have run out, so it tries others from the same state.
        assert all(len(x["tokens"]) == course.seq_len for x in samples if isinstance(x, dict))
        assert {source_of(token) for token in tokens_in(samples)} <= set(course.names)
        state = after
        delivered += tokens_in(samples)
    return delivered


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("tail", TAILS)
def test_every_token_comes_once_whatever_changes(tail, seed, folder):
    chance = random.Random(f"{tail} {seed}")
    kinds = ["indexed", "files", "batched", "iterable"]
    setting = {
        "mode": ["concat", "best_fit"][seed % 2],
        "lanes": chance.choice([1, 2, 3, 5]),
        "sources": [chance.choice(["sampled", *kinds]), *chance.choices(kinds, k=3)],
        "folder": folder,
    }
    # Rows that were packed again hide which of a source's rows were delivered.
    resizes = "rows" not in tail or seed % 3 == 0
    removes = "rows" not in tail or not resizes

    def make(course):
        return pipe_of(course, tail, **setting)

    first = Course(names=("web", "code") if removes else tuple(SIZES))
    # The first source may draw its documents at random, and must draw the same ones.
    web = [token for token in tokens_in(run(make(first))[0]) if source_of(token) == "web"]
    delivered = wander(chance, make, first, lambda c: changed(c, chance, removes, resizes))
    assert sorted(delivered) == sorted(web) + everything(list(SIZES)[1:])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "tail",
    ["shard map_batches pack header", "shard map pack shuffle header", "map pack header shard"],
)
def test_seq_len_and_the_order_of_sources_change_before_stages_that_count(tail, seed):
    chance = random.Random(f"{tail} {seed}")
    setting = {"mode": ["concat", "best_fit"][seed % 2], "lanes": chance.choice([1, 2, 3])}
    delivered = wander(
        chance,
        lambda course: pipe_of(course, tail, **setting),
        Course(names=tuple(SIZES)),
        lambda course: changed(course, chance, False, True),
    )
    assert sorted(delivered) == everything(SIZES)
