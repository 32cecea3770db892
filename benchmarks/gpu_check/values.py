"""Every batch arrives whole, although the GPU reads it long after the host has dropped it."""

import itertools
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

import feedline as fl
from gpu_check import CORES, DEVICE, REHEARSAL, verdict
from gpu_check._device import on_side_stream, pinned, spin, synchronize

BATCHES = 20 if REHEARSAL else 3000
WIDTH = 4096
#: In GPU cycles: about half a millisecond, and about two seconds.
DAWDLE = 1_000_000
LONG = 4_000_000_000


def row(index: int) -> torch.Tensor:
    return torch.full((WIDTH,), index)


def rows(batches: int = BATCHES) -> fl.Pipe:
    return fl.Range(batches * 4).map(row).batch(4).collate()


def count_wrong(sums: list[torch.Tensor], batches: int = BATCHES) -> int:
    synchronize()
    expected = WIDTH * torch.arange(batches * 4).view(-1, 4).sum(1)
    return int((torch.stack(sums).cpu() != expected).sum())


def check_sums(name: str, stream: Callable[[], Any], **options: Any) -> bool:
    sums, placed = [], 0
    with fl.DataLoader(rows(), **options) as loader, stream():
        for batch in loader:
            placed += REHEARSAL or (batch.is_cuda if "device" in options else batch.is_pinned())
            spin(DAWDLE)
            sums.append(batch.to(DEVICE, non_blocking=True).sum())
    wrong = count_wrong(sums)
    # A host that runs far ahead holds so many batches that some are rightly pageable.
    enough = placed == BATCHES if "device" in options else placed > 0
    return verdict(wrong == 0 and enough, f"{name}: {wrong} wrong sums, {placed} batches in place")


def check_beside_long_work() -> bool:
    with fl.DataLoader(rows(200), device=DEVICE) as loader:
        batches = iter(loader)
        sums = [next(batches).sum()]
        with on_side_stream():
            spin(LONG)
        start = time.perf_counter()
        sums += [batch.sum() for batch in batches]
        seconds = time.perf_counter() - start
        wrong = count_wrong(sums, 200)
    passed = wrong == 0 and (REHEARSAL or seconds < 1)
    return verdict(passed, f"200 steps beside long work: {seconds:.2f} s, {wrong} wrong sums")


def check(_folder: Path) -> bool:
    services = {"threads": None, "workers": fl.MultiProcessingReadingService(min(8, CORES))}
    places = {"pinned": pinned(), "device": {"device": DEVICE}}
    streams = {"default stream": nullcontext, "side stream": on_side_stream}
    passed = [
        check_sums(
            f"{service}, {place}, {stream}",
            streams[stream],
            reading_service=services[service],
            **places[place],
        )
        for service, place, stream in itertools.product(services, places, streams)
    ]
    return all([*passed, check_beside_long_work()])
