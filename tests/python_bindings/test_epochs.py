"""Epochs, positions and states, for an indexed pipe and for a stream."""

import itertools
import json
import time

import numpy as np
import pytest

import feedline as fl
from support.loaders import flat, through_json


@pytest.fixture(params=["indexed", "stream"])
def pipe(request):
    source = fl.Range(20) if request.param == "indexed" else fl.Range(21).filter(bool)
    return source.shuffle().sharding_filter().batch(4)


@pytest.fixture
def epochs(pipe):
    loader = fl.DataLoader(pipe, reading_service=fl.SequentialReadingService())
    return [list(loader) for _ in range(4)]


def resumed(pipe, loader):
    other = fl.DataLoader(pipe, seed=99)
    other.load_state_dict(through_json(loader.state_dict()))
    return other


def test_making_an_iterator_has_no_effect(pipe, epochs):
    loader = fl.DataLoader(pipe)
    iter(loader)
    early = iter(loader)
    assert loader.epoch == 0
    loader.set_epoch(2)
    assert list(early) == epochs[2]
    assert loader.epoch == 3


def test_a_break_moves_to_the_next_epoch_but_its_state_resumes_at_the_break(pipe, epochs):
    loader = fl.DataLoader(pipe)
    for step, _ in enumerate(loader):
        assert loader.epoch == 0
        if step == 1:
            break
    other = resumed(pipe, loader)
    assert (loader.epoch, other.epoch) == (1, 0)
    assert list(loader) == epochs[1]
    other.set_epoch(0)
    assert [list(other), list(other)] == [epochs[0][2:], epochs[1]]


def test_a_state_at_the_last_batch_is_an_empty_rest_and_after_it_the_next_epoch(pipe, epochs):
    loader = fl.DataLoader(pipe)
    steps = iter(loader)
    assert list(itertools.islice(steps, 5)) == epochs[0]
    other = resumed(pipe, loader)
    assert (other.epoch, list(other), list(other)) == (0, [], epochs[1])
    assert next(steps, None) is None
    assert next(steps, None) is None
    assert list(resumed(pipe, loader)) == epochs[1]


def test_a_trainer_that_stops_at_the_length_and_sets_epochs_late_gets_each_epoch(pipe, epochs):
    loader = fl.DataLoader(pipe)
    assert loader.batch_sampler is None
    held = []
    for epoch in (0, 1, 1, 3):
        held.append(iter(loader))
        loader.sampler.set_epoch(epoch)
        assert list(itertools.islice(held[-1], 5)) == epochs[epoch]


def test_naming_the_running_epoch_does_not_repeat_it(pipe, epochs):
    loader = fl.DataLoader(pipe)
    steps = iter(loader)
    first = next(steps)
    loader.sampler.set_epoch(0)
    assert [[first, *steps], list(loader)] == epochs[:2]


def test_a_newer_iterator_invalidates_an_older_one(pipe, epochs):
    loader = fl.DataLoader(pipe)
    old, new = iter(loader), iter(loader)
    assert [next(old), next(new)] == [epochs[0][0], epochs[1][0]]
    with pytest.raises(fl.Error, match="no longer valid"):
        next(old)
    del old
    assert list(new) == epochs[1][1:]


def test_a_new_seed_restarts_at_epoch_0(pipe, epochs):
    loader = fl.DataLoader(pipe, seed=4)
    assert list(loader) != epochs[0]
    loader.seed(0)
    assert (loader.epoch, list(loader)) == (0, epochs[0])


@pytest.mark.parametrize("steps", [0, 2, 5, 6, 13])
def test_skip_moves_on_as_if_the_steps_were_taken(pipe, epochs, steps):
    loader = fl.DataLoader(pipe)
    loader.skip(steps)
    epoch = max(steps - 1, 0) // 5
    assert list(resumed(pipe, loader)) == list(loader) == epochs[epoch][steps - 5 * epoch :]
    assert loader.epoch == epoch + 1


def test_skip_works_inside_a_loop(pipe, epochs):
    loader = fl.DataLoader(pipe)
    steps = iter(loader)
    next(steps)
    loader.skip(2)
    assert list(steps) == epochs[0][3:]


def test_a_skip_past_the_end_of_a_loop_ends_it_and_reaches_into_the_next(pipe, epochs):
    loader = fl.DataLoader(pipe)
    steps = iter(loader)
    next(steps)
    loader.skip(6)
    assert [list(steps), list(loader)] == [[], epochs[1][2:]]


def test_skip_in_a_loop_does_not_restart_a_generator():
    loader = fl.DataLoader(fl.IterableWrapper(x for x in range(9)))
    steps = iter(loader)
    next(steps)
    loader.skip(3)
    assert list(steps) == [4, 5, 6, 7, 8]


def test_the_next_epoch_of_a_native_pipe_is_prepared_before_it_is_asked_for(tmp_path):
    (tmp_path / "a.txt").write_text("a\nb\n")
    loader = fl.DataLoader(fl.TextLines(tmp_path).batch(2))
    assert list(loader) == [["a", "b"]]
    time.sleep(1)
    (tmp_path / "a.txt").unlink()
    assert list(loader) == [["a", "b"]]


class Curriculum:
    level = 0

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.level

    def __iter__(self):
        return iter([self.level] * 64)


