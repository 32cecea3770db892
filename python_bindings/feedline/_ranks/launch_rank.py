"""The program that each rank of `launch` runs, and the files through which it reports."""

from __future__ import annotations

import fcntl
import os
import pickle
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from feedline._errors import DistributedError
from feedline._values.pickling import dumps


class Files:
    """One rank's files in the job's private folder."""

    def __init__(self, folder: Path, rank: int) -> None:
        self.folder = folder
        self.rank = rank
        self.work = folder / "work"
        self.lifeline = folder / f"lifeline.{rank}"
        self.result = folder / f"result.{rank}"
        self.failure = folder / f"failure.{rank}"


@dataclass
class Failure:
    rank: int
    time: float
    secondary: bool  # whether it only says that another rank failed
    traceback: str
    pickled: bytes


def main() -> None:
    folder, backend = Path(sys.argv[1]), sys.argv[2]
    files = Files(folder, int(os.environ["RANK" if backend == "torch" else "OMPI_COMM_WORLD_RANK"]))
    _die_with_parent(files.lifeline)
    try:
        if backend == "torch":
            _join_process_group(folder / "store", files.rank)
        fn, args = pickle.loads(files.work.read_bytes())
        _publish(files.result, fn(*args))
    except BaseException as error:
        _report(files, error)
        # The parent ends all ranks at once. Leaving now would only add failures on the others.
        while True:
            signal.pause()
    if backend == "torch":
        _leave_process_group()


def _die_with_parent(lifeline: Path) -> None:
    """Has the kernel kill this process group when the parent's end of the pipe closes."""
    pipe = os.open(lifeline, os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    with suppress(BlockingIOError):
        os.read(pipe, 1)
        sys.exit("the process that launched this rank has gone")


def _join_process_group(store: Path, rank: int) -> None:
    import torch.distributed as dist

    size = int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    dist.barrier()  # A rank that left at once would break the others' set-up.


def _leave_process_group() -> None:
    import torch.distributed as dist

    if dist.is_initialized():
        dist.destroy_process_group()


def _report(files: Files, error: BaseException) -> None:
    now = time.monotonic()
    pickled = b""
    with suppress(Exception):
        pickled = dumps(error)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    secondary = isinstance(error, DistributedError)
    _publish(files.failure, Failure(files.rank, now, secondary, traceback.format_exc(), pickled))


def _publish(path: Path, value: object) -> None:
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_bytes(dumps(value))
    unfinished.replace(path)
