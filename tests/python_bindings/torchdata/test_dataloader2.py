"""DataLoader2 keeps Feedline's guarantees, for built-in datapipes and for users' own."""

import io
import itertools
import os
import pickle
import random
import runpy
import threading
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data.graph_settings import apply_sharding

import feedline as fl
from feedline.torchdata._engine import runs
from feedline.torchdata.dataloader2 import (
    CheckpointableReadingServiceInterface,
    DataLoader2,
    DistributedReadingService,
    InProcessReadingService,
    MultiProcessingReadingService,
    ReadingServiceInterface,
    SequentialReadingService,
)
from feedline.torchdata.datapipes.iter import (
    FileLister,
    IterableWrapper,
    IterDataPipe,
    SampleMultiplexer,
)
from support.loaders import flat, on_ranks
from support.torchdata.material import Numbers, ShareOfTotal, Squares, read, same

pytestmark = pytest.mark.filterwarnings("ignore:.*not supported by pickle")

COUNT = 45


class OwnShare(IterDataPipe):
    """Divides its items itself."""

    count, index = 1, 0

    def apply_sharding(self, count, index):
        self.count, self.index = count, index

    def __iter__(self):
        yield from range(self.index, COUNT, self.count)


class OwnShuffle(IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        items = list(iter(self.source))
        random.shuffle(items)
        yield from items


class Remembers(IterDataPipe):
    """Each epoch's order follows from those before it."""

    def __init__(self):
        self.items, self.epoch, self.generator = list(range(COUNT)), 0, np.random.default_rng(0)

    def __iter__(self):
        self.epoch += 1
        random.Random(self.epoch).shuffle(self.items)
        yield from np.roll(self.items, self.generator.integers(COUNT)).tolist()


def numbers():
    return IterableWrapper(range(COUNT))


def lines_of(part):
    return str(part), io.StringIO("\n".join(map(str, range(COUNT)[part::4])))


def rejoined(datapipe):
    even, odd = datapipe.demux(2, lambda x: x % 2)
    return even.mux_longest(odd)


#: Each yields the numbers below COUNT, shuffled and sharded.
PIPES = {
    "indexed": lambda: numbers().shuffle().sharding_filter().map(same),
    "map-style": lambda: Squares(COUNT).shuffle().sharding_filter().map(lambda x: round(x**0.5)),
    "own source": lambda: Numbers(COUNT).shuffle(buffer_size=8).sharding_filter(),
    "own stage before": lambda: numbers().map(same).shuffle().in_pairs().sharding_filter(),
    "own stage after": lambda: numbers().shuffle().sharding_filter().in_pairs().map(same),
    "own shard point": lambda: OwnShare().shuffle(buffer_size=5),
    "own draws": lambda: OwnShuffle(numbers().map(same)).sharding_filter(),
    "own memory": lambda: Remembers().sharding_filter().shuffle(buffer_size=4),
    "files": lambda: (
        IterableWrapper(range(4))
        .shuffle()
        .sharding_filter()
        .map(lines_of)
        .readlines(return_path=False)
        .map(int)
    ),
    "branches": lambda: rejoined(numbers().shuffle().sharding_filter()),
    "mixed": lambda: SampleMultiplexer(
        {
            IterableWrapper(range(30)).shuffle().sharding_filter(): 2,
            IterableWrapper(range(30, COUNT)).sharding_filter().shuffle(): 1,
        }
    ),
    "mixed by a seed": lambda: SampleMultiplexer(
        {Numbers(COUNT).sharding_filter().shuffle(): 2, Numbers(0).sharding_filter(): 1}, seed=1
    ),
    "zip of streams": lambda: (
        Numbers(COUNT).sharding_filter().zip(Numbers(COUNT).sharding_filter()).shuffle().map(max)
    ),
    "zip of batches": lambda: (
        numbers().shuffle().sharding_filter().batch(4).zip(numbers().sharding_filter().batch(4))
    ).flatmap(same, 0),
    "shuffled batches": lambda: numbers().sharding_filter().batch(4).shuffle().unbatch(),
    "buckets": lambda: numbers().sharding_filter().bucketbatch(4, batch_num=2).unbatch(),
}
each_pipe = pytest.mark.parametrize("make", PIPES.values(), ids=PIPES)


class _Rank(fl.ReadingService):
    """Gives each loader that a rank makes the next of its connections."""

    def __init__(self, connections):
        self.connections = connections

    def _to_native(self, pipe):
        return next(self.connections)


@pytest.fixture
def job(monkeypatch):
    """`job(world_size, run)` calls `run(rank)` on ranks that are threads."""
    here = threading.local()
    real = runs.DistributedReadingService
    monkeypatch.setattr(
        runs, "DistributedReadingService", lambda *a, **k: real(**k) if k else here.service
    )

    def start(world_size, run):
        groups = [fl._native.in_memory_ranks(world_size, 20) for _ in range(4)]

        def as_rank(service):
            here.service = _Rank(group[service.rank] for group in groups)
            return run(service.rank)

        return on_ranks(world_size, as_rank)

    return start


def distributed(datapipe, *services):
    service = SequentialReadingService(DistributedReadingService(20), *services)
    return DataLoader2(datapipe, reading_service=service)


def epochs(loader, seed, count=2):
    with loader:
        loader.seed(seed)
        return [list(loader) for _ in range(count)]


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


# The ranks here are threads, which share the global generators.
@pytest.mark.parametrize("name", [name for name in PIPES if name != "own draws"])
@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 2), (2, 3)])
def test_ranks_get_every_sample_once_in_equal_steps_across_a_resume(name, before, after, job):
    def begin(rank):
        with distributed(PIPES[name]().batch(3)) as loader:
            loader.seed(rank)
            list(loader)
            return list(itertools.islice(loader, 2)), loader.state_dict()

    def finish(_):
        with distributed(PIPES[name]().batch(4)) as loader:
            loader.load_state_dict(states[0])
            return list(loader), list(loader)

    heads, states = zip(*job(before, begin), strict=True)
    assert all(state["position"]["engine"] == states[0]["position"]["engine"] for state in states)
    rests, later = zip(*job(after, finish), strict=True)
    assert sorted(flat(flat(heads + rests))) == sorted(flat(flat(later))) == list(range(COUNT))
    assert len(set(map(len, rests))) == len(set(map(len, later))) == 1


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (lambda: numbers().shuffle().sharding_filter(), 22),
        (lambda: numbers().sharding_filter().batch(1), 22),
        (lambda: numbers().batch(5).sharding_filter(), 4),
        (lambda: numbers().sharding_filter().filter(lambda x: x % 2 == 0 or x < 9), 13),
        (lambda: numbers().sharding_filter().filter(lambda x: x % 2 == 0 or x < 9).fullsync(), 4),
        (lambda: numbers().sharding_filter().header(5), 5),
        (lambda: numbers().sharding_filter().bucketbatch(4, batch_num=2, sort_key=sorted), 6),
        (lambda: numbers().sharding_filter().max_token_bucketize(2, lambda _: 1), 11),
        (lambda: ShareOfTotal(numbers().shuffle().sharding_filter()).map(lambda x: x[0]), 22),
    ],
)
def test_ranks_take_equal_steps_without_a_last_batch_stage(make, steps, job):
    shares = job(2, lambda _: epochs(distributed(make()), 0, 1)[0])
    assert [len(share) for share in shares] == [steps, steps]
    samples = flat(x if isinstance(x, list) else [x] for x in flat(shares))
    assert len(set(samples)) == len(samples)


