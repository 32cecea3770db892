"""Iterables on several ranks: one sequence that they share, or a share for each."""

import random

import numpy as np
import pytest

import feedline as fl
from support.loaders import Again, flat, on_ranks, through_json


def outcomes(world_size, make_pipe, state=None, **options):
    """Each rank's batches and the states after them, or its error."""

    def rank(service):
        number = fl.DataLoader(fl.Range(1).sharding_filter(), reading_service=service).rank
        with fl.DataLoader(make_pipe(number), reading_service=service, **options) as loader:
            try:
                if state:
                    loader.load_state_dict(state)
                steps = [(batch, through_json(loader.state_dict())) for batch in loader]
            except fl.Error as error:
                return error
            return [batch for batch, _ in steps], [state for _, state in steps]

    return on_ranks(world_size, rank)


def shared(items_of):
    return lambda rank: fl.IterableWrapper(Again(items_of(rank))).sharding_filter().batch(4)


DIFFERENT = {
    "seed": lambda rank: random.Random(rank).sample(range(40), 40),
    "share": lambda rank: range(rank, 60, 3),
    "texts": lambda rank: [{"lang": "en", "text": f"doc {i}"} for i in range(rank, 60, 3)],
    "labels": lambda rank: [(np.ones(2) * i, np.int64(i)) for i in range(rank, 60, 3)],
}


@pytest.mark.parametrize("uneven", ["balance", "allow"])
@pytest.mark.parametrize("case", DIFFERENT)
def test_ranks_whose_iterables_differ_are_told_before_their_first_step(case, uneven):
    for error in outcomes(3, shared(DIFFERENT[case]), uneven=uneven):
        assert isinstance(error, fl.DistributedError)
        assert "yields different items" in str(error)
        assert "sharded=True" in str(error)


@pytest.mark.parametrize(
    ("items_of", "message"),
    [
        (lambda rank: range(50 + rank), "ends after"),
        (lambda rank: [i + (i > 2500) * rank for i in range(4000)], "among its first 3072"),
    ],
)
def test_a_late_difference_is_noticed(items_of, message):
    assert all(message in str(error) for error in outcomes(2, shared(items_of)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("uneven", ["balance", "allow"])
def test_an_iterable_that_only_augments_differently_runs(uneven):
    def items_of(rank):
        noise = np.random.default_rng(rank)
        boxes = noise.integers(99, size=(2100, 4)).tolist()
        return [{"x": noise.random(3), "rank": rank, "id": i, "box": boxes[i]} for i in range(2100)]

    batches = flat(batches for batches, _ in outcomes(2, shared(items_of), uneven=uneven))
    assert sorted(sample["id"] for sample in flat(batches)) == list(range(2100))


def test_augmented_data_that_is_sorted_by_class_runs():
    def items_of(rank):
        noise = np.random.default_rng(rank)
        return [(noise.random(3), i // 100, int(noise.integers(2))) for i in range(200)]

    with pytest.warns(UserWarning, match="no field shows"):
        assert [len(batches) for batches, _ in outcomes(2, shared(items_of))] == [25, 25]


def test_values_that_nothing_identifies_run_with_a_warning():
    with pytest.warns(UserWarning, match="no field shows that they are the same samples"):
        results = outcomes(2, shared(lambda rank: np.random.default_rng(rank).random((40, 3))))
    assert [len(batches) for batches, _ in results] == [5, 5]


SHARES = [range(50), range(50, 53), range(53, 53), range(53, 70)]


def own_share(batch_size, wrap=Again):
    def make(rank):
        pipe = fl.IterableWrapper(wrap(SHARES[rank]), sharded=True).shuffle(buffer_size=7)
        return pipe.map(lambda x: (x, fl.rng().random())).batch(batch_size)

    return make


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [Again, list, lambda share: share])
def test_own_shares_give_equal_steps_and_every_sample_once(wrap):
    results = outcomes(4, own_share(3, wrap))
    assert [len(batches) for batches, _ in results] == [6] * 4
    samples = dict(flat(flat(batches for batches, _ in results)))
    assert sorted(samples) == list(range(70))
    assert len(set(samples.values())) == 70


def test_own_shares_resume_with_any_batch_size_on_as_many_ranks():
    whole = outcomes(4, own_share(3))
    for step, state in enumerate(whole[0][1][:-1], 1):
        assert all(states[step - 1] == state for _, states in whole)
        again = outcomes(4, own_share(3), state)
        assert [batches for batches, _ in again] == [batches[step:] for batches, _ in whole]
        other = flat(flat(batches for batches, _ in outcomes(4, own_share(5), state)))
        assert sorted(other) == sorted(flat(flat(batches for batches, _ in again)))
    for error in outcomes(2, own_share(3), whole[0][1][0]):
        assert isinstance(error, fl.StateError)
        assert "world size 4, and this is world size 2" in str(error)


def test_own_shares_may_change_the_world_size_between_epochs():
    loader = fl.DataLoader(own_share(3)(0))
    list(loader)
    results = outcomes(2, own_share(3), loader.state_dict())
    assert len(flat(flat(batches for batches, _ in results))) == 53


def test_own_shares_that_are_all_the_same_warn():
    with pytest.warns(UserWarning, match="sharded=True, but it yields the same items"):
        outcomes(2, lambda _: fl.IterableWrapper(range(40), sharded=True).batch(4))


def test_an_own_share_needs_no_shard_point():
    with pytest.raises(ValueError, match="needs no sharding_filter"):
        fl.IterableWrapper(range(4), sharded=True).shuffle().sharding_filter()


class Epochs:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter([self.epoch])


def test_with_workers_an_iterable_gets_the_loaders_epoch_unless_the_loop_sets_one():
    source = Epochs()
    service = fl.MultiProcessingReadingService(1)
    with fl.DataLoader(fl.IterableWrapper(source).map(int), reading_service=service) as loader:
        assert [*loader, *loader] == [0, 1]
        loader.set_epoch(7)
        assert [*loader] == [7]
        source.set_epoch(100)
        assert [*loader] == [100]
