import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from support.files import public, write

ROWS = [{"name": "Zoë", "score": "1,5"}, {"name": "Al; Bo", "score": ""}]
CLEAN = 'name,score\nZoë,"1,5"\nAl; Bo,\n'


def read(folder, contents, **options):
    return list(fl.Csv(write(folder / "table.csv", contents), **options))


def test_the_public_spectrum():
    paths = sorted(public("csv").rglob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        (answer,) = public("csv").rglob(f"{path.stem}.json")
        assert list(fl.Csv(path)) == json.loads(answer.read_text()), path.name


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "name\tscore\r\nZoë\t1,5\r\nAl; Bo\t\r\n".encode("utf-16"),
        'name;score\nZoë;1,5\n"Al; Bo";\n',
        "name|score\nZoë|1,5\nAl; Bo|\n",
        'sep=;\nname;score\nZoë;1,5\n"Al; Bo";\n',
        'name,score,,\nZoë,"1,5",,\nAl; Bo,,,\n',
        'name, score\nZoë, "1,5"\nAl; Bo, \n',
        CLEAN + ",\n,\n",
        "Results of 2024\n" + CLEAN,
        "Results,\n,\n" + CLEAN,
        "Results, by name, in 2024\nExported today\n\n" + CLEAN,
        "# made by a tool,v2,beta\n" + CLEAN,
        "# made by a tool, v2\n" + CLEAN,
        "Results, March 2024\n\n" + CLEAN,
        'Results, 2024\nname;score\nZoë;1,5\n"Al; Bo";\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, contents):
    assert read(tmp_path, contents) == ROWS


@settings(max_examples=150, deadline=None)
@given(
    rows=st.lists(st.lists(st.text('a1 ,;\t"\r\né', max_size=5), min_size=3, max_size=3)),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_python_writes_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    rows = [*rows, ["last", "", ""]]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["x", "y", "z"], *rows])
    found = read(tmp_path_factory.getbasetemp(), text.getvalue())
    assert found == [dict(zip("xyz", row, strict=True)) for row in rows]


def test_rows_may_span_the_chunks_of_a_large_file(tmp_path):
    rows = [{"i": str(i), "text": 'a "b"\r\n' * (i % 50)} for i in range(4000)]
    rows[2000]["text"] *= 0
    rows[2001]["text"] *= 100_000
    text = io.StringIO()
    csv.writer(text).writerows([["i", "text"], *(row.values() for row in rows)])
    assert read(tmp_path, text.getvalue()) == rows


