"""Seeded comparisons with PyTorch's DataLoader."""

import collections
import gc
import inspect
import random
import re

import numpy as np
import pytest
import torch
from torch.utils import data

from feedline.torch import DataLoader
from support.torch_datasets import SAMPLINGS, Numbers, Stream, epoch, plain, seed_all

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

# PyTorch's half-made iterator raises again when it is collected.
HALF_MADE = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

Pair = collections.namedtuple("Pair", "image label")


def sample(index):
    return {
        "pair": Pair(torch.full((40, 40), float(index)), int(index)),
        "array": np.arange(3, dtype="int16") + np.int16(index),
        "rest": (str(index), index / 2, [np.float32(index), index % 2 == 0]),
    }


def assert_same(make_dataset, make_options, epochs=2):
    """Also the global generator must end up the same, or the model's own draws would differ."""
    runs = []
    for kind in (data.DataLoader, DataLoader):
        seed_all(11)
        loader = kind(make_dataset(), **make_options())
        runs.append(([epoch(loader) for _ in range(epochs)], torch.rand(()).item()))
    assert runs[0][0][0]
    assert runs[1] == runs[0]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SAMPLINGS)
def test_every_sampler_gives_pytorchs_batches(name, workers):
    assert_same(lambda: Numbers(23, sample), lambda: SAMPLINGS[name](23) | {"num_workers": workers})
    assert len(DataLoader(range(23), **SAMPLINGS[name](23))) == len(
        data.DataLoader(range(23), **SAMPLINGS[name](23))
    )


@pytest.mark.parametrize("name", ["weighted", "buckets"])
def test_persistent_workers_leave_a_sampler_the_same_numbers(name):
    options = {"num_workers": 2, "persistent_workers": True}
    assert_same(lambda: Numbers(23), lambda: SAMPLINGS[name](23) | options, epochs=3)


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize(
    "options", [{"batch_size": 3}, {"batch_size": 4, "drop_last": True}, {"batch_size": None}]
)
def test_an_iterable_dataset_gives_pytorchs_batches_and_random_numbers(options, workers):
    assert_same(lambda: Stream(26), lambda: options | {"num_workers": workers})


def test_worker_init_fn_may_seed_a_stream_and_change_its_copy_of_the_dataset():
    def init(worker_id):
        info = data.get_worker_info()
        info.dataset.size = 10 + 3 * worker_id + info.seed % 5
        random.seed(worker_id)

    assert_same(lambda: Stream(0), lambda: {"num_workers": 2, "worker_init_fn": init})


def test_each_batch_is_made_by_the_worker_that_makes_it_under_pytorch():
    def init(_):
        info = data.get_worker_info()
        info.dataset.rng = np.random.default_rng(info.seed)

    def own_number(index):
        info = data.get_worker_info()
        return index, info.id, info.num_workers, info.dataset.rng.random()

    options = {"batch_size": 2, "num_workers": 3, "worker_init_fn": init}
    assert_same(lambda: Numbers(41, own_number), lambda: options)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_datapipe_is_shuffled_and_divided_as_under_pytorch(workers):
    def pipe():
        return data.datapipes.iter.IterableWrapper(range(20)).shuffle().sharding_filter()

    assert_same(pipe, lambda: {"batch_size": 3, "num_workers": workers, "shuffle": True})


class Batched(Numbers):
    def __getitems__(self, indices):
        return [(index, len(indices)) for index in indices]


