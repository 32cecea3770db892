"""How the rates of images and of text grow with the cores. This part has no target."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import feedline as fl
from gpu_check import CORES, REHEARSAL, note
from gpu_check._data import documents, photos, train_pipe

COUNTS = sorted({min(2**power, CORES) for power in range(CORES.bit_length() + 1)})
#: With many cores there are many runs, which must all end within the part's time.
SECONDS = 0.1 if REHEARSAL else min(2, 10 / len(COUNTS))


def rate(workload: str, root: Path, cores: int) -> float:
    """Samples a second, in a new process that keeps to that many cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    size = 64 if workload == "train" else 256
    if workload == "train":
        pipe = train_pipe(root, size)
    else:
        pipe = fl.JsonLines(root).shuffle(buffer_size=10_000).cycle().batch(size)
    with fl.DataLoader(pipe, tensors="numpy") as loader:
        batches = iter(loader)
        for seconds in (SECONDS / 2, SECONDS):  # The first round fills the pools.
            start, count = time.perf_counter(), 0
            while time.perf_counter() - start < seconds:
                next(batches)
                count += size
        return count / (time.perf_counter() - start)


def check(folder: Path) -> bool:
    for workload, root in [("train", photos(folder)), ("text", documents(folder))]:
        rates = []
        for cores in COUNTS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rates.append(process.submit(rate, workload, root, cores).result())
            note(f"{workload}, {cores:>3} cores: {rates[-1]:>9,.0f}/s, {rates[-1] / rates[0]:.1f}x")
    return True
