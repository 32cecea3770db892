"""Collation of mixed dtypes, of None, and by rules registered with torch, against torch's own."""

import collections
import copy
import dataclasses
import itertools
import pickle
import random
import threading

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate, collate_str_fn, default_collate_fn_map

import feedline as fl
from support.loaders import SERVICES, plain, run_python

NUMPY = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY += ["bool", "float16", "float32", "float64", "complex64", "complex128"]
DTYPES = [getattr(torch, name) for name in [*NUMPY, "bfloat16"]]


def collated(samples, service="caller", **options):
    pipe = fl.SequenceWrapper(samples).batch(len(samples)).collate(**options)
    with fl.DataLoader(pipe, reading_service=SERVICES[service]()) as loader:
        (batch,) = loader
    return batch


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


def random_tensor(rng, dtype, *shape):
    """Any bits, so also the extremes, subnormals, infinities and NaN. It is not contiguous."""
    high = 2 if dtype is torch.bool else 256
    bits = rng.integers(0, high, (*shape, 2 * dtype.itemsize), np.uint8)
    return torch.from_numpy(bits).view(dtype)[..., 0]


def test_tensors_of_any_two_dtypes_are_promoted_or_refused_as_by_torch():
    rng = np.random.default_rng(0)
    for dtypes in itertools.product(DTYPES, repeat=2):
        samples = [random_tensor(rng, dtype, 5, 60) for dtype in dtypes]
        try:
            expected = default_collate(samples)
        except RuntimeError:
            with pytest.raises(fl.DataError, match="no common dtype"):
                collated(samples)
        else:
            assert_same(collated(samples), expected)


@pytest.mark.filterwarnings("ignore:Creating a tensor from", "ignore:Casting complex")
def test_random_mixtures_of_arrays_scalars_and_numbers_collate_as_in_torch():
    rng = random.Random(0)

    def draw():
        number = rng.choice([rng.random() < 0.5, rng.randrange(100), rng.randrange(400) / 4])
        array = np.array(number).astype(rng.choice(NUMPY))
        return rng.choice([number, array, array[()], torch.from_numpy(array)])

    compared = 0
    for _ in range(1500):
        samples = [draw() for _ in range(rng.randint(2, 4))]
        if {type(sample) for sample in samples} <= {bool, int, float}:
            continue
        try:
            expected = default_collate(samples)
        except (RuntimeError, TypeError, ValueError):
            continue
        # torch has no common type for these, though it stops looking at a complex128 scalar.
        names = " ".join(str(getattr(sample, "dtype", "")) for sample in samples)
        if "complex" in names and any(f"uint{bits}" in names for bits in (16, 32, 64)):
            continue
        # torch drops the imaginary parts that follow a float.
        if expected.is_complex() or not any(map(np.iscomplexobj, samples)):
            (batch,) = fl.SequenceWrapper(samples).batch(4).collate()
            # Plain numbers take the type of the arrays beside them, if that holds them.
            dtypes = {torch.as_tensor(np.asarray(x)).dtype for x in samples if hasattr(x, "dtype")}
            assert batch.dtype in {expected.dtype, *(dtypes if len(dtypes) == 1 else ())}, samples
            assert batch.tolist() == expected.tolist(), samples
            compared += 1
    assert compared > 500


def test_plain_numbers_keep_their_precision_in_either_order():
    for samples in ([2**24 + 1, 0.1], [0.1, 2**24 + 1]):
        assert_same(collated(samples), torch.tensor(samples, dtype=torch.float64))
    assert_same(collated([True, 2]), default_collate([True, 2]))


def test_a_number_after_a_tensor_takes_its_dtype_if_it_fits():
    small = torch.tensor(1, dtype=torch.int16)
    assert_same(collated([small, 3]), torch.tensor([1, 3], dtype=torch.int16))
    assert_same(collated([small, 2**20]), torch.tensor([1, 2**20]))
    assert_same(collated([small, 0.5]), torch.tensor([1, 0.5]))


