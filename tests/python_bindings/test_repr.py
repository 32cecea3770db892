"""A pipe and a loader print as the code that made them."""

import pickle

import numpy as np
import pytest

import feedline as fl
from feedline import vision


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    "code",
    [
        "Range(10).map(double).shuffle(buffer_size=4).batch(2, drop_last=True).collate()",
        "IterableWrapper([{'a': (1,)}, {'a': None}]).map(len, input_col='a')",
        "Range(9).random_split([0.5, 0.5], seed=1)[1].concat(Range(2).repeat(2))",
        "Range(9).random_split({'a': 1, 'b': 2}, 0, target='b')[1:][::-1][:2]",
        "mix([Range(2), Range(3)], [1, 2], stop='first').header(3)",
        "IterableWrapper(range(2, 8)).pack(4, mode='best_fit')",
    ],
)
def test_a_pipe_shows_the_calls_that_made_it_also_after_pickling(code):
    pipe = eval(code, {**vars(fl), "double": double})
    assert repr(pipe) == repr(pickle.loads(pickle.dumps(pipe))) == code


def test_an_operator_that_returns_its_input_does_not_rename_it():
    pipe = fl.Range(3)
    assert {repr(x) for x in [pipe.header(None), *pipe.fork(2), pipe[:], pipe]} == {"Range(3)"}


def test_a_transform_shows_its_fields():
    shown = repr(fl.Range(1).map(vision.Compose([vision.RandomHorizontalFlip(0.25), double])))
    assert "RandomHorizontalFlip(p=0.25), double" in shown


def test_large_data_is_abridged_and_no_users_repr_runs():
    class Photos(list):
        def __repr__(self):
            raise AssertionError

    assert repr(fl.SequenceWrapper(Photos())) == "SequenceWrapper(<Photos>)"
    assert repr(fl.SequenceWrapper(np.zeros(9))) == "SequenceWrapper(<ndarray>)"
    assert repr(fl.IterableWrapper(list(range(99)))) == "IterableWrapper([0, 1, 2, 3, 4, 5, ...])"
    loop = [10**5000, "x" * 10**6, b"x" * 10**6, "\ud800://"]
    loop.append(loop)
    assert len(repr(fl.SequenceWrapper(loop))) < 1500


def test_a_urls_secrets_are_not_shown():
    urls = ["https://me:hunter2@host/a?key=hunter2", b"https://host/b?key=hunter2"]
    shown = "IterableWrapper(['https://host/a', b'https://host/b'])"
    assert repr(fl.IterableWrapper(urls)) == shown


def test_a_long_pipe_is_shown_without_recursion():
    pipe = fl.Range(1)
    for _ in range(1100):
        pipe = pipe.header(1)
    assert repr(pipe) == "Range(1)" + ".header(1)" * 1100


def test_a_loader_shows_its_pipe_and_the_options_that_are_not_the_default():
    assert repr(fl.DataLoader(fl.Range(3))) == "DataLoader(Range(3))"
    service = fl.InProcessReadingService(2)
    loader = fl.DataLoader(fl.Range(3).batch(2), reading_service=service, seed=7, uneven="drop")
    state = loader.state_dict()
    shown = (
        "DataLoader(Range(3).batch(2), reading_service=InProcessReadingService(num_threads=2), "
        "seed={}, uneven='drop')"
    )
    assert repr(loader) == shown.format(7)
    loader.seed(8)
    assert repr(loader) == shown.format(8)
    loader.load_state_dict(state)
    loader.shutdown()
    assert repr(loader) == shown.format(7)
