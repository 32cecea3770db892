"""Arrow and Table."""

import importlib
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from support.files import public
from support.images import encode
from support.loaders import SERVICES, run_python
from support.tables import every_type, exact, write_arrow

PUBLIC = ["binary", "binary_view", "dictionary", "lz4", "nested", "null", "primitive", "zstd"]


def loader_of(pipe, **options):
    return fl.DataLoader(pipe, tensors="numpy", **options)


def numbers(pipe):
    return [row["n"] for row in pipe]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_arrow_files(name):
    for kind, reader in (("arrow_file", pa.ipc.open_file), ("stream", pa.ipc.open_stream)):
        path = public(f"arrow/generated_{name}.{kind}")
        assert exact(list(fl.Arrow(path))) == exact(reader(path).read_all().to_pylist())


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_any_row_of_any_file_can_be_read(tmp_path, new, compression):
    table = every_type(30, nulls=True)
    for name, part in (("a", table[:17]), ("b", table[:0]), ("c", table[17:])):
        write_arrow(tmp_path / f"{name}.arrow", part, 4, new, compression=compression)
    before = pa.total_allocated_bytes()
    pipe = fl.Arrow(tmp_path)
    assert pa.total_allocated_bytes() - before < 200_000
    assert exact([pipe[i] for i in range(-len(pipe), 0)]) == exact(table.to_pylist())


def test_columns_in_another_order_or_layout_read_alike(tmp_path):
    write_arrow(tmp_path / "0.arrow", pa.table({"n": [0], "s": ["a"]}))
    write_arrow(tmp_path / "1.arrow", pa.table({"s": pa.array(["b"], "large_string"), "n": [1]}))
    write_arrow(tmp_path / "2.arrow", pa.table({"s": [None], "n": [2]}))
    rows = [{"n": 0, "s": "a"}, {"n": 1, "s": "b"}, {"n": 2, "s": None}]
    assert exact(list(fl.Arrow(tmp_path))) == exact(rows)
    assert exact(fl.Arrow(tmp_path, ["s", "n"])[0]) == exact({"s": "a", "n": 0})


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        ({"n": [1]}, r"has no column 's', unlike .*0\.arrow.*`columns`"),
        ({"n": [1.5], "s": ["b"]}, r"column 'n' is double, but in .*0\.arrow int64"),
        ({"n": [1], "s": ["b"], "t": [1]}, "has a column 't'"),
    ],
)
def test_a_file_with_other_columns_is_named(tmp_path, other, problem):
    write_arrow(tmp_path / "0.arrow", pa.table({"n": [0], "s": ["a"]}))
    write_arrow(tmp_path / "1.arrow", pa.table(other))
    with pytest.raises(fl.DataError, match=rf"1\.arrow.*{problem}"):
        fl.Arrow(tmp_path)


@pytest.mark.parametrize("cells", [(None, 1, "a"), ([], [1], ["a"])])
def test_a_first_file_of_nulls_does_not_let_the_others_differ(tmp_path, cells):
    for place, cell in enumerate(cells):
        write_arrow(tmp_path / f"{place}.arrow", pa.table({"n": [cell]}))
    with pytest.raises(fl.DataError, match=r"2\.arrow.*string.*but in .*1\.arrow .*int64"):
        fl.Arrow(tmp_path)


def test_the_wrong_source_names_the_right_one(datasets):
    with pytest.raises(fl.DataError, match="Read it with Parquet"):
        fl.Arrow(public("parquet/binary.parquet"))
    with pytest.raises(TypeError, match="save_to_disk"):
        fl.Arrow(datasets.Dataset.from_dict({"n": [1]}))


def test_files_that_are_not_one_whole_table_are_named(tmp_path):
    whole = write_arrow(tmp_path / "a.arrow", pa.table({"n": range(99)})).read_bytes()
    for contents in (b"", b"n\n1\n", whole[:-50], whole + whole):
        (tmp_path / "a.arrow").write_bytes(contents)
        with pytest.raises(fl.DataError, match=r"a\.arrow"):
            fl.Arrow(tmp_path)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.filterwarnings("ignore:column .* has nulls")
def test_damage_anywhere_in_a_file_is_an_error_or_other_values(tmp_path, typed):
    names = ["string", "string_view", "category", "matrix", "words", "image", "durations"]
    whole = write_arrow(tmp_path / "a", every_type(9, True).select(names)).read_bytes()
    refused = 0
    for at in range(3, len(whole), 8):
        (tmp_path / "a").write_bytes(whole[:at] + bytes([whole[at] ^ 0x70]) + whole[at + 1 :])
        try:
            list(fl.Arrow(tmp_path / "a", typed=typed))
        except fl.DataError as error:
            refused += "points outside its data" in str(error)
    assert refused > 10


