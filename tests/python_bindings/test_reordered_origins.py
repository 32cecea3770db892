"""Origins after a function that changes the order of a batch."""

from dataclasses import dataclass

import numpy as np
import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, flat
from support.origins import name, records, traced

each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@dataclass(order=True)
class Opaque:
    number: int


def as_record(x):
    return {"id": x, "even": x % 2, "odd": 1 - x % 2}


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (int, reversed),
        (int, lambda xs: np.array(xs)[::-1]),
        (str, lambda xs: (x for x in xs[1:] + xs[:1])),
        (Opaque, lambda xs: sorted(xs, reverse=True)),
        (as_record, lambda xs: [{"number": x["id"], "tokens": [7]} for x in xs[::-1]]),
        (as_record, lambda xs: [x["id"] for x in xs[::-1]]),
        (lambda x: (str(x), x), lambda xs: [(x, 0.5) for _, x in xs[::-1]]),
    ],
)
def test_items_in_another_order_name_the_whole_group_also_after_a_resume(make, function):
    pipe = fl.Range(8).map(make).map_batches(function, 4).map(lambda _: 0).batch(1)
    groups = [[0, 1, 2, 3]] * 4 + [[4, 5, 6, 7]] * 4
    assert [records(origins) for _, origins in traced(pipe)] == groups
    first, second = fl.DataLoader(pipe), fl.DataLoader(pipe)
    list(zip(range(3), first, strict=False))
    second.load_state_dict(first.state_dict())
    assert [records(second.origins()[0]) for _ in second] == groups[3:]


@pytest.mark.parametrize(
    ("make", "function"),
    [(int, lambda xs: [x + 1 for x in xs]), (as_record, list), (Opaque, list)],
)
def test_items_that_only_resemble_other_members_keep_their_own_record(make, function):
    pipe = fl.Range(8).map(make).map_batches(function, 4).map(lambda _: 0).batch(1)
    assert [records(origins) for _, origins in traced(pipe)] == [[x] for x in range(8)]


def pairs(source):
    return source(list(range(8))).map(lambda x: ([7] * x, x))


def reversed_in_place(batch):
    batch.reverse()
    return batch


def padded(batch):
    tokens = [ids + [0] * (8 - len(ids)) for ids, _ in batch]
    return np.array(tokens), np.array([label for _, label in batch])


def longest_first(batch):
    return sorted(batch, key=lambda pair: -len(pair[0]))


BATCH_FUNCTIONS = {
    "list": list,
    "tuple": tuple,
    "tuple of arrays": padded,
    "list of arrays": lambda batch: list(padded(batch)),
    "dict": lambda batch: {"label": [label for _, label in batch], "size": len(batch)},
    "array": lambda batch: padded(batch)[1].astype("int32")[:, None],
    "zip": lambda batch: tuple(zip(*batch, strict=True)),
}
GROUPS = [[0, 1, 2, 3]] * 4 + [[4, 5, 6, 7]] * 4


@each_source
@pytest.mark.parametrize("service", ["caller", "workers"])
def test_a_step_that_its_function_has_reordered_names_all_its_records(source, service):
    def found(pipe):
        loader.set_pipe(pipe)
        return flat(map(records, loader.origins()) for _ in loader)

    with fl.DataLoader(pairs(source), reading_service=SERVICES[service]()) as loader:
        for batches in (pairs(source).batch(4), pairs(source).batch_by(lambda x: x[1] // 4, 4)):
            for case, make in BATCH_FUNCTIONS.items():
                assert found(batches.collate(make)) == [[x] for x in range(8)], case
                sorting = batches.collate(lambda batch, make=make: make(longest_first(batch)))
                assert found(sorting) == GROUPS, case
            assert found(batches.map(reversed_in_place).collate(padded)) == GROUPS


@each_source
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_reordered_batch_names_all_its_records_in_later_stages(source, on_error):
    batches = pairs(source).batch(4).map(longest_first)
    for pipe in (
        batches,
        batches.map(reversed_in_place),
        batches.unbatch().batch(3),
        batches.filter(bool),
        batches.in_memory_cache(),
    ):
        assert [records(origins) for _, origins in traced(pipe, on_error=on_error)] == GROUPS


@pytest.mark.parametrize("make", BATCH_FUNCTIONS.values(), ids=BATCH_FUNCTIONS)
def test_a_batch_may_have_as_many_samples_as_columns(make):
    def found(collate_fn):
        loader = fl.DataLoader(pairs(fl.SequenceWrapper).header(2).batch(2).collate(collate_fn))
        return flat(map(records, loader.origins()) for _ in loader)

    assert found(make) == [[0], [1]]
    assert found(lambda batch: make(longest_first(batch))) == [[0, 1]] * 2


def test_a_cache_remembers_the_reordering_when_another_pipe_reads_it():
    cached = fl.Range(8).batch(4).map(reversed_in_place).in_memory_cache()
    traced(cached)
    after_others = traced(fl.Range(1).batch(1).concat(cached))
    assert [records(origins) for _, origins in after_others] == [[0], *GROUPS]


def test_a_cache_remembers_the_reordering_when_the_files_come_in_another_order(tmp_path):
    for file in "ab":
        (tmp_path / file).write_text("0\n1\n")
    batches = fl.TextLines(tmp_path / "*").batch(2).map(reversed_in_place)
    loader = fl.DataLoader(batches.in_memory_cache().shuffle())
    for _ in range(3):
        assert flat(map(records, loader.origins()) for _ in loader) == [[0, 1]] * 4


def test_no_other_record_is_lost_for_one_excluded_from_a_reordered_batch():
    def without_five(pipe):
        loader = fl.DataLoader(pipe)
        loader.load_state_dict(loader.state_dict(), exclude=[name(5)])
        return list(loader)

    with pytest.warns(UserWarning, match="together with other records.* map_batches"):
        kept = without_five(fl.Range(8).batch(4).map(reversed_in_place).unbatch())
    assert kept == [3, 2, 1, 0, 7, 6, 5, 4]
    assert without_five(fl.Range(8).map_batches(reversed_in_place, 4)) == [3, 2, 1, 0, 7, 6, 4]


def test_sorted_objects_keep_their_records():
    pipe = fl.Range(12).map(Opaque).shuffle().bucketbatch(3, batch_num=2, sort_key=sorted)
    assert all(origins == [name(x.number)] for x, origins in traced(pipe))