@pytest.mark.parametrize(("count", "lines"), [(1, 3), (40, 12), (200, 120), (2, 20_000)])
@pytest.mark.parametrize(("delimiter", "line"), [(",", "word\tNOUN"), (",", "x;"), ("\t", "a, b")])
def test_the_lines_of_a_quoted_field_are_not_taken_for_rows(
    tmp_path, delimiter, line, count, lines
):
    rows = [{"id": f"r{i}", "text": "\n".join([line] * lines)} for i in range(count)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    assert read(tmp_path, text.getvalue()) == rows


def test_a_single_column_keeps_its_header(tmp_path):
    assert read(tmp_path, 'Text\nhello\n"a, b"\nc; d\n') == [
        {"Text": text} for text in ["hello", "a, b", "c; d"]
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a,b;c\n1,2;3\n", 'pass delimiter=","'),
        ("tags\na;b\nc;d\n", "skip_lines"),
        ("name, score\nx, 2,\ny, 4,\nz, 5,\n", "skip_lines"),
        ("Sales, Q1\nname,score\nx,2\n", "skip_lines"),
        ("Price\n1,5\n2,5\n", "skip_lines"),
        ("Details,,Values\nname,city,amount\nAnn,Oslo,12\n", "skip_lines"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 .*3 fields, but the header has 2"),
        ("```csv\na,b\n1,2\n3,4\n```\n", r"line 5 .*header has 2 \(in `````\)"),
        ("a,b\n1,2\nx" + "é" * 40 + "\n", r"in `xé{29}\.\.\.`"),
        ('a,b\n"x\ny",2\n3\n', "line 4 .*1 fields"),
        ('a,b\n1,2\n3,"cut', "line 3 .*inside a quoted field"),
        ('a,b\n"x" y,2\n', "line 2 .*quoting=False"),
        (b"a,b\n\xe9,2\n", "line 2 .*encoding="),
        (b"PK\x03\x04 a workbook", "zip archive or a workbook"),
    ],
)
def test_doubt_and_damage_are_named(tmp_path, contents, message):
    with pytest.raises(fl.DataError, match=rf"table\.csv.*{message}"):
        read(tmp_path, contents)


def test_options_settle_doubt(tmp_path):
    assert read(tmp_path, "a,b;c\n1,2;3\n", delimiter=";") == [{"a,b": "1,2", "c": "3"}]
    assert read(tmp_path, "tags\na;b\nc;d\n", skip_lines=1) == [{"a": "c", "b": "d"}]
    assert read(tmp_path, "tags\na;b\n", skip_lines=0, delimiter=",") == [{"tags": "a;b"}]
    assert read(tmp_path, "a, b\n1, 2\n", delimiter=",") == [{"a": "1", " b": " 2"}]
    assert read(tmp_path, "1\t2\n", fieldnames=["a", "b"]) == [{"a": "1", "b": "2"}]
    assert read(tmp_path, 'a\tb\n"x" y\t2\n', quoting=False) == [{"a": '"x" y', "b": "2"}]
    assert read(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252") == ROWS


def test_each_file_has_its_own_header_and_may_be_empty(tmp_path):
    for name, contents in enumerate(["a,b\n1,2\n", "", "a,b\n", "b;a\n3;4\n"]):
        write(tmp_path / f"{name}.csv", contents)
    assert list(fl.Csv(tmp_path)) == [{"a": "1", "b": "2"}, {"a": "4", "b": "3"}]


@pytest.mark.parametrize("name", ["a.tsv", "a.TSV.gz"])
@pytest.mark.parametrize(
    "lines",
    [
        ["sentence", "well, then", "no"],
        ["sentence", "well, then", "yes, in 2020"],
        ["Tags", "a;b", "c;d"],
        ["Full name", "Doe,Jane", "Roe,Rick"],
        ["text", "a,b;c", "d,e;f"],
        ["text", "plain", "a|b", "c|d", "ends in,"],
        ["Yes, or no", "yes", "no"],
    ],
)
def test_a_tsv_of_one_column_may_hold_other_delimiters(tmp_path, name, lines):
    text = "\n".join(lines).encode()
    path = write(tmp_path / name, gzip.compress(text) if name.endswith("gz") else text)
    assert list(fl.Csv(path)) == [{lines[0]: line} for line in lines[1:]]


def test_a_table_with_commas_may_be_misnamed_as_tsv(tmp_path):
    for title in ("", "Results of 2024\n"):
        assert list(fl.Csv(write(tmp_path / "a.tsv", title + CLEAN))) == ROWS
    with pytest.raises(fl.DataError, match=r"could be one column.*delimiter="):
        list(fl.Csv(write(tmp_path / "a.tsv", "Last, first\nDoe, Jane\n")))


@pytest.mark.parametrize(
    "lines",
    [
        ["Tags", "a;b", "c;d"],
        ["Product tags", "a|b", "c|d"],
        ["Tags", "a", "b;c", "d;e", "f;g"],
        ["Tags", "", "a;b", "c;d"],
        ["Name", "Doe, Jane", "Roe, Rick"],
        ["My list", "", "name", "Ann"],
        ["Test results", "score", "1", "2"],
        ["```csv", "name", "Ann", "```"],
        ["1", "2", "3"],
    ],
)
def test_a_single_column_in_doubt_is_read_with_the_options_that_the_error_names(tmp_path, lines):
    with pytest.raises(fl.DataError, match=f"`{lines[0]}` could be the header.*skip_lines=0"):
        read(tmp_path, "\n".join(lines))
    found = read(tmp_path, "\n".join(lines), skip_lines=0, delimiter="\t")
    assert found == [{lines[0]: line} for line in lines[1:] if line]


def test_a_title_above_an_empty_cell_is_not_taken_for_the_name_of_a_single_column(tmp_path):
    with pytest.raises(fl.DataError, match="`My list` could be the header, or a title"):
        read(tmp_path, 'My list\n""\nname\nAnn\n')
    assert read(tmp_path, 'My score\n""\n1\n') == [{"My score": ""}, {"My score": "1"}]


def test_a_single_column_loses_no_comma(tmp_path):
    with pytest.raises(fl.DataError, match=r"line 3 .*If each line is one value"):
        read(tmp_path, "text\nhello\nwell,\nno\n")
    assert read(tmp_path, "a;\nb;c\n", fieldnames=["x"]) == [{"x": "a;"}, {"x": "b;c"}]


@pytest.mark.parametrize(
    ("contents", "remedy"),
    [
        ("a.jpg,3\nb.jpg,5\n", "fieldnames"),
        ("0,0,1\n1,0,0\n", "fieldnames"),
        ("1.0e+00,2.5e-01\n3.0e+00,4.0e+00\n", "fieldnames"),
        ("2019,Oslo\n2020,Bergen\n", "fieldnames"),
        ("a,a,b\nx,y,x\n1,2,3\n", "skip_lines=1"),
        (",,Values\nname,city,amount\nAnn,Oslo,12\n", "skip_lines=1"),
        ("People,\nname,city\nAnn,Oslo\n", "skip_lines=1"),
    ],
)
def test_a_first_row_that_may_be_no_header_is_not_taken_for_one(tmp_path, contents, remedy):
    with pytest.raises(fl.DataError, match=f"could be the header.*skip_lines=0.*{remedy}"):
        read(tmp_path, contents)
    assert len(read(tmp_path, contents, skip_lines=0)) == contents.count("\n") - 1


@pytest.mark.parametrize("header", ["land,2019,2020", "0,1,2", "id,400.5,401", "a,b,c"])
def test_years_and_series_are_names(tmp_path, header):
    found = read(tmp_path, f"{header}\n7,5.5,3\n")
    assert found == [dict(zip(header.split(","), ["7", "5.5", "3"], strict=True))]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",a,b", "Unnamed: 0,a,b"),
        ("a,,b,", "a,Unnamed: 1,b,Unnamed: 3"),
        ("a,", "a,Unnamed: 1"),
        ("a,a,a", "a,a.1,a.2"),
        ("a,a,a.1", "a,a.2,a.1"),
        ("a,a.1,a,a.1", "a,a.1,a.2,a.1.1"),
        (",Unnamed: 0,b", "Unnamed: 0.1,Unnamed: 0,b"),
    ],
)
def test_unnamed_and_repeated_columns_are_named_as_by_pandas(tmp_path, header, names):
    expected = {name: str(9 - i) for i, name in enumerate(names.split(","))}
    (row,) = read(tmp_path, f"{header}\n{','.join(expected.values())}\n")
    assert list(row.items()) == list(expected.items())


