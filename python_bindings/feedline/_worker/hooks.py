"""What the engine calls in a worker process, however that was started."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from feedline import _collate_rules, _native
from feedline._errors import WorkerError
from feedline._pipe import Pipe
from feedline._recipe import previous
from feedline._sources import SequenceWrapper, check_lengths
from feedline._worker.seeds import Seeder
from feedline._worker.shared_tensors import one_worker_at_a_time
from feedline._worker.user_objects import with_set_epoch


@dataclass(frozen=True)
class WorkerInfo:
    """The second argument of a `worker_init_fn` that takes two."""

    num_workers: int
    worker_id: int


@dataclass(frozen=True)
class Setup:
    """What a worker is given besides the pipe."""

    worker_init_fn: Callable[..., object] | None = None
    #: If not, the worker seeds nothing, calls no `set_epoch`, and leaves `get_worker_info` alone.
    manages_datasets: bool = True


class Hooks:
    """`WorkerHooks` in worker_program.h says when each method is called."""

    pipe: Pipe
    setup: Setup
    _seeder: Seeder | None = None

    def fork(self) -> int:
        return os.fork()

    def init(self, worker_id: int, num_workers: int) -> None:
        function = self.setup.worker_init_fn
        if function is None:
            return
        info = WorkerInfo(num_workers, worker_id)
        with contextlib.ExitStack() as stack:
            if self.setup.manages_datasets:
                stack.enter_context(_as_a_torch_worker(self.pipe, info))
            takes_one = _takes_one_argument(function)
            result = function(*([worker_id] if takes_one else [self.pipe, info]))
        _collate_rules.refresh()
        if not takes_one and isinstance(result, Pipe) and result is not self.pipe:
            raise WorkerError(
                "worker_init_fn returned another pipe, but what a loader yields never depends on "
                "the worker. Put those stages in the loader's pipe."
            )

    def set_epoch(self, epoch: int) -> None:
        if self._seeder is None or not self.setup.manages_datasets:
            return
        datasets = [x for x in with_set_epoch(self.pipe) if _takes_one_argument(x.set_epoch)]
        if not datasets:
            return
        # A dataset that shuffles itself must come out the same in every worker of every rank.
        self._seeder(epoch)
        with one_worker_at_a_time():
            for dataset in datasets:
                dataset.set_epoch(epoch)
        check_lengths(self.pipe)

    def finish(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()

    def _start_seeding(self) -> None:
        if self.setup.manages_datasets:
            self._seeder = self._seeder or Seeder()
            _native.set_sample_seeder(self._seeder)
        else:
            # With no seeder at all, the engine would warn of draws from the global generators.
            _native.set_sample_seeder(lambda _: None)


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
