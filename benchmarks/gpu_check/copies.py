"""The rate of copies to the GPU, and the wait for them, beside DataLoader's."""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import feedline as fl
from gpu_check import CORES, DEVICE, REHEARSAL, note, verdict
from gpu_check._device import pinned, spin, synchronize

BATCH = 2 if REHEARSAL else 64
STEPS = 5 if REHEARSAL else 100
WORKERS = min(8, CORES)
#: In GPU cycles: about as long as a training step.
STEP = 100_000_000
RATE_TARGET = 0.9
WAIT_TARGET = 0.01


class Frames(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self) -> None:
        self.frame = torch.rand(3, 224, 224)

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.frame


def measure(batches: Iterable[torch.Tensor], steps: int, cycles: int = 0) -> tuple[float, int]:
    """The seconds and bytes of a step, with a kernel of `cycles` in each."""
    iterator = iter(batches)
    size = 0
    for count in (STEPS // 2, steps):  # the first round fills the pools
        synchronize()
        start = time.perf_counter()
        for batch in itertools.islice(iterator, count):
            size = batch.nbytes
            spin(cycles)
        synchronize()
    return (time.perf_counter() - start) / steps, size


def with_feedline() -> Iterator[torch.Tensor]:
    pipe = fl.SequenceWrapper(Frames()).batch(BATCH).collate()
    service = fl.MultiProcessingReadingService(WORKERS)
    with fl.DataLoader(pipe, reading_service=service, device=DEVICE) as loader:
        yield from loader


def with_dataloader() -> Iterator[torch.Tensor]:
    for batch in DataLoader(Frames(), BATCH, num_workers=WORKERS, **pinned()):
        yield batch.to(DEVICE, non_blocking=True)


def check(_folder: Path) -> bool:
    host = torch.empty(BATCH, 3, 224, 224, **pinned())
    resident = host.to(DEVICE, copy=True)
    bare, size = measure(
        (resident.copy_(host, non_blocking=True) for _ in itertools.count()), 3 * STEPS
    )
    step, _ = measure(itertools.repeat(resident), STEPS, STEP)
    note(f"bare pinned copies: {size / bare / 1e9:.1f} GB/s; a step: {step * 1e3:.1f} ms")

    results = {}
    for name, load in [("DataLoader", with_dataloader), ("Feedline", with_feedline)]:
        seconds, _ = measure(load(), 3 * STEPS)
        waiting = max(0, 1 - step / measure(load(), STEPS, STEP)[0])
        results[name] = bare / seconds, waiting
        note(f"{name}: {size / seconds / 1e9:.1f} GB/s, {waiting:.1%} of a step waiting")
    if REHEARSAL:
        return True
    share, waiting = results["Feedline"]
    fast = verdict(share >= RATE_TARGET, f"{share:.0%} of the bare rate (target {RATE_TARGET:.0%})")
    return verdict(waiting < WAIT_TARGET, f"waiting is under {WAIT_TARGET:.0%}") and fast
