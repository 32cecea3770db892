"""The reading service that runs a pipe's stages in worker processes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from feedline import _arguments as check
from feedline import _native
from feedline._errors import WorkerError
from feedline._services import CurrentPipe, ReadingService

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

_START_METHODS = ("fork", "spawn", "forkserver")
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
        multiprocessing_context: With "fork", workers are forks of the trainer, as PyTorch's are on
            Linux. They inherit its objects, so nothing is pickled or copied, but they cannot use
            CUDA, MPI or the trainer's threads. None, "spawn" and "forkserver" all mean workers
            that start afresh. A context from `multiprocessing.get_context` stands for its name.
    """

    def __init__(
        self,
        num_workers: int | None = None,
        *,
        worker_init_fn: Callable[..., object] | None = None,
        max_restarts: int = 3,
        multiprocessing_context: str | BaseContext | None = None,
    ) -> None:
        self.num_workers = None if num_workers is None else check.count("num_workers", num_workers)
        self.worker_init_fn = check.optional_function("worker_init_fn", worker_init_fn)
        self.max_restarts = check.count("max_restarts", max_restarts)
        self.multiprocessing_context = _start_method(multiprocessing_context)

    def _to_native(self, pipe: CurrentPipe) -> _native.Service:
        # Weakly, as with the functions of a `Recipe`. The loader holds both.
        program = partial(_program, weakref.proxy(pipe), weakref.proxy(self))
        return _native.multi_processing_service(self.num_workers, self.max_restarts, program)


class BareWorkers(MultiProcessingReadingService):
    """The drop-in loaders' workers. They seed nothing, and neither call nor watch a dataset."""


def _start_method(context: str | BaseContext | None) -> str | None:
    if context is None:
        return None
    if isinstance(context, str):
        return check.choice("multiprocessing_context", context, _START_METHODS)
    # The modules `multiprocessing` and `torch.multiprocessing` stand for their default context.
    if not callable(getattr(context, "get_start_method", None)):
        raise TypeError(
            "multiprocessing_context must be a start method such as 'fork', or a context from "
            f"multiprocessing.get_context, got {context!r}"
        )
    return context.get_start_method()


@dataclass
class _Program:
    """`Program` in worker_program.h explains the fields."""

    command: list[bytes] = field(default_factory=list)
    recipe: bytes = b""
    libraries: bytes = b""
    forked: object = None
    before_epoch: Callable[[int], None] | None = None


def _program(current: CurrentPipe, service: MultiProcessingReadingService) -> _Program:
    from feedline._worker.hooks import Setup
    from feedline._worker.staleness import StalenessCheck

    setup = Setup(service.worker_init_fn, manages_datasets=not isinstance(service, BareWorkers))
    shared: object = None
    if service.multiprocessing_context == "fork":
        from feedline._worker.forked import ForkedHooks

        program = _Program(forked=ForkedHooks(current.pipe, setup))
    else:
        from feedline._worker.arrays import ArrayReducer
        from feedline._worker.libraries import libraries_of
        from feedline._worker.packing import Code, pack

        arrays = ArrayReducer()
        code: Code = {}
        recipe = pack(current.pipe, setup, arrays, code)
        libraries = json.dumps([list(map(str, sys.argv)), libraries_of(code.values())])
        program = _Program(_command(), recipe, libraries.encode())
        shared = arrays.shared()
    watch = StalenessCheck(current.pipe).check if setup.manages_datasets else None
    if watch or shared:
        program.before_epoch = partial(_before_epoch, watch, shared)
    return program


def _before_epoch(watch: Callable[[int], None] | None, _shared: object, epoch: int) -> None:
    """The engine keeps this hook, and so the shared tensors, for as long as a worker may start."""
    if watch:
        watch(epoch)


def _command() -> list[bytes]:
    if not sys.executable:
        raise WorkerError("workers cannot start, because sys.executable names no Python")
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    path = [entry for entry in sys.path if isinstance(entry, str)]
    return list(map(os.fsencode, [sys.executable, *flags, "-c", _ENTRY, *path]))
