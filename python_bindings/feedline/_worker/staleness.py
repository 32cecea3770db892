"""Notices, in the trainer, that the workers' copy of a dataset or function is out of date."""

from __future__ import annotations

import numbers
import operator
import weakref
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from types import FunctionType
from typing import Any

from feedline._errors import warn
from feedline._recipe import Recipe
from feedline._worker import user_objects
from feedline._worker.reach import EPOCH_NAMES, FIRST_ITEMS, Place, reached

#: What a dataset holds as its epoch before any call of `set_epoch`.
_UNSET = (0, -1)


@dataclass
class _Snapshot:
    """A few hundred of the values that the stages' code reads. It keeps none of the objects."""

    values: dict[Place, str] = field(default_factory=dict)
    #: For each value inside an object with `set_epoch`: that object's place.
    owners: dict[Place, Place] = field(default_factory=dict)

    @classmethod
    def at(cls, pipe: Recipe) -> _Snapshot:
        snapshot = cls()
        for place, value, owner in reached(pipe):
            snapshot.values[place] = _summary(value)
            if owner is not None:
                snapshot.owners[place] = owner
        return snapshot

    def epoch_of(self, owner: Place) -> str | None:
        places = ((owner[0], f"{owner[1]}.{name}") for name in EPOCH_NAMES)
        return next((self.values[place] for place in places if place in self.values), None)


def _summary(value: Any) -> str:
    """Text that changes with the value. That of an object which is only there starts with "<"."""
    kind = type(value)
    if value is None or issubclass(kind, numbers.Number | Enum | PurePath):
        return hex(value) if kind is int and value.bit_length() > 64 else str(value)
    if kind is str:
        return repr(value[:200])
    if kind is FunctionType:
        return f"{value.__qualname__} of line {value.__code__.co_firstlineno}"
    if (kind.__module__, kind.__name__) == ("numpy", "ndarray") and not value.dtype.hasobject:
        # One that does not own its memory may be shared with the workers.
        if value.flags.owndata:
            return f"array {value.shape} {value.flat[:FIRST_ITEMS].tolist()}"
    elif (kind.__module__, kind.__name__) == ("torch", "Tensor") and _is_private(value):
        row = value[(0,) * (value.ndim - 1)][:FIRST_ITEMS] if value.ndim else value
        return f"tensor {tuple(value.shape)} {row.tolist()}"
    return kind.__name__ if callable(value) else f"<{kind.__name__}>"


def _is_private(tensor: Any) -> bool:
    plain = tensor.is_cpu and str(tensor.layout) == "torch.strided"
    if not plain or tensor.is_nested or tensor.is_quantized:
        return False
    return tensor.numel() > 0 and not tensor.is_shared()


class StalenessCheck:
    """Compares a pipe in the trainer with how it was when the workers got their copy."""

    def __init__(self, pipe: Recipe) -> None:
        # The engine holds this object where the garbage collector cannot see it.
        self._pipe = weakref.ref(pipe)
        self._snapshot = _Snapshot.at(pipe)
        self._epochs: dict[int, tuple[int | None, ...]] = {}
        self._warned = False

    def check(self, epoch: int) -> None:
        """At the start of an epoch: warns once if the workers will not see what the trainer has."""
        pipe = self._pipe()
        if pipe is None or self._warned:
            return
        if message := self._other_epoch(pipe, epoch) or self._change(pipe):
            self._warned = True
            warn(message)

    def _other_epoch(self, pipe: Recipe, epoch: int) -> str | None:
        for dataset in user_objects.with_set_epoch(pipe):
            held = user_objects.attributes(dataset)
            value = next((held[name] for name in EPOCH_NAMES if name in held), None)
            own = _as_epoch(value)
            before = self._epochs.get(id(dataset), _UNSET)
            # The workers' own calls show in a shared tensor.
            self._epochs[id(dataset)] = (own, epoch) if hasattr(value, "is_shared") else (own,)
            if own is not None and own != epoch and own not in before:
                return (
                    f"{type(dataset).__name__} was given epoch {own} in the trainer, but its "
                    f"copies in the workers get set_epoch({epoch}), which is the loader's epoch. "
                    "Call loader.set_epoch() with the epoch that you want."
                )
        return None

    def _change(self, pipe: Recipe) -> str | None:
        old, new = self._snapshot, _Snapshot.at(pipe)
        self._snapshot = new
        for place, now in new.values.items():
            was = old.values.get(place, now)
            # A file or a cache that was opened at its first use is no change.
            if was == now or (was == "None" and now.startswith("<")):
                continue
            if owner := new.owners.get(place):
                epoch = new.epoch_of(owner)
                if epoch is None or not epoch.isdigit() or epoch != old.epoch_of(owner):
                    continue  # The workers' own `set_epoch` may do the same.
            return (
                f"{place[1]} has changed from {was} to {now} since the workers got their copy of "
                "the pipe, and they still use the old value. Call loader.set_pipe(loader.pipe) "
                "after such a change, make it in a set_epoch(epoch) method, or keep the value in "
                "a tensor in shared memory."
            )
        return None


def _as_epoch(value: Any) -> int | None:
    try:
        return operator.index(value)
    except (TypeError, RuntimeError):
        return None