def test_what_equal_steps_cost_is_counted(job):
    def run(_):
        loader = distributed(numbers().sharding_filter())
        return len(list(loader)), loader.stats().dropped

    lengths, dropped = zip(*job(2, run), strict=True)
    assert (lengths, sum(dropped)) == ((22, 22), 1)


def test_a_sharded_cycle_has_every_sample_once_in_each_pass(job):
    def run(_):
        shuffled = Numbers(10).shuffle().sharding_filter().zip(Numbers(10).sharding_filter())
        return epochs(distributed(shuffled.in_pairs().cycle(2).slice(0, 1).flatmap()), 0, 1)[0]

    shares = job(2, run)
    passes = [shares[0][:5] + shares[1][:5], shares[0][5:] + shares[1][5:]]
    assert passes[0] != passes[1]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(10))


def test_ranks_that_divide_the_data_themselves_stop_together_and_are_warned(job):
    with pytest.warns(UserWarning, match="has no sharding_filter"):
        shares = job(2, lambda rank: list(distributed(IterableWrapper([rank] * (3 + rank)))))
    assert shares == [[0] * 3, [1] * 3]


def test_a_second_shard_point_is_refused_among_ranks(job):
    twice = numbers().sharding_filter().map(same).sharding_filter()
    with pytest.raises(RuntimeError, match="Sharding twice"):
        job(2, lambda _: list(distributed(twice)))


def test_a_share_that_was_given_by_hand_stays():
    datapipe = apply_sharding(numbers().sharding_filter().map(same), 4, 1)
    assert list(DataLoader2(datapipe)) == list(range(1, COUNT, 4))


