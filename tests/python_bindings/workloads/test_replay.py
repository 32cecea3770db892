"""ReplayBuffer, replay, and moving a loader from task to task."""

import itertools
import os
import pickle
import signal
from collections import Counter

import pytest

import feedline as fl
from support.loaders import SERVICES, flat, on_ranks, seated, through_json


def task(number, size=30):
    return fl.Range(size).map(lambda i: number * 1000 + i)


def buffer_of(tasks, capacity=12, **options):
    buffer = fl.ReplayBuffer(capacity, **options)
    for pipe in tasks:
        buffer.update(pipe)
    return buffer


def contents(buffer):
    """One pass through the buffer gives each of its samples once."""
    return sorted(list(fl.Range(len(buffer)).replay(buffer, 0.5))[1::2])


def training(pipe, buffer, ratio=0.25):
    return pipe.shuffle().replay(buffer, ratio).sharding_filter().batch(8)


def labelled(labels):
    return fl.SequenceWrapper([(f"{label}{i}", label) for i, label in enumerate(labels)])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("ratio", "size"), [(0.25, 8), (0.1, 10), (0.5, 2), (0.3, 10), (2 / 3, 6)])
def test_each_batch_has_its_share_of_old_samples_and_each_new_one_comes_once(ratio, size, stream):
    new = task(9, 63).filter(bool) if stream else task(9, 63)
    batches = list(new.replay(buffer_of([task(1)]), ratio).batch(size))
    assert [x for x in flat(batches) if x >= 9000] == list(task(9, 63))
    assert {sum(x < 9000 for x in batch) for batch in batches[:-1]} == {round(ratio * size)}


def test_the_lanes_of_a_stream_give_their_old_samples_in_turn():
    pipe = task(9, 96).sharding_filter(lanes=8).filter(bool).replay(buffer_of([task(1)]), 0.25)
    assert {sum(x < 9000 for x in batch) for batch in list(pipe.batch(8))[:-1]} == {2}


def test_an_empty_buffer_and_a_ratio_of_0_add_nothing():
    for buffer, ratio in [
        (buffer_of([]), 0.5),
        (buffer_of([task(1)], 0), 0.5),
        (buffer_of([task(1)]), 0),
    ]:
        assert list(task(2).replay(buffer, ratio)) == list(task(2))
    assert list(fl.Range(0).replay(buffer_of([task(1)]), 0.5)) == []


def test_a_reservoir_keeps_every_sample_so_far_equally_often():
    tasks = [task(0, 3), task(1, 12), task(2, 5)]
    kept = Counter(flat(contents(buffer_of(tasks, 5, seed=seed)) for seed in range(800)))
    assert sum(kept.values()) == 4000
    assert set(kept) == set(flat(tasks))
    assert all(150 < count < 250 for count in kept.values())


def test_a_huge_task_is_neither_read_nor_walked():
    buffer = buffer_of([fl.Range(2**40).map(lambda _: 1 / 0), fl.Range(2**40)], 1000)
    assert 400 < buffer.counts()[0] == 1000 - buffer.counts()[1] < 600


def test_classes_share_the_room_and_small_ones_leave_theirs_to_the_others():
    buffer = fl.ReplayBuffer(12, "class_balanced")
    for labels, shares in [
        ("a" * 100 + "b" * 9, {"a": 6, "b": 6}),
        ("c" * 2 + "a" * 50, {"a": 5, "b": 5, "c": 2}),
        ("c" * 9 + "d" * 9, {"a": 3, "b": 3, "c": 3, "d": 3}),
    ]:
        buffer.update(labelled(labels).shuffle())
        assert Counter(label for _, label in contents(buffer)) == shares
    buffer.update(labelled("z" * 20), labels=range(20))
    assert len(buffer) == 12


def test_references_stay_put_under_a_shuffle_but_are_augmented_afresh():
    noisy = task(1).shuffle().sharding_filter().map(lambda x: (x, fl.rng().random()))
    pipe = task(2).map(lambda x: (x, 0)).shuffle().replay(buffer_of([noisy], 5), 0.5).cycle(2)
    loader = fl.DataLoader(pipe)
    old = [sample for _ in range(3) for sample in loader if sample[0] < 2000]
    assert set(Counter(x for x, _ in old).values()) == {36}
    assert len({noise for _, noise in old}) == 180


