"""Errors arrive in sequence, keep their type, and can be skipped."""

import itertools
import logging
import threading
import time
import traceback

import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, flat


class OddError(KeyError):
    pass


def fragile(x):
    if x % 10 == 7:
        raise OddError(x)
    return x


def fragile_items(x):
    yield fragile(x)


def fragile_source():
    yield from map(fragile, range(30))


PIPES = {
    "map": lambda: fl.Range(30).map(fragile),
    "filter": lambda: fl.Range(30).filter(lambda x: fragile(x) >= 0),
    "flatmap": lambda: fl.Range(30).flatmap(fragile_items),
    "before compose": lambda: fl.Range(30).map(fragile).compose(lambda xs: (x for x in xs)),
    "source": lambda: fl.IterableWrapper(fragile_source()),
}


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize("stage", PIPES)
def test_a_users_exception_keeps_its_type_and_traceback_and_place(stage, service):
    loader = fl.DataLoader(PIPES[stage]().batch(2), reading_service=SERVICES[service]())
    steps = iter(loader)
    assert flat(itertools.islice(steps, 3)) == list(range(6))
    with pytest.raises(OddError) as caught:
        next(steps)
    assert caught.value.args == (7,)
    assert "raise OddError(x)" in "".join(traceback.format_exception(caught.value))
    assert loader.state_dict()["samples"] == 6


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize("stage", ["map", "filter", "flatmap", "before compose"])
def test_skip_leaves_out_logs_and_counts(stage, service, caplog):
    good = [x for x in range(30) if x % 10 != 7]
    pipe = PIPES[stage]().batch(4)
    loader = fl.DataLoader(pipe, reading_service=SERVICES[service](), on_error="skip", max_errors=3)
    with caplog.at_level(logging.WARNING, "feedline"):
        steps = [(batch, loader.state_dict()) for batch in loader]
    assert [batch for batch, _ in steps] == [good[i : i + 4] for i in range(0, 27, 4)]
    assert loader.stats().skipped == len(caplog.records) == 3
    assert "sample 17 of Range" in caplog.records[1].getMessage()
    for position, (_, state) in enumerate(steps, 1):
        loader.load_state_dict(state)
        assert flat(loader) == good[4 * position :]


def test_one_error_too_many_ends_the_epoch():
    loader = fl.DataLoader(PIPES["map"](), on_error="skip", max_errors=2)
    with pytest.raises(fl.DataError, match=r"max_errors=2.*OddError: 27"):
        list(loader)


def test_a_broken_source_and_a_broken_batch_are_never_skipped():
    for pipe in (PIPES["source"](), fl.Range(30).batch(7).collate(lambda xs: fragile(xs[0]))):
        with pytest.raises(OddError):
            list(fl.DataLoader(pipe, on_error="skip"))


def test_a_bad_sample_does_not_take_its_group_with_it():
    pipe = PIPES["map"]().batch(4).unbatch()
    assert len(list(fl.DataLoader(pipe, on_error="skip"))) == 27


@pytest.mark.parametrize("source", [fl.Range(30), fl.Range(31).filter(lambda x: x < 30)])
def test_a_run_that_failed_can_go_on_with_skip(source):
    pipe = source.sharding_filter(lanes=2).map(fragile).batch(2)
    loader = fl.DataLoader(pipe)
    with pytest.raises(OddError):
        list(loader)
    tolerant = fl.DataLoader(pipe, on_error="skip")
    tolerant.load_state_dict(loader.state_dict())
    assert sorted(flat(tolerant)) == [x for x in range(6, 30) if x % 10 != 7]


def test_skipping_never_shifts_the_pairs_of_a_zip():
    pairs = list(fl.DataLoader(PIPES["map"]().zip(fl.Range(30)), on_error="skip"))
    assert pairs == [(x, x) for x in range(30) if x % 10 != 7]
    with pytest.raises(fl.DataError, match=r"(?s)OddError: 7.*zip"):
        list(fl.DataLoader(PIPES["filter"]().zip(fl.Range(30)), on_error="skip"))


def test_skipped_samples_do_not_make_a_stated_length_wrong():
    assert len(list(fl.DataLoader(PIPES["filter"]().set_length(30), on_error="skip"))) == 27


