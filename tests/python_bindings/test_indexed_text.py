"""TextLines, JsonLines and Csv with indexed=True."""

import csv
import io
import json
import os
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import feedline as fl
from support.files import COMPRESSORS, json_lines, write

TEXT = "première\n\n \t\nsecond line \n三 🙂\n"
TABLE = 'Results of 2024\nname,note\nZoë,"two\nlines, ""quoted"""\n\nAl,\nBo,é\n,\n,\n'


@pytest.fixture
def indexes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/feedline/indexes"


def outcome(pipe, caplog):
    """The good samples, and the message for each bad one."""
    caplog.clear()
    samples = list(fl.DataLoader(pipe, on_error="skip"))
    return samples, [record.getMessage() for record in caplog.records]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    ("source", "text", "options", "length"),
    [
        (fl.TextLines, TEXT + "\ufeffjoined", {}, 4),
        (fl.TextLines, TEXT, {"keep_blank_lines": True}, 5),
        (fl.JsonLines, '{"a": "é", "b": 1}\n\n{"a": [2]}', {"columns": ["a"]}, 2),
        (fl.Csv, TABLE, {}, 3),
        (fl.Csv, "1; é\n3; 4\n", {"fieldnames": ["a", "b"], "dtypes": {"a": int}}, 2),
        (fl.Csv, 'a; b\nx; "y; z"\n', {}, 1),
    ],
)
def test_the_samples_are_the_streams(tmp_path, source, text, options, length, encoding, ending):
    path = write(tmp_path / "a", text.replace("\n", ending).encode(encoding))
    expected = list(source(path, **options))
    for _ in ("built", "saved"):
        pipe = source(path, **options, indexed=True)
        assert len(pipe) == length
        assert [pipe[i] for i in reversed(range(length))] == expected[::-1]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "€é"),
        ("shift_jis", "表\\"),
        ("gb18030", "🙂中"),
        ("iso2022_jp", "日本"),
        ("cp1255", "שלום"),
    ],
)
def test_a_declared_encoding_is_indexed(tmp_path, encoding, word):
    lines = [word * (n * n % 9000 + 1) for n in range(0, 200, 7)]
    path = write(tmp_path / "a", "\r\n".join(lines).encode(encoding))
    assert list(fl.TextLines(path, encoding=encoding, indexed=True)) == lines


def test_an_encoding_whose_lines_depend_on_earlier_ones_is_refused(tmp_path):
    path = write(tmp_path / "a", b"\x1b$BF|\nK\\\x1b(B\n")
    assert list(fl.TextLines(path, encoding="iso2022_jp")) == ["日", "本"]
    with pytest.raises(fl.DataError, match=r"a, line 2: .*cannot be indexed; convert it to UTF-8"):
        fl.TextLines(path, encoding="iso2022_jp", indexed=True)


@pytest.mark.filterwarnings("ignore:.*An epoch will fail")
@pytest.mark.parametrize(
    ("source", "contents", "options", "lines"),
    [
        (fl.JsonLines, "1\n\n{oops\n" + "2\n" * 40 + "\r\n[\n3", {}, [3, 45]),
        (fl.TextLines, b"a\n\ncaf\xe9\n" + b"x" * 99 + b"\nb", {"max_record_bytes": 9}, [3, 4]),
        (fl.TextLines, b"a\nb\n\x81\nc\n", {"encoding": "cp1252"}, [3]),
        (fl.Csv, 'a,b\n1,"x\ny"\n2\nthree,z\n4,"open\n5,w\n', {"dtypes": {"a": int}}, [4, 5, 6]),
    ],
)
def test_the_errors_are_the_streams(tmp_path, caplog, source, contents, options, lines):
    path = write(tmp_path / "a", contents)
    samples, errors = outcome(source(path, **options, indexed=True), caplog)
    assert [int(re.search(r"/a, line (\d+)", error)[1]) for error in errors] == lines
    assert (samples, errors) == outcome(source(path, **options), caplog)


def test_a_later_stages_error_names_the_line(tmp_path):
    pipe = fl.TextLines(write(tmp_path / "a.txt", "1\n\n\nx\n"), indexed=True).shuffle().map(int)
    with pytest.raises(ValueError, match=r"a\.txt, line 4"):
        list(pipe)


def test_damage_is_announced_when_the_pipe_is_built(tmp_path):
    write(tmp_path / "1.csv", "a.jpg,3\nb.jpg,5\n")
    with pytest.raises(fl.DataError, match=r"1\.csv, line 1: .*could be the header"):
        fl.Csv(tmp_path, indexed=True)
    write(tmp_path / "2.csv", "name,n\nc.jpg,7\n")
    with pytest.warns(UserWarning, match=r"1\.csv, line 1: .*An epoch will fail"):
        assert len(fl.Csv(tmp_path, indexed=True)) == 2


