"""Lanes get equal shares of files, and those of one process read them once."""

import gzip
import itertools
import json
import random
from collections import Counter

import pytest
import zstandard

import feedline as fl
from support.files import COMPRESSORS, json_lines, write
from support.loaders import flat, on_ranks, run_python, seated, through_json

EQUAL = [300] * 18
UNEQUAL = random.Random(0).choices(range(10, 250), k=48)


def corpus(folder, sizes, compressors=(bytes,), text="words " * 10):
    """Documents of one size, whose "id" counts up from 0."""
    numbers = itertools.count()
    for i, (size, compress) in enumerate(zip(sizes, itertools.cycle(compressors))):
        rows = ({"id": f"{n:05}", "text": text} for n in itertools.islice(numbers, size))
        write(folder / f"{i:02}.jsonl", compress(json_lines(rows)))
    return fl.JsonLines(folder)


def ids(rows):
    return [int(row["id"]) for row in rows]


def check_passes(numbers, count, passes=3):
    """After each corpus' worth, under 1% of the documents have come too seldom."""
    numbers, seen = iter(numbers), Counter()
    for done in range(1, passes + 1):
        seen.update(itertools.islice(numbers, count))
        assert sum(max(done - seen[n], 0) for n in range(count)) < count / 100, done


@pytest.mark.parametrize(
    ("sizes", "lanes"), [(EQUAL, 12), (UNEQUAL, 12), ([400] * 12, 48), ([4000, 900, 100], 7)]
)
@pytest.mark.parametrize(
    "compressors",
    [[bytes], [COMPRESSORS["zstd"]], [gzip.compress, bytes]],
    ids=["plain", "zstd", "mixed"],
)
def test_a_cycle_finishes_the_corpus_before_it_repeats_it(tmp_path, sizes, lanes, compressors):
    pipe = corpus(tmp_path, sizes, compressors).shuffle(buffer_size=20).cycle()
    with fl.DataLoader(pipe.sharding_filter(lanes=lanes).batch(100)) as loader:
        check_passes(itertools.chain.from_iterable(map(ids, loader)), sum(sizes))


@pytest.mark.parametrize(
    "compressors",
    [
        [zstandard.ZstdCompressor(write_content_size=False).compress],
        [COMPRESSORS["xz"], COMPRESSORS["bzip2"], bytes],
    ],
    ids=["zstd", "mixed"],
)
def test_small_files_that_do_not_state_their_size_get_equal_shares(tmp_path, compressors):
    pipe = corpus(tmp_path, UNEQUAL, compressors).shuffle(buffer_size=20).cycle()
    with fl.DataLoader(pipe.sharding_filter(lanes=12).batch(100)) as loader:
        check_passes(itertools.chain.from_iterable(map(ids, loader)), sum(UNEQUAL), passes=1)


def test_a_small_corpus_is_dealt_by_its_records_and_not_by_their_bytes(tmp_path):
    for file in range(18):
        write(tmp_path / f"{file:02}.jsonl", json_lines(range(1000 * file, 1000 * file + 1000)))
    pipe = fl.JsonLines(tmp_path).shuffle().cycle().sharding_filter(lanes=12)
    with fl.DataLoader(pipe.batch(120)) as loader:
        check_passes(itertools.chain.from_iterable(loader), 18_000, passes=2)


def test_a_large_corpus_is_dealt_by_its_unpacked_bytes(tmp_path):
    compressors = [gzip.compress, bytes, COMPRESSORS["zstd"]]
    pipe = corpus(tmp_path, UNEQUAL, compressors, "words " * 120).shuffle(buffer_size=20).cycle()
    with fl.DataLoader(pipe.sharding_filter(lanes=12).batch(100)) as loader:
        check_passes(itertools.chain.from_iterable(map(ids, loader)), sum(UNEQUAL), passes=1)


def test_a_file_that_is_gone_before_its_records_are_counted_cannot_be_skipped(tmp_path):
    pipe = corpus(tmp_path, EQUAL).sharding_filter(lanes=12)
    (tmp_path / "03.jsonl").unlink()
    with pytest.raises(fl.DataError, match=r"03\.jsonl"):
        list(fl.DataLoader(pipe, on_error="skip"))


