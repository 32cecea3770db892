"""On two real ranks, alone and under trainers, the data is divided exactly once."""

import itertools

import pytest

from support.training import launch

pytestmark = pytest.mark.timeout(600)  # One launch serves all tests.

EVERY_SAMPLE = list(range(23))
NEEDS = ("lightning", "accelerate", "transformers")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop_in")
    return launch("support.trainers.with_drop_in:on_two_ranks", 2, folder, NEEDS)


def samples(ranks):
    """Of equally many steps on each rank."""
    return sorted(itertools.chain(*itertools.chain(*zip(*ranks, strict=True))))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stream", [False, True])
def test_ranks_with_their_own_seeds_divide_one_order_and_resume_it(runs, stream, workers):
    epochs, states, rests = zip(*runs["own seeds", stream, workers], strict=True)
    first, second = zip(*epochs, strict=True)
    assert samples(first) == samples(second) == EVERY_SAMPLE
    assert first != second
    assert states[0] == states[1]
    assert list(rests) == [[whole[0][2:], whole[1]] for whole in epochs]


def test_data_that_each_rank_has_divided_itself_is_refused(runs):
    for error in runs["own sampler"]:
        assert error.startswith("DistributedError: with shard=True")
        assert "rank 1 has another order" in error
    for error in runs["own stream"]:
        assert error.startswith("DistributedError")
        assert "leave shard=True out" in error
    for error in runs["own subset"]:
        assert "rank 1 has another Subset" in error


def test_datasets_that_hold_different_values_on_the_ranks_are_warned_of(runs):
    for [of_list], [of_tensors], of_equal_ones in runs["own values"]:
        assert "theirs hold different values" in of_list
        assert (of_tensors, of_equal_ones) == (of_list, [])


def test_single_samples_of_a_stream_are_divided_unless_some_are_left_over(runs):
    shares, errors = zip(*runs["single samples"], strict=True)
    assert (sorted(shares[0] + shares[1]), len(shares[0])) == (list(range(6)), 3)
    for error in errors:
        assert error.startswith("UnevenError")
        assert "drop_last=True" in error


def test_the_state_of_a_loader_that_accelerate_has_replaced_comes_with_a_warning(runs):
    for [warning] in runs["replaced"]:
        assert "no bearing on the loop" in warning


@pytest.mark.parametrize("key", [("lightning", False), ("lightning", True), ("fabric",)])
def test_lightning_divides_it_as_it_does_pytorchs_and_shard_only_spares_the_padding(runs, key):
    assert runs[(*key, "drop-in")] == runs[(*key, "pytorch")]
    assert samples(rank[:3] for rank in runs[(*key, "shard")]) == EVERY_SAMPLE
    for ours, theirs in zip(runs[(*key, "shard")], runs[(*key, "pytorch")], strict=True):
        assert (len(ours), ours[0], ours[3:4]) == (len(theirs), theirs[0], theirs[3:4])


@pytest.mark.parametrize("name", ["drop-in", "shard", "stream"])
def test_lightning_resumes_it_inside_an_epoch_and_at_its_end(runs, name):
    for whole, rests in runs["lightning resumes", name]:
        assert len(whole) == 9
        assert rests == [(step, whole[step:]) for step, _ in rests]


def test_lightning_goes_on_from_an_epochs_end_with_other_data(runs):
    assert samples(runs["more data"]) == list(range(40))


@pytest.mark.parametrize("name", ["drop-in", "shard"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("whose", ["plain", "ours"])
def test_accelerate_divides_it_as_it_does_pytorchs(runs, whose, stream, name):
    ours, counted = zip(*runs["accelerate", whose, stream, name], strict=True)
    theirs, _ = zip(*runs["accelerate", whose, stream, "pytorch"], strict=True)
    assert ours == theirs
    assert (set(samples(ours)), len(samples(ours))) == (set(EVERY_SAMPLE), 24)
    assert bool(counted[0]) == (whose == "ours")


def test_a_loader_that_feedlines_accelerator_has_prepared_resumes(runs):
    for whole, rest in runs["accelerate resumes"]:
        assert rest == whole[2:]


@pytest.mark.parametrize("name", ["drop-in", "shard"])
@pytest.mark.parametrize("whose", ["plain", "ours"])
def test_transformers_divides_it_as_it_does_pytorchs(runs, whose, name):
    ours = runs["transformers", whose, name]
    assert ours == runs["transformers", whose, "pytorch"] == runs["given"]
    assert (set(samples(ours)), len(samples(ours))) == (set(EVERY_SAMPLE), 24)


def test_a_loader_that_transformers_does_not_prepare_stays_divided_at_a_resume(runs):
    wholes, rests = zip(*runs["unprepared"], strict=True)
    assert samples(wholes) == EVERY_SAMPLE
    assert list(rests) == [whole[1:] for whole in wholes]
