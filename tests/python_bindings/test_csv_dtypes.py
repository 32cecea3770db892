import math

import numpy as np
import pytest
import torch

import feedline as fl
from support.files import write

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def table(folder, cells, dtype, **options):
    rows = "".join(f'row,"{cell}"\n' for cell in cells)
    return fl.Csv(write(folder / "a.csv", f"name,x\n{rows}"), dtypes={"x": dtype}, **options)


def column(folder, cells, dtype, tensors="numpy"):
    (batch,) = fl.DataLoader(table(folder, cells, dtype).batch(99).collate(), tensors=tensors)
    assert batch["name"] == ["row"] * len(cells)
    return batch["x"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_collate_to_their_type_over_its_whole_range(tmp_path, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    found = column(tmp_path, [low, high, " +7 ", "007", "3.0"], dtype)
    assert (found.dtype, found.tolist()) == (dtype, [low, high, 7, 7, 3])
    for cell in (low - 1, high + 1):
        with pytest.raises(fl.DataError, match=f"`{cell}`, which does not fit {dtype}"):
            list(table(tmp_path, [cell], dtype))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_are_numpys_and_an_empty_cell_is_nan(tmp_path, dtype):
    largest = repr(float(np.finfo(dtype).max))
    cells = ["0.1", "-2E-3", "+.5", "7.", " 3 ", "1e-400", "NaN", "-inf", "Infinity", largest]
    found = column(tmp_path, [*cells, "", " "], dtype)
    expected = np.array([*map(float, cells), math.nan, math.nan]).astype(dtype)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_types_may_be_those_of_torch_numpy_or_python(tmp_path):
    for given, dtype in [
        (torch.bfloat16, torch.bfloat16),
        ("bfloat16", torch.bfloat16),
        (np.int16, torch.int16),
        (float, torch.float64),
        (int, torch.int64),
        (bool, torch.bool),
    ]:
        found = column(tmp_path, [1, 0], given, "torch")
        assert (found.dtype, found.tolist()) == (dtype, [1, 0])


def test_the_widest_types_are_plain_numbers_in_a_row(tmp_path):
    path = write(tmp_path / "a.csv", "a,b,c,d\n1,2,TRUE,4\n")
    (row,) = fl.Csv(path, dtypes={"a": "int64", "b": "float64", "c": "bool"})
    assert repr(row) == "{'a': 1, 'b': 2.0, 'c': True, 'd': '4'}"


@pytest.mark.parametrize(
    ("dtype", "cells"),
    [
        ("int64", ["", "1.5", "1e3", "1,000", "1.000", "0x1f", "+-1", "+", ".0", "nan"]),
        ("float32", ["NA", "1,5", "1e39", "1e400", "1.5f", "1 2", "+-1", "$3"]),
        ("float16", ["65520"]),
        ("bool", ["", "2", "yes"]),
    ],
)
def test_a_misfit_names_its_line_and_column_and_is_one_bad_sample(tmp_path, dtype, cells):
    for cell in cells:
        with pytest.raises(fl.DataError, match=rf"a\.csv, line 3 .*column 'x'.*{dtype}"):
            list(table(tmp_path, [1, cell], dtype))
    pipe = table(tmp_path, [1, *cells, 0], dtype).map(lambda row: int(row["x"]))
    assert list(fl.DataLoader(pipe, on_error="skip")) == [1, 0]


def test_each_file_has_its_own_order_of_columns_and_must_have_them_all(tmp_path):
    write(tmp_path / "1.csv", "a,b\n1,x\n")
    write(tmp_path / "2.csv", "b,a\ny,2\n")
    assert [row["a"] for row in fl.Csv(tmp_path, dtypes={"a": int})] == [1, 2]
    write(tmp_path / "3.csv", "b,A\ny,2\n")
    with pytest.raises(fl.DataError, match=r"3\.csv, line 1 .*column 'a'.*\['b', 'A'\]"):
        list(fl.DataLoader(fl.Csv(tmp_path, dtypes={"a": int}), on_error="skip"))


def test_bad_dtypes_are_refused_when_the_pipe_is_built(tmp_path):
    for dtype in (str, "flaot32", "complex64", None):
        with pytest.raises(ValueError, match="dtypes takes bool, integer and float types, but 'x'"):
            table(tmp_path, [1], dtype)
    with pytest.raises(TypeError, match="dtypes must be a dict"):
        fl.Csv(tmp_path, dtypes="float32")
