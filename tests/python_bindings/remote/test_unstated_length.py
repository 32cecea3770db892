"""A reply that ends only when the server hangs up cannot be told from one that was cut."""

import gzip

import pytest

import feedline as fl
from support.files import tar
from support.web_server import Fault


def test_a_server_that_states_no_length_gets_one_warning(server):
    server.features = {"head", "hang-up"}
    for i in range(3):
        server.put(f"{i}.txt", b"a\nb\n")
    loader = fl.DataLoader(fl.TextLines(server.url + "/{0..2}.txt?token=secret"))
    with pytest.warns(UserWarning, match=r"\d\.txt: .*length.*Content-Length.*compress") as said:
        assert [*loader, *loader] == ["a", "b"] * 6
    assert len(said) == 1
    assert "secret" not in str(said[0].message)


@pytest.mark.parametrize(
    ("features", "source", "data"),
    [
        ({"length"}, fl.TextLines, b"a line\n"),
        (set(), fl.TextLines, b"a line\n"),
        ({"hang-up"}, fl.TextLines, gzip.compress(b"a line\n")),
        ({"hang-up"}, fl.WebDataset, tar([("a.txt", b"text")])),
    ],
    ids=["length", "chunks", "gzip", "tar"],
)
def test_there_is_no_warning_where_a_cut_would_show(
    server, monkeypatch, recwarn, features, source, data
):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "0")
    server.features = {"head", *features}
    pipe = source(server.put("file", data))
    assert len(list(pipe)) == 1
    assert not recwarn
    server.faults.append(Fault(cut_after=len(data) // 16 + 3))
    with pytest.raises(fl.DataError):
        list(pipe)