def test_padding_is_in_the_promoted_dtype():
    samples = [torch.tensor([200, 1], dtype=torch.uint8), torch.tensor([-7], dtype=torch.int8)]
    expected = pad_sequence([x.short() for x in samples], batch_first=True, padding_value=-300)
    assert_same(collated(samples, pad_value=-300), expected)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "value", [0.5, 1, "text", torch.ones(2), np.float32(2), {"a": 1}, [1, 2], (1, "a")], ids=repr
)
def test_a_field_that_holds_a_none_is_listed_as_it_is(value, place):
    column = [None if i == place else value for i in range(3)]
    batch = collated([{"x": x, "n": n} for n, x in enumerate(column)], pad_value=0)
    assert list(map(type, batch["x"])) == list(map(type, column))
    assert plain(batch) == {"x": plain(column), "n": [0, 1, 2]}


@dataclasses.dataclass
class Box:
    size: int


class Crate(Box):
    pass


class Ragged(list):
    pass


def collate_boxes(batch, *, collate_fn_map):
    sizes = collate([box.size for box in batch], collate_fn_map=collate_fn_map)
    return {"sizes": sizes, "given": type(batch).__name__}


@pytest.fixture
def rules():
    before = dict(default_collate_fn_map)
    yield default_collate_fn_map
    default_collate_fn_map.clear()
    default_collate_fn_map.update(before)


@pytest.mark.parametrize("service", ["default", "workers"])
def test_registered_rules_apply_to_subclasses_and_at_any_depth(rules, service):
    rules[Box] = collate_boxes
    rules[Ragged] = collate_str_fn
    rules[(set, frozenset)] = lambda batch, collate_fn_map: sorted(set().union(*batch))
    samples = [
        {"box": Box(i), "pair": (Crate(i), i), "in": collections.OrderedDict(r=Ragged(range(i)))}
        | {"set": {i}}
        for i in range(3)
    ]
    batch = plain(collated(samples, service))
    assert batch == plain(default_collate(samples))
    assert batch["pair"][0] == {"sizes": [0, 1, 2], "given": "tuple"}


def test_a_rule_replaces_torchs_own_until_it_is_removed(rules):
    samples = [{"t": torch.ones(n), "a": np.ones(n), "f": 0.5, "n": n} for n in (1, 2)]
    pipe = fl.SequenceWrapper(samples).batch(2).collate()
    before = dict(rules)
    rules[torch.Tensor] = lambda batch, collate_fn_map: pad_sequence(batch, batch_first=True)
    rules[float] = lambda batch, collate_fn_map: torch.tensor(batch, dtype=torch.float16)
    assert_same(next(iter(pipe)), default_collate(samples))
    rules.update(before)
    with pytest.raises(fl.DataError, match="pad_value"):
        pipe[0]


def test_a_scripts_own_class_and_late_rule_reach_the_workers():
    result = run_python("""
        import feedline as fl
        from torch.utils.data._utils.collate import default_collate_fn_map
        class Box:
            def __init__(self, size):
                self.size = size
        pipe = fl.Range(4).map(Box).batch(2).collate()
        default_collate_fn_map[Box] = lambda boxes, collate_fn_map: sum(x.size for x in boxes)
        print(list(fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1))))
    """)
    assert result.stdout == "[1, 5]\n", result.stderr


def test_a_rule_that_cannot_be_pickled_fails_only_where_it_is_needed(rules):
    lock = threading.Lock()
    rules[Box] = lambda batch, collate_fn_map: lock.locked()
    pipe = pickle.loads(pickle.dumps(fl.Range(2).map(Box).batch(2).collate()))
    assert list(pipe) == list(copy.deepcopy(pipe)) == [False]
    with pytest.raises(fl.WorkerError, match=r"rule for Box .*cannot be sent"):
        list(fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1)))


def test_a_rule_that_is_registered_after_the_loader_was_made_applies(rules):
    loader = fl.DataLoader(fl.Range(2).map(Box).batch(2).collate())
    rules[Box] = collate_boxes
    assert plain(list(loader)) == [{"sizes": [0, 1], "given": "list"}]


def test_a_rule_that_worker_init_fn_registers_applies():
    def register(worker_id):
        torch.utils.data._utils.collate.default_collate_fn_map[Box] = collate_boxes

    service = fl.MultiProcessingReadingService(1, worker_init_fn=register)
    with fl.DataLoader(fl.Range(2).map(Box).batch(2).collate(), reading_service=service) as loader:
        assert plain(list(loader)) == [{"sizes": [0, 1], "given": "list"}]
