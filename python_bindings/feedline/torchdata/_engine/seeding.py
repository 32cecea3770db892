"""Seeds the global generators for each sample on the caller's thread, as workers do.

torchdata's users draw from `random`, NumPy and torch, and expect the loader's seed to decide the
numbers. The trainer's own generators are put back before a step is delivered.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from feedline import _native
from feedline.torch._generators import GLOBALS, States, restore, seed_globals, states_of

#: Seeding costs more than a cheap function, so an epoch gives it up if its first steps draw
#: nothing. The engine then warns of any later draw.
_TRIAL_STEPS = 8
#: During the trial, each step's first calls are checked for draws, and then one in so many. It is
#: a prime, so that it meets every stage.
_FIRST_CALLS = 16
_STRIDE = 53

_END = object()


def _seed_globals(key: int) -> None:
    seed_globals(key >> 1)


def start_in_worker(_: int) -> None:
    """Has a worker draw the numbers that the caller's thread would."""
    _native.set_sample_seeder(_seed_globals)


class _Current(threading.local):
    seeding: "Seeding | None" = None


_current = _Current()
_users = 0
_lock = threading.Lock()


def _seed(key: int) -> None:
    if _current.seeding is not None:
        _current.seeding.seed(key)


def _count_user(change: int) -> None:
    """The engine has one seeder for the process, and loaders may run on several threads."""
    global _users
    with _lock:
        _users += change
        _native.set_sample_seeder(_seed if _users else None)


class Seeding:
    """One epoch's seeding."""

    def __init__(self) -> None:
        self._has_drawn = False
        self._steps = self._calls = 0
        #: The states right after the last seeding, if the call that followed is to be checked.
        self._seeded: States | None = None
        #: For each `kept` call under way, the states to go back to, once it has seeded.
        self._outer: list[States | None] = []

    def step(self, steps: Iterator[Any]) -> Any:
        """`next(steps)`, with each function that it calls on this thread seeded."""
        self._steps, self._calls = self._steps + 1, 0
        if not self._has_drawn and self._steps > _TRIAL_STEPS:
            return next(steps)
        outer, _current.seeding = _current.seeding, self
        _count_user(1)
        try:
            return self.kept(steps.__next__)
        finally:
            _count_user(-1)
            _current.seeding = outer

    def seed(self, key: int) -> None:
        self._check()
        if self._outer[-1] is None:
            self._outer[-1] = states_of(GLOBALS)
        _seed_globals(key)
        self._calls += 1
        if not self._has_drawn and (self._calls <= _FIRST_CALLS or self._calls % _STRIDE == 0):
            self._seeded = states_of(GLOBALS)

    def kept(self, call: Callable[[], Any]) -> Any:
        """Whatever `call` seeds, the generators are afterwards as they were before that."""
        self._outer.append(None)
        try:
            return call()
        finally:
            if (before := self._outer.pop()) is not None:
                self._check()
                restore(GLOBALS, before)

    def own_sequence(self, items: Iterator[Any]) -> Iterator[Any]:
        """Lets a datapipe that seeds a generator, or draws at its start, go on from there."""
        states = states_of(GLOBALS)
        item = next(items, _END)
        draws = states != (states := states_of(GLOBALS))
        self._has_drawn |= draws
        while item is not _END:
            yield item
            if draws:
                restore(GLOBALS, states)
            item = next(items, _END)
            if draws:
                states = states_of(GLOBALS)

    def _check(self) -> None:
        if self._seeded is not None:
            self._has_drawn |= self._seeded != states_of(GLOBALS)
            self._seeded = None


def kept(call: Callable[[], Any]) -> Any:
    return call() if _current.seeding is None else _current.seeding.kept(call)


def own_sequence(items: Iterator[Any]) -> Iterator[Any]:
    return items if _current.seeding is None else _current.seeding.own_sequence(items)
