"""Long runs leave memory, threads and descriptors flat. FEEDLINE_SOAK=1 gives them full length."""

import gc
import json
import operator
import os
import time
import weakref

import pytest

import feedline as fl
from support import launchers

#: The samples or loaders in CI, and at full length.
LENGTHS = {
    "threads": (400_000, 10_000_000),
    "workers": (100_000, 1_000_000),
    "ranks": (200_000, 2_000_000),
    "abandoned": (140, 1000),
}

#: How much a count may differ with what is in flight at the moment.
SLACK = {"processes": 0, "threads": 4, "descriptors": 6, "mappings": 60, "kilobytes": 24_000}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("run", LENGTHS)
def test_a_long_run_holds_no_more_at_its_end(run, tmp_path):
    count = LENGTHS[run][bool(os.environ.get("FEEDLINE_SOAK"))]
    command = launchers.python("-m", "endurance.soak", run, count, tmp_path)
    statuses, output = launchers.run([(command, {})], timeout=1700)
    assert statuses == [0]
    early, late = map(json.loads, output.splitlines())
    assert {name for name in SLACK if late[name] > early[name] + SLACK[name]} == set()


def is_collected(reference):
    """A loader's thread may be in one of the object's methods for a moment."""
    for _ in range(100):
        if reference() is not None:  # One collection may have served many references.
            gc.collect()
        if reference() is None:
            return True
        time.sleep(0.05)
    return False


class Owner:
    def __iter__(self):
        return iter(range(9))

    def same(self, sample):
        return sample

    def fail(self, sample):
        raise LookupError(sample)


@pytest.mark.parametrize(
    "make",
    [
        lambda owner: fl.Range(9).map(owner.same),
        lambda owner: fl.Range(9).map(lambda x: owner.same(x)).filter(bool).batch(2),
        lambda owner: fl.IterableWrapper(owner),
        lambda owner: fl.Range(9).compose(owner.same),
        lambda owner: fl.Range(9).batch(2).collate(owner.same),
    ],
)
def test_an_object_that_holds_a_loader_of_its_own_methods_is_collected(make):
    owner = Owner()
    owner.pipe = make(owner)
    owner.loader = fl.DataLoader(owner.pipe, tensors="numpy")
    owner.steps = iter(owner.loader)
    assert list(owner.steps) == list(owner.pipe)
    reference = weakref.ref(owner)
    del owner
    assert is_collected(reference)


@pytest.mark.parametrize("as_stream", [False, True])
def test_a_loader_does_not_keep_the_frames_of_an_exception_that_it_has_raised(as_stream):
    def train():
        owner = Owner()
        pipe = fl.Range(1).filter(owner.fail) if as_stream else fl.Range(1).map(owner.fail)
        loader = fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(0))
        with pytest.raises(LookupError):
            list(loader)
        return weakref.ref(owner)

    assert is_collected(train())


def test_a_failed_loader_keeps_no_exception_of_a_later_step():
    def train():
        owner = Owner()
        pipe = fl.Range(100).map(owner.fail).batch(4)
        owner.loader = fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(2))
        with pytest.raises(LookupError):
            list(owner.loader)
        return weakref.ref(owner)

    assert all(map(is_collected, [train() for _ in range(200)]))


def test_an_iterator_alone_keeps_its_functions_alive():
    def pipe():
        return fl.Range(3).map(lambda x: [x + 1]).map(operator.itemgetter(0))

    iterators = [iter(pipe()), iter(fl.DataLoader(pipe()))]
    gc.collect()
    assert list(map(list, iterators)) == [[1, 2, 3]] * 2


def test_a_pipe_that_was_replaced_lives_until_the_engine_is_done_with_it():
    buffer = fl.ReplayBuffer(2)
    buffer.update(fl.Range(2).map(lambda _: "old"))
    pipe = fl.Range(50).map(lambda _: "new").replay(buffer, 0.5)
    loader = fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(0))
    first = weakref.ref(pipe)
    steps = iter(loader)
    seen = [next(steps)]
    buffer.update(fl.Range(10**6))
    gc.collect()
    assert set(seen + list(steps)) == {"old", "new"}
    loader.set_pipe(fl.Range(3))
    del pipe
    assert [list(loader), list(loader)] == [[0, 1, 2]] * 2
    assert is_collected(first)
