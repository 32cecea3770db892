"""The program of the processes that a loader spawns, which make the pipe from its pickle."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import json
import os
import sys

from feedline import _native
from feedline._worker.hooks import Hooks
from feedline._worker.packing import unpack
from feedline._worker.shared_tensors import forget_files


class _SpawnedHooks(Hooks):
    def preload(self, libraries: str) -> None:
        _forget_start_variable()
        sys.argv, names = json.loads(libraries)
        for name in names:
            # If the pipe needs it, making the pipe fails in the same way, and reports that.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        gc.freeze()

    def build(self, packed: memoryview) -> _native.Pipe:
        _forget_start_variable()
        # The zygote may have listed a folder before a module was written to it.
        importlib.invalidate_caches()
        is_first = not hasattr(self, "pipe")
        forget_files()
        self.pipe, self.setup = unpack(packed)
        self._start_seeding()
        if is_first:
            # A collection in a worker would otherwise write to, and so copy, every inherited page.
            gc.freeze()
        native: _native.Pipe = self.pipe._native
        return native


def _forget_start_variable() -> None:
    """The engine has removed it from the process, but not from Python's copy."""
    os.environ.pop("FEEDLINE_WORKER", None)


def main() -> None:
    # A worker may be killed at any moment, and its last lines are the ones that matter.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _native.serve_workers(_SpawnedHooks())
