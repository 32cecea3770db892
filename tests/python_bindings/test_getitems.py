"""Datasets that read many samples in one call."""

import os
import random

import numpy as np
import pytest

import feedline as fl
from support.loaders import SERVICES, flat

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Single:
    def __init__(self, make=int):
        self.make = make

    def __len__(self):
        return 96

    def __getitem__(self, index):
        return self.make(index)


class Many(Single):
    def __getitems__(self, indices):
        return [self.make(index) for index in indices]


class Counting(Single):
    def __getitems__(self, indices):
        return [(index, len(indices)) for index in indices]


def read(dataset, service="default", size=32, **options):
    pipe = fl.SequenceWrapper(dataset).batch(size)
    service = SERVICES[service]()
    with fl.DataLoader(pipe, reading_service=service, tensors="numpy", **options) as loader:
        return flat(loader)


@pytest.mark.parametrize("service", SERVICES)
def test_samples_are_read_many_at_a_time(service):
    indices, counts = zip(*read(Counting(), service), strict=True)
    assert indices == tuple(range(96))
    assert max(counts) > 1


@pytest.mark.parametrize("service", ["default", "workers"])
def test_each_sample_keeps_its_own_generator(service):
    def make(index):
        return fl.rng().random() if index % 40 == 39 else index

    assert read(Many(make), service) == read(Single(make), "caller")


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: np.random.rand()])
def test_each_sample_keeps_its_own_seed_of_the_global_generators(draw):
    def make(index):
        return draw() if index % 40 == 39 else index

    assert read(Many(make), "workers") == read(Single(make), "workers", size=7)


@pytest.mark.parametrize("service", ["default", "workers"])
def test_a_bad_sample_is_named_and_skipped_alone(service):
    data = Many(lambda index: index + 0 // (index - 50))
    assert read(data, service, on_error="skip") == [*range(50), *range(51, 96)]
    with pytest.raises(ZeroDivisionError) as caught:
        read(data, service)
    assert "sample 50 " in caught.value.__notes__[0]


def test_a_sample_that_ends_its_worker_is_named():
    with pytest.raises(fl.WorkerError, match="on sample 50 "):
        read(Many(lambda index: os._exit(9) if index == 50 else index), "workers")


@pytest.mark.parametrize(
    ("service", "size", "result"),
    [
        ("workers", 32, lambda indices: indices[1:]),
        ("caller", 2, lambda indices: [np.array(indices), np.array(indices)]),
        ("caller", 1, lambda indices: (np.array(indices),)),
        ("default", 32, lambda indices: {"x": indices}),
    ],
)
def test_what_is_no_list_of_the_samples_is_not_believed(service, size, result):
    class Wrong(Single):
        def __getitems__(self, indices):
            return result(indices)

    with pytest.warns(UserWarning, match=r"Wrong\.__getitems__ returned") as said:
        assert read(Wrong(), service, size) == list(range(96))
    assert len(said) == 1


class Overriding(Many):
    def __getitem__(self, index):
        return -index


class Forwarding(Single):
    def __getattr__(self, name):
        return getattr(Many(), name)


@pytest.mark.parametrize("dataset", [Overriding(), Forwarding(lambda index: -index)])
def test_a_datasets_own_getitem_is_never_bypassed(dataset):
    assert read(dataset) == [-index for index in range(96)]
    subset = pytest.importorskip("torch").utils.data.Subset(dataset, range(32))
    assert read(subset) == [-index for index in range(32)]


def test_a_subset_passes_the_call_on():
    subset = pytest.importorskip("torch").utils.data.Subset(Counting(), range(10, 42))
    assert read(subset, "caller") == [(index, 32) for index in range(10, 42)]
