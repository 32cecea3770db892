"""DataLoader2 keeps Feedline's guarantees, for built-in datapipes and for users' own."""

import collections
import dataclasses
import itertools
import os
import pickle
import random
import tarfile
import threading
import time
import warnings

import numpy as np
import pytest
import torch

import feedline as fl
from feedline.torchdata._engine import sections
from feedline.torchdata.dataloader2 import (
    DataLoader2,
    MultiProcessingReadingService,
)
from feedline.torchdata.datapipes.iter import (
    FileLister,
    IterableWrapper,
    IterDataPipe,
)
from support.loaders import flat
from support.torchdata.material import read, same, tar_of
from support.torchdata.sharded import COUNT, PIPES, epochs, numbers, rejoined

pytestmark = pytest.mark.filterwarnings("ignore:.*not supported by pickle")

each_pipe = pytest.mark.parametrize("make", PIPES.values(), ids=PIPES)


@each_pipe
def test_the_seed_alone_decides_each_epoch(make):
    plain = epochs(DataLoader2(make().batch(4)), 3)
    assert [sorted(flat(epoch)) for epoch in plain] == [list(range(COUNT))] * 2
    assert plain[0] != plain[1]
    assert epochs(DataLoader2(make().batch(4)), 4) != plain
    workers = MultiProcessingReadingService(2)
    assert epochs(DataLoader2(make().batch(4), reading_service=workers), 3) == plain


@each_pipe
@pytest.mark.parametrize("steps", [0, 1, 7, 12])
def test_a_state_gives_the_exact_rest_and_the_same_later_epochs(make, steps):
    loader = DataLoader2(make().batch(4))
    loader.seed(1)
    list(loader)
    running = iter(loader)
    list(itertools.islice(running, steps))
    restored = DataLoader2.from_state(pickle.loads(pickle.dumps(loader.state_dict())))
    assert [list(restored), list(restored)] == [list(running), list(loader)]


def test_without_a_seed_torchs_generator_decides_each_epoch():
    loader, orders = DataLoader2(numbers().shuffle()), []
    for seed in 0, 1, 0:
        torch.manual_seed(seed)
        orders.append(list(loader))
    assert orders[0] == orders[2] != orders[1] != list(loader)


def test_seeding_the_restored_epoch_again_keeps_its_position_and_another_seed_does_not():
    loader = DataLoader2(numbers().shuffle())
    (whole,) = epochs(DataLoader2(numbers().shuffle()), 5, 1)
    loader.seed(5)
    for step, _ in enumerate(loader):
        if step == 9:
            break
    state = loader.state_dict()
    assert epochs(DataLoader2.from_state(state), 5, 1) == [whole[10:]]
    assert len(epochs(DataLoader2.from_state(state), 6, 1)[0]) == COUNT
    again = DataLoader2.from_state(state)
    assert again.state_dict() == state
    iter(again)
    assert next(iter(again)) == whole[10]
    again = DataLoader2.from_state(state)
    again._restore_checkpoint_beginning_of_epoch()
    assert list(again) == whole


def test_a_state_brings_its_datapipe_or_says_why_it_has_none():
    other = DataLoader2(IterableWrapper(range(3)))
    other.load_state_dict(DataLoader2(numbers()).state_dict())
    assert len(list(other)) == COUNT
    lock = threading.Lock()
    state = DataLoader2(numbers().map(lambda x: lock and x)).state_dict()
    with pytest.raises(fl.StateError, match="could not be pickled"):
        DataLoader2.from_state(state)
    with pytest.raises(fl.StateError, match="torchdata saved"):
        DataLoader2.from_state({"serialized_datapipe": b""})


def draw(x):
    return x, random.random(), np.random.random(), torch.rand(()).item()


def test_global_draws_follow_the_seed_and_a_resume_and_leave_the_trainers_generators_alone():
    datapipe = numbers().shuffle().map(draw)
    before = random.getstate(), torch.get_rng_state().tolist()
    (whole,) = epochs(DataLoader2(datapipe), 2, 1)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
    assert len({number for sample in whole for number in sample[1:]}) == 3 * COUNT
    loader = DataLoader2(datapipe, reading_service=MultiProcessingReadingService(2))
    loader.seed(2)
    assert list(itertools.islice(loader, 20)) == whole[:20]
    assert list(DataLoader2.from_state(loader.state_dict())) == whole[20:]


