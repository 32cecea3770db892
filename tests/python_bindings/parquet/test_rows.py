"""Parquet's rows are pyarrow's, whoever wrote the files and however they are damaged."""

import datetime
import decimal
import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline import vision
from support import datasets as photos
from support.files import public, write
from support.loaders import SERVICES, plain
from support.parquet import damage, numbers_of, parquet, write_numbers


def batches_of(pipe, size):
    with fl.DataLoader(pipe.batch(size).collate(), tensors="numpy") as loader:
        return list(loader)


def test_the_public_files_are_read_as_by_pyarrow_whole_and_column_by_column():
    paths = sorted(public("parquet").glob("*.parquet"))
    assert len(paths) == 14
    for path in paths:
        table = pq.read_table(path)
        assert len(fl.Parquet(path)) == len(table)
        assert repr(list(fl.Parquet(path))) == repr(table.to_pylist()), path.name
        for name in {table.schema.names[0], table.schema.names[-1]}:
            assert list(fl.Parquet(path, [name])) == table.select([name]).to_pylist(), path.name


@pytest.mark.parametrize("service", ["caller", "threads", "workers"])
def test_odd_types_and_nulls_are_as_to_pylist_gives_them(tmp_path, service):
    columns = {
        "when": [datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc), None, None],
        "price": [None, decimal.Decimal("1.25"), decimal.Decimal("2.50")],
        "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "pairs": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "deep": [{"a": [1.5, None]}, {"a": None}, None],
        "nothing": [None] * 3,
    }
    path = write(tmp_path / "a.parquet", parquet(columns, 2))
    with fl.DataLoader(fl.Parquet(path).map(dict), reading_service=SERVICES[service]()) as loader:
        assert repr(list(loader)) == repr(pq.read_table(path).to_pylist())


def test_only_typed_rows_collate_to_the_types_of_the_file(tmp_path):
    vectors = np.arange(15, dtype=np.float32).reshape(5, 3)
    columns = {"x": vectors[:, 0], "n": np.arange(5, dtype=np.int16), "vector": list(vectors)}
    path = write(tmp_path / "a.parquet", parquet(columns, 2))
    (typed,) = batches_of(fl.Parquet(path, typed=True), 5)
    for name, column in columns.items():
        np.testing.assert_array_equal(typed[name], np.asarray(column), strict=True)
    (untyped,) = batches_of(fl.Parquet(path), 5)
    (by_hand,) = batches_of(fl.SequenceWrapper(pq.read_table(path).to_pylist()), 5)
    assert plain(untyped) == plain(by_hand)
    assert (untyped["x"].dtype, untyped["n"].dtype) == (np.float64, np.int64)


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False, "data_page_version": "2.0", "write_page_index": True}]
)
def test_a_large_row_group_is_read_in_pieces_and_resumes_in_its_middle(tmp_path, options):
    rng = random.Random(0)
    columns = {"n": range(6000), "blob": [rng.randbytes(1000) for _ in range(6000)]}
    path = write(tmp_path / "a.parquet", parquet(columns, 5000, **options))
    expected = pq.read_table(path).to_pylist()
    with fl.DataLoader(fl.Parquet(path).batch(1500)) as loader:
        steps = iter(loader)
        assert next(steps) + next(steps) == expected[:3000]
        state = loader.state_dict()
        loader.load_state_dict(state)
        assert [row for step in loader for row in step] == expected[3000:]


def test_open_row_groups_count_against_the_memory_limit(tmp_path):
    columns = {"blob": [random.Random(n).randbytes(5000) for n in range(1600)]}
    pipe = fl.Parquet(write(tmp_path / "a.parquet", parquet(columns, 100))).shuffle(buffer_size=2)
    with pytest.raises(fl.Error, match=r"Parquet.*smaller row groups"):
        list(fl.DataLoader(pipe, memory_limit=8 << 20))
    assert list(fl.DataLoader(pipe, memory_limit=32 << 20)) == list(pipe)


def test_row_groups_that_are_opened_early_give_way(tmp_path):
    columns = {"blob": [random.Random(n).randbytes(5000) for n in range(2000)]}
    pipe = fl.Parquet(write(tmp_path / "a.parquet", parquet(columns, 100))).batch(1000)
    # One row group and a batch fit in this, but not with four more row groups.
    service = fl.InProcessReadingService(4)
    assert list(fl.DataLoader(pipe, reading_service=service, memory_limit=10 << 20)) == list(pipe)


@pytest.mark.parametrize("columns", [None, ["x", "n"]])
def test_a_row_group_of_numbers_is_read_at_once_and_resumes_in_its_middle(tmp_path, columns):
    rng = random.Random(0)
    cells = {"n": range(6000), "x": [rng.random() if n % 7 else None for n in range(6000)]}
    path = write(tmp_path / "a.parquet", parquet(cells, 5000))
    expected = pq.read_table(path, columns=columns).to_pylist()
    with fl.DataLoader(fl.Parquet(path, columns).batch(1500)) as loader:
        first = next(iter(loader))
        loader.load_state_dict(loader.state_dict())
        assert first + [row for step in loader for row in step] == expected