@pytest.mark.parametrize("source", [fl.Arrow, fl.Npy])
def test_a_file_that_is_cut_while_it_is_mapped_is_an_error(tmp_path, source):
    np.save(tmp_path / "a.npy", np.zeros(9999))
    write_arrow(tmp_path / "a.arrow", pa.table({"n": range(9999)}))
    pipe = source(tmp_path).shuffle().batch(99).collate()
    assert len(list(loader_of(pipe))) == 101
    for path in tmp_path.iterdir():
        os.truncate(path, 0)
    with pytest.raises(fl.DataError, match=r"a\.(npy|arrow), row \d+.*has changed"):
        list(loader_of(pipe))


@pytest.mark.parametrize("collated", [False, True])
def test_a_file_that_is_cut_under_rows_on_their_way_is_an_error(tmp_path, collated):
    columns = {"n": range(1, 9999), "s": ["text"] * 9998}
    path = write_arrow(tmp_path / "a.arrow", pa.table(columns))
    result = run_python(f"""
        import os, feedline as fl

        def cut(_):
            os.truncate({str(path)!r}, 0)

        # The rows are references by the time that their other halves cut the file.
        pairs = fl.Arrow({str(path)!r}).zip(fl.Range(9).map(cut))
        print(next(iter(pairs.batch(9).collate() if {collated} else pairs)))
    """)
    assert result.returncode == 1
    assert re.search(r"DataError: .*a\.arrow.*went away while it was read", result.stderr)


@pytest.fixture
def datasets():
    import datasets

    return datasets


def test_a_saved_dataset_reads_in_its_own_order(tmp_path, datasets):
    files = [encode(Image.new("L", (6, 4), n), "PNG") for n in range(12)]
    columns = {"n": range(12), "image": [{"bytes": file, "path": None} for file in files]}
    made = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    made.shuffle(seed=0).save_to_disk(tmp_path, num_shards=3)
    saved = datasets.load_from_disk(tmp_path)
    saved.map(lambda n: {"n": -n}, input_columns="n")
    assert list(tmp_path.glob("cache-*.arrow"))
    pipe = fl.Arrow(tmp_path).map(fl.vision.Decode(), "image").batch(12).collate()
    (batch,) = loader_of(pipe)
    assert batch["n"].tolist() == batch["image"][:, 0, 0, 0].tolist() == list(saved["n"])
    (tmp_path / "data-00001-of-00003.arrow").unlink()
    with pytest.raises(fl.DataError, match=r"state\.json.*data-00001-of-00003"):
        fl.Arrow(tmp_path)


def test_a_cache_reads_as_it_lies_and_splits_are_never_mixed(tmp_path, datasets):
    for split, first in (("train", 0), ("test", 5)):
        lines = (f'{{"n": {n}}}\n' for n in range(first, first + 5))
        (tmp_path / f"{split}.jsonl").write_text("".join(lines))

    def cached(folder, *splits):
        files = {split: str(tmp_path / f"{split}.jsonl") for split in splits}
        return datasets.load_dataset("json", data_files=files, cache_dir=tmp_path / folder)

    cached("one", "train")["train"].shuffle(seed=0)
    assert numbers(fl.Arrow(tmp_path / "one")) == list(range(5))
    cached("one", "test")
    with pytest.raises(ValueError, match="several cached datasets"):
        fl.Arrow(tmp_path / "one")

    cached("two", "train", "test").save_to_disk(tmp_path / "saved")
    for folder in ("two", "saved"):
        with pytest.raises(ValueError, match=r"holds the splits \['train', 'test'\]") as refusal:
            fl.Arrow(tmp_path / folder)
        assert numbers(fl.Arrow(str(refusal.value).split('"')[1])) == list(range(5))


def test_every_kind_of_table_gives_its_rows_by_position(tmp_path, datasets):
    import pandas as pd
    import polars as pl

    columns = {"n": [3, 1, 2], "x": [0.5, np.nan, 2.0], "s": ["a", None, "c"], "v": [[1], [], [2]]}
    rows = exact(pa.table(columns).to_pylist())
    frame = pd.DataFrame(columns, index=[9, 9, 0])
    shuffled = datasets.Dataset.from_dict({k: v[::-1] for k, v in columns.items()}).select(
        [2, 1, 0]
    )
    tables = [
        columns,
        frame,
        dict(frame),
        pl.DataFrame(columns),
        pa.record_batch(columns),
        shuffled,
    ]
    assert [exact(list(fl.Table(table))) for table in tables] == [rows] * len(tables)
    pl.DataFrame(columns).write_ipc(tmp_path / "polars.ipc")
    frame.reset_index(drop=True).to_feather(tmp_path / "pandas.feather")
    assert [row["v"] for row in fl.Arrow(tmp_path, ["s", "v"])] == columns["v"] * 2

    for table in (columns, frame, pa.table(columns)):
        with pytest.raises(TypeError, match=r"Use feedline\.Table"):
            fl.SequenceWrapper(table)


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ([{"a": 1}], TypeError, "not a list"),
        (pa.chunked_array([[1]]), TypeError, "not a ChunkedArray"),
        ({}, ValueError, "at least one column"),
        ({"a": [1], "b": [1, 2]}, ValueError, "'b' has 2 rows, but 'a' has 1"),
        ({"a": "text"}, TypeError, "column 'a'"),
        ({"a": [1, "b"]}, TypeError, "column 'a'"),
        ({"a": pa.table({"b": [1]})}, TypeError, "column 'a': it is a table itself"),
        ({0: [1]}, TypeError, "must be a str"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "two columns are named 'a'"),
    ],
)
def test_what_is_no_table_is_refused(data, error, words):
    with pytest.raises(error, match=words):
        fl.Table(data)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_in_the_wrong_place_leads_to_table(library):
    frame = importlib.import_module(library).DataFrame({"a": [1], "b": [2]})
    with pytest.warns(UserWarning, match=r"its columns, not its rows.*feedline\.Table"):
        fl.IterableWrapper(frame)
    with pytest.raises(TypeError, match=r"pipe = fl\.Table\(dataset, typed=True\)"):
        fl.DataLoader(frame)
    with pytest.raises(TypeError, match="column 'x': it is a table itself"):
        fl.Table({"x": frame})


