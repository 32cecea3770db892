"""Seeds the global generators for each sample on the caller's thread, as workers do.

torchdata's users draw from `random`, NumPy and torch, and expect the loader's seed to decide the
numbers. The trainer's own generators are put back before a step is delivered.
"""

import threading
from collections.abc import Iterator
from typing import Any

from feedline import _native
from feedline.torch._generators import GLOBALS, States, restore, seed_globals, states_of

_END = object()


def _seed_globals(key: int) -> None:
    seed_globals(key >> 1)


def start_in_worker(_: int) -> None:
    """Has a worker draw the numbers that the caller's thread would."""
    _native.set_sample_seeder(_seed_globals)


class _Current(threading.local):
    def __init__(self) -> None:
        #: For each read under way, the states to go back to, once it has seeded.
        self.outer: list[States | None] = []


_current = _Current()
_users = 0
_lock = threading.Lock()


def _seed(key: int) -> None:
    if outer := _current.outer:
        outer[-1] = outer[-1] or states_of(GLOBALS)
        _seed_globals(key)


def _count_user(change: int) -> None:
    """The engine has one seeder for the process, and loaders may run on several threads."""
    global _users
    with _lock:
        _users += change
        _native.set_sample_seeder(_seed if _users else None)


def _restoring(items: Iterator[Any]) -> Any:
    _current.outer.append(None)
    try:
        return next(items)
    finally:
        if (before := _current.outer.pop()) is not None:
            restore(GLOBALS, before)


def seeded_next(steps: Iterator[Any]) -> Any:
    """`next(steps)`, with each function that it calls on this thread seeded."""
    _count_user(1)
    try:
        return _restoring(steps)
    finally:
        _count_user(-1)


def undisturbed_next(items: Iterator[Any]) -> Any:
    """`next(items)` inside a step. What that seeds does not change the caller's numbers."""
    return _restoring(items) if _current.outer else next(items)


def own_sequence(items: Iterator[Any]) -> Iterator[Any]:
    """Lets a datapipe that seeds a generator, or draws at its start, go on from there."""
    if not _current.outer:
        yield from items
        return
    states = states_of(GLOBALS)
    item = next(items, _END)
    draws = states != (states := states_of(GLOBALS))
    while item is not _END:
        yield item
        if draws:
            restore(GLOBALS, states)
        item = next(items, _END)
        if draws:
            states = states_of(GLOBALS)