def in_a_real_job():
    rank, results = torch.distributed.get_rank(), {}
    torch.manual_seed(rank)
    with distributed(PIPES["own draws"]().batch(4), MultiProcessingReadingService(1)) as loader:
        results["drawn"] = list(loader)
    with distributed(PIPES["indexed"]().batch(4)) as loader:
        torch.manual_seed(rank)
        results["indexed"] = list(loader)
    results["alone"] = list(iter(apply_sharding(numbers().sharding_filter(), 2, rank).fullsync()))
    with pytest.warns(UserWarning, match="no DistributedReadingService"):
        results["all"] = list(DataLoader2(numbers().sharding_filter()))
    return results


def test_under_torch_distributed_the_order_comes_from_rank_0s_generator():
    ranks = fl.launch(lambda path: runpy.run_path(path)["in_a_real_job"](), 2, [__file__])
    assert sorted(flat(ranks[0]["drawn"] + ranks[1]["drawn"])) == list(range(COUNT))
    torch.manual_seed(0)
    first = next(iter(DataLoader2(PIPES["indexed"]().batch(8))))
    assert sorted(ranks[0]["indexed"][0] + ranks[1]["indexed"][0]) == sorted(first)
    assert [(len(x["alone"]), len(x["all"])) for x in ranks] == [(22, COUNT)] * 2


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


def test_open_files_that_wait_hold_no_descriptors():
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    files = list(DataLoader2(IterableWrapper(["b.csv"] * 300).open_files().enumerate()))
    assert len(os.listdir("/proc/self/fd")) < before + 50  # noqa: PTH208
    assert {stream.readline() for _, (_, stream) in files[:3]} == {"id;name\n"}


def keep(datapipe, *_):
    return datapipe


def test_with_a_hook_own_stages_run_in_workers_and_resume_on_another_number_of_them():
    datapipe = numbers().shuffle().sharding_filter().in_pairs().map(lambda x: (x, os.getpid()))
    loader = DataLoader2(datapipe, None, MultiProcessingReadingService(2, worker_init_fn=keep))
    running = iter(loader)
    head = list(itertools.islice(running, 9))
    service = MultiProcessingReadingService(3, worker_init_fn=keep)
    rest = list(DataLoader2.from_state(loader.state_dict(), service))
    assert [x for x, _ in rest] == [x for x, _ in running]
    samples, processes = zip(*head, *rest, strict=True)
    assert sorted(samples) == list(range(COUNT))
    assert os.getpid() not in processes


def test_a_hook_cannot_copy_a_source_that_must_run_once():
    service = MultiProcessingReadingService(2, worker_reset_fn=keep)
    with pytest.raises(ValueError, match="must not be copied"):
        iter(DataLoader2(numbers().sharding_round_robin_dispatch(), None, service))


class Doubling(ReadingServiceInterface):
    def __init__(self):
        self.calls = []

    def initialize(self, datapipe):
        self.calls.append("initialize")
        return datapipe.map(lambda x: 2 * x)

    def initialize_iteration(self, seed_generator, iter_reset_fn=None):
        self.calls.append("begin")

    def finalize_iteration(self):
        self.calls.append("end")

    def finalize(self):
        self.calls.append("finalize")


@pytest.mark.parametrize("others", [[], [InProcessReadingService()]])
def test_a_users_service_is_called_in_order_and_its_datapipe_resumes(others):
    service = SequentialReadingService(Doubling(), *others)
    with DataLoader2(numbers().shuffle(), reading_service=service) as loader:
        running = iter(loader)
        head = next(running)
        rest = list(DataLoader2.from_state(loader.state_dict(), service))
        assert rest == list(running)
    assert sorted([head, *rest]) == list(range(0, 2 * COUNT, 2))
    calls = loader.reading_service.reading_services[0].calls
    assert calls == ["initialize", "begin", "end", "finalize"]
    assert service.reading_services[0].calls == []


class Counting(CheckpointableReadingServiceInterface):
    taken = 0

    def initialize(self, datapipe):
        self.items = iter(datapipe)
        return self

    def __iter__(self):
        return self

    def __next__(self):
        self.taken += 1
        return next(self.items)

    def checkpoint(self):
        return bytes([self.taken])

    def restore(self, datapipe, serialized_state):
        return self.initialize(itertools.islice(datapipe, serialized_state[0], None))


def test_a_users_checkpoint_is_at_the_last_item_delivered():
    loader = DataLoader2(numbers(), reading_service=Counting())
    running = iter(loader)
    assert (next(running), next(running), running.taken) == (0, 1, 2)
    assert list(DataLoader2.from_state(loader.state_dict(), Counting())) == list(range(2, COUNT))
    with pytest.raises(TypeError, match="non-checkpointable"):
        iter(DataLoader2.from_state(loader.state_dict(), Doubling()))
