"""Warns of a learning-rate schedule that Accelerate will run through too fast.

Accelerate steps a prepared scheduler once for each process. That suits the length of a torch loader
before `prepare`, which counts all ranks' batches. A Feedline loader's length is always one rank's.
Only the program knows whether it has allowed for that, so the schedule itself is never changed.
"""

from __future__ import annotations

import math
import warnings
import weakref
from typing import Any

# Rounding may end a well-sized schedule a few steps early.
_OVERRUN = 0.1

_watched: weakref.WeakSet[Any] = weakref.WeakSet()


def watch(prepared: Any, lengths: list[int]) -> Schedule | None:
    """Follows an `AcceleratedScheduler` that is new and takes several steps at a time.

    `lengths` are what `len(loader)` gave before the loaders were prepared.
    """
    from accelerate.state import PartialState

    processes = PartialState().num_processes
    multiplied = getattr(prepared, "step_with_optimizer", False) and not prepared.split_batches
    if processes == 1 or not multiplied or prepared in _watched:
        return None
    _watched.add(prepared)
    optimizer: Any = getattr(prepared.scheduler, "optimizer", None)
    optimizer = getattr(optimizer, "optimizer", optimizer)  # Accelerate may have wrapped it.
    if not hasattr(optimizer, "register_step_pre_hook"):
        return None
    schedule = Schedule(prepared, lengths, processes)
    optimizer.register_step_pre_hook(schedule.before_update)
    return schedule


class Schedule:
    def __init__(self, prepared: Any, lengths: list[int], processes: int) -> None:
        self._scheduler = weakref.ref(prepared.scheduler)
        self._processes = processes
        self._end = _last_step(prepared.scheduler)
        accumulated = prepared.gradient_state.num_steps
        self._epoch_sizes = {
            size
            for steps in lengths
            for size in (steps, steps / accumulated, *_roundings(steps / accumulated))
            if size > 0
        }
        self._has_had_a_rate = False
        self._steps_past_end = 0
        self._warned = False

    def check_size(self, sized_before_prepare: bool) -> None:
        """Warns before the run, if the schedule's end gives it away or cannot be read."""
        if self._end is None:
            if sized_before_prepare:
                self._warn("len(loader) was asked before the loader was prepared")
        elif self._fits(self._end, 1) and not self._fits(self._end, self._processes):
            self._warn(f"this schedule of {self._end} steps seems to be sized by len(loader)")

    def before_update(self, optimizer: Any, *_: Any) -> None:
        """Warns of training that goes on after the schedule's end."""
        scheduler = self._scheduler()
        if self._warned or scheduler is None:
            return
        self.check_size(sized_before_prepare=False)
        position = getattr(scheduler, "last_epoch", 0)
        if self._end is None:
            # A rate on a GPU is a tensor, and reading it would make every step wait.
            rates = [group["lr"] for group in optimizer.param_groups]
            has_rate = any(not isinstance(rate, int | float) or rate > 0 for rate in rates)
            self._has_had_a_rate |= has_rate
            ended = self._has_had_a_rate and not has_rate
        else:
            ended = position >= self._end
        self._steps_past_end = self._steps_past_end + self._processes if ended else 0
        if self._steps_past_end > max(self._processes, _OVERRUN * position):
            self._warn("training goes on after the end of its learning-rate schedule")

    def _fits(self, end: int, factor: int) -> bool:
        """Whether `end` is whole epochs times `factor`, rounded before or after multiplying."""
        rounding = factor if end % factor == 0 else 1
        epochs = (size * factor for size in self._epoch_sizes)
        return any(abs(end - max(round(end / size), 1) * size) < rounding for size in epochs)

    def _warn(self, finding: str) -> None:
        if self._warned:
            return
        self._warned = True
        warnings.warn(
            f"{finding}. Accelerate steps a prepared scheduler {self._processes} times for each "
            "update, once for each process, and a Feedline loader's length counts one rank's steps "
            f"even before prepare. A schedule that is sized by it ends after 1/{self._processes} "
            "of the run. Size the schedule after preparing the loader, and multiply its steps by "
            "accelerator.num_processes.",
            stacklevel=2,
        )


def _roundings(value: float) -> tuple[int, int]:
    return math.floor(value), math.ceil(value)


def _last_step(scheduler: Any) -> int | None:
    """Where the rate has decayed for good, for the schedulers of torch and of transformers."""
    if milestones := getattr(scheduler, "_milestones", None):  # SequentialLR
        last = _last_step(scheduler._schedulers[-1])
        return None if last is None else int(milestones[-1] + last)
    settings = dict(vars(scheduler))
    for function in settings.get("lr_lambdas", ()):
        settings.update(getattr(function, "keywords", {}))
    if "factor" in settings or settings.get("start_factor", 1) < settings.get("end_factor", 0):
        return None  # ConstantLR and a rising LinearLR only warm up.
    for name in ("num_training_steps", "total_steps", "T_max", "total_iters"):
        if settings.get(name):
            return int(settings[name])
    return None