def test_a_long_text_that_is_stored_once_for_many_rows_is_not_decoded_for_all_at_once(tmp_path):
    texts = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 10_000])
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", store_schema=False)
    before = pa.total_allocated_bytes()
    most = max(pa.total_allocated_bytes() for _ in fl.Parquet(tmp_path / "a.parquet").batch(100))
    assert 0 < most - before < 100 << 20


def write_with_datasets(rows, path):
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(num_classes=9))
    datasets.Dataset.from_list(rows, features).to_parquet(path)


def write_with_pandas(rows, path):
    import pandas

    pandas.DataFrame(rows).to_parquet(path)


def write_with_polars(rows, path):
    import polars

    polars.DataFrame(rows).write_parquet(path, row_group_size=2)


@pytest.mark.parametrize("save", [write_with_datasets, write_with_pandas, write_with_polars])
def test_other_libraries_files_have_images_that_decode(tmp_path, save):
    rows = [{"image": {"bytes": photos.jpeg(n), "path": f"{n}.jpg"}, "label": n} for n in range(5)]
    save(rows, tmp_path / "a.parquet")
    assert list(fl.Parquet(tmp_path)) == rows
    for typed in (False, True):
        (batch,) = batches_of(fl.Parquet(tmp_path, typed=typed).map(vision.Decode(), "image"), 5)
        assert batch["label"].tolist() == list(range(5))
        assert batch["image"].tolist() == [vision.Decode()(row["image"]).tolist() for row in rows]


def test_only_the_chosen_columns_are_read(tmp_path):
    columns = {"a": range(10), "b": ["x"] * 10, "c": range(10)}
    damage(path := write(tmp_path / "a.parquet", parquet(columns, 4)), group=1, column=1)
    assert repr(list(fl.Parquet(path, ["c", "a"]))) == repr([{"c": i, "a": i} for i in range(10)])
    with pytest.raises(fl.DataError, match=r"a\.parquet, row 5"):
        list(fl.Parquet(path))
    complaint = r"a\.parquet.*no column 'd'.*'a', 'b', 'c'"
    with pytest.warns(match=complaint), pytest.raises(fl.DataError, match=complaint):
        list(fl.Parquet(path, ["d"]))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: data[:100], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-1] + b"E", "encrypted"),
        (lambda data: data[:-8] + b"\xff\xff\xff\x7fPAR1", "outgrows"),
        (lambda data: data[:-8] + b"\xff" * 9 + b"\x09\0\0\0PAR1", "footer is damaged"),
    ],
)
def test_a_file_without_a_footer_is_named_at_once_and_can_be_skipped(tmp_path, spoil, complaint):
    path = write_numbers(tmp_path, [4, 4, 4], 2) / "1.parquet"
    write(path, spoil(path.read_bytes()))
    with pytest.warns(match=rf"1\.parquet.*{complaint}.*1 of the 3 files"):
        pipe = fl.Parquet(tmp_path)
    with pytest.raises(TypeError, match="length is unknown"):
        len(pipe)
    with pytest.raises(fl.DataError, match=rf"1\.parquet.*{complaint}"):
        list(pipe)
    with fl.DataLoader(pipe.shuffle(), on_error="skip") as loader:
        assert sorted(numbers_of(loader)) == [0, 1, 2, 3, 8, 9, 10, 11]
        assert loader.stats().skipped == 1


def test_a_damaged_page_costs_only_its_row_group(tmp_path):
    damage(write_numbers(tmp_path, [9, 3], 3) / "0.parquet", group=1)
    for pipe in (fl.Parquet(tmp_path), fl.Parquet(tmp_path).shuffle()):
        with fl.DataLoader(pipe, on_error="skip") as loader:
            assert sorted(numbers_of(loader)) == [0, 1, 2, *range(6, 12)]
            assert loader.stats().skipped == 1


def test_a_bad_or_huge_row_is_named_and_can_be_skipped(tmp_path):
    texts = pa.array([b"a", b"\xff", b"b" * 5000, b"c"]).view(pa.string())
    path = write(tmp_path / "a.parquet", parquet({"text": texts}))
    with pytest.raises(fl.DataError, match=r"a\.parquet, row 2.*UTF-8"):
        list(fl.Parquet(path))
    with fl.DataLoader(fl.Parquet(path, max_record_bytes=1000), on_error="skip") as loader:
        assert list(loader) == [{"text": "a"}, {"text": "c"}]


def test_a_saved_footer_does_not_outlive_its_file(tmp_path):
    path = write_numbers(tmp_path, [4], 2) / "0.parquet"
    old, status = fl.Parquet(path), path.stat()
    write_numbers(tmp_path, [7], 3)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert numbers_of(fl.Parquet(path)) == list(range(7))
    with pytest.raises(fl.DataError, match=r"0\.parquet.*has changed"):
        list(old)