def test_steps_that_share_a_task_do_not_share_one_timeout():
    pipe = fl.Range(3000).map(lambda x: time.sleep(0.03) if 2900 <= x < 2980 else None)
    with fl.DataLoader(pipe, timeout=1.5) as loader:
        assert len(list(loader)) == 3000


def test_an_iterable_takes_turns_with_the_functions_unless_it_blocks():
    busy, release = threading.Lock(), threading.Event()

    def alone(x):
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()
        return x

    def source():
        yield from map(alone, range(12))
        release.wait(60)

    with fl.DataLoader(fl.IterableWrapper(source()).map(alone), timeout=20) as loader:
        assert list(itertools.islice(loader, 12)) == list(range(12))
        release.set()


def test_stop_iteration_in_a_function_does_not_end_the_epoch_in_silence():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fl.DataLoader(fl.Range(3).map(lambda _: next(iter([])))))


@pytest.mark.parametrize("in_source", [False, True])
def test_a_timeout_names_the_stuck_stage(in_source):
    release = threading.Event()

    def fetch(x=0):
        release.wait(60)

    def fetch_all():
        yield fetch()

    pipe = fl.IterableWrapper(fetch_all()) if in_source else fl.Range(4).map(abs).map(fetch)
    with fl.DataLoader(pipe, timeout=0.3) as loader:
        with pytest.raises(fl.WorkerError, match="stuck in stage fetch"):
            list(loader)
        release.set()


def test_python_functions_run_one_at_a_time_and_in_order():
    running, calls = [], {"first": [], "second": [], "batch": []}

    def logged(name):
        def function(x):
            running.append(name)
            time.sleep(0.001)
            calls[name].append((x, running.pop(), len(running)))
            return x

        return function

    source = fl.IterableWrapper(list(range(64))).map(logged("first"))
    pipe = (
        source.batch(1)
        .collate()
        .map(lambda a: a.item())
        .map(logged("second"))
        .batch(16)
        .map(logged("batch"))
    )
    with fl.DataLoader(pipe, prefetch=4, tensors="numpy") as loader:
        batches = list(loader)
    for name, inputs in (("first", range(64)), ("second", range(64)), ("batch", batches)):
        assert calls[name][: len(inputs)] == [(x, name, 0) for x in inputs]


def test_num_threads_lets_python_functions_overlap():
    meeting = threading.Barrier(4, timeout=20)
    service = fl.InProcessReadingService(4)
    pipe = fl.Range(4).map(lambda _: meeting.wait())
    assert sorted(fl.DataLoader(pipe.filter(lambda _: True), reading_service=service)) == [
        0,
        1,
        2,
        3,
    ]


def test_rng_outside_a_function_is_an_error():
    with pytest.raises(fl.Error, match="inside a function"):
        fl.rng()


def with_bad(count, is_bad, source, max_errors):
    pipe = SOURCES[source](range(count)).map(lambda x: x // (not is_bad(x)))
    return fl.DataLoader(pipe.batch(50), on_error="skip", max_errors=max_errors)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("max_errors", [0.1, None])
def test_max_errors_may_be_a_share_or_no_limit(source, max_errors):
    loader = with_bad(12_000, lambda x: x % 11 == 0 or x < 9, source, max_errors)
    assert len(flat(loader)) + loader.stats().skipped == 12_000


def test_a_share_is_of_the_whole_epoch_where_its_length_is_known():
    assert len(flat(with_bad(3000, lambda x: x < 300, "indexed", 0.1))) == 2700


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("count", [40, 10**6])
def test_more_bad_samples_than_the_share_are_an_error(source, count):
    with pytest.raises(fl.DataError, match=r"more than the share max_errors=0\.001"):
        list(with_bad(count, lambda x: x % 4 == 0, source, 0.001))


@pytest.mark.parametrize("share", [1.0, -0.1, float("nan")])
def test_a_share_is_below_one(share):
    with pytest.raises(ValueError, match="max_errors"):
        fl.DataLoader(fl.Range(1), max_errors=share)


def test_a_step_that_takes_long_is_told_of_once_with_its_stage(monkeypatch):
    monkeypatch.setattr(fl._loader, "_PATIENCE", 0.1)

    def dawdle(x):
        time.sleep(0.6 * (x == 0))

    with pytest.warns(UserWarning, match="for one step: it is stuck in stage .*dawdle") as said:
        list(fl.DataLoader(fl.Range(1).map(dawdle)))
    assert len(said) == 1
