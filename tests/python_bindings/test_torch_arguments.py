"""A call that was written for PyTorch's DataLoader is answered with code that does its job."""

import inspect
import textwrap

import pytest
from torch.utils import data

import feedline as fl
from support.loaders import flat, plain

DATASET = list(range(10, 20))


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(DATASET)


def advice(*args, **kwargs):
    with pytest.raises(TypeError) as refusal:
        fl.DataLoader(*args, **kwargs)
    return str(refusal.value)


def follow(message, **names):
    names["fl"] = fl
    exec(textwrap.dedent(message.split("\n\n")[1]), names)
    with names["loader"] as loader:
        return plain(list(loader))


@pytest.mark.parametrize(
    ("dataset", "arguments"),
    [
        (DATASET, {}),
        (DATASET, {"batch_size": 4}),
        (DATASET, {"batch_size": None}),
        (DATASET, {"batch_size": 4, "drop_last": True, "collate_fn": sum, "timeout": 0}),
        (DATASET, {"batch_size": 2, "sampler": [5, 1, 3]}),
        (DATASET, {"batch_sampler": [[5, 1], [3]]}),
        (Stream(), {"batch_size": 3}),
    ],
)
def test_the_code_in_the_error_gives_pytorchs_batches(dataset, arguments):
    expected = plain(list(data.DataLoader(dataset, **arguments)))
    assert follow(advice(dataset, **arguments), dataset=dataset, **arguments) == expected


def test_positional_arguments_are_read_in_pytorchs_order():
    message = advice(DATASET, 4, True, None, None, 1, prefetch_factor=3)
    assert "fl.SequenceWrapper(dataset).shuffle().sharding_filter().batch(4).collate()" in message
    assert "(pipe, reading_service=fl.MultiProcessingReadingService(1), prefetch=3)" in message
    assert sorted(flat(follow(message, dataset=DATASET))) == DATASET


def test_a_pipe_is_neither_wrapped_nor_sharded_again():
    pipe = fl.Range(4).sharding_filter()
    assert follow(advice(pipe, batch_size=2), pipe=pipe) == [[0, 1], [2, 3]]


def test_each_of_pytorchs_own_arguments_gets_the_advice():
    theirs, ours = (inspect.signature(x.DataLoader).parameters for x in (data, fl))
    for name in theirs.keys() - ours.keys():
        assert "loader = fl.DataLoader(pipe" in advice(fl.Range(3), **{name: 1})


def test_a_misspelt_option_is_named():
    assert "unexpected keyword argument 'sead'" in advice(fl.Range(3), sead=1)
