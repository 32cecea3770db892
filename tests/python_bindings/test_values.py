"""What goes through a pipe unchanged, and how it is collated."""

import collections
import dataclasses
import enum
import gc
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import feedline as fl
from support.loaders import SERVICES, run_python

Point = collections.namedtuple("Point", "x name")


class Colour(enum.IntEnum):
    RED = 1


@dataclasses.dataclass
class Thing:
    size: int


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor | np.ndarray):
        assert (ours.dtype, ours.shape, ours.tolist()) == (
            theirs.dtype,
            theirs.shape,
            theirs.tolist(),
        )
    elif isinstance(ours, collections.abc.Mapping):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


@pytest.mark.parametrize("service", ["default", "workers"])
def test_any_value_passes_through_with_its_type(service):
    values = [
        *(None, True, -(2**63), 2**70, 0.5, "é\0😀", "\udc80", b"\xff" * 5000, bytearray(b"a")),
        *([1, (2, {3: "x", (4, 5): None})], Point(np.arange(3), "p"), Colour.RED, Thing(1), {1}),
        *(np.float32(2), np.arange(6).reshape(2, 3).T[::-1], np.array(["a"]), np.zeros((0, 2))),
        *(np.arange(3).astype(">i4"), torch.ones(2, 3, dtype=torch.bfloat16).T, torch.tensor(True)),
        collections.OrderedDict(a=1),
    ]
    pipe = fl.SequenceWrapper(values).map(lambda x: x)
    assert_same(list(fl.DataLoader(pipe, reading_service=SERVICES[service]())), values)


def test_objects_and_arrays_are_not_copied_and_are_released():
    values = [Thing(1), np.zeros(3), torch.zeros(3)]
    with fl.DataLoader(fl.SequenceWrapper(values).map(lambda x: x)) as loader:
        assert list(map(id, loader)) == list(map(id, values))
    references = list(map(weakref.ref, values))
    del values, loader
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_a_list_that_holds_itself_passes_through():
    loop = []
    loop.append(loop)
    assert next(iter(fl.Range(1).map(lambda _: loop))) is loop


def test_changing_a_listed_array_in_place_does_not_change_the_next_epoch():
    loader = fl.DataLoader(fl.IterableWrapper([torch.zeros(1)]).map(lambda t: t.add_(1)))
    assert [next(iter(loader)).item() for _ in range(3)] == [1, 1, 1]


def test_changing_a_cached_mapping_in_place_does_not_change_the_next_epoch():
    pipe = fl.Range(1).map(lambda _: collections.OrderedDict(seen=[])).in_memory_cache()
    loader = fl.DataLoader(pipe.map(lambda sample: sample["seen"].append(1) or sample["seen"]))
    assert [list(loader) for _ in range(3)] == [[[1]]] * 3


def test_a_column_map_keeps_the_samples_type():
    samples = [Point(1, "a"), collections.defaultdict(int, {0: 1})]
    assert_same(
        list(fl.IterableWrapper(samples).map(float, 0)),
        [Point(1.0, "a"), collections.defaultdict(int, {0: 1.0})],
    )


@pytest.mark.parametrize(
    "make",
    [
        int,
        float,
        bool,
        str,
        lambda i: bytes([i]),
        np.float32,
        np.int16,
        lambda i: np.full((2, 3), i, np.uint8).T,
        lambda i: torch.full((2,), i, dtype=torch.float16),
        lambda i: (torch.tensor(i), i, f"s{i}"),
        lambda i: [i, [i + 0.5, "x"]],
        lambda i: Point(i, "p"),
        lambda i: {"a": {"b": (i, i)}, "text": "t", 3: Point(np.ones(2), "q")},
        lambda i: collections.OrderedDict(z=i, a=1.5),
        lambda i: collections.UserDict(ids=torch.arange(3) + i),
    ],
)
def test_collate_follows_pytorchs_default(make):
    samples = [make(i) for i in range(3)]
    (batch,) = fl.DataLoader(fl.IterableWrapper(samples).batch(3).collate())
    assert_same(batch, default_collate(samples))


def test_collate_lists_what_has_no_rule():
    pipe = fl.Range(2).map(lambda i: {"none": None, "thing": Thing(i)}).batch(2).collate()
    assert list(pipe) == [{"none": [None, None], "thing": [Thing(0), Thing(1)]}]


@pytest.mark.parametrize("dtype", [torch.int16, torch.float16, torch.bfloat16, torch.complex64])
def test_collate_pads_every_dimension(dtype):
    samples = [torch.ones(1, 3, dtype=dtype), torch.ones(2, 1, dtype=dtype)]
    (batch,) = fl.IterableWrapper(samples).batch(2).collate(pad_value=-3)
    assert_same(batch, torch.tensor([[[1, 1, 1], [-3] * 3], [[1, -3, -3]] * 2], dtype=dtype))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"x": [np.ones((2, 3))]}, {"x": [np.ones((4, 3))]}, r"\['x'\]\[0\].*\(2, 3\).*\(4, 3\)"),
        (np.ones(1, "u8"), np.ones(1, "i8"), "uint64.*int64.*Convert them"),
        ({"a": 1}, {"b": 1}, "'a'.*'b'"),
        ([1], [1, 2], "length 1.*length 2"),
        ({"y": 1}, {"y": "1"}, "'y'.*int.*str"),
    ],
)
def test_a_mismatch_names_the_field_and_both_sides(first, second, message):
    with pytest.raises(fl.DataError, match=message):
        list(fl.IterableWrapper([first, second]).batch(2).collate())


def test_a_pad_value_must_fit():
    samples = [np.ones(1, "u1"), np.ones(2, "u1")]
    with pytest.raises(ValueError, match="pad_value -1 does not fit in uint8"):
        list(fl.IterableWrapper(samples).batch(2).collate(pad_value=-1))


@pytest.mark.parametrize(("tensors", "kind"), [("torch", torch.Tensor), ("numpy", np.ndarray)])
def test_the_engines_tensors_reach_maps_and_loops_in_the_chosen_library(tensors, kind):
    def double(batch):
        assert type(batch) is kind
        batch *= 2
        return batch

    (batch,) = fl.DataLoader(fl.Range(3).batch(3).collate().map(double), tensors=tensors)
    assert type(batch) is kind
    assert batch.tolist() == [0, 2, 4]


def test_a_held_batch_is_never_overwritten():
    pipe = fl.Range(60).map(lambda i: np.full(20_000, i)).batch(2).collate()
    with fl.DataLoader(pipe) as loader:
        held = [batch for step, batch in enumerate(loader) if step % 3 == 0]
        list(loader)
    assert [batch.unique().tolist() for batch in held] == [[i, i + 1] for i in range(0, 60, 6)]


def test_the_package_works_without_torch_or_mpi():
    result = run_python("""
        import sys
        sys.modules["torch"] = sys.modules["mpi4py"] = None
        import feedline as fl
        (batch,) = fl.DataLoader(fl.Range(2).sharding_filter().batch(2).collate())
        maps = open("/proc/self/maps").read()
        print(type(batch).__name__, [name for name in ("libmpi", "libcuda") if name in maps])
    """)
    assert result.stdout == "ndarray []\n", result.stderr
