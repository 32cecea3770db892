import json

import pytest

import feedline as fl


def test_an_array_in_a_field_of_a_remote_file_resumes_anywhere(server):
    items = [{"a": "]"}, [1], "text", 4, None]
    url = server.put("a.json", json.dumps({"a": [0], "data": items, "z": [1]}).encode())
    loader = fl.DataLoader(pipe := fl.Json(url, field="data"))
    states = [loader.state_dict() for _ in loader]
    assert len(states) == len(items)
    for taken, state in enumerate(states[:-1], 1):
        resumed = fl.DataLoader(pipe)
        resumed.load_state_dict(state)
        assert list(resumed) == items[taken:]


@pytest.mark.parametrize("source", [fl.TextLines, fl.JsonLines, fl.Csv])
def test_a_remote_file_is_not_indexed_and_the_error_says_why(server, source):
    url = server.put("a.txt", b"1\n")
    with pytest.raises(fl.DataError, match=r"a\.txt: indexed=True needs local files, since"):
        source(f"{url}?signature=secret", indexed=True)
    assert server.seen == []
