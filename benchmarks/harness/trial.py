"""One measurement of one contender, in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness import Contender, Workload
from harness.environments import python_of
from harness.memory import tree_bytes

#: Reading a large process's memory takes milliseconds, which come out of the contender's cores.
MEMORY_INTERVAL = 0.5


@dataclass(frozen=True)
class Result:
    rate: float
    seconds_to_first_batch: float
    peak_bytes: int
    versions: dict[str, str]


def load(workload: str) -> Workload:
    found: Workload = importlib.import_module(f"workloads.{workload}").WORKLOAD
    return found


def measure(workload: str, contender: Contender, data: Path, seconds: float) -> Result:
    """Runs one of the workload's contenders for `seconds`, or until it has no more data."""
    python = python_of(contender.environment)
    command = [python, "-m", __name__, workload, contender.name, data, seconds]
    peak = 0
    with subprocess.Popen(
        list(map(str, command)), cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=MEMORY_INTERVAL)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, tree_bytes(process.pid))
    if process.returncode != 0:
        raise SystemExit(f"{contender.name} failed on {workload}, with status {process.returncode}")
    result = Result(**json.loads(output.splitlines()[-1]))
    return replace(result, peak_bytes=max(peak, result.peak_bytes))


def _time(contender: Contender, data: Path, seconds: float) -> Result:
    modules = [importlib.import_module(name) for name in contender.imports]
    versions = {m.__name__: str(m.__version__) for m in modules if hasattr(m, "__version__")}

    contender.before(data)
    start = time.perf_counter()
    batches = contender.run(data)
    delivered = next(batches)
    first_batch = time.perf_counter() - start
    while delivered < contender.warmup:
        delivered += next(batches)

    units = 0
    start = last = time.perf_counter()
    for size in batches:
        units += size
        last = time.perf_counter()
        if last - start >= seconds:
            break
    return Result(units / (last - start), first_batch, tree_bytes(os.getpid()), versions)


if __name__ == "__main__":
    name, who, folder, duration = sys.argv[1:]
    outcome = _time(load(name).named(who), Path(folder), float(duration))
    print(json.dumps(asdict(outcome)))
