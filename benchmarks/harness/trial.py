"""One measurement of one contender, in a process of its own."""

import gc
import importlib
import importlib.metadata
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness import Contender, Workload
from harness.machine import choose_vectors
from harness.processes import ThreadTimes, tree_bytes
from harness.results import Result

#: Reading a large process's memory takes milliseconds, which come out of the contender's cores.
MEMORY_INTERVAL = 0.5
THREADS_INTERVAL = 0.25
#: How long a contender runs before it is measured, as a share of how long it is measured.
WARMUP_SHARE = 0.2

ENVIRONMENT = {
    # Feedline's modules are compiled once, as the installed peers' were.
    "PYTHONDONTWRITEBYTECODE": "",
    # These peers would otherwise call their makers' servers.
    "HF_HUB_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


class TrialError(Exception):
    pass


def load(workload: str) -> Workload:
    found: Workload = importlib.import_module(f"workloads.{workload}").WORKLOAD
    return found


def measure(python: Path, workload: str, contender: str, data: Path, seconds: float) -> Result:
    """Runs one of the workload's contenders for `seconds`, or until it has no more data."""
    peak = 0
    with subprocess.Popen(
        list(map(str, [python, "-m", __name__, workload, contender, data, seconds])),
        cwd=Path(__file__).parents[1],
        env=os.environ | ENVIRONMENT | load(workload).named(contender).variables(data),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=MEMORY_INTERVAL)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, tree_bytes(process.pid))
    if process.returncode != 0:
        raise TrialError(f"{contender} failed on {workload}, with status {process.returncode}")
    result = Result(**json.loads(output.splitlines()[-1]))
    return replace(result, peak_bytes=max(peak, result.peak_bytes))


@dataclass
class _Stretch:
    units: float = 0
    seconds: float = 0
    ran_dry: bool = False


def _take(batches: Iterator[float], seconds: float, tick: Callable[[], None]) -> _Stretch:
    """Takes batches, up to the first that comes after `seconds`."""
    units: float = 0
    start = last = ticked = time.perf_counter()
    for size in batches:
        units += size
        last = time.perf_counter()
        if last - start >= seconds:
            return _Stretch(units, last - start)
        if last - ticked >= THREADS_INTERVAL:
            ticked = last
            tick()
    return _Stretch(units, last - start, ran_dry=True)


def steady_rate(
    batches: Iterator[float], seconds: float, tick: Callable[[], None] = lambda: None
) -> float:
    """Units a second, after a warm-up.

    The clock starts and stops by one rule: at the first batch after a deadline. For a loader that
    delivers in bursts, that is the first of a burst both times, so whole bursts are counted.
    """
    warmup = _take(batches, seconds * WARMUP_SHARE, tick)
    rest = _take(batches, seconds, tick)
    if rest.ran_dry and rest.seconds < warmup.seconds:  # Too little was left to measure.
        rest = _Stretch(warmup.units + rest.units, warmup.seconds + rest.seconds)
    return rest.units / rest.seconds


def _import(name: str) -> str | None:
    """Imports a module, and returns its version if it has one."""
    if version := getattr(importlib.import_module(name), "__version__", None):
        return str(version)
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    return None


def _time(contender: Contender, data: Path, seconds: float) -> Result:
    if contender.kind == "ours":
        choose_vectors()
    gc.disable()  # Large imports are quicker without it.
    versions = {name: version for name in contender.imports if (version := _import(name))}
    gc.enable()
    gc.collect()

    contender.before(data)
    start = time.perf_counter()
    batches = contender.run(data)
    delivered = next(batches)
    first_batch = time.perf_counter() - start
    while delivered < contender.warmup:
        delivered += next(batches)

    if contender.kind != "ours":
        return Result(steady_rate(batches, seconds), first_batch, tree_bytes(os.getpid()), versions)
    threads = ThreadTimes()
    rate = steady_rate(batches, seconds, threads.update)
    cores, thread = threads.saturation() or (None, None)
    return Result(rate, first_batch, tree_bytes(os.getpid()), versions, cores, thread)


if __name__ == "__main__":
    name, who, folder, duration = sys.argv[1:]
    outcome = _time(load(name).named(who), Path(folder), float(duration))
    print(json.dumps(asdict(outcome)))
    gc.freeze()  # The interpreter then exits without going through all its objects.
