"""`pipe[a:b:c]` is what Python's slice is of the pipe's samples."""

import itertools
import pickle

import numpy as np
import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, filled_buffer, flat, seated, through_json

BOUNDS = [None, 0, 1, 3, 7, 9, -1, -3, -7, -9, 10**30, -(10**30)]


@pytest.mark.parametrize("size", [0, 1, 7])
def test_every_slice_of_an_indexed_pipe_is_that_of_a_list(size):
    pipe, items = fl.Range(size), list(range(size))
    for bounds in itertools.product(BOUNDS, BOUNDS, [None, 1, 2, 5, -1, -2, 10**30, -(10**30)]):
        part, expected = pipe[slice(*bounds)], items[slice(*bounds)]
        assert [part[i] for i in range(len(part))] == expected, bounds


def test_slices_nest_pickle_and_take_numpys_ints():
    part = fl.Range(20)[np.int64(2) :][::-3][1:-1]
    assert list(part) == list(pickle.loads(pickle.dumps(part))) == list(range(20))[2:][::-3][1:-1]


def test_a_slice_reads_only_its_own_samples():
    read = []
    assert len(list(fl.Range(1000).map(read.append)[500:503])) == 3
    assert read == [500, 501, 502]


@pytest.mark.parametrize("service", SERVICES)
def test_a_slice_keeps_each_samples_random_numbers(service):
    pipe = fl.Range(12).map(lambda x: (x, int(fl.rng().integers(2**30))))
    with fl.DataLoader(pipe[9:2:-2], reading_service=SERVICES[service](), seed=3) as loader:
        whole = fl.DataLoader(pipe, seed=3)
        assert [list(loader) for _ in range(2)] == [list(whole)[9:2:-2] for _ in range(2)]


def test_a_slice_is_shared_among_ranks_and_resumes_on_others():
    def pipe(batch_size):
        return fl.Range(100)[-10:9:-3].shuffle().sharding_filter().batch(batch_size)

    first = [seated(pipe(3), rank, 2) for rank in range(2)]
    seen = flat(batch for loader in first for batch in itertools.islice(loader, 2))
    for rank in range(3):
        second = seated(pipe(2), rank, 3)
        second.load_state_dict(through_json(first[0].state_dict()))
        seen += flat(second)
    assert sorted(seen) == sorted(range(100)[-10:9:-3])


@pytest.mark.parametrize("other", [slice(3, 13), slice(11, 1, -1), slice(2, 22, 2), slice(10)])
def test_a_state_does_not_fit_another_slice_of_the_same_length(other):
    first = fl.DataLoader(fl.Range(30)[2:12])
    next(iter(first))
    second = fl.DataLoader(fl.Range(30)[other])
    with pytest.raises(fl.StateError):  # noqa: PT012
        second.load_state_dict(first.state_dict())
        next(iter(second))


def test_a_slice_follows_a_replay_buffer_that_grows():
    buffer = fl.ReplayBuffer(4)
    pipe = fl.Range(4).replay(buffer, 0.5)
    loader = fl.DataLoader(pipe[1:])
    assert list(loader) == [1, 2, 3]
    buffer.update(fl.IterableWrapper([7, 7, 7, 7]))
    assert len(list(loader)) == 7
    assert len(fl.Range(4).replay(filled_buffer([7]), 0.5)[-2:]) == 2


def test_an_endless_pipe_is_sliced_from_its_start_only():
    endless = fl.Range(3).cycle()
    assert list(endless[2:9:2]) == [2, 1, 0, 2]
    assert list(itertools.islice(endless[1::2], 4)) == [1, 0, 2, 1]
    with pytest.raises(TypeError):
        len(endless[1:])
    for index in slice(-1, None), slice(-1), slice(5, 1, -1):
        with pytest.raises(ValueError, match="endless"):
            endless[index]


def test_a_stream_has_only_its_first_samples_as_a_slice():
    stream = SOURCES["stream"](list(range(5)))
    assert (list(stream[:3]), list(stream[:])) == ([0, 1, 2], [0, 1, 2, 3, 4])
    for index in slice(1, 3), slice(-1), slice(None, None, 2):
        with pytest.raises(TypeError, match=r"stream.*pipe\[:n\]"):
            stream[index]
    with pytest.raises(TypeError, match="before sharding_filter"):
        stream.sharding_filter()[:3]


def test_batches_cannot_be_sliced_where_bad_samples_are_skipped():
    pipe = fl.Range(8).batch(2)[1:3]
    assert list(pipe) == [[2, 3], [4, 5]]
    with pytest.raises(ValueError, match="before its batch"):
        list(fl.DataLoader(pipe, on_error="skip"))
    assert list(fl.DataLoader(fl.Range(8)[2:6].batch(2), on_error="skip")) == [[2, 3], [4, 5]]


def test_splitting_a_shuffled_pipe_by_slices_warns():
    shuffled = fl.Range(10).shuffle()
    with pytest.warns(UserWarning, match="random_split") as said:
        rest = shuffled[8:]
    assert said[0].filename == __file__
    assert [*shuffled[:8], *rest] == list(shuffled)


def test_bad_bounds_are_refused_as_by_a_list():
    with pytest.raises(ValueError, match="step cannot be zero"):
        fl.Range(3)[::0]
    with pytest.raises(TypeError, match="slice indices"):
        fl.Range(3)[0.5:]