def test_a_file_of_several_members_is_not_weighed_by_its_last(tmp_path):
    rng = random.Random(0)
    rows = [json_lines(rng.randbytes(1600).hex() for _ in range(600)) for _ in range(3)]
    for i, data in enumerate(rows):
        parts = [data[:960_900], data[960_900:]] if i == 0 else [data]
        write(tmp_path / str(i), b"".join(map(gzip.compress, parts)))
    pipe = fl.JsonLines(tmp_path).sharding_filter()
    for rank in range(2):
        assert len(list(seated(pipe, rank, 2, uneven="allow"))) == pytest.approx(900, abs=9)


def test_each_source_of_a_packed_mix_is_finished_before_it_repeats(tmp_path):
    def tokens(first):
        return lambda row: [first + int(row["id"])] * 2

    sources = [
        corpus(tmp_path / str(first), sizes).shuffle(buffer_size=20).cycle().map(tokens(first))
        for first, sizes in [(0, EQUAL), (10_000, UNEQUAL)]
    ]
    pipe = fl.mix(sources, [1, 1]).sharding_filter(lanes=12).pack(4).batch(120).collate()
    with fl.DataLoader(pipe, tensors="numpy") as loader:
        drawn = flat(b["tokens"][:, ::2].ravel().tolist() for b in itertools.islice(loader, 60))
    check_passes([n for n in drawn if n < 10_000], sum(EQUAL), passes=1)
    check_passes([n - 10_000 for n in drawn if n >= 10_000], sum(UNEQUAL), passes=1)


def test_a_lane_with_less_than_a_record_does_not_lose_its_source(tmp_path):
    few = corpus(tmp_path, [3, 3], text="x" * 50_000).cycle().map(lambda _: "few")
    pipe = fl.mix([few, fl.IterableWrapper(["many"]).cycle()], [1, 1]).sharding_filter(lanes=16)
    with fl.DataLoader(pipe) as loader:
        assert 0.4 < list(itertools.islice(loader, 640)).count("few") / 640 < 0.6


def test_an_iterable_and_the_stages_before_the_shard_point_run_once_for_all_lanes():
    calls = Counter()

    class Items:
        def __iter__(self):
            calls["iter"] += 1
            return iter(range(3000))

    def keep(item):
        calls["filter"] += 1
        return item % 5 != 0

    pipe = fl.IterableWrapper(Items()).filter(keep).sharding_filter(lanes=1024).batch(32)
    assert flat(fl.DataLoader(pipe)) == [n for n in range(3000) if n % 5 != 0]
    assert calls == {"iter": 1, "filter": 3000}


@pytest.mark.parametrize("sizes", [[1500], [1000, 500]], ids=["stride", "split"])
def test_lanes_that_drift_apart_give_the_same_samples_in_little_memory(tmp_path, sizes):
    source = corpus(tmp_path, sizes, [gzip.compress], text="x" * 20_000).sharding_filter(lanes=6)
    # Lane 1 keeps a fifth of its records, and so runs far ahead of the others.
    unwanted = set(ids(seated(source, 1, 6, uneven="allow")))
    unwanted -= set(sorted(unwanted)[::5])
    pipe = source.map(lambda row: int(row["id"])).filter(lambda n: n not in unwanted).batch(6)
    expected = list(fl.DataLoader(pipe))
    assert sorted(flat(expected)) == sorted(set(range(1500)) - unwanted)
    with fl.DataLoader(pipe, memory_limit=4 << 20) as loader:
        steps = iter(loader)
        assert list(itertools.islice(steps, 30)) == expected[:30]
        state = through_json(loader.state_dict())
        assert list(steps) == expected[30:]
        loader.load_state_dict(state)
        assert list(loader) == expected[30:]


def test_more_open_files_than_fit_the_budget_are_an_error_that_names_lanes(tmp_path):
    write(tmp_path / "0.jsonl.zst", COMPRESSORS["zstd"](json_lines(["x" * 2000] * 2000)))
    program = f"""
        import feedline as fl
        files = fl.JsonLines([{str(tmp_path)!r}] * 192).shuffle(buffer_size=200)
        list(fl.DataLoader(files.sharding_filter(lanes=48).header(1), memory_limit=64 << 20))
    """
    assert "Each lane has files open, so use fewer lanes" in run_python(program).stderr


