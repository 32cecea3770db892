"""batch_by on several ranks."""

from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.loaders import flat, on_ranks, through_json

pytestmark = pytest.mark.filterwarnings("error")


def bucket_of(x):
    return x * x % 7


def run(pipe, world, state=None):
    """Each rank's batches, each with the state after it, and how many samples were dropped."""

    def rank(service):
        with fl.DataLoader(pipe, reading_service=service) as loader:
            if state:
                loader.load_state_dict(state)
            return [(b, through_json(loader.state_dict())) for b in loader], loader.stats().dropped

    steps, dropped = zip(*on_ranks(world, rank), strict=True)
    return list(zip(*steps, strict=True)), sum(dropped)


def batches_in(steps):
    return [batch for batch, _ in flat(steps)]


@pytest.mark.parametrize("world", [1, 2, 3, 4])
def test_every_sample_comes_once_in_equal_steps_also_after_a_resume_on_other_ranks(world):
    pipe = fl.Range(101).shuffle().sharding_filter().batch_by(bucket_of, 6)
    steps, dropped = run(pipe, world)
    assert dropped == 0
    for done in range(1, len(steps) + 1):
        rest = run(pipe, 1 if done > len(steps) - 2 else 3, steps[done - 1][0][1])[0]
        batches = batches_in(steps[:done] + rest)
        assert all(len(batch) <= 6 and len(set(map(bucket_of, batch))) == 1 for batch in batches)
        assert sorted(flat(batches)) == list(range(101))


@pytest.mark.parametrize("world", [1, 2, 3, 4])
def test_drop_last_gives_only_full_batches_and_counts_the_other_samples(world):
    pipe = fl.Range(101).sharding_filter(lanes=1).batch_by(bucket_of, 8, drop_last=True).map(tuple)
    steps, dropped = run(pipe, world)
    full = sum(count // 8 for count in Counter(map(bucket_of, range(101))).values())
    assert len(steps) == full // world
    assert {len(batch) for batch in batches_in(steps)} == {8}
    assert len(set(flat(batches_in(steps)))) == 101 - dropped


def test_keys_that_python_finds_equal_share_a_batch():
    keys = [(1, 2), "wide", (np.int64(1), 2), None, "wide", None]
    assert list(fl.Range(6).batch_by(keys.__getitem__, 2)) == [[0, 2], [1, 4], [3, 5]]


def test_equal_numbers_of_any_type_share_a_batch():
    keys = [0.5, 2, (1, 0.5), np.float32(0.5), 2.0, (1.0, np.array(0.5)), np.float64(0.5), 2.5]
    assert list(fl.Range(8).batch_by(keys.__getitem__, 3)) == [[0, 3, 6], [1, 4], [2, 5], [7]]


def test_no_batch_leaves_early_however_many_samples_wait():
    assert {len(batch) for batch in fl.Range(12_000).batch_by(lambda x: x % 2, 6000)} == {6000}


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("keys", "count"), [(7, 300), (211, 1500)], ids=["few", "many"])
def test_the_batch_size_may_change_at_a_resume(keys, count, drop_last):
    def make(size):
        numbers = fl.Range(count).shuffle().sharding_filter(lanes=2)
        return numbers.batch_by(lambda x: x * x % keys, size, drop_last)

    state, delivered = None, []
    for size, world, taken in [(6, 2, 3), (2, 1, 1), (1, 1, 2), (5, 3, 2), (2, 1, None)]:
        steps, dropped = run(make(size), world, state)
        batches = batches_in(steps[:taken])
        assert all(len({x * x % keys for x in batch}) == 1 for batch in batches)
        assert max(map(len, batches)) == len(batches[0]) == size
        assert batches_in(run(make(size), world, steps[1][0][1])[0]) == batches_in(steps[2:])
        state = steps[:taken][-1][0][1]
        delivered += flat(batches)
    assert len(set(delivered)) == len(delivered) == count - dropped


def test_another_batch_size_is_refused_if_a_later_stage_holds_batches():
    numbers = fl.Range(30).sharding_filter()
    state = run(numbers.batch_by(bucket_of, 2).shuffle(), 1)[0][0][0][1]
    with pytest.raises(fl.StateError, match="batch_by was 2 and is 3"):
        fl.DataLoader(numbers.batch_by(bucket_of, 3).shuffle()).load_state_dict(state)
