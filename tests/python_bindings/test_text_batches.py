"""Large batches of text, which the loader's threads lay out for Python, hold what others do."""

import json
import sys

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import feedline as fl
from support.loaders import SERVICES

ENDINGS = ["", "\0", "\x7f", "\x80", "ÿ", "Ā", "\uffff", "😀", "\U0010ffff"]
ROWS = 600


def text(number, endings=ENDINGS):
    """Its last characters fall on every place in a run of 16 bytes."""
    return "word " * 100 + "x" * (number % 17) + endings[number % len(endings)] + "y" * (number % 3)


def described(value):
    """Equal strs may differ in width, and `True == 1 == 1.0`."""
    if isinstance(value, dict):
        return [(described(name), described(field)) for name, field in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    if isinstance(value, str):
        # A str that has been encoded keeps that form too, so a new one is measured.
        return value, value.isascii(), sys.getsizeof(value + "!!")
    return type(value), value


def batches(pipe, service="threads", **options):
    service = SERVICES[service]()
    with fl.DataLoader(pipe, reading_service=service, tensors="numpy", **options) as loader:
        return list(loader)


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return fl.JsonLines(path)


def test_texts_of_every_width_and_nested_values(tmp_path):
    rows = [
        {
            "text": text(n, [*ENDINGS, "\ud83d"]) * (200 if n % 250 == 7 else 1),
            f"name {n % 5}": [None, True, n, 0.5, "", "é", {"inner": [], "text": {}}][: n % 8],
            "id": -n,
        }
        for n in range(ROWS)
    ]
    got = batches(json_lines(tmp_path / "a.jsonl", rows).batch(200))
    assert described(got) == described([rows[:200], rows[200:400], rows[400:]])


@pytest.mark.parametrize("odd", [2**70, b"bytes", np.arange(3), {1: "number"}, (1, "tuple")])
def test_any_other_value_late_in_a_batch(odd):
    rows = [{"text": text(n), "other": odd if n == ROWS - 2 else n} for n in range(ROWS)]
    assert described(batches(fl.IterableWrapper(rows).batch(ROWS))) == described([rows])


def test_bytes_of_file_names_that_are_no_utf8():
    names = [text(n, ["\udce9", "é\udcff", ""]) for n in range(ROWS)]
    assert described(batches(fl.IterableWrapper(names).batch(ROWS))) == described([names])


@pytest.mark.parametrize("collated", [False, True])
@pytest.mark.parametrize("uneven", ["balance", "mask"])
def test_rows_of_a_table(tmp_path, collated, uneven):
    texts = [None if n == 500 else text(n) for n in range(ROWS)]
    table = pyarrow.table({"id": range(ROWS), "text": texts, "tags": [["a", "b"]] * ROWS})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=100)
    pipe = fl.Parquet(tmp_path / "a.parquet").shuffle().sharding_filter().batch(250)
    pipe = pipe.collate() if collated else pipe
    assert described(batches(pipe, uneven=uneven)) == described(
        batches(pipe, "caller", uneven=uneven)
    )


def test_files_that_are_unpacked_far_ahead_of_their_parsing(tmp_path):
    """Each has some twenty blocks, and a bad line in a late one."""
    for file in range(3):
        lines = [json.dumps({"id": file * 10_000 + n, "text": text(n)}) for n in range(10_000)]
        lines[9000] = "{bad"
        with pyarrow.output_stream(tmp_path / f"{file}.jsonl.zst") as out:
            out.write("\n".join(lines).encode())
    pipe = fl.JsonLines(tmp_path).shuffle(buffer_size=100).batch(256)
    got = batches(pipe, on_error="skip")
    assert got == batches(pipe, "caller", on_error="skip")
    ids = sorted(row["id"] for batch in got for row in batch)
    assert ids == [n for n in range(30_000) if n % 10_000 != 9000]