@pytest.mark.parametrize("world", [2, 4])
def test_global_batches_are_the_same_on_any_world_size(world):
    def steps(world):
        noisy = [task(t).map(lambda x: x + fl.rng().random()) for t in range(4)]
        pipe = noisy[3].shuffle().sharding_filter().replay(buffer_of(noisy[:3]), 0.25)
        ranks = [seated(pipe.batch(8 // world), rank, world) for rank in range(world)]
        return [sorted(flat(step)) for step in zip(*ranks, strict=True)]

    assert steps(world) == steps(1)


@pytest.mark.parametrize("service", SERVICES)
def test_each_epoch_draws_from_the_buffer_as_it_stood_at_its_start(service):
    buffer = buffer_of([])
    pipe = training(task(5), buffer).map(list).collate().header(99)
    with fl.DataLoader(pipe, reading_service=SERVICES[service](), tensors="numpy") as loader:
        for number in range(3):
            expected, seen = set(contents(buffer)), []
            assert len(loader) == len(pipe) == (5 if number else 4)
            for step, batch in enumerate(loader):
                seen += batch.tolist()
                if step == 1:
                    buffer.update(task(number, 300))
            old = [x for x in seen if x < 5000]
            assert set(old) <= expected
            assert len(set(old)) == (10 if number else 0)


@pytest.mark.parametrize(
    "later",
    [
        lambda p: p[3:].shuffle().cycle(2).repeat(2),
        lambda p: p.zip(p).enumerate().concat(fl.Range(3)).prefetch(2),
        lambda p: p.batch(3).unbatch().mux_longest(fl.Range(3)),
        lambda p: p.filter(bool).flatmap(lambda x: [x, x]).groupby(lambda x: x % 3),
        lambda p: fl.mix([p, fl.Range(5)], [1, 1]).bucketbatch(4, sort_key=sorted),
        lambda p: p.demux(2, lambda x: x % 2)[0].map_batches(list, 4),
    ],
)
def test_later_stages_are_as_if_built_after_the_update(later):
    buffer = buffer_of([])
    early = later(task(5).replay(buffer, 0.25))
    before = list(early)
    buffer.update(task(1))
    assert list(early) == list(later(task(5).replay(buffer, 0.25))) != before


def test_workers_stay_from_task_to_task_and_a_replaced_one_catches_up():
    def tagged(number):
        return task(number).map(lambda x: (x, os.getpid()))

    buffer = buffer_of([])
    service = fl.MultiProcessingReadingService(2)
    with fl.DataLoader(training(tagged(0), buffer), reading_service=service) as loader:
        reference = fl.DataLoader(training(task(0), buffer_of([])))
        pids = set()
        for number in range(8):
            loader.set_pipe(training(tagged(number), buffer))
            reference.set_pipe(training(task(number), buffer_of(map(task, range(number)))))
            samples = flat(loader)
            assert [x for x, _ in samples] == flat(reference)
            pids |= {pid for _, pid in samples}
            buffer.update(tagged(number))
            if number == 5:
                assert len(pids) == 2
                for pid in pids:
                    os.kill(pid, signal.SIGKILL)
        assert loader.epoch == 8


def test_a_later_pipe_that_cannot_be_sent_leaves_the_loader_usable():
    unsendable = (x for x in ())
    with fl.DataLoader(task(0), reading_service=SERVICES["workers"]()) as loader:
        list(loader)
        loader.set_pipe(task(1).map(lambda _: unsendable))
        with pytest.raises(fl.WorkerError, match="cannot be sent"):
            list(loader)
        loader.set_pipe(task(2).in_memory_cache())
        assert list(loader) == list(task(2))
        loader.set_pipe(task(3).in_memory_cache())
        assert list(loader) == list(task(3))


@pytest.mark.parametrize("policy", ["reservoir", "class_balanced"])
def test_a_restored_buffer_goes_on_like_the_saved_one(policy):
    tasks = [labelled(labels * 9) for labels in ("ab", "cd", "ea")]
    saved = buffer_of(tasks[:2], policy=policy, seed=4)
    restored = fl.ReplayBuffer(12, policy)
    restored.load_state_dict(through_json(saved.state_dict()), tasks)
    for buffer in (saved, restored):
        buffer.update(tasks[2])
    assert contents(restored) == contents(saved) == contents(pickle.loads(pickle.dumps(saved)))


def test_a_job_resumes_inside_a_task_on_another_world_size():
    tasks = [task(number) for number in range(3)]
    buffer = buffer_of(tasks[:2])
    whole = flat(fl.DataLoader(training(tasks[2], buffer)))
    first = fl.DataLoader(training(tasks[2], buffer))
    before = flat(itertools.islice(first, 2))
    saved = through_json([buffer.state_dict(), first.state_dict()])

    def resume(service):
        buffer = fl.ReplayBuffer(12)
        loader = fl.DataLoader(training(tasks[2], buffer), reading_service=service)
        with pytest.raises(fl.StateError, match="Restore the buffer first"):
            loader.load_state_dict(saved[1])
        buffer.load_state_dict(saved[0], tasks[:2])
        loader.load_state_dict(saved[1])
        loader.set_pipe(training(tasks[2], buffer))
        return flat(loader)

    assert sorted(before + flat(on_ranks(3, resume))) == sorted(whole)


def test_a_state_between_epochs_fits_any_buffer_and_one_inside_an_epoch_does_not():
    buffer = buffer_of([task(0)])
    loader = fl.DataLoader(training(task(1), buffer))
    list(loader)
    between = loader.state_dict()
    buffer.update(task(1))
    loader.load_state_dict(between)
    loader.skip(1)
    buffer.update(task(2))
    with pytest.raises(fl.StateError, match="buffer has changed"):
        list(loader)


def test_a_state_on_a_tasks_last_step_leads_on_to_the_whole_next_task():
    buffer = buffer_of([])
    first = fl.DataLoader(training(task(0), buffer))
    list(itertools.islice(first, len(first)))
    state = first.state_dict()

    plain = fl.DataLoader(training(task(0), buffer))
    plain.load_state_dict(state)
    plain.set_pipe(training(task(1), buffer))
    assert (plain.epoch, sorted(flat(plain))) == (1, list(task(1)))

    buffer.update(task(0))
    replaying = fl.DataLoader(training(task(1), buffer))
    replaying.load_state_dict(first.state_dict())
    assert (replaying.epoch, len(flat(replaying))) == (1, 40)


def test_a_skip_from_an_epochs_end_enters_the_next_epoch_of_the_updated_buffer():
    buffer = buffer_of([])
    loader = fl.DataLoader(training(task(1), buffer))
    loader.skip(len(loader))
    buffer.update(task(0))
    loader.skip(1)
    whole = fl.DataLoader(training(task(1), buffer))
    whole.set_epoch(1)
    assert (loader.epoch, flat(loader)) == (1, flat(list(whole)[1:]))


def test_a_later_stream_has_its_own_lanes():
    stream = task(0).filter(bool).shuffle(buffer_size=4)
    loader = fl.DataLoader(stream.sharding_filter(lanes=3).batch(4))
    list(loader)
    loader.set_pipe(stream.sharding_filter().batch(4))
    assert loader.state_dict()["lanes"] == 1


def test_ranks_whose_buffers_differ_are_told_so():
    seeds = iter([0, 1])

    def run(service):
        pipe = training(task(1), buffer_of([task(0)], seed=next(seeds)))
        with pytest.raises(fl.DistributedError, match="another replay buffer"):
            list(fl.DataLoader(pipe, reading_service=service))

    on_ranks(2, run)


def restored(pipes=(), capacity=12, **changes):
    buffer = fl.ReplayBuffer(capacity)
    buffer.load_state_dict({**buffer_of([task(0), task(1)]).state_dict(), **changes}, pipes)
    return buffer


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: task(0).replay(buffer_of([]), 1), ValueError, "below 1"),
        (lambda: task(0).replay([], 0.5), TypeError, "ReplayBuffer"),
        (lambda: fl.ReplayBuffer(5, "fifo"), ValueError, "class_balanced"),
        (lambda: buffer_of([task(0).filter(bool)]), ValueError, "indexed"),
        (lambda: buffer_of([task(0).cycle()]), ValueError, "finite"),
        (lambda: buffer_of([task(0).replay(buffer_of([]), 0.5)]), ValueError, "before its replay"),
        (lambda: buffer_of([task(0).shuffle().cycle(2)]), ValueError, "cycle"),
        (lambda: task(2).replay(restored(), 0.5), fl.StateError, "without its pipes"),
        (lambda: restored([task(0)]), fl.StateError, "2 updates"),
        (lambda: restored([task(0), task(1, 31)]), fl.StateError, "update 1"),
        (lambda: restored(capacity=5), fl.StateError, "capacity 12"),
        (lambda: restored(reservoirs=[[None, 1, [7], [0]]]), fl.StateError, "damaged"),
        (
            lambda: restored([task(0)] * 2, reservoirs=[[None, 1, [0], [30]]]),
            fl.StateError,
            "outside",
        ),
        (lambda: fl.ReplayBuffer(1).load_state_dict({}), fl.StateError, "no replay buffer's"),
    ],
)
def test_mistakes_are_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