READERS = {
    "dataset": lambda data: fl.SequenceWrapper(data).shuffle().batch(8),
    "iterable": lambda data: fl.IterableWrapper(data).batch(8),
    "map": lambda data: fl.Range(64).map(data.__getitem__).batch(8),
    "flatmap": lambda data: fl.Range(2).flatmap(lambda _: data).batch(8),
    "groupby": lambda data: fl.Range(8).groupby(data.__getitem__, keep_key=True),
    "sort_key": lambda data: fl.Range(8).bucketbatch(4, sort_key=lambda b: [data.level] * len(b)),
}


@pytest.mark.parametrize("reader", READERS)
def test_no_code_of_the_users_runs_for_an_epoch_before_its_first_step(reader):
    data = Curriculum()
    loader = fl.DataLoader(READERS[reader](data))
    for level in range(3):
        steps = iter(loader)
        time.sleep(0.02)
        data.level = level
        assert {batch[0] for batch in steps} == {level}


def test_an_iterable_is_not_started_before_its_epoch():
    class Counted:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter(range(3))

    source = Counted()
    with fl.DataLoader(fl.IterableWrapper(source)) as loader:
        assert source.passes == 0
        assert list(loader) == list(loader) == [0, 1, 2]
    assert source.passes == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (fl.Range(21).shuffle().sharding_filter(), "(?s)other data.*20 ints.*21 ints"),
        (fl.Range(20).sharding_filter(), "(?s)another pipe.*shuffle"),
    ],
)
def test_a_state_of_another_pipe_says_what_differs(other, message):
    state = fl.DataLoader(fl.Range(20).shuffle().sharding_filter().batch(4)).state_dict()
    with pytest.raises(fl.StateError, match=message):
        fl.DataLoader(other.batch(4)).load_state_dict(state)


def damaged_versions(value):
    """`value` with one part at a time replaced by nonsense."""
    yield from ("x", -1, [], {})
    parts = value.items() if isinstance(value, dict) else []
    for key, part in enumerate(value) if isinstance(value, list) else parts:
        for damaged in damaged_versions(part):
            copy = value.copy()
            copy[key] = damaged
            yield copy


def test_a_damaged_state_is_a_state_error(pipe):
    loader = fl.DataLoader(pipe)
    next(iter(loader))
    state = loader.state_dict()
    for damaged in damaged_versions(state):
        if isinstance(damaged, dict) and damaged.get("seed") == -1:
            continue
        with pytest.raises(fl.StateError):  # noqa: PT012
            loader.load_state_dict(damaged)
            list(loader)
    with pytest.raises(fl.StateError, match="version 3"):
        loader.load_state_dict({**state, "version": 3})


def test_a_state_stays_small_whatever_the_shuffle_buffer():
    pipe = fl.Range(60_000).filter(bool).shuffle(buffer_size=50_000).sharding_filter().batch(100)
    loader = fl.DataLoader(pipe)
    assert max(len(json.dumps(loader.state_dict())) for _ in loader) < 400


class Resumable:
    def __init__(self):
        self.position, self.reads = 0, 0

    def __iter__(self):
        while self.position < 1000:
            self.position += 1
            self.reads += 1
            yield self.position
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


@pytest.mark.parametrize("lanes", [1, 3])
def test_an_iterable_with_a_state_is_not_replayed(lanes):
    def loader_of(source):
        pipe = fl.IterableWrapper(source).sharding_filter(lanes=lanes).filter(bool)
        return fl.DataLoader(pipe.batch(10))

    loader = loader_of(Resumable())
    assert flat(itertools.islice(loader, 90)) == list(range(1, 901))
    source = Resumable()
    other = loader_of(source)
    other.load_state_dict(through_json(loader.state_dict()))
    assert flat(other) == list(range(901, 1001))
    assert source.reads < 400


def test_an_iterable_with_a_state_starts_again_after_a_break():
    loader = fl.DataLoader(fl.IterableWrapper(Resumable()).shuffle(buffer_size=2))
    first = next(iter(loader))
    state = loader.state_dict()
    assert sorted(loader) == list(range(1, 1001))
    next(iter(loader))
    loader.load_state_dict(state)
    assert sorted([first, *loader]) == list(range(1, 1001))


def test_lanes_do_not_see_each_others_changes_to_an_array():
    source = fl.IterableWrapper(np.array([x]) for x in range(6)).map(lambda a: a.__iadd__(100))
    pipe = source.shuffle(buffer_size=1).sharding_filter(lanes=3)
    assert [array.item() for array in pipe] == list(range(100, 106))


def test_a_generator_that_was_left_warns_that_it_goes_on():
    loader = fl.DataLoader(fl.IterableWrapper(x for x in itertools.count()))
    next(iter(loader))
    with pytest.warns(UserWarning, match="cannot start again"):
        assert next(iter(loader)) > 0


def test_a_generator_runs_once_however_many_lanes_read_it():
    pipe = fl.IterableWrapper(x for x in range(50)).sharding_filter(lanes=4).batch(7)
    assert flat(fl.DataLoader(pipe)) == list(range(50))


def test_a_used_generator_is_an_error_rather_than_an_empty_or_wrong_epoch():
    loader = fl.DataLoader(fl.IterableWrapper(x for x in range(500)))
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(fl.StateError, match="fresh"):
        list(loader)
    with pytest.raises(fl.DataError, match="used up"):
        list(fl.IterableWrapper(x for x in range(3)).cycle(2))
    with pytest.raises(ValueError, match="only once"):
        list(fl.Pipe.zip(*fl.IterableWrapper(x for x in range(3)).fork(2)))
