"""Columns that come from folders, and files whose columns differ."""

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.files import write
from support.parquet import numbers_of, parquet


@pytest.fixture
def root(tmp_path):
    """A dataset in folders such as `kind=ant/year=2020`, itself below one that looks like those."""
    table = pa.table(
        {
            "n": range(6),
            "kind": ["ant", "a/b=c %d+é", None, "ant", "7", "bee"],
            "year": [2020, -3, 2020, None, 5, 5],
        }
    )
    root = tmp_path / "run=1" / "data"
    pq.write_to_dataset(table, root, ["kind", "year"])
    write(root / "_SUCCESS", "")
    pq.write_metadata(table.schema, root / "_metadata")
    pq.write_metadata(table.schema, root / "_common_metadata")
    return root


def by_number(rows):
    return repr(sorted(rows, key=lambda row: row["n"]))


def as_pyarrow_reads(root):
    return by_number(pyarrow.dataset.dataset(root, partitioning="hive").to_table().to_pylist())


def test_partition_folders_are_columns_as_for_pyarrow(root):
    for paths in (root, f"{root}/", root / "*/*/*.parquet", sorted(root.rglob("*.parquet"))):
        assert by_number(fl.Parquet(paths)) == as_pyarrow_reads(root)


@pytest.mark.parametrize(
    "values", [["007", "-1"], ["1", "2147483648"], ["1.5", "2"], ["true", "1"], ["", "1"], ["%31"]]
)
def test_a_partition_has_the_type_that_pyarrow_infers(tmp_path, values):
    for n, value in enumerate(values):
        write(tmp_path / f"my%20key={value}" / "part=0.parquet", parquet({"n": [n]}))
    write(tmp_path / "outside.parquet", parquet({"n": [9]}))
    assert by_number(fl.Parquet(tmp_path)) == as_pyarrow_reads(tmp_path)


def test_folders_that_lead_to_the_data_are_columns_only_when_asked_for(root):
    file = next((root / "kind=bee").rglob("*.parquet"))
    assert list(fl.Parquet(file)) == [{"n": 5}]
    assert list(fl.Parquet(root / "kind=bee")) == [{"n": 5, "year": 5}]
    assert list(fl.Parquet(root / "kind=b*" / "*")) == [{"n": 5, "kind": "bee", "year": 5}]
    assert (
        repr(list(fl.Parquet(file, ["kind", "n", "run"]))) == "[{'kind': 'bee', 'n': 5, 'run': 1}]"
    )


def test_columns_may_name_only_partitions_or_none(root):
    assert sorted(fl.Parquet(root, ["n"]), key=str) == [{"n": n} for n in range(6)]
    pipe = fl.Parquet(root / "*" / "year=5", ["year"], typed=True)
    (batch,) = fl.DataLoader(pipe.batch(9).collate(), tensors="numpy")
    assert (batch["year"].tolist(), batch["year"].dtype) == ([5, 5], "int32")


def test_a_column_in_the_files_wins_over_its_folder(tmp_path):
    import polars

    frame = polars.DataFrame({"code": ["01", "02"], "n": [0, 1]})
    frame.write_parquet(tmp_path, partition_by="code")
    assert repr(list(fl.Parquet(tmp_path))) == repr(frame.to_dicts())


@pytest.mark.parametrize("typed", [False, True])
def test_files_that_differ_only_in_order_or_storage_read_alike(tmp_path, typed):
    files = [
        {"other": pa.array([], pa.int8())},
        {"n": [0], "s": ["a"]},
        {"s": pa.array(["b"], pa.large_string()), "n": [1]},
        {"s": pa.array(["c"]).dictionary_encode(), "n": [2]},
        {"n": [3], "s": [None]},
    ]
    for number, columns in enumerate(files):
        write(tmp_path / f"{number}.parquet", parquet(columns))
    pipe = fl.Parquet(tmp_path, typed=typed)
    assert [list(row) for row in pipe] == [["n", "s"]] * 4
    (batch,) = fl.DataLoader(pipe.batch(4).collate(), tensors="numpy")
    assert (batch["n"].tolist(), batch["s"]) == ([0, 1, 2, 3], ["a", "b", "c", None])


@pytest.mark.parametrize(
    ("odd", "complaint"),
    [
        ({"n": [1, 1]}, "no column 'x'"),
        ({"n": [1, 1], "x": ["a", "b"]}, r"'x' is string, but in .*0\.parquet double"),
        ({"n": [1, 1], "x": [0.5, 0.5], "y": [0, 0]}, r"column 'y', which .*0\.parquet lacks"),
    ],
)
def test_a_file_with_other_columns_is_named(tmp_path, odd, complaint):
    for number, columns in enumerate([{"n": [0], "x": [0.5]}, odd, {"x": [0.5], "n": [2]}]):
        write(tmp_path / f"{number}.parquet", parquet(columns, 1))
    with pytest.warns(match=rf"1\.parquet.*{complaint}"):
        pipe = fl.Parquet(tmp_path)
    with pytest.raises(fl.DataError, match=rf"1\.parquet.*{complaint}") as caught:
        list(pipe)
    assert "Ask for a field" not in str(caught.value)
    with fl.DataLoader(pipe, on_error="skip") as loader:
        assert (numbers_of(loader), loader.stats().skipped) == ([0, 2], 1)
    assert numbers_of(fl.Parquet(tmp_path, ["n"])) == [0, 1, 1, 2]


def test_a_name_with_a_dot_is_not_the_field_of_a_struct(tmp_path):
    path = write(tmp_path / "a.parquet", parquet({"a": [{"b": 1}], "c": ["x" * 999], "a.b": [2]}))
    assert list(fl.Parquet(path, ["a.b"])) == [{"a.b": 2}]
