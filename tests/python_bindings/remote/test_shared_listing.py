"""Ranks share one listing."""

import collections
import itertools

import pytest
from torch.distributed import HashStore

import feedline as fl
from feedline._storage import listing


def test_a_job_looks_up_each_file_once_and_any_rank_may_build_a_source_alone(server):
    for name in ["0.txt", "1.txt", "2.txt", "alone.txt"]:
        server.put(name, b"x\n")
    url = server.url

    def read():
        import torch.distributed as dist

        if dist.get_rank() == 1:
            fl.TextLines(f"{url}/alone.txt")
        dist.barrier()  # Rank 1 may have changed the file, so its listing is of no use now.
        if dist.get_rank() == 0:
            fl.TextLines(f"{url}/alone.txt")
        with pytest.raises(ValueError, match="no file"):
            fl.TextLines(f"{url}/missing.txt")
        return list(fl.DataLoader(fl.TextLines(f"{url}/{{0..2}}.txt").sharding_filter()))

    assert list(itertools.chain(*fl.launch(read, 2))) == ["x"] * 3
    heads = collections.Counter(seen.path for seen in server.seen if seen.method == "HEAD")
    assert heads == {"/0.txt": 1, "/1.txt": 1, "/2.txt": 1, "/alone.txt": 2, "/missing.txt": 2}


@pytest.fixture
def asks(server, monkeypatch):
    """A function that builds a source as a rank, and returns whether that asked the server."""
    store = HashStore()
    monkeypatch.setattr(listing, "_store", lambda: store)
    slots = collections.defaultdict(lambda: collections.defaultdict(itertools.count))
    url = server.put("a.txt", b"x\n")

    def asks(rank):
        monkeypatch.setattr(listing, "_slots", slots[rank])
        server.seen.clear()
        assert list(fl.TextLines(url)) == ["x"]
        return any(seen.method == "HEAD" for seen in server.seen)

    return asks


def test_building_a_source_again_lists_again(asks, monkeypatch):
    monkeypatch.setattr(listing, "_PIECE_BYTES", 10)
    assert [asks(rank) for rank in [0, 1, 1, 0, 0]] == [True, False, True, False, True]


def test_an_old_listing_is_not_used(asks, monkeypatch):
    assert asks(0)
    monkeypatch.setattr(listing, "_FRESH_SECONDS", 0)
    assert asks(1)


def test_a_rank_that_never_finishes_is_not_waited_for(asks, monkeypatch):
    monkeypatch.setattr(listing._Slot, "fill", lambda self, answers: None)
    monkeypatch.setattr(listing, "_PATIENT_SECONDS", 0.1)
    assert [asks(0), asks(1)] == [True, True]
