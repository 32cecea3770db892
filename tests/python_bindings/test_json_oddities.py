"""Halves of surrogate pairs, very long integers, and lines of very many values."""

import json
import os
import random
import subprocess
import sys

import pytest

import feedline as fl
from support.files import json_lines, write

HALVES = ["cut \ud83d", "\ude00 rest", "\udcc3\udca9", "\ud83d\ud83d😀", "\0\udfff\0#1"]


def test_any_mix_of_escapes_reads_as_in_python(tmp_path):
    rng = random.Random(0)
    parts = [r"\ud83d", r"\uDE00", r"\udc80", r"\u0000", r"\\", r"\"", "ud83d", "#1", "é", r"\n"]

    def text():
        return "".join(rng.choices(parts, k=rng.randrange(5)))

    lines = [f'{{"{text()}": ["{text()}", {rng.choice(["1", "Infinity"])}]}}' for _ in range(3000)]
    path = write(tmp_path / "a.jsonl", "\n".join(lines))
    assert list(fl.JsonLines(path)) == [json.loads(line) for line in lines]


@pytest.mark.parametrize("workers", [0, 1])
def test_half_a_pair_survives_functions_collation_and_workers(tmp_path, workers):
    key = "k\ud800"
    path = write(tmp_path / "a.jsonl", json_lines([{key: text, "n": 1} for text in HALVES]))
    pipe = fl.JsonLines(path, columns=[key]).map(lambda text: text + "!", key).batch(5).collate()
    service = fl.MultiProcessingReadingService(workers) if workers else None
    with fl.DataLoader(pipe, reading_service=service) as loader:
        assert list(loader) == [{key: [text + "!" for text in HALVES]}]


def test_half_a_pair_is_escaped_in_a_message(tmp_path):
    with pytest.raises(fl.DataError, match=r"no field 'k\\ud800'"):
        list(fl.JsonLines(write(tmp_path / "a.jsonl", "{}"), columns=["k\ud800"]))


def test_a_file_name_with_the_bytes_of_half_a_pair_keeps_them(tmp_path):
    path = write(tmp_path / os.fsdecode(b"\xed\xa0\xbd\xff.txt"), "")
    assert list(fl.FileLister(tmp_path).map(str)) == [str(path)]


def test_a_list_with_halves_of_pairs_keeps_its_saved_fingerprint():
    items = [*HALVES, "it's\t\\\udce9é\x7f", "'\"\ud800"]
    assert (
        fl.DataLoader(fl.IterableWrapper(items)).state_dict()["data"]
        == "7 items (10474103595f3964)"
    )


def test_an_integer_that_python_would_refuse_is_a_bad_sample(tmp_path):
    pipe = fl.JsonLines(write(tmp_path / "a.jsonl", f"-{'9' * 4300}\n[{'9' * 4301}]\n3\n"))
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 2 .*4301 digits"):
        list(pipe)
    assert list(fl.DataLoader(pipe, on_error="skip")) == [1 - 10**4300, 3]


def test_a_line_of_empty_objects_is_refused_before_its_memory_is_taken(tmp_path):
    path = write(tmp_path / "a.jsonl", b"1\n[" + b"{}," * 40_000_000 + b"{}]\n3\n")
    job = """if True:
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        print(list(fl.DataLoader(fl.JsonLines(sys.argv[1]), on_error="skip", tensors="numpy")))"""
    done = subprocess.run([sys.executable, "-c", job, path], capture_output=True, text=True)
    path.unlink()
    assert done.stdout == "[1, 3]\n", done.stderr
    assert "a.jsonl, line 2" in done.stderr
    assert "raise max_record_bytes" in done.stderr


def test_the_limit_bounds_the_parsed_size_but_admits_tokens_and_text(tmp_path):
    def lengths(value, limit):
        path = write(tmp_path / "a.jsonl", json.dumps(value, separators=(",", ":")))
        return [len(row) for row in fl.JsonLines(path, max_record_bytes=limit)]

    assert lengths([1] * 3_000_000, 8 << 20) == [3_000_000]
    assert lengths('{},"' * 1_500_000, 8 << 20) == [6_000_000]
    with pytest.raises(fl.DataError, match=r"line 1 .*raise max_record_bytes to 48000048"):
        lengths([[]] * 1_500_001, 8 << 20)
    assert lengths([[]] * 1_500_001, 48_000_048) == [1_500_001]
