"""Rows that refer to columns behave as dicts, and gathered batches as collated ones."""

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from support.loaders import SERVICES, on_ranks, seated
from support.tables import every_type, exact


def epoch(pipe, service="default", **options):
    options |= {"reading_service": SERVICES[service](), "tensors": "numpy", "seed": 3}
    with fl.DataLoader(pipe, **options) as loader:
        return list(loader)


def as_stream(pipe):
    """Its rows become samples, and are gathered only when they are collated."""
    return pipe.batch(7).unbatch()


def opened(pipe):
    return pipe.map(dict)


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("foreign", [False, True])
def test_rows_and_batches_are_those_of_to_pylist(nulls, foreign):
    table = every_type(43, nulls, foreign).slice(3)
    ours, theirs = fl.Table(table), fl.SequenceWrapper(table.to_pylist())
    assert exact(list(ours)) == exact(table.to_pylist())
    for route in (lambda pipe: pipe, as_stream):
        batches = (epoch(route(pipe).shuffle().batch(4).collate()) for pipe in (ours, theirs))
        assert exact(next(batches)) == exact(next(batches))


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.filterwarnings("ignore:column .* has nulls")
def test_typed_batches_are_the_same_however_they_are_made(nulls):
    pipe = fl.Table(every_type(40, nulls, foreign=False), typed=True)
    gathered, *others = (
        exact(epoch(x.batch(4).collate())) for x in (pipe, as_stream(pipe), opened(pipe))
    )
    assert others == [gathered, gathered]


def test_typed_columns_keep_their_type_and_shape():
    table = every_type(6, nulls=False)
    (batch,) = epoch(fl.Table(table, typed=True).batch(6).collate())
    dtypes = {"list": "int32", "flags": "bool", "vector": "float32", "matrix": "int16"}
    numbers = [name for name in table.column_names if "int" in name or "float" in name]
    for name in [*numbers, "bool", *dtypes]:
        assert exact(batch[name]) == exact(
            np.array(table[name].to_pylist(), dtypes.get(name, name))
        )
    assert batch["image"]["width"].dtype == np.int16
    assert batch["timestamp"] == table["timestamp"].to_pylist()


def test_integers_beyond_int64_are_exact():
    table = {"n": pa.array([1, 2**64 - 1], "uint64")}
    assert list(fl.Table(table)) == [{"n": 1}, {"n": 2**64 - 1}]
    (batch,) = epoch(fl.Table(table, typed=True).batch(2).collate())
    assert exact(batch["n"]) == exact(np.array([1, 2**64 - 1], "uint64"))
    with pytest.raises(fl.DataError, match="cannot collate field"):
        epoch(fl.Table(table).batch(2).collate())


def test_a_fixed_shape_tensor_has_its_shape():
    array = np.arange(24, dtype="int8").reshape(4, 2, 3)
    pipe = fl.Table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(array)}, typed=True)
    assert exact(epoch(pipe.batch(4).collate())) == exact([{"x": array}])


def test_typed_lists_of_other_lengths_are_padded_or_refused():
    lists = pa.array([[1, 2], [], [3, 4]], pa.list_(pa.int32()))
    batches = fl.Table({"ids": lists}, typed=True).batch(3)
    padded = np.array([[1, 2], [9, 9], [3, 4]], "int32")
    assert exact(epoch(batches.collate(pad_value=9))) == exact([{"ids": padded}])
    with pytest.raises(fl.DataError, match=r"field \['ids'\].*shape \(2,\).*shape \(0,\)"):
        epoch(batches.collate())


def test_named_fields_are_padded_as_those_of_dicts_are():
    rows = [{"ids": list(range(n)), "n": n} for n in (2, 0, 3, 3)]
    table = pa.Table.from_pylist(rows)
    sources = [fl.SequenceWrapper(rows), fl.Table(table), fl.Table(table, typed=True)]
    for pipe in (
        route(source).batch(2) for source in sources for route in (fl.Pipe.shuffle, as_stream)
    ):
        padded = {
            n: list(ids)
            for batch in epoch(pipe.collate(pad_value={"ids": -1}))
            for n, ids in zip(batch["n"], batch["ids"], strict=True)
        }
        assert padded[3] == [0, 1, 2]
        assert set(padded[0]) == {-1}
        with pytest.raises(fl.DataError, match="pad_value names 'idz'"):
            epoch(pipe.collate(pad_value={"idz": 0}))


def test_a_rule_that_was_added_to_torch_applies_to_columns(monkeypatch):
    from torch.utils.data._utils.collate import default_collate_fn_map

    monkeypatch.setitem(default_collate_fn_map, int, lambda batch, **_: sum(batch))
    source = fl.Table({"n": [1, 2, 3]})
    assert [epoch(x.batch(3).collate()) for x in (source, as_stream(source))] == [[{"n": 6}]] * 2


def test_a_ragged_list_of_lists_is_a_list_of_tensors():
    (row,) = epoch(fl.Table({"x": [[[1.0], [2.0, 3.0]]]}, typed=True))
    assert exact(row) == exact({"x": [np.array([1.0]), np.array([2.0, 3.0])]})


