"""shard=True, with the ranks run one after another. test_ranks.py has real ones."""

import itertools
from contextlib import contextmanager

import pytest
import torch
from torch.utils import data

import feedline as fl
from feedline.torch import DataLoader
from support.torch_datasets import Buckets, Stream, augmented, through_json

pytestmark = pytest.mark.filterwarnings("ignore:with shard=True all ranks must draw")


@contextmanager
def as_rank(rank, world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANK", str(rank))
        patch.setenv("WORLD_SIZE", str(world))
        patch.delenv("MASTER_ADDR", raising=False)
        torch.manual_seed(0)
        yield


def run(world, make, steps=None, state=None):
    """Each step's samples from all ranks, and the state that all ranks have at the end."""
    batches, states = [], []
    for rank in range(world):
        with as_rank(rank, world):
            loader = make(rank)
            if state:
                loader.load_state_dict(state)
            batches.append(list(itertools.islice(loader, steps)))
            states.append(through_json(loader.state_dict()))
            assert state or steps or len(loader) == len(batches[-1])
    assert all(other == states[0] for other in states)
    assert all(itertools.chain(*batches))
    return [sorted(itertools.chain(*step)) for step in zip(*batches, strict=True)], states[0]


def shuffled(count, size, **options):
    dataset = augmented(count)
    return lambda _: DataLoader(dataset, size, True, collate_fn=list, shard=True, **options)


def indices(steps):
    return sorted(sample[0] for step in steps for sample in step)


@pytest.mark.parametrize("world", [1, 2, 3, 4])
def test_every_sample_comes_once_in_equal_steps(world):
    for count in range(world, 7 * world + 2):
        assert indices(run(world, shuffled(count, 2))[0]) == list(range(count))


def test_a_step_has_the_same_samples_and_augmentation_at_any_world_size():
    alone, _ = run(1, shuffled(48, 12))
    assert run(3, shuffled(48, 4))[0] == run(2, shuffled(48, 6, num_workers=1))[0] == alone


@pytest.mark.parametrize("steps", [1, 3, 4])
def test_a_state_resumes_on_another_world_size_and_batch_size(steps):
    whole, _ = run(2, shuffled(37, 4))
    first, state = run(2, shuffled(37, 4), steps)
    rest, _ = run(3, shuffled(37, 2), state=state)
    assert sorted(itertools.chain(*first, *rest)) == sorted(itertools.chain(*whole))


def test_drop_last_leaves_out_the_last_step_of_all_ranks():
    steps, _ = run(3, shuffled(29, 4, drop_last=True))
    assert list(map(len, steps)) == [12, 12]


@pytest.mark.parametrize("world", [2, 3, 4])
@pytest.mark.parametrize("count", [20, 23, 26, 30])
def test_a_batch_samplers_last_batches_are_split_for_equal_steps(count, world):
    def make(_):
        return DataLoader(
            augmented(count), batch_sampler=Buckets(count), collate_fn=list, shard=True
        )

    whole, _ = run(world, make)
    assert indices(whole) == list(range(count))
    for steps in range(1, len(whole)):
        assert run(world, make, state=run(world, make, steps)[1])[0] == whole[steps:]


class OwnSampler(data.DistributedSampler):
    pass


@pytest.mark.parametrize(("kind", "repeated"), [(data.DistributedSampler, 0), (OwnSampler, 2)])
def test_what_a_distributed_sampler_divides_is_not_divided_again(kind, repeated):
    seen = []
    for rank in range(3):
        with as_rank(rank, 3):
            loader = DataLoader(range(25), 4, sampler=kind(range(25), 3, rank), shard=True)
            seen += torch.cat(list(loader)).tolist()
            assert len(loader) == 3
    assert (set(seen), len(seen)) == (set(range(25)), 25 + repeated)


def test_a_distributed_sampler_pads_batches_of_one_sample():
    with as_rank(1, 2):
        sampler = data.DistributedSampler(range(5), 2, 1)
        assert torch.cat(list(DataLoader(range(5), sampler=sampler, shard=True))).tolist() == list(
            sampler
        )


def test_samples_that_cannot_be_divided_are_refused_before_the_first_step():
    with as_rank(0, 2), pytest.raises(fl.UnevenError, match=r"shard=True cannot .* drop_last=True"):
        iter(DataLoader(range(5), shard=True))


def test_ranks_that_cannot_agree_on_a_shuffle_are_warned():
    with as_rank(0, 2), pytest.warns(UserWarning, match="same seed on each"):
        iter(DataLoader(range(6), 2, shuffle=True, shard=True))


def test_ranks_that_cannot_communicate_cannot_divide_a_stream():
    with as_rank(0, 2), pytest.raises(fl.DistributedError, match="Set MASTER_ADDR"):
        iter(DataLoader(Stream(6), 2, shard=True))


class Undivided(Stream):
    def __iter__(self):
        return map(self.make, range(self.size))


def test_a_stream_that_every_worker_reads_whole_comes_once_or_with_a_warning():
    def samples(dataset):
        return torch.cat(list(DataLoader(dataset, 4, num_workers=2, shard=True))).tolist()

    assert samples(Undivided(50, int)) == list(range(50))
    pipe = data.datapipes.iter.IterableWrapper(range(50)).shuffle()
    assert sorted(samples(pipe)) == sorted(samples(pipe.sharding_filter())) == list(range(50))
    assert samples(Stream(50, lambda _: 0)) == [0] * 50
    with pytest.warns(UserWarning, match="comes once for each worker"):
        assert len(samples(Undivided(50, lambda _: torch.rand(())))) == 100


def test_without_shard_a_rank_reads_everything_as_under_pytorch(recwarn):
    with as_rank(1, 2):
        assert torch.cat(list(DataLoader(range(6), 2, num_workers=1))).tolist() == list(range(6))
    assert not recwarn
