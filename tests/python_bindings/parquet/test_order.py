"""Parquet's length, and how its row groups are shuffled and shared among ranks."""

import itertools
import json

import numpy as np
import pytest

import feedline as fl
from fixtures.cases import DATA, FOLDER
from support.files import write
from support.loaders import flat, on_ranks, seated, through_json
from support.parquet import numbers_of, parquet, write_numbers


def test_the_length_follows_through_the_pipe(tmp_path):
    pipe = fl.Parquet(write_numbers(tmp_path, [7, 0, 16], 3))
    for derived in (
        pipe,
        pipe.shuffle().sharding_filter().batch(4),
        pipe.header(5).concat(pipe).cycle(2).batch(5, drop_last=True),
        pipe.zip(fl.Range(9)),
    ):
        assert len(derived) == len(fl.DataLoader(derived)) == sum(1 for _ in derived)
    assert len(pipe) == 23


@pytest.mark.parametrize("uneven", ["balance", "mask", "drop", "allow"])
@pytest.mark.parametrize(("world_size", "lanes"), [(1, None), (2, None), (3, 5), (5, None)])
def test_a_loaders_length_is_its_number_of_steps_in_every_epoch(
    tmp_path, uneven, world_size, lanes
):
    rows = fl.Parquet(write_numbers(tmp_path, [31, 16], 6))
    pipe = rows.shuffle().sharding_filter(lanes=lanes).batch(4)

    def run(service):
        with fl.DataLoader(pipe, reading_service=service, uneven=uneven) as loader:
            for _ in range(3):
                assert len(loader) == sum(1 for _ in loader)

    on_ranks(world_size, run)


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    columns = {"topic": np.repeat(np.arange(20), 20_000)}
    return write(tmp_path_factory.mktemp("topics") / "a.parquet", parquet(columns, 2000))


@pytest.mark.parametrize(("world_size", "seed"), [(1, 0), (1, 1), (4, 2)])
def test_every_batch_of_a_file_sorted_by_topic_has_many_topics(topics, world_size, seed):
    pipe = fl.Parquet(topics).shuffle().sharding_filter().batch(256).collate()

    def run(service):
        with fl.DataLoader(pipe, reading_service=service, seed=seed, tensors="numpy") as loader:
            return [batch["topic"] for batch in loader]

    batches = flat(on_ranks(world_size, run))
    assert np.bincount(np.concatenate(batches)).tolist() == [20_000] * 20
    assert min(len(np.unique(batch)) for batch in batches) >= 8


def test_ranks_share_one_file_by_row_group_and_anew_in_each_epoch(tmp_path):
    pipe = fl.Parquet(write_numbers(tmp_path, [120], 10)).shuffle().sharding_filter()
    deals = set()
    for epoch in range(3):
        shares = []
        for rank in range(3):
            with seated(pipe, rank, 3, uneven="allow") as loader:
                loader.set_epoch(epoch)
                shares.append(numbers_of(loader))
        assert sorted(flat(shares)) == list(range(120))
        assert [len({n // 10 for n in share}) for share in shares] == [4] * 3
        deals.add(frozenset(shares[0]))
    assert len(deals) > 1


def test_a_state_resumes_on_another_number_of_ranks(tmp_path):
    rows = fl.Parquet(write_numbers(tmp_path, [150, 70], 7)).shuffle(buffer_size=8)

    def run(world_size, state=None, steps=None):
        def on_rank(service):
            pipe = rows.sharding_filter(lanes=6).batch(12 // world_size)
            with fl.DataLoader(pipe, reading_service=service) as loader:
                if state:
                    loader.load_state_dict(state)
                taken = list(map(numbers_of, itertools.islice(loader, steps)))
                return taken, through_json(loader.state_dict())

        taken, states = zip(*on_ranks(world_size, on_rank), strict=True)
        return [sorted(flat(step)) for step in zip(*taken, strict=True)], states[0]

    whole, _ = run(1)
    first, state = run(2, steps=7)
    assert first + run(3, state)[0] == whole


@pytest.mark.parametrize("case", ["JsonLines", "JsonLines shuffled", "JsonLines dealt"])
def test_a_state_of_version_1_goes_on_file_by_file_as_for_any_format(tmp_path, case):
    lines = map(json.loads, (FOLDER / "states-1.jsonl").read_text().splitlines())
    saved = next(line for line in lines if line["case"] == case)
    for path in DATA.glob("*.jsonl*"):
        write(tmp_path / f"{path.name[0]}.parquet", parquet({"n": list(fl.JsonLines(path))}, 2))
    pipe = fl.Parquet(tmp_path).map(lambda row: row["n"])
    pipe = pipe if case == "JsonLines" else pipe.shuffle(buffer_size=4)
    pipe = pipe.sharding_filter(lanes=2).batch(2) if case == "JsonLines dealt" else pipe
    with fl.DataLoader(pipe) as loader:
        own = loader.state_dict()
        loader.load_state_dict(saved["state"] | {"pipe": own["pipe"], "data": own["data"]})
        assert list(loader) == saved["rest"]


def test_ranks_that_do_not_communicate_need_no_policy_for_a_pipe_without_batches(tmp_path):
    pipe = fl.Parquet(write_numbers(tmp_path, [2, 6], 8)).sharding_filter()
    with pytest.warns(match="no batch stage"):
        shares = [numbers_of(seated(pipe, rank, 2)) for rank in range(2)]
    assert sorted(flat(shares)) == list(range(8))
