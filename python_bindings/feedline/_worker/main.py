"""The program of the fork server, which makes the pipe once and forks the workers."""

from __future__ import annotations

import contextlib
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from feedline import _collate_rules, _native
from feedline._errors import WorkerError
from feedline._pipe import Pipe
from feedline._recipe import previous, stages
from feedline._sources import SequenceWrapper
from feedline._worker.packing import unpack
from feedline._worker.seeds import Seeder
from feedline._worker.shared_tensors import forget_files, one_worker_at_a_time
from feedline._worker.user_objects import with_set_epoch


@dataclass(frozen=True)
class WorkerInfo:
    """The second argument of a `worker_init_fn` that takes two."""

    num_workers: int
    worker_id: int


class _Hooks:
    def build(self, packed: memoryview) -> _native.Pipe:
        # The engine has removed it from the process, but not from Python's copy.
        os.environ.pop("FEEDLINE_WORKER", None)
        is_first = not hasattr(self, "pipe")
        forget_files()
        self.pipe, self.worker_init_fn = unpack(packed)
        if is_first:
            self.seeder = Seeder()
            _native.set_sample_seeder(self.seeder)
            # A collection in a worker would otherwise write to, and so copy, every inherited page.
            gc.freeze()
        native: _native.Pipe = self.pipe._native
        return native

    def init(self, worker_id: int, num_workers: int) -> None:
        if self.worker_init_fn is None:
            return
        info = WorkerInfo(num_workers, worker_id)
        with _as_a_torch_worker(self.pipe, info):
            takes_one = _takes_one_argument(self.worker_init_fn)
            result = self.worker_init_fn(*([worker_id] if takes_one else [self.pipe, info]))
        _collate_rules.refresh()
        if not takes_one and isinstance(result, Pipe) and result is not self.pipe:
            raise WorkerError(
                "worker_init_fn returned another pipe, but what a loader yields never depends on "
                "the worker. Put those stages in the loader's pipe."
            )

    def set_epoch(self, epoch: int) -> None:
        datasets = [x for x in with_set_epoch(self.pipe) if _takes_one_argument(x.set_epoch)]
        if not datasets:
            return
        # A dataset that shuffles itself must come out the same in every worker of every rank.
        self.seeder(epoch)
        with one_worker_at_a_time():
            for dataset in datasets:
                dataset.set_epoch(epoch)
        for stage in stages(self.pipe):
            if isinstance(stage, SequenceWrapper):
                stage._check_length()


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(0)
    except TypeError:
        return False
    except ValueError:  # a built-in without a signature
        pass
    return True


@contextlib.contextmanager
def _as_a_torch_worker(pipe: Pipe, info: WorkerInfo) -> Iterator[None]:
    """Has torch's `get_worker_info` answer, for a `worker_init_fn` that was written for torch.

    Afterwards it gives None again. Otherwise code that shards by it would drop samples, and
    torch's `default_collate` would fill /dev/shm.
    """
    module = sys.modules.get("torch.utils.data._utils.worker")
    if module is None:
        yield
        return
    source = pipe
    while isinstance(before := previous(source), Pipe):
        source = before
    dataset = source._dataset if isinstance(source, SequenceWrapper) else pipe
    vars(module)["_worker_info"] = module.WorkerInfo(
        id=info.worker_id, num_workers=info.num_workers, seed=info.worker_id, dataset=dataset
    )
    try:
        yield
    finally:
        vars(module)["_worker_info"] = None


def main() -> None:
    # A worker may be killed at any moment, and its last lines are the ones that matter.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    hooks = _Hooks()
    _native.serve_workers(hooks.build, hooks.init, os.fork, hooks.set_epoch)
