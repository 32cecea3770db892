"""DataLoader2 on several ranks: every sample once, in equal steps."""

import itertools
import runpy
import threading

import pytest
import torch
from torch.utils.data.graph_settings import apply_sharding

import feedline as fl
from feedline.torchdata._engine import runs
from feedline.torchdata.dataloader2 import (
    DataLoader2,
    DistributedReadingService,
    InProcessReadingService,
    MultiProcessingReadingService,
    SequentialReadingService,
)
from feedline.torchdata.datapipes.iter import (
    IterableWrapper,
)
from support.loaders import flat, on_ranks
from support.torchdata.material import Numbers, ShareOfTotal, same
from support.torchdata.sharded import COUNT, PIPES, epochs, keep, numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*not supported by pickle")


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
        (lambda: ShareOfTotal(numbers().shuffle().sharding_filter()).map(lambda x: x[0]), 22),
    ],
)
def test_ranks_take_equal_steps_without_a_last_batch_stage(make, steps, job):
    shares = job(2, lambda _: epochs(distributed(make()), 0, 1)[0])
    assert [len(share) for share in shares] == [steps, steps]
    samples = flat(x if isinstance(x, list) else [x] for x in flat(shares))
    assert len(set(samples)) == len(samples)


@pytest.mark.parametrize(
    "batched",
    [
        lambda source: source.max_token_bucketize(9, lambda x: x % 4 + 1),
        lambda source: source.max_token_bucketize(4, lambda _: 1).shuffle().collate().prefetch(),
        lambda source: source.batch(2).shuffle().map(same),
    ],
)
@pytest.mark.parametrize(("before", "after"), [(2, 2), (4, 3)])
def test_batches_that_vary_or_are_shuffled_are_split_for_equal_steps(batched, before, after, job):
    def loader():
        return distributed(batched(numbers().shuffle().sharding_filter()))

    def begin(_):
        running = loader()
        running.seed(0)
        return [next(iter(running))], running.state_dict()

    def finish(_):
        running = loader()
        running.load_state_dict(states[0])
        return list(running), list(running)

    heads, states = zip(*job(before, begin), strict=True)
    rests, later = zip(*job(after, finish), strict=True)
    for shares in heads + rests, later:
        assert sorted(map(int, flat(flat(shares)))) == list(range(COUNT))
    assert len(set(map(len, rests))) == len(set(map(len, later))) == 1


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


@pytest.mark.filterwarnings("ignore:.*has no sharding_filter")
def test_such_ranks_each_have_their_own_random_numbers(job):
    first, second = job(2, lambda _: epochs(distributed(numbers().shuffle()), 0, 1)[0])
    assert first != second
    assert sorted(first) == sorted(second)


@pytest.mark.filterwarnings("ignore:.*has no sharding_filter")
def test_such_ranks_each_need_their_own_state(job):
    def save(rank):
        loader = distributed(IterableWrapper([rank] * 3))
        next(iter(loader))
        return loader.state_dict()

    def resume(state):
        return list(DataLoader2.from_state(state, DistributedReadingService()))

    states = job(2, save)
    assert job(2, lambda rank: resume(states[rank])) == [[0, 0], [1, 1]]
    with pytest.raises(fl.StateError, match="each must save its own"):
        job(2, lambda rank: resume(states[1 - rank]))


def test_one_rank_may_change_its_datapipe_between_epochs(job):
    def run(rank):
        with distributed(numbers().sharding_filter().map(lambda x: x).batch(5)) as loader:
            list(loader)
            if rank == 0:
                loader.datapipe.datapipe.fn = lambda x: x + 0.0
            return flat(loader)

    first, second = job(2, run)
    assert ({type(x) for x in first}, {type(x) for x in second}) == ({float}, {int})
    assert sorted(first + second) == list(range(COUNT))


def test_a_second_shard_point_is_refused_among_ranks_or_workers(job):
    twice = numbers().sharding_filter().map(same).sharding_filter()
    with pytest.raises(RuntimeError, match="Sharding twice"):
        job(2, lambda _: list(distributed(twice)))
    with pytest.raises(RuntimeError, match="Sharding twice"):
        iter(DataLoader2(twice, None, MultiProcessingReadingService(1)))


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


def test_fewer_samples_than_ranks_are_an_error_that_names_an_argument_of_batch(job):
    with pytest.raises(fl.UnevenError, match=r"DataLoader2 cannot .* pass drop_last=True"):
        job(2, lambda _: list(distributed(IterableWrapper([1]).sharding_filter().batch(2))))
    empty = IterableWrapper([1]).sharding_filter().batch(2, drop_last=True)
    assert job(2, lambda _: list(distributed(empty))) == [[], []]


def test_copies_for_hooks_are_sharded_and_resume_on_other_ranks(job):
    def loader():
        return distributed(PIPES["own stage after"](), InProcessReadingService(init_fn=keep))

    def begin(_):
        running = loader()
        return list(itertools.islice(running, 4)), running.state_dict()

    def finish(_):
        running = loader()
        running.load_state_dict(states[0])
        return list(running)

    heads, states = zip(*job(3, begin), strict=True)
    rests = job(2, finish)
    assert [len(rest) for rest in rests] == [16, 16]
    assert len(set(flat([*heads, *rests]))) == COUNT - 1
