"""What users' code does with a DataLoader besides looping over it, and what it gains."""

import copy
import dataclasses
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data

import feedline as fl
from feedline.torch import DataLoader
from support.torch_datasets import (
    SAMPLINGS,
    Numbers,
    Stream,
    augmented,
    draws,
    epoch,
    plain,
    seed_all,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


def numbers(batches):
    return [number for batch in batches for number in batch.tolist()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_ended(pids):
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("name", ["shuffle", "distributed", "lazy torch", "buckets"])
def test_the_batches_and_their_augmentation_do_not_depend_on_the_workers(name):
    def run(**options):
        seed_all(2)
        loader = DataLoader(augmented(17), **SAMPLINGS[name](17), **options)
        return [epoch(loader), epoch(loader)]

    alone = run()
    assert alone[0] != alone[1]
    assert run(num_workers=1) == run(num_workers=3, in_order=False, prefetch_factor=1) == alone
    if name in ("shuffle", "distributed"):
        assert run(num_workers=2, persistent_workers=True) == alone


@pytest.mark.parametrize("dataset", [augmented(12), Stream(12)])
def test_no_random_number_comes_twice_with_persistent_workers(dataset):
    sampling = {} if isinstance(dataset, Stream) else {"sampler": range(12)}
    loader = DataLoader(dataset, 2, num_workers=2, persistent_workers=True, **sampling)
    drawn = numbers(column for _ in range(3) for batch in loader for column in batch[1:])
    assert len(set(drawn)) == len(drawn) == 3 * 12 * 3


def test_without_workers_the_trainers_own_random_numbers_are_left_alone():
    def run(dataset):
        seed_all(0)
        loader = DataLoader(dataset, collate_fn=len)
        return [
            (np.random.randn(step % 3).tolist(), draws()[: step % 4])
            for step, _ in enumerate(loader)
        ]

    expected = run(range(30))
    assert run(Numbers(30, lambda _: (np.random.randn(), draws()))) == expected
    seed_all(0)
    iter(data.DataLoader(range(1)))
    assert [(np.random.randn(n % 3).tolist(), draws()[: n % 4]) for n in range(30)] == expected


def test_workers_that_start_afresh_give_the_same_batches():
    def run(**options):
        torch.manual_seed(0)
        return epoch(DataLoader(augmented(9), 2, shuffle=True, **options))

    assert run(num_workers=2, multiprocessing_context="spawn") == run()


@pytest.mark.parametrize("lock", [True, False])
def test_a_shared_value_reaches_workers_that_were_to_be_spawned(lock):
    shared = multiprocessing.get_context("spawn").Value("i", 0, lock=lock)
    dataset = Numbers(1, lambda _: shared.value)
    options = {"multiprocessing_context": "spawn", "persistent_workers": True}
    loader = DataLoader(dataset, num_workers=1, **options)
    with pytest.warns(UserWarning, match="forked and not spawned"):
        assert numbers(loader) == [0]
    shared.value = 7
    assert numbers(loader) == [7]


@pytest.mark.parametrize("as_sampler", [False, True])
def test_a_trainer_that_draws_from_the_same_generator_causes_no_repeated_numbers(as_sampler):
    def draw(_=None):
        return torch.rand((), dtype=torch.float64).item()

    if as_sampler:
        loader = DataLoader(Numbers(1), 5, sampler=Stream(50, draw))
    else:
        loader = DataLoader(Stream(50, draw), 5)
    loaded, trained = [], []
    for _ in range(3):
        for batch in loader:
            loaded += batch.tolist()
            trained.append(draw())
    assert len(set(loaded)) == 150
    # The loader notices the trainer's first draw of an epoch only afterwards.
    assert len({*loaded, *trained}) >= 150 + 30 - 3


def test_persistent_workers_that_were_seeded_alike_stay_alike():
    class Shared(data.IterableDataset):
        def __iter__(self):
            return iter(random.sample(range(20), 20)[data.get_worker_info().id :: 2])

    options = {"worker_init_fn": lambda _: random.seed(1), "persistent_workers": True}
    loader = DataLoader(Shared(), num_workers=2, **options)
    first, second = numbers(loader), numbers(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(20))


@pytest.mark.parametrize("iterable", [False, True])
def test_without_workers_nothing_is_read_early_or_on_another_thread(iterable):
    read = []

    def note(index):
        read.append((threading.get_ident(), data.get_worker_info()))
        return index

    dataset = Stream(300, note) if iterable else Numbers(300, note)
    for step, _ in enumerate(DataLoader(dataset, 3), 1):
        assert len(read) == 3 * step
    assert set(read) == {(threading.get_ident(), None)}


def test_a_sampler_runs_on_the_loops_thread_and_only_a_little_ahead():
    threads = []

    def endless():
        for index in itertools.count():
            threads.append(threading.get_ident())
            yield index

    batches = iter(DataLoader(Numbers(1), sampler=endless(), num_workers=2, prefetch_factor=3))
    for step in range(1, 200):
        assert next(batches) == step - 1
        assert step + 3 <= len(threads) <= step + 7
    assert set(threads) == {threading.get_ident()}


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_see_the_dataset_as_it_was_when_they_started(persistent):
    dataset = Numbers(4, lambda _: dataset.value)
    loader = DataLoader(dataset, 2, num_workers=2, persistent_workers=persistent)
    seen = []
    for dataset.value in (1, 2):
        batches = iter(loader)
        dataset.value = None
        seen += set(numbers(batches))
    assert seen == ([1, 1] if persistent else [1, 2])


@with_and_without_workers
@pytest.mark.parametrize("dataset", [Numbers(12), Stream(12, int)])
def test_iterators_are_independent_and_a_break_loses_nothing(dataset, workers):
    loader = DataLoader(dataset, 2, num_workers=workers)
    next(iter(loader))
    one, other = zip(*zip(loader, loader, strict=True), strict=True)
    assert sorted(numbers(one)) == sorted(numbers(other)) == list(range(12))


@pytest.mark.parametrize("dataset", [Numbers(40), Stream(40, int)])
def test_persistent_workers_start_again_after_a_break(dataset):
    loader = DataLoader(dataset, 2, num_workers=2, persistent_workers=True)
    for _ in range(3):
        next(iter(loader))
        assert sorted(numbers(loader)) == list(range(40))


def test_an_iterator_outlives_the_thread_that_made_it():
    made = []
    loader = DataLoader(range(20), 2, num_workers=2)
    thread = threading.Thread(target=lambda: made.append(iter(loader)))
    thread.start()
    thread.join()
    assert numbers(made[0]) == list(range(20))


def test_a_dataset_in_a_worker_may_run_a_loader_of_its_own():
    class Outer(data.IterableDataset):
        def __iter__(self):
            return iter(DataLoader(Numbers(6, lambda index: torch.full((5000,), index)), 2))

    batches = DataLoader(Outer(), batch_size=None, num_workers=1)
    assert numbers(batch[:, -1] for batch in batches) == list(range(6))


def test_workers_end_with_their_epoch_their_iterator_or_their_loader():
    dataset = Numbers(8, lambda _: os.getpid())
    loader = DataLoader(dataset, num_workers=2)
    finished = iter(loader)
    assert_ended(numbers(finished))
    assert_ended(numbers(itertools.islice(loader, 2)))
    loader = DataLoader(dataset, num_workers=2, persistent_workers=True)
    pids = set(numbers(loader))
    assert set(numbers(loader)) == pids
    assert len(pids) == 2
    del loader
    assert_ended(pids)


class BadSampleError(KeyError):
    pass


def failing_at_5(index):
    if index == 5:
        raise BadSampleError("the fifth")
    return index


@with_and_without_workers
def test_an_exception_keeps_its_type_and_its_place_and_the_iterator_goes_on(workers):
    batches = iter(DataLoader(Numbers(10, failing_at_5), 2, num_workers=workers))
    assert numbers(itertools.islice(batches, 2)) == [0, 1, 2, 3]
    with pytest.raises(BadSampleError, match="the fifth") as caught:
        next(batches)
    assert caught.traceback[-1].name == "failing_at_5"
    assert numbers(batches) == [6, 7, 8, 9]
    assert next(batches, None) is None


@with_and_without_workers
def test_going_on_after_a_streams_exception_warns_of_the_lost_rest(workers):
    batches = iter(DataLoader(Stream(10, failing_at_5), num_workers=workers))
    with pytest.raises(BadSampleError):
        list(batches)
    with pytest.warns(UserWarning, match="rest of its samples are missing"):
        list(batches)


@with_and_without_workers
def test_a_samplers_exception_comes_after_its_batches(workers):
    sampler = map(failing_at_5, range(10))
    batches = iter(DataLoader(Numbers(10), 2, sampler=sampler, num_workers=workers))
    assert numbers(itertools.islice(batches, 2)) == [0, 1, 2, 3]
    with pytest.raises(BadSampleError):
        next(batches)


@with_and_without_workers
def test_stop_iteration_from_a_dataset_ends_the_loop_with_a_warning(workers):
    dataset = Numbers(10, lambda index: next(iter(range(index, 5))))
    with pytest.warns(UserWarning, match="raised StopIteration"):
        assert numbers(DataLoader(dataset, 2, num_workers=workers)) == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [Numbers, Stream])
def test_sys_exit_in_a_worker_is_an_error_and_does_not_end_the_trainer(kind):
    with pytest.raises(RuntimeError, match="exited unexpectedly: SystemExit"):
        list(DataLoader(kind(4, lambda _: sys.exit(0)), num_workers=1))


def test_an_exception_from_worker_init_fn_comes_with_the_first_batch():
    batches = iter(DataLoader(range(4), num_workers=1, worker_init_fn=lambda _: failing_at_5(5)))
    with pytest.raises(BadSampleError):
        next(batches)


def test_a_timeout_is_a_runtime_error_after_which_the_batch_may_still_come():
    gate = multiprocessing.Value("b", 0, lock=False)

    def wait(index):
        while index == 1 and not gate.value:
            time.sleep(0.01)
        return index

    batches = iter(DataLoader(Numbers(3, wait), num_workers=1, timeout=1))
    assert next(batches) == 0
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        next(batches)
    gate.value = 1
    assert numbers(batches) == [1, 2]


@pytest.mark.parametrize("kind", [Numbers, Stream])
def test_a_killed_worker_is_replaced_and_the_batches_stay_the_same(kind):
    def run(deaths):
        left = multiprocessing.Value("i", deaths, lock=False)

        def make(index):
            if index == 25 and left.value:
                left.value -= 1
                os.kill(os.getpid(), signal.SIGKILL)
            return index, torch.rand(2)

        torch.manual_seed(0)
        batches = epoch(DataLoader(kind(60, make), 2, num_workers=2))
        assert left.value == 0
        return batches

    assert run(2) == run(0)
    with pytest.raises(RuntimeError, match=r"exited unexpectedly.*SIGKILL") as caught:
        run(100)
    assert isinstance(caught.value, fl.WorkerError)


@pytest.mark.parametrize("fatal", [2, 40])
def test_a_stream_that_its_new_worker_cannot_repeat_is_never_taken_up_in_silence(fatal):
    died = multiprocessing.Value("b", 0, lock=False)

    class Unseeded(data.IterableDataset):
        def __iter__(self):
            for place, number in enumerate(random.SystemRandom().sample(range(10**6), 99)):
                if place == fatal and not died.value:
                    died.value = 1
                    os.kill(os.getpid(), signal.SIGKILL)
                yield number

    message = "did not yield the same|does not yield the items"
    with pytest.warns(match=message) if fatal == 2 else pytest.raises(fl.StateError, match=message):
        list(DataLoader(Unseeded(), 2, num_workers=1))


@with_and_without_workers
def test_a_batch_of_the_users_class_keeps_it_and_pins_itself(workers, monkeypatch):
    @dataclasses.dataclass
    class Batch:
        values: torch.Tensor
        pinned: bool = False

        def pin_memory(self):
            return Batch(self.values, True)

    def collate(samples):
        return Batch(torch.tensor(samples))

    loader = DataLoader(range(2), 2, num_workers=workers, collate_fn=collate, pin_memory=True)
    for available in (False, True):
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: available)  # noqa: B023
        with pytest.warns(match="no accelerator") if not available else torch.no_grad():
            [batch] = loader
        assert (type(batch), batch.values.tolist(), batch.pinned) == (Batch, [0, 1], available)


