"""Follows loaders under `accelerate.Accelerator` and `transformers.Trainer` themselves.

Neither tells a loader that it is in use, or takes plug-ins. This only reads their state.
"""

from __future__ import annotations

import gc
import itertools
import sys
import traceback
import warnings
import weakref
from types import FrameType
from typing import Any

from feedline import _hooks
from feedline._errors import DistributedError
from feedline._loader import DataLoader
from feedline.integrations import _replicas, _schedules


class Unannounced(_hooks.Hook):
    def __init__(self) -> None:
        self._seen: weakref.WeakSet[DataLoader] = weakref.WeakSet()

    def replicas(self) -> list[int] | None:
        state = _accelerator_state()
        megatron = state.get("megatron_lm_plugin")
        if megatron and (megatron.tp_degree or 1) * (megatron.pp_degree or 1) > 1:
            raise DistributedError(
                "Accelerate does not say which ranks form a model replica under Megatron-LM. Pass "
                "the loader DistributedReadingService(group=mpu.get_data_parallel_group())."
            )
        if (mesh := state.get("ds_device_mesh")) is not None:  # DeepSpeed's tensor parallelism
            return _replicas.of_neighbours(mesh.size())
        mesh = state.get("device_mesh")
        if mesh is None or mesh.size() != _replicas.job_size():
            return None
        return _replicas.of_mesh(mesh, ("dp_replicate", "dp_shard"))

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        if not _accelerator_state() or _replicas.job_size() == 1:
            return steps
        callers = _callers()
        if callers and _module_of(callers[0]) == "feedline.integrations._prepared":
            return steps
        if callers and loader.world_size > 1:
            _refuse_inexact_evaluation(callers[0])
            _warn_of_unequal_gathers(loader, callers)
        if loader in _replicas.lengths and loader not in self._seen:
            self._seen.add(loader)
            _watch_schedules()
        return steps


def _accelerator_state() -> dict[str, Any]:
    """What all of this process's Accelerators share. Empty before the first is made."""
    state = getattr(sys.modules.get("accelerate.state"), "AcceleratorState", None)
    return getattr(state, "_shared_state", {})


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _callers() -> list[FrameType]:
    """The stack from the function that called `iter(loader)` outwards."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    own = (__name__, _hooks.__name__, DataLoader.__module__)
    return list(itertools.dropwhile(lambda frame: _module_of(frame) in own, frames))


def _refuse_inexact_evaluation(caller: FrameType) -> None:
    if (_module_of(caller), caller.f_code.co_name) == ("transformers.trainer", "evaluation_loop"):
        raise TypeError(
            "transformers.Trainer cannot evaluate a Feedline loader on several ranks, since it "
            "gathers only batches of equal size. Use Trainer from "
            "feedline.integrations.transformers, and pass the loader as its eval_dataset."
        )


def _warn_of_unequal_gathers(loader: DataLoader, callers: list[FrameType]) -> None:
    """Accelerate's all-gather would abort or hang unexplained."""
    if loader._options["uneven"] in ("balance", "allow") and any(
        "gather_for_metrics" in frame.f_code.co_names for frame in callers
    ):
        warnings.warn(
            "Accelerate's gather_for_metrics aborts or hangs on batches of unequal size, as this "
            "loader's last ones may be. Call loader.gather instead, or prepare the loader with "
            "Accelerator from feedline.integrations.accelerate.",
            stacklevel=5,
        )


def _watch_schedules() -> None:
    """Only an Accelerator lists its schedulers, so they are found through their class."""
    kind = sys.modules["accelerate.scheduler"].AcceleratedScheduler
    steps = [length.steps for length in _replicas.lengths.values()]
    for scheduler in gc.get_referrers(kind):
        if type(scheduler) is kind:
            _schedules.watch(scheduler, steps)
