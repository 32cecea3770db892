"""Runs a function on several CPU ranks of this machine."""

from __future__ import annotations

import os
import pickle
import signal
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from feedline import _arguments as check
from feedline._errors import DistributedError
from feedline._ranks.launch_backends import MpiJob, TorchJob
from feedline._ranks.launch_rank import Failure, Files
from feedline._values.pickling import dumps

T = TypeVar("T")

_POLL_SECONDS = 0.02
# One rank's failure makes others fail, and its own report may not be the first.
_SECONDS_FOR_OTHER_FAILURES = 0.5


def launch(
    fn: Callable[..., T],
    num_processes: int,
    args: Iterable[Any] = (),
    *,
    backend: Literal["torch", "mpi"] = "torch",
) -> list[T]:
    """Calls `fn(*args)` in `num_processes` new ranks, and returns their results by rank.

    With `backend="torch"` the default process group (gloo) is ready; with `"mpi"` the ranks run
    under mpirun. `fn` may be a lambda or a closure, and the script needs no `__main__` guard.

    If a rank raises, that exception is raised here, with the rank's traceback as its cause. A rank
    that is killed is a `DistributedError`. No rank outlives this call or this process.
    """
    check.function("fn", fn)
    check.choice("backend", backend, ("torch", "mpi"))
    size = check.integer("num_processes", num_processes)
    if size < 1:
        raise ValueError(f"num_processes must be at least 1, not {size}")
    try:
        work = dumps((fn, tuple(args)))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"fn and args must be picklable to reach the ranks: {error}") from error

    with tempfile.TemporaryDirectory(prefix="feedline-") as folder, ExitStack() as cleanup:
        ranks = [Files(Path(folder), rank) for rank in range(size)]
        ranks[0].work.write_bytes(work)
        job = TorchJob(ranks) if backend == "torch" else MpiJob(ranks)
        cleanup.callback(job.stop)
        for files in ranks:
            os.mkfifo(files.lifeline)
            cleanup.callback(os.close, os.open(files.lifeline, os.O_RDWR))
        job.start()
        _supervise(job, ranks)
        return [pickle.loads(files.result.read_bytes()) for files in ranks]


def _supervise(job: TorchJob | MpiJob, ranks: list[Files]) -> None:
    """Returns once every rank has ended well, or raises the likeliest cause of the trouble."""
    while True:
        running = job.running()
        if any(files.failure.exists() or _died(job, files) for files in ranks):
            break
        if not running:
            if all(files.result.exists() for files in ranks):
                return
            raise DistributedError("mpirun ended before its ranks did; see its output")
        time.sleep(_POLL_SECONDS)

    time.sleep(_SECONDS_FOR_OTHER_FAILURES)
    for files in ranks:
        if _died(job, files):
            raise DistributedError(f"rank {files.rank} {_describe(job.status(files.rank) or 0)}")
    failures = [pickle.loads(f.failure.read_bytes()) for f in ranks if f.failure.exists()]
    _raise(min(failures, key=lambda failure: (failure.secondary, failure.time)))


def _died(job: TorchJob | MpiJob, files: Files) -> bool:
    status = job.status(files.rank)
    return status is not None and (status != 0 or not files.result.exists())


def _describe(status: int) -> str:
    if status >= 0:
        return f"exited with status {status} instead of returning"
    name = {known.value: known.name for known in signal.Signals}.get(-status, f"signal {-status}")
    return f"was killed by {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")


def _raise(failure: Failure) -> None:
    report = DistributedError(f"rank {failure.rank} failed:\n{failure.traceback}")
    error = None
    with suppress(Exception):  # Many exception classes cannot be unpickled.
        error = pickle.loads(failure.pickled)
    if not isinstance(error, Exception):
        raise report
    raise error from report