def test_batches_that_are_kept_stay_as_they_were():
    loader = DataLoader(Numbers(40, lambda index: torch.full((9000,), index)), 2, num_workers=2)
    kept = [*loader, *loader]
    assert [row.unique().item() for batch in kept for row in batch] == [*range(40)] * 2


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_running_loader_starts_its_own_epoch(copier):
    loader = DataLoader(range(6), 2, num_workers=1, persistent_workers=True, shard=True)
    batches = iter(loader)
    next(batches)
    assert numbers(copier(loader)) == list(range(6))
    assert numbers(batches) == [2, 3, 4, 5]


def test_a_subclass_that_repeats_its_sampler_for_ever_works_as_under_pytorch():
    class Repeating:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            while True:
                yield from self.sampler

    def run(base):
        class Endless(base[int]):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
                self.iterator = super().__iter__()

            def __iter__(self):
                return itertools.islice(self.iterator, len(self.batch_sampler.sampler))

        torch.manual_seed(0)
        loader = Endless(range(7), 2, shuffle=True, num_workers=2)
        assert isinstance(loader, data.DataLoader)
        with pytest.raises(ValueError, match="should not be set after"):
            loader.dataset = None
        return [plain(list(loader)) for _ in range(3)]

    assert run(DataLoader) == run(data.DataLoader)


@with_and_without_workers
@pytest.mark.parametrize("kind", [Numbers, Stream])
def test_stats_count_over_all_epochs_and_name_the_slow_part(kind, workers):
    def slowly(samples):
        time.sleep(0.03)
        return samples

    loader = DataLoader(kind(13, int), 2, num_workers=workers, drop_last=True, collate_fn=slowly)
    assert loader.stats().bottleneck is None
    steps = len([*loader, *loader])
    stats = loader.stats()
    assert (stats.steps, stats.samples, stats.dropped) == (steps, 2 * steps, 26 - 2 * steps)
    assert stats.stages[1].busy_seconds >= 0.03 * steps
    assert [stage.name for stage in stats.stages] == [kind.__name__, "collate_fn"]
    assert f"{steps} steps" in str(stats)
