"""What ranks' agreement costs on streams: in time, and when resuming."""

import json
import time
from pathlib import Path
from statistics import median
from typing import Any

import feedline as fl
from harness import cached

FILES = 100
DOCUMENTS = 2000
BATCH = 256
ROUNDS = 15


def write_files(folder: Path) -> None:
    for file in range(FILES):
        numbers = range(file * DOCUMENTS, (file + 1) * DOCUMENTS)
        lines = (json.dumps({"id": n, "text": f"word{n} " * 200}) + "\n" for n in numbers)
        (folder / f"{file:03}.jsonl").write_text("".join(lines))


def pipe_of(root: Path) -> fl.Pipe:
    return fl.JsonLines(root).shuffle().sharding_filter().batch(BATCH)


def time_policies(root: Path) -> dict[str, list[float]]:
    """On one rank: the seconds of an epoch under each policy, until the slowest rank has ended."""
    import torch.distributed as dist

    loaders = {
        "balance": fl.DataLoader(pipe_of(root), uneven="balance"),
        "allow": fl.DataLoader(pipe_of(root), uneven="allow"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in loaders}
    for round_number in range(4 * ROUNDS):
        for name in sorted(loaders, reverse=round_number % 2 == 1):
            # Repeating the epoch keeps either loader from starting early on its next one.
            loaders[name].set_epoch(0)
            time.sleep(0.03)
            dist.barrier()
            start = time.perf_counter()
            for _ in loaders[name]:
                pass
            dist.barrier()
            seconds[name].append(time.perf_counter() - start)
    return seconds


def report_policies(root: Path) -> None:
    seconds = fl.launch(time_policies, 2, (root,))[0]
    ratio = median(b / a for b, a in zip(seconds["balance"], seconds["allow"], strict=True))
    rate = FILES * DOCUMENTS / median(seconds["balance"])
    print(f"2 ranks at {rate:,.0f} documents/s: balance takes {ratio:.3f} times as long as allow")


def report_resume(root: Path) -> None:
    with fl.DataLoader(pipe_of(root)) as loader:
        states = [loader.state_dict() for _ in loader]

    def seconds_to_resume(state: dict[str, Any]) -> float:
        with fl.DataLoader(pipe_of(root)) as resumed:
            start = time.perf_counter()
            resumed.load_state_dict(state)
            next(iter(resumed))
            return time.perf_counter() - start

    chosen = [states[len(states) * percent // 100] for percent in (1, 99)]
    rounds = [[seconds_to_resume(state) for state in chosen] for _ in range(ROUNDS)]
    early, late = (median(column) for column in zip(*rounds, strict=True))
    print(f"resume at 1%: {early * 1e3:.1f} ms, at 99%: {late * 1e3:.1f} ms ({late / early:.2f}x)")
    print(f"largest state: {max(len(json.dumps(state)) for state in states)} bytes")


if __name__ == "__main__":
    folder = cached("ranks", write_files)
    report_policies(folder)
    report_resume(folder)