def test_more_files_may_take_turns_than_the_process_has_descriptors(tmp_path):
    corpus(tmp_path, [2])
    program = f"""
        import resource
        import feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        files = fl.JsonLines([{str(tmp_path)!r}] * 2048).shuffle(buffer_size=1)
        loader = fl.DataLoader(files.sharding_filter(lanes=1024).batch(512), tensors="numpy")
        print(sum(map(len, loader)))
    """
    assert run_python(program).stdout == "4096\n"


@pytest.mark.parametrize("world_size", [1, 2])
def test_bad_records_of_a_split_file_are_counted_once(tmp_path, world_size):
    rows = json_lines({"id": n, "text": random.Random(n).randbytes(50).hex()} for n in range(900))
    write(tmp_path / "0", rows.replace(b'{"id": 7,', b"").replace(b'{"id": 8,', b""))
    write(tmp_path / "1", gzip.compress(rows)[:-20_000])
    pipe = fl.JsonLines(tmp_path)

    def run(service, lanes=6):
        batches = pipe.sharding_filter(lanes=lanes).batch(8)
        with fl.DataLoader(batches, reading_service=service, on_error="skip") as loader:
            return ids(flat(loader)), loader.stats().skipped

    numbers, skipped = zip(*on_ranks(world_size, run), strict=True)
    assert sorted(flat(numbers)) == sorted(run(None, lanes=1)[0])
    assert sum(skipped) == 3
    with pytest.raises(fl.DataError, match=r"line [89]\b"):
        list(fl.DataLoader(pipe.sharding_filter(lanes=6)))


def test_the_state_grows_by_a_few_numbers_for_each_lane(tmp_path):
    pipe = corpus(tmp_path, UNEQUAL).shuffle(buffer_size=20).cycle().sharding_filter(lanes=12)
    with fl.DataLoader(pipe.batch(100)) as loader:
        for _ in itertools.islice(loader, 70):
            assert len(loader.state_dict()["details"]) < 12 * 250


@pytest.mark.parametrize("lanes", [2, 5])
def test_an_epoch_of_version_1_keeps_its_deal_and_the_next_is_fair(tmp_path, lanes):
    pipe = corpus(tmp_path, [300, 20, 40]).sharding_filter(lanes=lanes)
    # Version 1 dealt whole files if there were enough, and else single records in turn.
    whole = [[*range(300), *range(320, 360)], range(300, 320)]
    shares = whole if lanes == 2 else [range(lane, 360, lanes) for lane in range(lanes)]
    expected = [n for n in flat(itertools.zip_longest(*shares)) if n is not None]
    positions = [[lane, 1, ["+", 1, None]] for lane in range(lanes)]
    with fl.DataLoader(pipe) as loader:
        state = loader.state_dict() | {"version": 1, "samples": lanes, "batches": lanes}
        loader.load_state_dict(state | {"details": json.dumps({"positions": positions})})
        begun = ids(itertools.islice(loader, 30))
        file, first = max(each for each in enumerate([0, 300, 320]) if each[1] <= begun[-1])
        origin = {"source": None, "file": f"{file:02}.jsonl", "record": begun[-1] - first}
        assert loader.origins() == [[origin]]
        loader.load_state_dict(through_json(loader.state_dict()))
        assert begun + ids(loader) == expected[lanes:]
        assert ids(loader) == ids(fl.DataLoader(pipe)) != expected


def test_explain_says_what_a_rank_reads(tmp_path):
    def last_line(pipe):
        return seated(pipe.sharding_filter(lanes=12).batch(2), 1, 4).explain().splitlines()[-1]

    files = corpus(tmp_path, EQUAL)
    assert last_line(files) == (
        "Of stage 0, JsonLines, this rank reads 6 of 18 files, 33% of the data."
    )
    assert "every rank reads everything" in last_line(files.enumerate())
    assert "up to 1, enumerate" in last_line(files.enumerate())
    assert "single file" in last_line(fl.JsonLines(tmp_path / "00.jsonl"))
