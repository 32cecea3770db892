"""What every stream of files has in common: order, sharding and resuming."""

import gzip
import itertools
import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.files import COMPRESSORS, example, json_lines, tar, tfrecords, write

SIZES = [3, 0, 1, 9, 2, 5, 4]


def parquet(numbers):
    out = pa.BufferOutputStream()
    pq.write_table(pa.table({"n": pa.array(numbers, pa.int64())}), out, row_group_size=2)
    return out.getvalue().to_pybytes()


def lines(numbers):
    return "".join(f"{n}\r\n\r\n" for n in numbers)


# The source, a file that holds some numbers, and the number in a sample.
FORMATS = {
    "text": (fl.TextLines, lines, int),
    "utf-16": (fl.TextLines, lambda ns: lines(ns).encode("utf-16"), int),
    "zstd": (fl.JsonLines, lambda ns: COMPRESSORS["zstd"](json_lines(ns)), int),
    "json": (fl.Json, lambda ns: gzip.compress(json.dumps(ns, indent=1).encode()), int),
    "csv": (fl.Csv, lambda ns: "n;m\n" + "".join(f'{n};"\n"\n' for n in ns), lambda r: int(r["n"])),
    "tfrecord": (fl.TFRecord, lambda ns: tfrecords(map(example, ns)), lambda r: int(r["n"][0])),
    "tar": (
        fl.WebDataset,
        lambda ns: gzip.compress(tar((f"{n}.{x}", b"%d" % n) for n in ns for x in ("cls", "b"))),
        lambda row: row["cls"],
    ),
    "parquet": (fl.Parquet, parquet, lambda row: row["n"]),
}


def write_files(folder, encode, sizes):
    numbers = itertools.count()
    for i, size in enumerate(sizes):
        write(folder / f"{i:02}", encode(list(itertools.islice(numbers, size))))
    return folder


def threads(count):
    return fl.InProcessReadingService(count)


def check_resuming(pipe, stops, key=lambda sample: sample, **options):
    """Returns the epoch, having checked that a state at each of `stops` gives the rest of it."""
    epoch, states = [], {}
    with fl.DataLoader(pipe, **options) as loader:
        for sample in loader:
            epoch.append(key(sample))
            if len(epoch) in stops:
                states[len(epoch)] = json.dumps(loader.state_dict())
    assert states
    for stop, state in states.items():
        with fl.DataLoader(pipe, reading_service=threads(stop % 3), **options) as loader:
            loader.load_state_dict(json.loads(state))
            assert [key(sample) for sample in loader] == epoch[stop:], stop
    return epoch


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_resumes_at_every_position(tmp_path, name):
    source, encode, key = FORMATS[name]
    pipe = source(write_files(tmp_path, encode, SIZES))
    everything = list(range(sum(SIZES)))
    assert check_resuming(pipe, everything, key) == everything
    shuffled = check_resuming(pipe.shuffle(buffer_size=2), everything, key)
    assert sorted(shuffled) == everything != shuffled


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS.values()], ids=["plain", *COMPRESSORS])
def test_damage_costs_the_same_records_wherever_reading_was_taken_up(tmp_path, compress):
    rng = random.Random(1)
    rows = [[i, rng.randbytes(100).hex()] for i in range(9000)]
    write(tmp_path / "0", compress(json_lines(rows[:6000]))[:-50_000])
    write(tmp_path / "1", compress(json_lines(rows[6000:]).replace(b"[7000,", b"{")))
    pipe = fl.JsonLines(tmp_path).shuffle(buffer_size=50)
    epoch = check_resuming(pipe, (1, 1999, 3001, 6002), lambda row: row[0], on_error="skip")
    assert sorted(n for n in epoch if n >= 6000) == [n for n in range(6000, 9000) if n != 7000]
    assert 3000 < len(epoch) < 8999


def test_the_order_is_the_same_on_any_number_of_threads_and_new_each_epoch(tmp_path):
    pipe = fl.JsonLines(write_files(tmp_path, json_lines, [3000, 10, 5000, 0, 2500, 70] * 2))
    runs = []
    for count in (0, 1, 4):
        with fl.DataLoader(pipe.shuffle(buffer_size=1), reading_service=threads(count)) as loader:
            runs.append([list(loader), list(loader)])
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][0] != runs[0][1]


@pytest.mark.parametrize("world_size", [2, 3, 8])
def test_ranks_share_whole_files_where_there_are_enough(tmp_path, world_size):
    pipe = fl.JsonLines(write_files(tmp_path, json_lines, [10] * 6)).shuffle().sharding_filter()
    deals = set()
    for epoch in range(4):
        shares = []
        for rank in range(world_size):
            service = fl.DistributedReadingService(rank=rank, world_size=world_size)
            with fl.DataLoader(pipe, reading_service=service, uneven="allow") as loader:
                loader.set_epoch(epoch)
                shares.append(list(loader))
        assert sorted(itertools.chain(*shares)) == list(range(60))
        if world_size <= 6:
            assert {len({n // 10 for n in share}) for share in shares} == {6 // world_size}
        deals.add(frozenset(shares[0]))
    assert len(deals) > 1


def test_each_record_draws_its_own_random_numbers_in_each_pass(tmp_path):
    pipe = fl.JsonLines(write_files(tmp_path, json_lines, [5, 5]))
    assert len(set(pipe.map(lambda _: fl.rng().random()).cycle(2))) == 20


def test_a_state_fits_a_copy_of_the_files_but_not_changed_ones(tmp_path):
    first = write_files(tmp_path / "first", json_lines, [2, 2])
    with fl.DataLoader(fl.JsonLines(first)) as loader:
        next(iter(loader))
        state = loader.state_dict()
    copy = shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copy)
    with fl.DataLoader(fl.JsonLines(copy)) as loader:
        loader.load_state_dict(state)
        assert list(loader) == [1, 2, 3]
    write(copy / "01", "2\n4\n")
    with fl.DataLoader(fl.JsonLines(copy)) as loader, pytest.raises(fl.StateError):
        loader.load_state_dict(state)


def test_a_file_that_changes_under_a_pipe_is_an_error(tmp_path):
    pipe = fl.JsonLines(write_files(tmp_path, json_lines, [2, 2]))
    write(tmp_path / "01", "2\n")
    with pytest.raises(fl.DataError, match=r"01, line 1 .*has changed"):
        list(pipe)
