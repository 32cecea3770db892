"""What fine-tuning needs of `pack` and `collate`: labels, overlong documents, and padding."""

import warnings
from collections import UserDict

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import feedline as fl
from support.loaders import flat, on_ranks, plain, through_json

MODES = ["concat", "best_fit"]
COLUMNS = {"labels": -100, "weights": 0.0}
EOS = 9999


def chats(sizes):
    """No token occurs twice. Its label and its weight follow from it."""
    tokens = iter(range(1, 9999))
    documents = ([next(tokens) for _ in range(size)] for size in sizes)
    return [
        {"ids": ids, "labels": [-100 if t % 3 else t for t in ids], "weights": np.array(ids) / 2}
        for ids in documents
    ]


def runs_of(row, column):
    numbers = range(1, max(row["segments"]) + 1)
    pairs = list(zip(row["segments"], row[column], strict=True))
    return [[item for segment, item in pairs if segment == number] for number in numbers]


@settings(deadline=None, database=None, max_examples=120, derandomize=True)
@given(
    st.lists(st.integers(0, 20), max_size=20),
    st.integers(1, 12),
    st.sampled_from(MODES),
    st.sampled_from(["split", "truncate", "drop"]),
    st.sampled_from([None, EOS]),
)
def test_columns_follow_their_tokens_under_every_policy(sizes, length, mode, overlong, eos):
    samples = chats(sizes)
    options = {"mode": mode, "eos": eos, "columns": COLUMNS, "overlong": overlong, "buffer_size": 3}
    loader = fl.DataLoader(fl.IterableWrapper(samples).pack(length, input_col="ids", **options))
    rows = plain(list(loader))

    documents = [list(zip(s["ids"], s["labels"], s["weights"], strict=True)) for s in samples]
    for document in documents if eos else ():
        document.append((eos, eos if document and document[-1][1] >= 0 else -100, 0))
    long = sum(len(document) > length for document in documents)
    if overlong != "split":
        documents = [d[:length] for d in documents if len(d) <= length or overlong == "truncate"]
    assert loader.stats().dropped == (0 if overlong == "split" else long)

    found = [
        list(zip(*run, strict=True))
        for row in rows
        for run in zip(*(runs_of(row, name) for name in ("tokens", *COLUMNS)), strict=True)
    ]
    if mode == "concat":
        assert flat(found) == flat(documents)
    else:
        pieces = [d[i : i + length] for d in documents for i in range(0, len(d), length)]
        assert sorted(found) == sorted(pieces)
    for row in rows:
        filled = sum(map(bool, row["segments"]))
        assert all(row[name][filled:] == [pad] * (length - filled) for name, pad in COLUMNS.items())


@pytest.mark.parametrize(
    "kind",
    [list, tuple, np.uint8, np.array, lambda v: torch.tensor([v]), lambda v: [*np.array(v)]],
)
def test_the_padding_decides_the_type_of_a_column(kind):
    sample = UserDict(ids=[5, 6], loss_mask=kind([False, True]), weight=kind([1, 2]))
    columns = {"loss_mask": 0, "weight": -1.0}
    (row,) = fl.IterableWrapper([sample]).pack(4, input_col="ids", eos=7, columns=columns)
    torch.testing.assert_close(row["loss_mask"], torch.tensor([0, 1, 1, 0]))
    torch.testing.assert_close(row["weight"], torch.tensor([1.0, 2, -1, -1]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("overlong", ["truncate", "drop"])
def test_a_resume_on_other_ranks_gives_the_same_steps(mode, overlong):
    samples = fl.IterableWrapper(chats(np.random.default_rng(0).integers(0, 14, 150)))
    options = {"mode": mode, "columns": COLUMNS, "overlong": overlong, "buffer_size": 3}
    rows = samples.sharding_filter(lanes=2).pack(10, input_col="ids", **options)
    alone = fl.DataLoader(rows.batch(4, drop_last=True))
    steps = [(sorted(map(str, plain(batch))), alone.state_dict()) for batch in alone]

    def rank(service):
        with fl.DataLoader(rows.batch(2, drop_last=True), reading_service=service) as loader:
            loader.load_state_dict(through_json(steps[3][1]))
            return plain(list(loader))

    together = [sorted(map(str, a + b)) for a, b in zip(*on_ranks(2, rank), strict=True)]
    assert together == [batch for batch, _ in steps[4:]] != []
    split = samples.sharding_filter(lanes=2).pack(10, input_col="ids", mode=mode, buffer_size=3)
    with pytest.raises(fl.StateError, match=overlong):
        fl.DataLoader(split.batch(4)).load_state_dict(steps[3][1])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, "no .*'labels'"),
        ({"labels": [1]}, "'labels'.*1 items, but there are 2 tokens"),
        ({"labels": 1}, "a number for each token"),
        ({"labels": [1, "a"]}, "item 1 is a str"),
        ({"labels": [1, 0.5]}, "such as 0.0"),
        ({"labels": np.ones(2)}, "such as 0.0"),
        ({"labels": np.ones((2, 1), int)}, r"shape \(2, 1\)"),
    ],
)
def test_a_column_that_does_not_match_is_named_or_skipped(labels, message):
    samples = fl.IterableWrapper([{"ids": [1], "labels": [1]}, {"ids": [2, 3], **labels}])
    pipe = samples.pack(2, input_col="ids", columns={"labels": -100})
    with pytest.raises(fl.DataError, match=f"sample 1 .*{message}"):
        list(pipe)
    assert [plain(row["labels"]) for row in fl.DataLoader(pipe, on_error="skip")] == [[1, -100]]


