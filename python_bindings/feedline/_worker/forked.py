"""Turns a fork of the trainer into a worker."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import signal
import sys
from typing import Any

from feedline._pipe import Pipe
from feedline._values import inherited, samples  # noqa: F401 - loaded once, before the fork
from feedline._worker import fork_hazards, shared_tensors
from feedline._worker.hooks import Hooks, Setup


class ForkedHooks(Hooks):
    """The engine forks twice: the trainer into the fork server, and that into each worker."""

    def __init__(self, pipe: Pipe, setup: Setup) -> None:
        self.pipe, self.setup = pipe, setup
        self._trainer = os.getpid()
        self._shares_tensors = setup.manages_datasets and fork_hazards.shares_tensors(pipe)
        #: What a child must keep, because freeing it would act for the trainer.
        self._kept: list[object] = []

    def fork(self) -> int:
        if os.getpid() != self._trainer:
            return os.fork()
        # `worker_init_fn` is the place to open connections and start threads again.
        if self.setup.manages_datasets and self.setup.worker_init_fn is None:
            fork_hazards.warn_about(self.pipe)
        super().finish()
        collects = gc.isenabled()
        gc.disable()
        try:
            if (pid := os.fork()) == 0:
                # A collection would copy every page that holds an object. It would also finalise
                # the trainer's garbage, which may be CUDA tensors or temporary files.
                gc.freeze()
                if self._shares_tensors:
                    shared_tensors.make_lock_file()
        finally:
            if collects:
                gc.enable()
        return pid

    def init(self, worker_id: int, num_workers: int) -> None:
        inherited.start_worker(self._trainer)
        signal.set_wakeup_fd(-1)
        self._kept += [sys.stdout, sys.stderr]
        sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
        _start_multiprocessing(worker_id)
        if torch := sys.modules.get("torch"):
            # The threads of OpenMP's pool are gone, and any parallel operation would wait for them.
            torch.set_num_threads(1)
        self._start_seeding()
        super().init(worker_id, num_workers)

    def finish(self) -> None:
        # As at the end of any Process: queues are flushed, and managers' proxies released.
        if util := sys.modules.get("multiprocessing.util"):
            util._exit_function()
        super().finish()


def _reopened(stream: Any) -> Any:
    """Another thread may have held the stream's lock at the fork, or have left text in it."""
    if type(stream) is io.TextIOWrapper:
        with contextlib.suppress(OSError, ValueError):
            # A worker may be killed at any moment, so each line is written at once.
            return open(stream.fileno(), "w", 1, stream.encoding, stream.errors, closefd=False)
    return stream


def _start_multiprocessing(worker_id: int) -> None:
    """Does what a Process does at its start, without which queues and managers' proxies fail."""
    process: Any = sys.modules.get("multiprocessing.process")
    if process is None:
        return
    process._children = set()
    process._current_process = process.BaseProcess(name=f"feedline-worker-{worker_id}")
    process._current_process._identity = (*process._current_process._identity[:-1], worker_id + 1)
    if util := sys.modules.get("multiprocessing.util"):
        util._finalizer_registry.clear()
        util._run_after_forkers()