DATASETS = {
    "subset": lambda: data.Subset(Batched(30), range(29, 0, -2)),
    "concat": lambda: data.ConcatDataset([Numbers(5), Numbers(7, lambda index: -index)]),
    "chain": lambda: data.ChainDataset([Stream(5), Stream(7)]),
    "stack": lambda: data.StackDataset(a=Batched(9), b=Numbers(9)),
    "tensors": lambda: data.TensorDataset(torch.rand(9, 3000).bfloat16(), torch.arange(9)),
    "strings": lambda: list("abcdefg"),
    "views": lambda: Numbers(9, lambda index: (torch.arange(6300).view(90, 70) + index).T),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", DATASETS)
def test_pytorchs_own_datasets_give_the_same_batches(name, workers):
    assert_same(DATASETS[name], lambda: {"batch_size": 4, "num_workers": workers}, epochs=1)


@pytest.mark.parametrize("workers", [0, 2])
def test_indices_need_not_be_integers(workers):
    table = {"a": 1, ("b", 2): 2, 2**70: 3}
    assert_same(lambda: table, lambda: {"sampler": list(table), "num_workers": workers}, epochs=1)
    rows = data.BatchSampler(range(10), 4, False)
    options = {"sampler": rows, "batch_size": None, "num_workers": workers}
    assert_same(lambda: np.arange(20).reshape(10, 2), lambda: options, epochs=1)


def test_two_loaders_in_one_loop_draw_their_orders_as_under_pytorch():
    runs = []
    for kind in (data.DataLoader, DataLoader):
        torch.manual_seed(0)
        one, other = (kind(range(12), 3, shuffle=True) for _ in range(2))
        runs.append([plain((*pair, torch.rand(1))) for pair in zip(one, other, strict=True)])
    assert runs[0] == runs[1]


def test_two_streams_in_one_loop_begin_when_their_iterators_are_made():
    class Eager(data.IterableDataset):
        def __iter__(self):
            return iter(torch.randperm(12))

    runs = []
    for kind in (data.DataLoader, DataLoader):
        torch.manual_seed(0)
        runs.append(epoch(zip(kind(Eager(), 3), kind(Eager(), 3), strict=True)))
    assert runs[0] == runs[1]


class NeedsArguments(Stream):
    def state_dict(self, samples_seen):
        return {"seen": samples_seen}

    def load_state_dict(self, state):
        raise AssertionError("it has given no state")


@pytest.mark.parametrize("workers", [0, 1])
def test_a_state_dict_that_the_loader_cannot_call_is_left_alone(workers):
    assert_same(lambda: NeedsArguments(40), lambda: {"num_workers": workers})
    assert_same(lambda: range(9), lambda: {"sampler": NeedsArguments(9, int)})


def test_it_has_pytorchs_arguments_with_their_defaults():
    def described(kind):
        return [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]

    shard = ("shard", inspect.Parameter.KEYWORD_ONLY, False)
    assert described(DataLoader.__init__) == [*described(data.DataLoader.__init__), shard]


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (range(4), {"num_workers": -1}),
        (range(4), {"timeout": -1}),
        (range(4), {"timeout": 1}),
        (range(4), {"prefetch_factor": 2}),
        (range(4), {"prefetch_factor": 0, "num_workers": 1}),
        (range(4), {"persistent_workers": True}),
        (range(4), {"batch_size": 0}),
        (range(4), {"batch_size": None, "drop_last": True}),
        (range(4), {"shuffle": True, "sampler": [0]}),
        (range(4), {"batch_size": 2, "batch_sampler": [[0]]}),
        (range(4), {"multiprocessing_context": "fork"}),
        (range(4), {"multiprocessing_context": "spoon", "num_workers": 1}),
        (range(4), {"sampler": [4]}),
        (range(0), {"shuffle": True}),
        (Stream(4), {"shuffle": True}),
        (Stream(4), {"batch_sampler": [[0]]}),
        (Numbers(4, torch.zeros), {"batch_size": 4}),
        (Numbers(4, lambda _: None), {}),
    ],
)
@HALF_MADE
def test_a_mistake_raises_pytorchs_error(dataset, options):
    with pytest.raises(Exception) as theirs:  # noqa: PT011
        list(data.DataLoader(dataset, **options))
    message = None if theirs.type is AssertionError else re.escape(str(theirs.value))
    with pytest.raises(theirs.type, match=message):
        list(DataLoader(dataset, **options))
    del theirs
    gc.collect(1)
