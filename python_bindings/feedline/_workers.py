"""The reading service that runs a pipe's stages in worker processes."""

from __future__ import annotations

import os
import subprocess
import sys
import weakref
from collections.abc import Callable
from functools import partial

from feedline import _arguments as check
from feedline import _native
from feedline._errors import WorkerError
from feedline._services import CurrentPipe, ReadingService

_ENTRY = "import sys; sys.path[:] = sys.argv[1:]; from feedline._worker.main import main; main()"


class MultiProcessingReadingService(ReadingService):
    """Runs the per-sample stages in worker processes, which return tensors in shared memory.

    The workers start at a loader's first step, with a copy of the pipe as it stands then, and stay
    until the loader shuts down. They seed `random`, NumPy and torch for each sample, call
    a dataset's `set_epoch` with the loader's epoch, and share tensors that are in shared memory.

    Args:
        num_workers: By default, one for each of this rank's cores. With 0 there are none.
        worker_init_fn: Runs in each worker before its first sample of each pipe, as
            `fn(worker_id)` or as `fn(pipe, worker_info)`. It cannot change the pipe.
        max_restarts: How often one task is run again after the worker that ran it has died.
    """

    def __init__(
        self,
        num_workers: int | None = None,
        *,
        worker_init_fn: Callable[..., object] | None = None,
        max_restarts: int = 3,
    ) -> None:
        self.num_workers = None if num_workers is None else check.count("num_workers", num_workers)
        self.worker_init_fn = check.optional_function("worker_init_fn", worker_init_fn)
        self.max_restarts = check.count("max_restarts", max_restarts)

    def _to_native(self, pipe: CurrentPipe) -> _native.Service:
        # Weakly, as with the functions of a `Recipe`. The loader holds both.
        program = partial(_program, weakref.proxy(pipe), weakref.proxy(self))
        return _native.multi_processing_service(self.num_workers, self.max_restarts, program)


def _program(
    current: CurrentPipe, service: MultiProcessingReadingService
) -> tuple[list[bytes], bytes, Callable[[int], None]]:
    """The workers' command line, what they make the pipe from, and what precedes each epoch."""
    from feedline._worker.arrays import ArrayReducer
    from feedline._worker.packing import pack
    from feedline._worker.staleness import StalenessCheck

    if not sys.executable:
        raise WorkerError("workers cannot start, because sys.executable names no Python")
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    path = [entry for entry in sys.path if isinstance(entry, str)]
    command = [sys.executable, *flags, "-c", _ENTRY, *path]
    arrays = ArrayReducer()
    packed = pack(current.pipe, service.worker_init_fn, arrays)
    return (
        list(map(os.fsencode, command)),
        packed,
        StalenessCheck(current.pipe, arrays.shared()).check,
    )
