"""All that a loader holds counts against memory_limit."""

import dataclasses
import threading
import warnings
import weakref

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from support.loaders import SERVICES, Again, flat, on_ranks, run_python

MB = 2**20
SMALL, LARGE = 3000, 60


class Census:
    """Makes arrays that are small at first, and counts the large ones that are alive."""

    def __init__(self):
        self.alive = self.most = 0
        self.lock = threading.RLock()

    def __call__(self, index):
        array = np.full(MB if index >= SMALL else 2, index, "i2")
        if index >= SMALL:
            self._count(1)
            weakref.finalize(array, self._count, -1)
        return array

    def _count(self, change):
        with self.lock:
            self.alive += change
            self.most = max(self.most, self.alive)

    def __len__(self):
        return SMALL + LARGE

    __getitem__ = __call__


def stream():
    return fl.IterableWrapper(Again(range(SMALL + LARGE)))


def always(_):
    return True


GROWING = {
    "indexed map": lambda make: fl.Range(SMALL + LARGE).map(make).batch(2),
    "unbatched": lambda make: fl.Range(SMALL + LARGE).map(make).map(lambda array: [array]),
    "dataset": lambda make: fl.SequenceWrapper(make).repeat(1).batch(2),
    "map on a stream": lambda make: stream().map(make).batch(2),
    "map before a filter": lambda make: stream().map(make).filter(always).batch(2),
    "dataset before a filter": lambda make: fl.SequenceWrapper(make).filter(always).batch(2),
    "map of batches": lambda make: stream().batch(2).map(lambda batch: [*map(make, batch)]),
    "flatmap": lambda make: stream().flatmap(lambda index: [make(index)]).batch(2),
    "iterable": lambda make: fl.IterableWrapper(map(make, range(SMALL + LARGE))).batch(2),
    "iterable and filter": lambda make: (
        fl.IterableWrapper(map(make, range(SMALL + LARGE))).filter(always).batch(2)
    ),
}


@pytest.mark.parametrize("service", ["caller", "default", "threads"])
@pytest.mark.parametrize("case", GROWING)
def test_reading_ahead_gives_way_when_samples_grow(case, service):
    census = Census()
    pipe = GROWING[case](census)
    with fl.DataLoader(pipe, reading_service=SERVICES[service](), memory_limit=16 * MB) as loader:
        assert [array[0] for batch in loader for array in batch] == list(range(SMALL + LARGE))
    # The limit has room for 8. Each thread may be making one step more, and the loop holds one.
    assert census.most <= 8 + 2 * 4 + 2


def test_ranks_read_a_smaller_window_when_samples_grow():
    def rank(service):
        census = Census()
        pipe = fl.Range(SMALL + LARGE).sharding_filter().map(census).filter(always).batch(1)
        with fl.DataLoader(
            pipe, reading_service=service, memory_limit=12 * MB, uneven="drop"
        ) as loader:
            return sum(1 for _ in loader), census.most

    for steps, most in on_ranks(2, rank):
        assert steps == (SMALL + LARGE) // 2
        assert most <= 6 + 2 * 4 + 2


def grow(array):
    return np.repeat(array, MB if array[0] > SMALL else 1)


@pytest.mark.parametrize("service", ["default", "workers"])
@pytest.mark.parametrize("filters", [False, True])
def test_work_that_is_put_off_is_neither_repeated_nor_lost(service, filters):
    pipe = fl.IterableWrapper(np.array([i], "i2") for i in range(SMALL + LARGE))
    pipe = pipe.map(lambda array: array.__iadd__(1)).map(grow)
    pipe = (pipe.filter(always) if filters else pipe).batch(2)
    with fl.DataLoader(pipe, reading_service=SERVICES[service](), memory_limit=16 * MB) as loader:
        assert [array[0] - 1 for batch in loader for array in batch] == list(range(SMALL + LARGE))


def test_a_state_is_right_while_work_is_put_off():
    def loader():
        pipe = stream().map(Census()).filter(always).map(lambda array: int(array[0]))
        return fl.DataLoader(pipe.batch(7), memory_limit=32 * MB)

    first = loader()
    states = [first.state_dict() for _ in first]
    for step in range(len(states) - 12, len(states)):
        second = loader()
        second.load_state_dict(states[step])
        assert flat(second) == list(range(7 * step + 7, SMALL + LARGE))


@dataclasses.dataclass
class Clip:
    frames: np.ndarray


def large(count=1000):
    return fl.Range(count).filter(always).map(lambda _: bytes(100_000))