@pytest.mark.parametrize(("name", "padding"), [("labels", -100), ("completion_mask", 0)])
def test_labels_that_are_left_behind_are_one_warning(name, padding):
    samples = fl.IterableWrapper([{"ids": [1, 2], name: [0, 1]}] * 9).sharding_filter(lanes=3)
    with pytest.warns(UserWarning, match=f'columns={{"{name}": {padding}}}') as caught:
        list(fl.DataLoader(samples.pack(4, input_col="ids")))
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        list(samples.pack(4, input_col="ids", columns={name: padding}))
        list(fl.IterableWrapper([{"ids": [1, 2], name: 1}]).pack(4, input_col="ids"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": {"labels": -100}, "input_col": None}, ValueError, "input_col="),
        ({"columns": ["labels"]}, TypeError, "map names to their padding"),
        ({"columns": {"labels": None}}, TypeError, r"columns\['labels'\] must be a number"),
        ({"columns": {"positions": 0}}, ValueError, "makes 'positions' itself"),
        ({"overlong": "cut"}, ValueError, "'split', 'truncate', 'drop'"),
    ],
)
def test_misuse_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fl.Range(3).pack(4, **{"input_col": "ids"} | options)


def collated(samples, pad_value):
    return fl.SequenceWrapper(samples).batch(len(samples)).collate(pad_value=pad_value)[0]


def test_collate_pads_each_named_field_with_its_own_value():
    samples = [
        {"ids": [1, 2], "labels": np.int32([3]), "boxes": [], "even": (1.5,), "pair": [1, 2]},
        {"ids": [], "labels": [], "boxes": [[1, 2.5], [3, 4]], "even": (2.5,), "pair": [3, 4]},
        {"ids": [4], "labels": np.int32([5, 6]), "boxes": [[5, 6]], "even": (0,), "pair": [5, 6]},
    ]
    batch = collated(samples, {"ids": 2**62 + 1, "labels": -100, "boxes": -1, "even": 0})
    assert plain(batch) == {
        "ids": [[1, 2], [2**62 + 1] * 2, [4, 2**62 + 1]],
        "labels": [[3, -100], [-100, -100], [5, 6]],
        "boxes": [[[-1, -1]] * 2, [[1, 2.5], [3, 4]], [[5, 6], [-1, -1]]],
        "even": [[1.5], [2.5], [0]],
        "pair": [[1, 3, 5], [2, 4, 6]],
    }
    types = [str(batch[name].dtype).rpartition(".")[2] for name in ("ids", "labels", "boxes")]
    assert types == ["int64", "int32", "float64"]
    assert plain(collated([([1], "a"), ([2, 3], "b")], {0: 9})) == [[[1, 9], [2, 3]], ("a", "b")]
    assert collated([{"ids": []}] * 2, {"ids": 0})["ids"].shape == (2, 0)


@pytest.mark.parametrize(
    ("second", "pad_value", "error", "message"),
    [
        ([1, 2], None, fl.DataError, r"collate\(pad_value=\{'x': 0\}\)"),
        ([1], {"z": 0}, fl.DataError, "pad_value names 'z'.*'x'"),
        (["a"], {"x": 0}, fl.DataError, "only lists of numbers"),
        ([1], {"x": 0}, fl.DataError, "'y'.*Add the field to pad_value"),
        ([1, 2], {"x": 0.5, "y": 0}, ValueError, "0.5 does not fit"),
        ([1], {"x": "0"}, TypeError, "must be a number"),
    ],
)
def test_what_cannot_be_padded_is_named(second, pad_value, error, message):
    with pytest.raises(error, match=message):
        collated([{"x": [1], "y": np.ones(1)}, {"x": second, "y": np.ones(2)}], pad_value)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("source", ["Table", "Parquet"])
def test_the_lists_of_a_table_are_padded_and_packed(tmp_path, source, typed):
    ids = pa.array([[1, 2], [], [3], [4]], pa.list_(pa.int32()))
    table = pa.table({"ids": ids, "labels": [[-100, 2], [], [3], [4]], "n": range(4)})
    parquet.write_table(table, path := tmp_path / "a.parquet")
    rows = fl.Table(table, typed=typed) if source == "Table" else fl.Parquet(path, typed=typed)
    uneven, even = rows.batch(2).collate(pad_value={"ids": 0, "labels": -100})
    assert plain(uneven) == {
        "ids": [[1, 2], [0, 0]],
        "labels": [[-100, 2], [-100] * 2],
        "n": [0, 1],
    }
    assert plain(even) == {"ids": [[3], [4]], "labels": [[3], [4]], "n": [2, 3]}
    assert uneven["ids"].dtype == even["ids"].dtype == (torch.int32 if typed else torch.int64)
    (row,) = rows.pack(5, input_col="ids", columns={"labels": -100})
    assert plain(row["labels"]) == [-100, 2, 3, 4, -100]
