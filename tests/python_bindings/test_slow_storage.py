"""Waits for slow storage overlap. A preloaded library delays file calls, and counts them."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.files import tar, write
from support.slow_disk import SOURCES, epoch
from support.token_files import write_megatron
from support.web_server import WebServer

TESTS = Path(__file__).parents[1]
SLOW_DISK = Path(os.environ.get("FEEDLINE_BUILD", "build/dev"), "tests/libslow_disk.so").resolve()
#: More waits at once than the loader has threads or workers.
MANY = 8


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("slow")
    names = [f"{n % 24}/{n}.jpg" for n in range(192)]
    for name in names:
        write(root / "photos" / name, name * 50)
    write(root / "paths.txt", "\n".join(names))
    for n in range(64):
        write(root / f"tars/{n:03}.tar", tar((f"{n}-{i}.txt", b"x" * n) for i in range(3)))
        write(root / f"tokens/{n:03}.bin", np.arange(n, n + 32, dtype=np.uint16).tobytes())
        write_megatron(root / f"pairs/{n:03}", [[[n, 1]], [[n, 2]]])
        write(root / f"lines/{n:03}.txt", f"{n} a\n{n} b\n")
    return root


@pytest.fixture
def run(root, tmp_path):
    def run(source, calls, service="default"):
        counts = write(tmp_path / "counts", bytes(24))
        variables = {
            "LD_PRELOAD": str(SLOW_DISK),
            "SLOW_DISK": str(root),
            "SLOW_DISK_CALLS": calls,
            "SLOW_DISK_MS": "20",
            "SLOW_DISK_COUNTS": str(counts),
            "XDG_CACHE_HOME": str(tmp_path),
        }
        command = [sys.executable, "-m", "support.slow_disk", root, source, service]
        output = subprocess.check_output(command, cwd=TESTS, env=os.environ | variables, timeout=40)
        seen = json.loads(output)
        assert seen["digest"] == epoch(SOURCES[source](root), "caller", on_error="skip")[0]
        assert seen["left by building"] == 0
        assert "feedline-read" not in seen["threads left"]
        return seen

    return run


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        ("folder", "open"),
        ("folder", "stat,read"),
        ("tars", "open"),
        ("tars", "read"),
        ("tokens", "open"),
        ("tokens", "stat"),
        ("pairs", "stat"),
    ],
)
def test_building_a_source_and_reading_it_overlap_their_waits(run, source, calls):
    seen = run(source, calls)
    assert seen["building"] >= MANY
    assert seen["reading"] >= MANY


@pytest.mark.parametrize(
    ("source", "calls", "service"),
    [
        ("path objects", "stat", "default"),
        ("indexed lines", "open", "one"),
        ("streamed paths", "open", "default"),
        ("folder", "open", "workers"),
        ("path objects", "open", "workers"),
    ],
)
def test_waits_overlap_for_other_readers_and_in_workers(run, source, calls, service):
    seen = run(source, calls, service)
    assert seen["reading"] >= MANY
    assert "waits for storage" in seen["advice"]


def test_the_files_of_a_stream_wait_side_by_side_even_with_one_thread(run):
    assert run("lines", "open", "one")["reading"] >= 3


def test_a_bad_sample_costs_only_itself_and_statistics_name_storage(run):
    seen = run("missing paths", "open,stat,read")
    assert seen["skipped"] == 8
    assert seen["bottleneck"] == "storage"
    assert seen["advice"].startswith("ReadFile mostly waits for storage")


def test_tars_that_are_slow_to_open_stay_open(run):
    # There are 192 samples in four tars, and it takes up to three calls to learn.
    assert run("few tars", "open", "caller")["calls"] <= 4 + 3


def test_fast_storage_starts_no_thread_for_reading(run):
    threads = run("folder", "", "threads")["threads"]
    assert "feedline-read" not in threads
    assert threads.count("feedline-pool") <= 4


def test_read_file_has_many_requests_under_way():
    together = threading.Barrier(16, timeout=10)

    def answer_together(seen):
        together.wait()

    with WebServer() as server:
        for n in range(16):
            server.put(str(n), bytes([n]))
        server.route = answer_together
        pipe = fl.IterableWrapper([str(n) for n in range(16)]).map(fl.ReadFile(server.url))
        service = fl.InProcessReadingService(1)
        loader = fl.DataLoader(pipe.batch(16), reading_service=service, timeout=15)
        assert list(loader) == [[bytes([n]) for n in range(16)]]
