"""Random numbers that the loader does not control."""

import random
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import feedline as fl
from feedline import vision
from support.loaders import SERVICES


@pytest.fixture
def said():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(x.message) for x in caught if x.category is UserWarning]


def run(pipe, service="default"):
    with fl.DataLoader(pipe, reading_service=SERVICES[service](), tensors="numpy") as loader:
        return list(loader), list(loader)


def draw_from(library):
    if library == "torch":
        return pytest.importorskip("torch").rand(1).item()
    return random.random() if library == "random" else np.random.rand()


@pytest.mark.parametrize("library", ["random", "numpy.random", "torch"])
@pytest.mark.parametrize("service", ["caller", "default", "threads"])
def test_a_stage_that_draws_from_a_global_generator_is_named_once(library, service, said):
    def augment(_):
        return draw_from(library)

    draw_from(library)
    run(fl.Range(64).map(abs).map(augment).map(abs).batch(4), service)
    (message,) = said()
    assert f"stage augment draws from the global generator of {library}." in message
    assert "fl.rng()" in message


def test_a_generator_function_that_draws_is_named(said):
    def pieces(_):
        yield random.random()

    run(fl.Range(4).flatmap(pieces))
    assert ["stage pieces draws" in message for message in said()] == [True]


def test_workers_seed_the_generators_and_need_no_warning(said):
    run(fl.Range(8).map(lambda _: random.random()), "workers")
    assert said() == []


def test_the_trainers_own_draws_are_neither_blamed_nor_disturbed(said):
    def slow(_):
        time.sleep(0.001)
        return fl.rng().random()

    def train():
        for _ in range(20):
            draws.extend(map(draw_from, ["random", "numpy.random"]))
            time.sleep(0.0002)

    def from_the_start(steps):
        random.seed(0)
        np.random.seed(0)
        for _ in steps:
            train()

    draws = []
    from_the_start(fl.DataLoader(fl.Range(40).map(slow).batch(2)))
    from_the_start(range(20))
    assert draws[:800] == draws[800:]
    assert said() == []


def test_another_threads_draws_are_not_blamed(said):
    with ThreadPoolExecutor(1) as bystander:
        bystander.submit(int).result()
        run(fl.Range(8).map(lambda _: bystander.submit(random.random).result()))
    assert said() == []


def image(_):
    return np.zeros((1, 8, 8), "u1")


INNER = {
    "rng": lambda: fl.Range(8).map(lambda _: fl.rng().random()),
    "native": lambda: fl.Range(8).map(image).map(vision.RandomCrop(4)),
    "order": lambda: fl.Range(8).shuffle(),
}
NESTINGS = {
    "wrapped": fl.SequenceWrapper,
    "indexed": lambda inner: fl.Range(8).map(lambda i: inner[i]),
    "iterated": lambda inner: fl.Range(2).flatmap(lambda _: inner),
    "streamed": fl.IterableWrapper,
}


@pytest.mark.parametrize(
    ("inner", "nesting", "service"),
    [(inner, nesting, "default") for inner in INNER for nesting in NESTINGS]
    + [("rng", "indexed", "workers"), ("native", "wrapped", "workers")],
)
def test_a_random_pipe_inside_another_is_said_to_be_frozen_once(inner, nesting, service, said):
    run(NESTINGS[nesting](INNER[inner]()), service)
    assert ["always give epoch 0" in message for message in said()] == [True]


@pytest.mark.parametrize("nesting", NESTINGS)
def test_an_inner_pipe_that_draws_nothing_needs_no_warning(nesting, said):
    inner = fl.Range(8).map(image).map(vision.CenterCrop(4))
    run(NESTINGS[nesting](inner).map(lambda _: fl.rng().random()))
    assert INNER["rng"]()[0] == next(iter(INNER["rng"]()))
    assert said() == []


def test_an_inner_pipe_does_not_freeze_a_workers_global_generators(said):
    inner = fl.Range(8).map(lambda _: random.random())
    first, second = run(fl.Range(8).map(lambda i: (inner[i], random.random())), "workers")
    assert len({number for pair in first + second for number in pair}) == 32
    assert said() == []
