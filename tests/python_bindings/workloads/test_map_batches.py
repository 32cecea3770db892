"""map_batches as tokenizers use it."""

from collections import UserDict

import numpy as np
import pytest

import feedline as fl
from support.loaders import plain


@pytest.mark.parametrize("kind", [dict, UserDict])
def test_a_dict_of_columns_gives_a_dict_for_each_row(kind):
    def tokenize(batch):
        return kind(ids=[[x] * x for x in batch], mask=np.ones((len(batch), 2), int))

    rows = plain(list(fl.Range(5).map_batches(tokenize, 3)))
    assert rows == [{"ids": [x] * x, "mask": [1, 1]} for x in range(5)]


def test_columns_that_make_no_rows_are_named():
    with pytest.raises(TypeError, match="3 items for 'a', but 1 for 'b'"):
        list(fl.Range(3).map_batches(lambda xs: {"a": xs, "b": [0]}, 3))
    with pytest.raises(TypeError, match=r"for 'b', .* not int"):
        list(fl.Range(3).map_batches(lambda xs: {"a": xs, "b": 0}, 3))


def test_the_samples_of_a_skipped_call_are_all_counted():
    pipe = fl.Range(30).map_batches(lambda xs: [1 / (x - 9) for x in xs], 8)
    loader = fl.DataLoader(pipe, on_error="skip")
    assert (len(list(loader)), loader.stats().skipped, loader.stats().dropped) == (22, 1, 7)


def test_calls_and_their_generators_run_in_order():
    seen = []

    def note(batch):
        for sample in batch:
            seen.append(sample)
            yield sample

    assert list(fl.DataLoader(fl.Range(3000).map_batches(note, 37))) == seen == list(range(3000))
