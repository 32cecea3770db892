"""Lets the trainer and its forked workers agree on the classes that no import can find.

A class of `__main__`, or one made in a function, is pickled by value. It would arrive as a second
class of the same name, for which `isinstance` is false. But a class that existed at the fork has
the same address in both processes, and can be found by that.
"""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Callable
from typing import Any

#: In a forked worker: the trainer's pid.
_trainer: int | None = None

#: By address: the classes that both processes are known to have, and those that only a worker has.
_common: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_own: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
#: In a forked worker: the classes that the trainer has made since the fork.
_absent: set[tuple[int, str]] = set()


def start_worker(trainer: int) -> None:
    """All that the worker has inherited must be frozen, as by `gc.freeze`."""
    global _trainer
    _trainer = trainer


def reduce(kind: type, by_value: tuple[Any, ...]) -> tuple[Any, ...]:
    """What to pickle in place of `by_value`, which is cloudpickle's reduction of a class."""
    address, name = id(kind), kind.__qualname__
    if _trainer is not None and address not in _common and address not in _own:
        # `get_objects` leaves out what is frozen.
        (_own if any(found is kind for found in gc.get_objects()) else _common)[address] = kind
    if _trainer is not None and address in _common:
        # Its methods stay behind, as their globals may be large or may not pickle.
        return _find_or_fail, (address, name)
    make, arguments, *rest = by_value
    return _find_or_make, (os.getpid(), address, name, make, arguments), *rest


def _find(address: int, name: str) -> type | None:
    if address not in _common:
        kinds: list[Any] = [object]
        for base in kinds:
            derived: list[type] = type.__subclasses__(base)
            kinds += [kind for kind in derived if kind.__base__ is base]
        _common.update((address, k) for k in kinds if id(k) == address and k.__qualname__ == name)
    found = _common.get(address)
    return found if found is not None and found.__qualname__ == name else None


def _find_or_fail(address: int, name: str) -> type:
    if (found := _find(address, name)) is None:
        raise TypeError(
            f"a worker sent an instance of {name}, but the trainer has freed that class"
        )
    return found


def _find_or_make(
    sender: int, address: int, name: str, make: Callable[..., type], arguments: tuple[Any, ...]
) -> type:
    if sender == _trainer and (address, name) not in _absent:
        if (found := _find(address, name)) is not None:
            return found
        _absent.add((address, name))
    return make(*arguments)
