"""What Parquet asks of a server."""

import itertools
import random
import threading

import pyarrow as pa
import pytest

import feedline as fl
from support.loaders import SERVICES, flat, on_ranks
from support.parquet import numbers_of, parquet
from support.web_server import Fault


def blobs(rows, size, names=("blob",)):
    rng = random.Random(0)
    return {"n": range(rows)} | {name: [rng.randbytes(size) for _ in range(rows)] for name in names}


def test_footers_are_fetched_together_and_only_once(server):
    urls = [server.put(f"{n}.parquet", parquet({"n": [n] * 3})) for n in range(12)]
    together = threading.Barrier(len(urls))
    server.faults.extend(Fault(then=lambda: together.wait(20)) for _ in urls)
    assert len(fl.Parquet(urls)) == 36
    assert len(server.gets()) == 12
    assert not together.broken

    server.seen.clear()
    with fl.DataLoader(fl.Parquet(urls).map(dict), reading_service=SERVICES["workers"]()) as loader:
        assert sorted(numbers_of(loader)) == sorted([*range(12)] * 3)
    assert [seen.headers["range"].partition("-")[0] for seen in server.gets()] == ["bytes=4"] * 12


@pytest.mark.parametrize("features", [{"etag"}, set()], ids=["with a version", "without"])
def test_a_file_that_was_replaced_gets_a_new_footer(server, features):
    server.features = {"head", "ranges", "length", *features}
    for name in "ab":
        assert list(fl.Parquet(server.put("a.parquet", parquet({name: [1]})))) == [{name: 1}]


def test_a_footer_that_cannot_be_fetched_is_not_taken_for_damage(server):
    url = server.put("a.parquet", parquet({"n": [1]}))
    server.faults.append(Fault(403))
    with pytest.raises(fl.DataError, match=r"a\.parquet.*HTTP 403"):
        fl.Parquet(url)
    assert len(fl.Parquet(url)) == 1


def test_ranks_download_one_file_once_with_a_request_for_each_row_group(server):
    data = parquet(blobs(1200, 300, "abcdefgh"), 30)
    pipe = fl.Parquet(server.put("a.parquet", data)).shuffle().sharding_filter().batch(10)
    server.seen.clear()

    def run(service):
        with fl.DataLoader(pipe, reading_service=service) as loader:
            return numbers_of(flat(loader))

    assert sorted(flat(on_ranks(4, run))) == list(range(1200))
    assert len(server.gets()) == 40
    assert server.bytes_sent() < len(data)


def test_row_groups_that_take_turns_are_fetched_together(server):
    pipe = fl.Parquet(server.put("a.parquet", parquet({"n": range(80)}, 10))).shuffle()
    together = threading.Barrier(4)
    server.faults.extend(Fault(then=lambda: together.wait(20)) for _ in range(4))
    with fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(1)) as loader:
        assert sorted(numbers_of(loader)) == list(range(80))
    assert not together.broken


def test_only_the_chosen_columns_are_downloaded_and_large_ones_in_pieces(server):
    table = pa.table(blobs(5000, 1000, "abc"))
    data = parquet(table)
    pipe = fl.Parquet(server.put("a.parquet", data), ["c", "n", "a"])
    server.seen.clear()
    server.faults.append(Fault(cut_after=1000))
    assert list(pipe) == table.select(["c", "n", "a"]).to_pylist()
    assert server.bytes_sent() < len(data) * 0.7
    assert max(seen.bytes_sent for seen in server.seen) <= 4 << 20


def test_rows_of_later_row_groups_have_their_own_origins_also_after_a_resume(server):
    url = server.put("a.parquet", parquet({"n": range(400)}, 50))
    pipe = fl.Parquet(url).shuffle(buffer_size=30).batch(10)
    seen = []
    with fl.DataLoader(pipe) as first, fl.DataLoader(pipe) as second:
        for loader, steps in [(first, 17), (second, None)]:
            if loader is second:
                second.load_state_dict(first.state_dict())
            for batch in itertools.islice(loader, steps):
                assert [origin["record"] for [origin] in loader.origins()] == numbers_of(batch)
                seen += numbers_of(batch)
    assert sorted(seen) == list(range(400))
