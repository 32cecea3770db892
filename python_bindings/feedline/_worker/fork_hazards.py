"""Looks in a pipe for objects that do not survive a fork."""

from __future__ import annotations

import contextlib
import io
import threading
from typing import Any

from feedline._errors import warn
from feedline._objects import is_a
from feedline._recipe import Recipe
from feedline._worker.reach import reached

_LOCK = type(threading.Lock())
_REOPEN = "Make it again in worker_init_fn"


def warn_about(pipe: Recipe) -> None:
    """Warns of the first such object that the pipe's code reads."""
    for (_, name), value, _ in reached(pipe):
        hazard = None
        with contextlib.suppress(OSError):  # A socket that is not connected raises.
            hazard = _hazard(value)
        if hazard:
            warn(f'{name} is not safe with multiprocessing_context="fork". {hazard}.')
            return


def shares_tensors(pipe: Recipe) -> bool:
    """Whether a `set_epoch` method may write to a tensor that all workers see."""
    values = (value for _, value, owner in reached(pipe, frozenset(["set_epoch"])) if owner)
    return any(is_a(value, "torch", "Tensor") and value.is_shared() for value in values)


def _hazard(value: Any) -> str | None:
    if is_a(value, "socket", "socket") and value.getpeername() is not None:
        return f"All workers share this connection, and may read each other's replies. {_REOPEN}"
    if type(value) is io.BufferedRandom and not value.closed and "a" not in value.mode:
        return (
            "All workers share one position in a file that is open for writing, and may read the "
            "wrong bytes. Open it for reading only"
        )
    if type(value) is _LOCK and value.locked():
        return f"The lock is held now, and nothing in a worker will release it. {_REOPEN}"
    is_pool = is_a(value, "concurrent.futures.thread", "ThreadPoolExecutor")
    if (is_pool and value._threads) or (is_a(value, "threading", "Thread") and value.is_alive()):
        return f"Threads do not exist in a forked worker, which may wait for ever. {_REOPEN}"
    if is_a(value, "torch", "Tensor") and value.is_cuda:
        return "A forked worker cannot use CUDA. Keep the tensor on the CPU"
    return None
