"""Json, and how it and JsonLines tell each other's files apart."""

import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from support.files import json_lines, write

ITEMS = [{"text": 'a "]}" \\', "tags": ["x", "y"]}, {"text": "é", "tags": []}, [1, [2]], "s", 2**70]
TEXTS = st.text('"\\[]{},: \né', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


def skipping(pipe):
    loader = fl.DataLoader(pipe, on_error="skip")
    return list(loader), loader.stats().skipped


@settings(max_examples=60, deadline=None, derandomize=True)
@given(items=st.lists(VALUES, max_size=4), other=VALUES, indent=st.sampled_from([None, 0, "\t"]))
def test_the_items_are_those_that_python_reads(tmp_path_factory, items, other, indent):
    path = tmp_path_factory.getbasetemp() / "drawn.json"
    assert list(fl.Json(write(path, json.dumps(items, indent=indent)))) == items
    nested = {"before": {"é": [0], "x": other}, "é": items, "after": other}
    assert list(fl.Json(write(path, json.dumps(nested, indent=indent)), "é")) == items


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_an_array_reads_alike_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(ITEMS, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert list(fl.Json(write(tmp_path / "a", gzip.compress(text.encode(encoding))))) == ITEMS


def test_neither_the_array_nor_what_is_passed_over_is_held(tmp_path):
    items = gzip.compress((b'"' + b"x" * 10_000 + b'",') * 1000) * 20
    parts = [b'{"other": [', b'0], "data": [', b"0]}"]
    path = write(tmp_path / "a.json.gz", items.join(map(gzip.compress, parts)))
    job = """if True:
        import re, sys, feedline as fl
        count = sum(1 for _ in fl.Json(sys.argv[1], "data"))
        print(count, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    count, peak_kb = map(int, subprocess.check_output([sys.executable, "-c", job, path]).split())
    assert count == 20_001
    assert peak_kb < 150_000


def test_a_bad_item_is_one_bad_sample(tmp_path):
    path = write(tmp_path / "a.json", f'[1, {{"a": oops}}, "{"x" * 600_000}", tru, [[2]], 3]')
    pipe = fl.Json(path, max_record_bytes=100, max_depth=1)
    with pytest.raises(fl.DataError, match=r"a\.json, item 2 .*invalid JSON"):
        list(pipe)
    assert skipping(pipe) == ([1, 3], 4)


def test_a_file_that_is_cut_anywhere_is_an_error_after_whole_items(tmp_path):
    items = [{"a": "]"}, 123, "text", [4]]
    text = json.dumps({"data": items, "end": [5]})
    for size in range(len(text)):
        found, skipped = skipping(fl.Json(write(tmp_path / "a.json", text[:size]), "data"))
        assert (found, skipped) == (items[: len(found)], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{} {"a": 1}]', r"item 2 .*expected a comma or the array's end, but found `\{"),
        ('[{}, "a": 1}]', "item 2 .*expected a comma"),
        ("[{},]", "a comma follows the array's last item"),
        ("[{},,1]", "item 2 .*expected a value"),
        ("[{}];", "expected the file's end"),
    ],
)
def test_broken_structure_ends_the_file_without_fragments(tmp_path, text, message):
    pipe = fl.Json(write(tmp_path / "a.json", text))
    with pytest.raises(fl.DataError, match=message):
        list(pipe)
    assert skipping(pipe) == ([{}], 1)


@pytest.mark.parametrize(
    ("text", "field", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n', None, "read it with JsonLines"),
        ('{"a": [1]}\n{"a": [2]}\n', "a", "read it with JsonLines"),
        ("[1]\n[2]\n", None, "read it with JsonLines"),
        ('"a"\n"b"\n', None, "read the file with JsonLines"),
        ('{"v": 1, "train": [], "test": []}', None, r"as field: \['train', 'test'\]"),
        ('{"v": 1, "train": []}', "data", r"no field 'data'.*\['train'\]"),
        ('{"data": {"a": [1]}}', "data", "'data' holds no array"),
        ('{"data": [1], "data": [2]}', "data", "'data' twice"),
        ("[1]", "data", "leave out field"),
    ],
)
def test_json_of_another_form_says_how_to_read_it_and_is_never_skipped(
    tmp_path, text, field, message
):
    with pytest.raises(fl.DataError, match=message):
        skipping(fl.Json(write(tmp_path / "a.json", text), field))


ROWS = [{"id": n, "tags": ["a", "b"]} for n in range(3)]
DOCUMENTS = [
    ("a.json", json.dumps(ROWS)),
    ("a.json", json.dumps([1, 2]) + "\n\n"),
    ("a.jsonl", json.dumps(ROWS)),
    ("a", "\ufeff" + json.dumps(ROWS) + "\r\n"),
    ("a.json", json.dumps(ROWS * 100)),
    ("a.jsonl", json.dumps(ROWS, indent=2)),
    ("a.jsonl", json.dumps(ROWS, indent=2).replace("\n", "\r")[:-30]),
    ("a.jsonl", "// exported\n" + json.dumps(["a", "b"], indent=0)),
    ("a.jsonl", "[" + "\n,\n".join(map(json.dumps, ROWS)) + "]"),
    ("a.jsonl", "[" + ",\n".join(map(json.dumps, ROWS)) + "\n]"),
    ("a.jsonl", json.dumps({"data": ROWS}, indent=2)),
    ("a.jsonl", "\n".join(json.dumps(row, indent=1) for row in ROWS)),
]


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(("name", "text"), DOCUMENTS, ids=range(len(DOCUMENTS)))
def test_json_lines_yields_nothing_of_a_document_and_names_json(tmp_path, name, text, indexed):
    def first_sample():
        pipe = fl.JsonLines(write(tmp_path / name, text), max_record_bytes=1000, indexed=indexed)
        return next(iter(fl.DataLoader(pipe, on_error="skip")))

    with pytest.raises(fl.DataError, match=r"line 1\b.*with Json\b"):
        first_sample()


def test_json_lines_knows_an_array_whose_first_item_is_very_long(tmp_path):
    path = write(tmp_path / "a.json", '[{"text": "' + "x" * 600_000 + '"},\n{"text": "y"}\n]')
    with pytest.raises(fl.DataError, match=r"line 1\b.*with Json\b"):
        skipping(fl.JsonLines(path))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "values"), [("a.json", [ROWS, [], ROWS]), ("a.jsonl", [[1, 2]])])
def test_lines_that_are_arrays_stay_json_lines(tmp_path, name, values):
    assert list(fl.JsonLines(write(tmp_path / name, json_lines(values)))) == values


def test_a_jsonl_file_of_one_array_of_objects_is_one_sample_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="only one line.*read it with Json"):
        assert list(fl.JsonLines(write(tmp_path / "a.jsonl", json_lines([ROWS])))) == [ROWS]


@pytest.mark.parametrize("cut", ["{", '{"id":', '{"id": 1', '{"id": "a', '{"tags": ["a",', "[1,"])
def test_a_damaged_first_line_is_one_bad_sample(tmp_path, cut):
    path = write(tmp_path / "a.jsonl", f"{cut}\n".encode() + json_lines(ROWS))
    assert skipping(fl.JsonLines(path)) == (ROWS, 1)


def test_bad_arguments_are_refused_when_the_pipe_is_built(tmp_path):
    path = write(tmp_path / "a.json", "[]")
    with pytest.raises(TypeError, match="field"):
        fl.Json(path, ["data"])
    for options in [{"encoding": "elvish"}, {"max_depth": 0}, {"max_record_bytes": 0}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            fl.Json(path, **options)