HOLDING = {
    r"Stage shuffle holds.*buffer_size": lambda: large().shuffle(),
    r"Stage shuffle, once in each of 8 lanes,": lambda: (
        large().sharding_filter(lanes=8).shuffle(buffer_size=50).batch(8)
    ),
    r"Stage shuffle holds 1\d": lambda: (
        large().map(lambda _: Image.new("RGB", (200, 200))).shuffle()
    ),
    r"Stage shuffle holds \d": lambda: large().map(lambda _: Clip(np.ones(20_000))).shuffle(),
    r"Stage shuffle holds.* so far": lambda: large().map(lambda _: np.ones(20_000)[:2]).shuffle(),
    r"Stage shuffle holds.* MiB": lambda: large().map(lambda _: torch.ones(30_000)[:2]).shuffle(),
    r"Stage batch_by.*fewer keys": lambda: large().batch_by(len, 10**6),
    r"Stage groupby.*buffer_size": lambda: large().groupby(len),
    r"Stage bucketbatch.*batch_num": lambda: large().bucketbatch(8),
    r"Stage max_token_bucketize.*buffer_size": lambda: large().max_token_bucketize(10**6),
    r"Stage pack.*buffer_size": lambda: large().pack(10**6, mode="best_fit"),
    r"Stage batch.*batch_size": lambda: large().batch(999).unbatch(),
    r"one step.*batch_size": lambda: large().filter(always).batch(999),
    r"Stage <lambda> has made.*batch_size": lambda: large().batch(999),
    r"lanes=1000000 ": lambda: large().sharding_filter(lanes=10**6),
}


@pytest.mark.parametrize("message", HOLDING)
def test_what_cannot_give_way_is_an_error_that_names_the_stage_and_the_option(message):
    loader = fl.DataLoader(HOLDING[message](), memory_limit=16 * MB)
    with pytest.raises(fl.Error, match=rf"memory_limit of 16.0 MiB.*{message}"):
        next(iter(loader))


@pytest.mark.parametrize("library", [np, torch])
def test_the_rows_of_a_dataset_do_not_count_as_all_of_it(library):
    pipe = fl.SequenceWrapper(library.ones((64, 20_000))).filter(always).shuffle(buffer_size=4)
    assert len(flat(fl.DataLoader(pipe.batch(2), memory_limit=4 * MB))) == 64


def test_lanes_that_share_an_iterable_take_short_turns():
    pipe = fl.IterableWrapper(bytes(MB) for _ in range(600)).sharding_filter(lanes=4)
    loader = fl.DataLoader(pipe.map(len).filter(always).batch(300), memory_limit=64 * MB)
    assert [len(batch) for batch in loader] == [300, 300]


def test_it_is_never_skipped():
    with pytest.raises(fl.Error, match="memory_limit"):
        list(fl.DataLoader(large().shuffle(), memory_limit=MB, on_error="skip", max_errors=None))


def test_the_default_refuses_before_the_process_runs_out(tmp_path):
    (tmp_path / "a.txt").write_text(("x" * 10_000 + "\n") * 2000)
    result = run_python(f"""
        import resource, feedline as fl
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        lines = fl.TextLines({str(tmp_path)!r}).cycle()
        for pipe in lines.sharding_filter(lanes=48).shuffle(), lines.sharding_filter(lanes=10**8):
            try:
                next(iter(fl.DataLoader(pipe.batch(48), tensors="numpy")))
            except fl.Error as error:
                print(error)
    """)
    assert "Stage shuffle, once in each of 48 lanes," in result.stdout, result.stderr
    assert "lanes=100000000" in result.stdout


def test_the_default_is_not_misled_by_an_array_that_all_samples_share():
    mask = np.zeros(100 * MB, "u1")
    pipe = fl.Range(9000).filter(always).map(lambda i: (i, mask)).shuffle()
    assert sorted(i for i, _ in fl.DataLoader(pipe)) == list(range(9000))
    assert len(next(iter(fl.DataLoader(fl.Range(9000).map(lambda _: mask).batch(9000))))) == 9000


@pytest.mark.parametrize("kind", ["indexed", "stream", "shuffled files", "workers"])
def test_a_cache_that_is_full_warns_and_changes_nothing(kind, tmp_path):
    for name in range(2):
        (tmp_path / f"{name}.txt").write_text("".join(f"{i}\n" for i in range(name, 200, 2)))
    source = fl.Range(200) if kind in ("indexed", "workers") else fl.TextLines(tmp_path)
    pipe = source.map(lambda i: np.full(25_000, int(i), "i4")).in_memory_cache()
    pipe = pipe.shuffle(buffer_size=2) if kind == "shuffled files" else pipe
    service = SERVICES["workers" if kind == "workers" else "default"]()
    with (
        fl.DataLoader(pipe, reading_service=service, memory_limit=8 * MB) as loader,
        warnings.catch_warnings(record=True) as said,
    ):
        warnings.simplefilter("always")
        for _ in range(2):
            assert sorted(array[0] for array in loader) == list(range(200))
    assert ["in_memory_cache has filled" in str(warning.message) for warning in said] == [True]


def test_a_small_limit_leaves_the_order_of_files_alone(tmp_path):
    for name in range(9):
        (tmp_path / f"{name}.txt").write_text("".join(f"{name} {i:99}\n" for i in range(3000)))
    pipe = fl.TextLines(tmp_path).shuffle(buffer_size=99).sharding_filter(lanes=3).batch(64)
    assert list(fl.DataLoader(pipe, memory_limit=MB / 4)) == list(fl.DataLoader(pipe))


def test_the_limit_is_stated_and_checked():
    assert "memory_limit 1.5 GiB" in fl.DataLoader(fl.Range(1), memory_limit=1.5 * 2**30).explain()
    with pytest.raises(ValueError, match="memory_limit"):
        fl.DataLoader(fl.Range(1), memory_limit=0)
    with pytest.raises(TypeError, match="memory_limit"):
        fl.DataLoader(fl.Range(1), memory_limit="4GB")
