"""The memory and the processor time of a process and all its descendants."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

#: Feedline's threads through which every batch passes, so that more cores cannot share their work.
SERIAL = {
    "feedline-feeder": "the feeder",
    "feedline-python": "the thread that calls Python",
    "feedline-superv": "the workers' supervisor",
    "feedline-net": "the network's thread",
}
TRAINER = "the trainer's thread"

# A process or a thread may end at any moment, so every read below may fail.


def _tree(pid: int) -> list[Path]:
    found = [Path("/proc", str(pid))]
    for process in found:
        with suppress(OSError):
            for children in process.glob("task/*/children"):
                found += (Path("/proc", child) for child in children.read_text().split())
    return found


def tree_bytes(pid: int) -> int:
    """Adds up proportional set sizes, so that a page which the processes share counts once."""
    total = 0
    for process in _tree(pid):
        with suppress(OSError):
            lines = (process / "smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return total


def _threads() -> dict[int, tuple[str | None, float]]:
    """Each thread of this process and its workers: its serial job, if any, and its seconds."""
    threads = {}
    own, *others = _tree(os.getpid())
    jobs = dict(SERIAL)
    for process in [own, *others]:
        with suppress(OSError):
            if process != own and not (process / "comm").read_text().startswith("feedline"):
                continue
            # A thread inherits the name of the older one that started it, which has the job.
            for task in (process / "task").iterdir():
                job = jobs.pop((task / "comm").read_text().strip(), None)
                seconds = int((task / "schedstat").read_text().split()[0]) / 1e9
                threads[int(task.name)] = (TRAINER if task.name == own.name else job, seconds)
        jobs = {}
    return threads


class ThreadTimes:
    """The processor time of this process and its workers, from now up to the last `update`."""

    def __init__(self) -> None:
        self._last = _threads()
        self._total = 0.0
        self._serial: Counter[str] = Counter()

    def update(self) -> None:
        now = _threads()
        for thread, (job, seconds) in now.items():
            used = seconds - self._last.get(thread, (None, 0))[1]
            self._total += used
            if job and used > 0:
                self._serial[job] += used
        self._last |= now

    def saturation(self) -> tuple[float, str] | None:
        """How many cores are busy once the busiest serial thread never rests, and which it is."""
        for job, seconds in self._serial.most_common(1):
            return self._total / seconds, job
        return None