def test_a_transform_that_table_leaves_out_is_a_warning_at_the_users_line(datasets):
    dataset = datasets.Dataset.from_dict({"n": [1]}).with_transform(lambda rows: {"n": [-1]})
    with pytest.warns(UserWarning, match="without its transform") as said:
        assert numbers(fl.Table(dataset)) == [1]
    assert [warning.filename for warning in said] == [__file__]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_matrix_is_a_column_of_its_rows():
    assert numbers(fl.Table({"n": np.matrix([[1, 2], [3, 4]])})) == [[1, 2], [3, 4]]


def test_cells_that_pyarrow_would_change_or_refuse_are_kept():
    import pandas as pd
    import torch

    columns = {
        "digest": np.array([b"a\0b", b"c"]),
        "gaps": pd.Series([[1.0, np.nan], np.nan]),
        "lists": pd.Series([[np.nan], [2.0]]),
        "swapped": np.array([1, 2], ">i4"),
        "tokens": [torch.tensor([1, 2]), torch.tensor([3])],
        "label": list(torch.tensor([4, 5])),
        "image": pd.Series(list(np.arange(4).reshape(2, 1, 2))),
    }
    rows = [
        [b"a\0b", [1.0, np.nan], [np.nan], 1, [1, 2], 4, [[0, 1]]],
        [b"c", None, [2.0], 2, [3], 5, [[2, 3]]],
    ]
    assert exact([list(row.values()) for row in fl.Table(columns)]) == exact(rows)


def test_a_table_keeps_its_data_and_pickles_with_it():
    column = np.arange(3)
    pipe = fl.Table({"n": column})
    column[:] = 0
    pickled = pickle.dumps(pipe)
    assert numbers(pipe) == [0, 1, 2]
    del pipe
    assert numbers(pickle.loads(pickled)) == [0, 1, 2]


def test_a_state_is_tied_to_every_cell_and_not_to_the_chunks():
    table = every_type(60, nulls=True)
    saver = loader_of(fl.Table(table))
    next(iter(saver))

    def restore(other):
        loader_of(fl.Table(other)).load_state_dict(saver.state_dict())

    restore(pa.concat_tables([table[:7], table[7:]]))
    swapped = pa.concat_tables([table[:30], table[31:32], table[30:31], table[32:]])
    for place, name in enumerate(table.column_names):
        if name != "null":
            with pytest.raises(fl.StateError, match="a table of 60 rows"):
                restore(table.set_column(place, name, swapped[name]))


def test_workers_map_the_ranks_copy(tmp_path):
    def unnamed_maps(_=None):
        maps = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
        return {fields[4] for fields in maps if fields[3] != "00:00" and fields[-1] == "(deleted)"}

    table = pa.table({"n": range(9999)})
    before = unnamed_maps()
    pipe = fl.Table(table).zip(fl.Arrow(write_arrow(tmp_path / "a", table, compression="lz4")))
    copies = unnamed_maps() - before
    assert len(copies) == 2
    with loader_of(
        pipe.header(4).map(unnamed_maps), reading_service=SERVICES["workers"]()
    ) as loader:
        assert [copies <= inodes for inodes in loader] == [True] * 4


def test_ranks_keep_one_copy_of_equal_tables_only():
    def table(changed=()):
        column = np.arange(200_000) + offset
        column[list(changed)] = -1
        return fl.Table({"n": column})

    offset = os.getpid()
    first = table()
    result = run_python(f"""
        import numpy as np, feedline as fl

        second = fl.Table({{"n": np.arange(200_000) + {offset}}})
        print(*(line.split()[4] for line in open("/proc/self/maps") if "feedline-table" in line))
    """)
    lines = Path("/proc/self/maps").read_text().splitlines()
    assert result.stdout.strip() in [line.split()[4] for line in lines if "feedline-table" in line]
    assert (first[50_000], table([50_000])[50_000]) == ({"n": 50_000 + offset}, {"n": -1})
