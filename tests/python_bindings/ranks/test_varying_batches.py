"""Batches of varying size under uneven="balance": the last ones are split for equal steps."""

import random

import pytest

import feedline as fl
from support.loaders import flat, on_ranks, through_json

pytestmark = pytest.mark.filterwarnings("error")


def groups_of(sizes, lanes=1):
    """Group g has the members (g, 0), (g, 1) and so on."""
    members = [(group, i) for group, size in enumerate(sizes) for i in range(size)]
    grouped = fl.IterableWrapper(members).groupby(lambda member: member[0], keep_key=True)
    return grouped.sharding_filter(lanes=lanes)


def steps_of(pipe, world_size, state=None, **options):
    """Each step's batches by rank, with the state after it and what gather() gives."""

    def rank(service):
        with fl.DataLoader(pipe, reading_service=service, **options) as loader:
            if state:
                loader.load_state_dict(state)
            return [(b, through_json(loader.state_dict()), loader.gather([b])) for b in loader]

    steps = []
    for step in zip(*on_ranks(world_size, rank), strict=True):
        batches, states, gathered = zip(*step, strict=True)
        assert states.count(states[0]) == gathered.count(gathered[0]) == world_size
        assert sorted(batches) == sorted(gathered[0])
        steps.append((gathered[0], states[0]))
    return steps


def sizes_in(steps):
    return [[len(members) for _, members in batches] for batches, _ in steps]


@pytest.mark.parametrize(
    ("sizes", "world_size", "expected"),
    [
        ([4, 4, 4, 4], 2, [[4, 4], [4, 4]]),
        ([4, 4, 5], 2, [[4, 4], [3, 2]]),
        ([1, 2, 1], 2, [[1, 1], [1, 1]]),
        ([9], 4, [[3, 2, 2, 2]]),
        ([5, 5, 5, 5, 2, 8], 4, [[5, 5, 5, 5], [2, 3, 3, 2]]),
        ([3, *[1] * 200], 2, [[2, 1], *[[1, 1]] * 100]),
    ],
)
def test_only_the_last_batches_that_can_be_split_are(sizes, world_size, expected):
    assert sizes_in(steps_of(groups_of(sizes), world_size)) == expected


@pytest.mark.parametrize("twice", [lambda p: p.repeat(2), lambda p: p.mux(p), lambda p: p + p])
def test_batches_are_split_after_any_stage_that_only_selects_them(twice):
    pipe = twice(groups_of([4, 4]))
    assert sizes_in(steps_of(pipe, 3)) == [[4, 4, 4], [2, 1, 1]]


def test_too_few_samples_are_an_error():
    with pytest.raises(fl.UnevenError, match="2 samples for 3 ranks"):
        steps_of(groups_of([2]), 3)


@pytest.mark.parametrize("seed", range(12))
def test_every_member_comes_once_with_its_key_across_resumes(seed):
    draw = random.Random(seed)
    sizes = [draw.choice([1, 1, 1, 2, 7]) for _ in range(draw.randrange(12))] + [9, 1][
        : seed % 2 + 1
    ]
    pipe, world_size = groups_of(sizes, draw.randint(1, 5)), draw.randint(2, 4)
    whole = steps_of(pipe, world_size)
    for done, (_, state) in enumerate(whole, 1):
        assert [step for step, _ in steps_of(pipe, world_size, state)] == [
            s for s, _ in whole[done:]
        ]
        batches = flat(step for step, _ in whole[:done] + steps_of(pipe, 1, state))
        assert all(key == member[0] for key, members in batches for member in members)
        members = sorted(flat(members for _, members in batches))
        assert members == [(group, i) for group, size in enumerate(sizes) for i in range(size)]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_token_batches_are_split_before_the_stages_after_them(on_error):
    batches = fl.Range(101).sharding_filter().max_token_bucketize(20, lambda x: x % 7 + 1)
    pipe = batches.shuffle(buffer_size=4).collate().map(lambda batch: batch.tolist())
    steps = steps_of(pipe, 3, on_error=on_error)
    assert sorted(flat(flat(step for step, _ in steps))) == list(range(101))