@pytest.mark.filterwarnings("error")
def test_a_null_float_is_nan():
    table = {"x": pa.array([1, None], "float32"), "y": [[None, 2.0], [3.0, 4.0]]}
    expected = {"x": np.array([1, np.nan], "float32"), "y": np.array([[np.nan, 2], [3, 4]])}
    assert exact(epoch(fl.Table(table, typed=True).batch(2).collate())) == exact([expected])


@pytest.mark.parametrize("cells", [[1, None], [True, None], [[1.0], None]])
def test_another_null_stays_none_with_one_warning(cells):
    with pytest.warns(UserWarning, match="column 'a' has nulls") as warnings:
        pipe = fl.Table({"a": cells, "b": cells}, typed=True)
    assert epoch(pipe.batch(2).collate())[0]["a"][1] is None
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (pa.array([[1], [None], [3]]), "has a null in a list of int64"),
        (pa.array([b"a", b"\xff", b"c"]).view("string"), "has a string that is not valid UTF-8"),
    ],
)
def test_a_bad_cell_is_an_error_of_its_row(column, problem):
    pipe = fl.Table({"n": [0, 1, 2], "x": column}, typed=True).batch(3).collate()
    with pytest.raises(fl.DataError, match=f"row 1 of Table.*column 'x' {problem}"):
        epoch(pipe)
    assert epoch(pipe, on_error="skip")[0]["n"].tolist() == [0, 2]


def test_a_value_that_pyarrow_refuses_is_an_error_of_its_row():
    pipe = fl.Table({"when": pa.array([0, 2**62]).view(pa.timestamp("s"))}).batch(2).collate()
    with pytest.raises(fl.DataError, match=r"row 1 of Table.*pyarrow cannot read column 'when'"):
        epoch(pipe)


ROWS = [{"label": i % 3, "tokens": list(range(i % 5 + 1)), "text": str(i)} for i in range(24)]
PIPES = {
    "map": lambda rows: rows.map(len, "tokens", "count").map(int, "text"),
    "filter": lambda rows: rows.filter(bool, "label").batch(3),
    "flatmap": lambda rows: rows.flatmap(list),
    "pack": lambda rows: rows.map(np.array, "tokens").map(lambda row: row["tokens"]).pack(8),
    "labels": lambda rows: rows.sample(weights="balanced"),
    "batch_by": lambda rows: rows.batch_by(lambda row: len(row["tokens"]), 2).collate(),
    "zip": lambda rows: rows.zip(rows.shuffle()).enumerate().batch(1).collate(),
    "cache": lambda rows: rows.in_memory_cache().cycle(2).map(lambda row: row.pop("text")),
    "split": lambda rows: as_stream(rows).random_split([0.1, 0.9], seed=0)[0],
    "stride": lambda rows: as_stream(rows).sharding_filter(lanes=8),
    "collate_fn": lambda rows: rows.batch(5).collate(repr),
}


@pytest.mark.parametrize("name", PIPES)
def test_a_row_is_a_dict_to_every_operator(name):
    ours, theirs = fl.Table(pa.Table.from_pylist(ROWS)), fl.SequenceWrapper(ROWS)
    assert exact(epoch(PIPES[name](ours))) == exact(epoch(PIPES[name](theirs)))


def test_rows_move_between_ranks():
    def run(source):
        pipe = source.sharding_filter().enumerate().filter(lambda x: x[0] % 2 or x[0] < 6).batch(2)
        return on_ranks(2, lambda service: list(fl.DataLoader(pipe, reading_service=service)))

    assert run(fl.Table(pa.Table.from_pylist(ROWS))) == run(fl.SequenceWrapper(ROWS))


def test_rows_with_other_columns_do_not_collate():
    pipe = (fl.Table({"a": [1]}) + fl.Table({"b": [2]})).batch(2).collate()
    with pytest.raises(fl.DataError, match="sample 1 has no field 'a'"):
        epoch(pipe)


@pytest.fixture(params=["Npy", "Table"])
def vectors(request, tmp_path):
    """A source of 100 rows of 256 floats."""
    array = np.random.default_rng(0).random((100, 256), "float32")
    if request.param == "Table":
        return fl.Table({"x": array}, typed=True)
    for number, part in enumerate(np.split(array, [30, 30, 99])):
        np.save(tmp_path / f"{number}.npy", part)
    return fl.Npy(tmp_path)


@pytest.mark.parametrize("uneven", ["balance", "mask", "drop"])
def test_gathered_steps_and_their_counts_are_those_of_single_rows(vectors, uneven):
    def run(source):
        pipe = source.cycle(2).shuffle().sharding_filter().batch(7).collate().enumerate()
        with seated(pipe, 1, 3, threads=2, uneven=uneven, seed=1) as loader:
            return exact(list(loader)), loader.stats().samples, loader.stats().dropped

    assert run(vectors) == run(vectors.map(lambda row: row))


def test_a_gathered_batch_counts_against_the_budget(vectors):
    with pytest.raises(fl.Error, match="memory_limit"):
        epoch(vectors.cycle(50).batch(5000).collate(), memory_limit=1 << 20)


def test_workers_gather_the_same_batches(vectors):
    pipe = vectors.shuffle().batch(16).collate()
    assert exact(epoch(pipe, "workers")) == exact(epoch(pipe))
