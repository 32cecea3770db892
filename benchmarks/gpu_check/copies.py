"""Checks the prefetcher on a real GPU, and measures it beside DataLoader."""

import itertools
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

import feedline as fl

BATCHES = 10_000
BATCH = 64
WORKERS = min(8, len(os.sched_getaffinity(0)))
#: In GPU cycles: about half a millisecond, and about as long as a training step.
DAWDLE = 1_000_000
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


def verdict(passed: bool, text: str) -> bool:
    print("ok    " if passed else "FAILED", text, flush=True)
    return passed


def row(index: int) -> torch.Tensor:
    return torch.full((4096,), index)


def check_sums(name: str, service: Any, **options: Any) -> bool:
    """Sums each batch on a stream that lags far behind the host, which has dropped it by then."""
    pipe = fl.Range(BATCHES * 4).map(row).batch(4).collate()
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    sums, placed = [], 0
    with fl.DataLoader(pipe, reading_service=service, **options) as loader:
        with torch.cuda.stream(stream):
            for batch in loader:
                placed += batch.is_cuda if "device" in options else batch.is_pinned()
                torch.cuda._sleep(DAWDLE)  # type: ignore[no-untyped-call]
                sums.append(batch.to("cuda", non_blocking=True).sum())
        stream.synchronize()
    expected = 4096 * torch.arange(BATCHES * 4).view(-1, 4).sum(1)
    wrong = int((torch.stack(sums).cpu() != expected).sum())
    # A host that runs far ahead holds so many batches that some are rightly pageable.
    enough = placed == BATCHES if "device" in options else placed > 0
    where = "on the device" if "device" in options else "pinned"
    return verdict(wrong == 0 and enough, f"{name}: {wrong} wrong sums, {placed} batches {where}")


def measure(batches: Iterable[torch.Tensor], steps: int, cycles: int = 0) -> tuple[float, int]:
    """The seconds and bytes of a step, with a kernel of `cycles` in each."""
    iterator = iter(batches)
    size = 0
    for count in (50, steps):  # the first round fills the pools
        torch.cuda.synchronize()
        start = time.perf_counter()
        for batch in itertools.islice(iterator, count):
            size = batch.nbytes
            torch.cuda._sleep(cycles)  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps, size


def with_feedline() -> Iterator[torch.Tensor]:
    pipe = fl.SequenceWrapper(Frames()).batch(BATCH).collate()
    service = fl.MultiProcessingReadingService(WORKERS)
    with fl.DataLoader(pipe, reading_service=service, device="cuda") as loader:
        yield from loader


def with_dataloader() -> Iterator[torch.Tensor]:
    for batch in DataLoader(Frames(), BATCH, num_workers=WORKERS, pin_memory=True):
        yield batch.to("cuda", non_blocking=True)


def check_speed() -> bool:
    pinned = torch.empty(BATCH, 3, 224, 224, pin_memory=True)
    resident = pinned.cuda()
    bare, size = measure(
        (resident.copy_(pinned, non_blocking=True) for _ in itertools.count()), 500
    )
    step, _ = measure(itertools.repeat(resident), 100, STEP)
    print(f"       bare pinned copies: {size / bare / 1e9:.1f} GB/s; a step: {step * 1e3:.1f} ms")

    results = {}
    for name, load in [("DataLoader", with_dataloader), ("Feedline", with_feedline)]:
        seconds, _ = measure(load(), 500)
        waiting = max(0, 1 - step / measure(load(), 100, STEP)[0])
        results[name] = bare / seconds, waiting
        print(f"       {name}: {size / seconds / 1e9:.1f} GB/s, {waiting:.1%} of a step waiting")
    share, waiting = results["Feedline"]
    fast = verdict(share >= RATE_TARGET, f"{share:.0%} of the bare rate (target {RATE_TARGET:.0%})")
    return verdict(waiting < WAIT_TARGET, f"waiting is under {WAIT_TARGET:.0%}") and fast


def main() -> int:
    if not torch.cuda.is_available():
        print("This check needs a GPU, and a PyTorch that was built with CUDA.", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {WORKERS} workers")
    services = {"threads": None, "workers": fl.MultiProcessingReadingService(WORKERS)}
    settings: list[dict[str, Any]] = [{"pin_memory": True}, {"device": "cuda"}]
    passed = [
        check_sums(f"{name}, {options}", service, **options)
        for name, service in services.items()
        for options in settings
    ]
    return 0 if all([*passed, check_speed()]) else 1


if __name__ == "__main__":
    sys.exit(main())