def rarely_draws(x):
    return random.random() if x % 100 == 99 else x


class RarelyDraws(IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        yield from map(rarely_draws, self.source)


@pytest.mark.parametrize(
    "stage", [RarelyDraws, lambda x: RarelyDraws(x).prefetch(), lambda x: x.map(rarely_draws)]
)
def test_a_draw_that_comes_late_is_repeated_after_a_resume(stage):
    datapipe = stage(IterableWrapper(range(1000)).map(same))
    loader = DataLoader2(datapipe)
    running = iter(loader)
    list(itertools.islice(running, 90))
    assert list(DataLoader2.from_state(loader.state_dict())) == list(running)


class OneBuffer(IterDataPipe):
    def __init__(self, view):
        self.view = view

    def __iter__(self):
        buffer = np.zeros(2)
        for number in range(20):
            buffer[:] = number
            yield {"x": self.view(buffer)}


@pytest.mark.parametrize("view", [same, np.flip, torch.from_numpy, np.copy])
def test_reading_ahead_spoils_no_item_of_a_datapipe_that_reuses_its_array(view):
    datapipe = OneBuffer(view).map(lambda row: int(row["x"][0]))
    with DataLoader2(datapipe, None, MultiProcessingReadingService(1)) as loader:
        assert list(loader) == list(range(20))


def test_a_cache_that_freezes_a_shuffle_gets_a_warning():
    with pytest.warns(UserWarning, match="Move the shuffle after the cache"):
        assert (
            len(set(map(tuple, epochs(DataLoader2(numbers().shuffle().in_memory_cache()), 0)))) == 1
        )


class FixedHalf(IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        random.seed(0)
        yield from (x for x in self.source if random.random() < 0.5)


def test_a_datapipe_that_seeds_a_global_generator_gets_its_numbers():
    datapipe = FixedHalf(IterableWrapper(range(3000)).map(same)).map(same)
    assert epochs(DataLoader2(datapipe), 1) == [list(iter(datapipe))] * 2


class CountsEpochs(IterDataPipe):
    epoch = 0

    def __iter__(self):
        self.epoch += 1
        yield self.epoch


def test_a_datapipe_remembers_earlier_epochs_in_the_loaders_own_copy():
    datapipe = CountsEpochs()
    assert epochs(DataLoader2(datapipe.map(same)), 0, 3) == [[1], [2], [3]]
    assert datapipe.epoch == 0


@pytest.mark.parametrize("workers", [None, MultiProcessingReadingService(1)])
def test_what_is_set_in_the_loaders_datapipe_counts_from_the_next_epoch_on(workers):
    with DataLoader2(CountsEpochs().repeat(2), None, workers) as loader:
        assert list(loader) == [1, 1]
        loader.state_dict()
        loader.datapipe.times = 3
        assert list(loader) == [2, 2, 2]
        loader.datapipe.source_datapipe.epoch = 10
        assert next(iter(loader)) == 11
        restored = DataLoader2.from_state(loader.state_dict())
        assert [list(restored), list(restored)] == [[11, 11], list(loader)]


class ShufflesInPlace(IterDataPipe):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        self.items = self.items[torch.randperm(9)] if torch.is_tensor(self.items) else self.items
        if not torch.is_tensor(self.items):
            np.random.shuffle(self.items)
        yield from map(str, self.items)


@pytest.mark.parametrize("items", [np.arange(9), torch.arange(9), list(enumerate("abcdefghi"))])
def test_a_state_keeps_the_order_of_what_a_datapipe_shuffles_in_place(items):
    loader = DataLoader2(ShufflesInPlace(items))
    loader.seed(0)
    list(loader)
    assert list(DataLoader2.from_state(loader.state_dict())) == list(loader)


def test_an_epoch_after_a_break_is_whole():
    loader = DataLoader2(rejoined(IterableWrapper(range(900)).map(same)).in_pairs())
    next(iter(loader))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some child DataPipes are not exhausted")
        assert sorted(loader) == list(range(900))


class Resumable(IterDataPipe):
    start = place = 0

    def __iter__(self):
        self.place, self.start = self.start, 0
        while self.place < 500:
            STARTS.add(self.place)
            self.place += 1
            yield self.place - 1

    def state_dict(self):
        return {"place": self.place % 500}

    def load_state_dict(self, state):
        self.start = state["place"]


STARTS = set()


def test_a_source_with_a_state_of_its_own_is_not_replayed():
    loader = DataLoader2(Resumable().batch(10))
    list(itertools.islice(loader, 40))
    restored = DataLoader2(Resumable().batch(10))
    restored.load_state_dict(loader.state_dict())
    STARTS.clear()
    assert flat(restored) == list(range(400, 500))
    assert 0 not in STARTS


def test_workers_agree_on_a_table_that_is_loaded_in_a_random_order():
    table = numbers().shuffle().enumerate().to_map_datapipe()
    with DataLoader2(table.shuffle(), None, MultiProcessingReadingService(2)) as loader:
        assert sorted(loader) == list(range(COUNT))


def test_a_worker_that_dies_is_replaced_and_its_draws_are_repeated(tmp_path):
    def dies_once(sample):
        if sample == 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return draw(sample)

    loader = DataLoader2(numbers().map(dies_once), None, MultiProcessingReadingService(2))
    assert epochs(loader, 0, 1) == epochs(DataLoader2(numbers().map(draw)), 0, 1)
    assert (tmp_path / "died").exists()


def process_of(sample):
    return os.getpid()


@pytest.mark.parametrize("context", [None, "spawn"])
def test_workers_read_the_files_and_streams_may_leave_them(context):
    members = FileLister(".", "shard-*.tar").open_files("b").sharding_filter().load_from_tar("r|")
    expected = sorted(iter(members.map(read)))
    service = MultiProcessingReadingService(2, context)
    with DataLoader2(members.shuffle().enumerate().drop(0), reading_service=service) as loader:
        assert sorted(read(member) for (member,) in loader) == expected
    if context is None:
        with DataLoader2(members.map(process_of), reading_service=service) as loader:
            assert os.getpid() not in set(loader)


Member = collections.namedtuple("Member", "path stream")


@dataclasses.dataclass
class Entry:
    path: str
    stream: object


@pytest.mark.parametrize("record", [Member, Entry])
def test_a_stream_may_leave_a_worker_inside_a_record(record):
    members = FileLister(".", "shard-*.tar").open_files("b").load_from_tar()
    records = members.map(lambda pair: record(*pair)).shuffle()
    with DataLoader2(records, None, MultiProcessingReadingService(1)) as loader:
        assert sorted(read((x.path, x.stream)) for x in loader) == sorted(iter(members.map(read)))


def test_open_files_that_wait_hold_no_descriptors():
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    files = list(DataLoader2(IterableWrapper(["b.csv"] * 300).open_files().enumerate()))
    assert len(os.listdir("/proc/self/fd")) < before + 50  # noqa: PTH208
    assert {stream.readline() for _, (_, stream) in files[:3]} == {"id;name\n"}


def test_a_member_of_a_plain_tar_is_read_only_when_it_is_used(tmp_path):
    (path := tmp_path / "a.tar").write_bytes(tar_of({"a": b"old!", "b": b"cut" * 400}))
    members = IterableWrapper([str(path)]).open_files("b").load_from_tar().enumerate()
    (_, (_, first)), (_, (_, second)) = DataLoader2(members)
    path.write_bytes(path.read_bytes().replace(b"old!", b"new!")[:3000])
    assert first.read() == b"new!"
    with pytest.raises(tarfile.ReadError, match="ends inside"):
        second.read()


class Slow(IterDataPipe):
    def __init__(self, source, seconds):
        self.source, self.seconds = source, seconds

    def __iter__(self):
        for item in self.source:
            time.sleep(self.seconds)
            yield item


def test_a_slow_stage_that_the_workers_cannot_share_gets_a_warning(monkeypatch):
    monkeypatch.setattr(sections, "_TIMED_SECONDS", 0.3)
    loader = DataLoader2(Slow(numbers(), 0.01), None, MultiProcessingReadingService(2))
    with pytest.warns(UserWarning, match="Slow takes most of the time"), loader:
        assert list(loader) == list(range(COUNT))