def test_a_late_value_in_a_nameless_last_column_is_kept(tmp_path):
    rows = read(tmp_path, "a,b,\n" + "1,2,\n" * 200 + "3,4,note\n")
    assert rows[-2:] == [{"a": "1", "b": "2"}, {"a": "3", "b": "4", "Unnamed: 2": "note"}]


def test_a_row_of_millions_of_fields_is_one_bad_sample(tmp_path):
    path = write(tmp_path / "a.csv", "a,b\n1,2\n3,4" + "," * 5_000_000 + "\n5,6\n")
    with pytest.raises(fl.DataError, match=r"a\.csv, line 3 .*fields.*max_record_bytes"):
        list(fl.Csv(path))
    assert [row["a"] for row in fl.DataLoader(fl.Csv(path), on_error="skip")] == ["1", "5"]
    assert len(list(fl.Csv(path, max_record_bytes=1 << 30))) == 3
    with pytest.raises(fl.DataError, match=r"line 1 .*fields.*max_record_bytes"):
        read(tmp_path, "a," * 5_000_000 + "\n1\n")


def test_a_heading_over_the_last_columns_is_a_doubt(tmp_path):
    contents = "Details,Values,,\nname,price,stock,note\nAl,1.5,3,x\nBo,2,4,y\n"
    with pytest.raises(fl.DataError, match=r"could be the header.*skip_lines=1"):
        read(tmp_path, contents)
    assert [row["price"] for row in read(tmp_path, contents, skip_lines=1)] == ["1.5", "2"]