def test_a_file_of_several_pieces_with_quoted_lines(tmp_path):
    rng = random.Random(0)
    notes = ["".join(rng.choices(["word " * 40, "\n", ",", '"'], k=40)) for _ in range(50)]
    rows = [{"id": str(n), "note": rng.choice(notes)} for n in range(9000)]
    writer = csv.DictWriter(out := io.StringIO(), ["id", "note"])
    writer.writeheader()
    writer.writerows(rows)
    path = write(tmp_path / "a.csv", out.getvalue() + "short\r\n")
    assert path.stat().st_size > 2 * (8 << 20)
    pipe = fl.Csv(path, indexed=True)
    assert list(pipe.header(9000)) == rows
    last_line = out.getvalue().count("\n") + 1
    with pytest.raises(fl.DataError, match=f"line {last_line} "):
        pipe[9000]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_shuffle_is_full_and_resumes(tmp_path, workers):
    for part, numbers in enumerate([range(700), [], range(700, 1000)]):
        write(tmp_path / f"{part}.jsonl", json_lines(numbers))
    pipe = fl.JsonLines(tmp_path, indexed=True).shuffle(buffer_size=2).batch(100)
    service = fl.MultiProcessingReadingService(workers) if workers else None
    with fl.DataLoader(pipe.map(sorted), reading_service=service) as loader:
        assert len(loader) == 10
        steps = iter(loader)
        first = next(steps)
        state = json.dumps(loader.state_dict())
        rest = list(steps)
    assert len({n // 100 for n in first}) == 10
    assert sorted(n for batch in [first, *rest] for n in batch) == list(range(1000))
    resumed = fl.DataLoader(pipe.map(sorted))
    resumed.load_state_dict(json.loads(state))
    assert list(resumed) == rest


def test_the_index_is_small_and_saved_once_for_each_way_of_reading(tmp_path, indexes):
    rng = random.Random(0)
    lines = ("x" * rng.randrange(1, 300) + "\n" * rng.randint(1, 3) for _ in range(5000))
    path = write(tmp_path / "a.txt", "".join(lines))
    assert len(fl.TextLines(path, indexed=True)) == 5000
    (index,) = indexes.iterdir()
    before = index.stat()
    assert before.st_size < 5 * 5000
    assert len(fl.TextLines(path, keep_blank_lines=True, indexed=True)) > 9000
    assert len(fl.TextLines(path, indexed=True)) == 5000
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    index.write_bytes(index.read_bytes()[::-1])
    assert list(fl.TextLines(path, indexed=True)) == path.read_text().split()


def test_a_saved_index_does_not_hide_a_missing_column(tmp_path):
    path = write(tmp_path / "a.csv", "a,b\n1,2\n")
    assert fl.Csv(path, dtypes={"a": int}, indexed=True)[0] == {"a": 1, "b": "2"}
    with pytest.raises(fl.DataError, match=r"a\.csv.*the column 'c'"):
        fl.Csv(path, dtypes={"c": int}, indexed=True)


def test_an_edit_that_keeps_size_and_date_gets_a_new_index_and_fails_a_state(tmp_path):
    edge = "0\n" * 200
    path = write(tmp_path / "a.txt", f"{edge}1\n22\n{edge}")
    state = fl.DataLoader(fl.TextLines(path, indexed=True)).state_dict()
    date = path.stat().st_mtime_ns
    os.utime(write(path, f"{edge}11\n2\n{edge}"), ns=(date, date))
    pipe = fl.TextLines(path, indexed=True)
    assert [pipe[200], pipe[201]] == ["11", "2"]
    with pytest.raises(fl.StateError):
        fl.DataLoader(pipe).load_state_dict(state)


@pytest.mark.parametrize("already_open", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda path: write(path, "1\n2\n3\n"),
        lambda path: write(path, ""),
        lambda path: os.utime(write(path, "3\n4\n"), (1, 1)),
        lambda path: write(path.with_suffix(".new"), "33\n4\n").replace(path),
        lambda path: path.unlink(),
    ],
    ids=["longer", "cut", "rewritten", "replaced", "removed"],
)
def test_a_file_that_changes_under_a_pipe_is_an_error(tmp_path, change, already_open):
    pipe = fl.JsonLines(write(tmp_path / "a.jsonl", "1\n2\n"), indexed=True)
    if already_open:
        assert pipe[0] == 1
    change(tmp_path / "a.jsonl")
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 2 .*(has changed|No such file)"):
        pipe[1]


def test_a_file_that_is_cut_while_it_is_open_is_an_error(tmp_path):
    path = write(tmp_path / "a.jsonl", json_lines(range(9999)))
    pipe = fl.JsonLines(path, indexed=True)
    assert pipe[0] == 0
    assert str(path) not in Path("/proc/self/maps").read_text()  # It would count as resident.
    os.truncate(path, 0)
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 9999 .*has changed"):
        pipe[-1]


def test_more_files_than_descriptors(tmp_path):
    for n in range(150):
        write(tmp_path / f"{n}.jsonl", json_lines([n, -n]))
    job = f"""if True:
        import resource, sys, feedline as fl
        resource.setrlimit({resource.RLIMIT_NOFILE}, (100, 100))
        pipe = fl.JsonLines(sys.argv[1], indexed=True).shuffle()
        print(len(set(fl.DataLoader(pipe, tensors="numpy"))))"""
    done = subprocess.run([sys.executable, "-c", job, tmp_path], capture_output=True, text=True)
    assert done.stdout == "299\n", done.stderr


@pytest.mark.parametrize("source", [fl.TextLines, fl.JsonLines, fl.Csv])
def test_compressed_files_are_refused_with_the_reason(tmp_path, source):
    for compress in COMPRESSORS.values():
        with pytest.raises(
            fl.DataError, match=r"a\.txt: the file is compressed.*leave out indexed"
        ):
            source(write(tmp_path / "a.txt", compress(b"1\n")), indexed=True)
