"""Passes over users' iterables and generator functions, with their positions if they have any."""

import contextlib
import copy
import inspect
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from feedline._errors import DataError, StateError, warn

#: The state that such a stream has loaded, or None.
_HUGGING_FACES_START = "_starting_state_dict"


def keeps_state(target: object) -> bool:
    methods = (getattr(target, name, None) for name in ("state_dict", "load_state_dict"))
    return not isinstance(target, type) and all(map(callable, methods))


def _state_at_start(target: Any) -> Any:
    """The state of a Hugging Face stream that has not begun does not fit its share in a worker."""
    if hasattr(target, _HUGGING_FACES_START):
        return getattr(target, _HUGGING_FACES_START)
    return target.state_dict()


class Pass:
    """One iteration. Its position is kept by the iterator that `open` returns, or by `owner`."""

    def __init__(self, owner: Any, open_items: Callable[[bool], Iterable[Any]]) -> None:
        """`open_items` is told whether the pass resumes an earlier one."""
        self._holder = owner
        self._open = open_items
        self._saved: list[Any] = []
        self._resumes = False
        self.has_position = False

    def restore(self, position: list[Any]) -> None:
        self._saved, self._resumes = position, True

    def rewind(self, first_position: list[Any]) -> None:
        self._saved = first_position

    def save(self) -> list[Any]:
        return [self._holder.state_dict()]

    def start(self) -> Iterator[Any]:
        # An object that is its own iterator may rewind in __iter__, so it is restored after that.
        owner_first = keeps_state(self._holder) and not isinstance(self._holder, Iterator)
        if owner_first and self._saved:
            self._holder.load_state_dict(*self._saved)
        items = iter(self._open(self._resumes))
        if not keeps_state(self._holder):
            self._holder = items
        self.has_position = keeps_state(self._holder)
        if self._saved and not self.has_position:
            raise StateError("the state holds a position for an object without load_state_dict()")
        if self._saved and not owner_first:
            self._holder.load_state_dict(*self._saved)
        return items


class _Claim:
    """Lasts as long as the pass that moves an object's position."""

    lost = False


class Source:
    """Starts passes over an iterable."""

    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable
        self._first_state: list[Any] = []
        self._has_yielded = False
        self._left_early = False
        self._user: weakref.ref[_Claim] | None = None
        self._told_epoch = 0
        #: The object's state after the first item of the last pass, if that was resumed.
        self._resumed_at: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_user": None}

    def __call__(self, epoch: int | None) -> Pass:
        if epoch is not None:
            self._set_epoch(epoch)
        if keeps_state(self._iterable):
            return self._pass_with_state()
        if not isinstance(self._iterable, Iterator):
            return Pass(None, lambda _: self._iterable)
        if self._left_early and inspect.isgenerator(self._iterable):
            warn(
                "the generator in IterableWrapper cannot start again. It goes on where it stands, "
                "without the items that the last epoch had read ahead"
            )
        return Pass(None, lambda _: self._watch(iter(self._iterable)))

    def _set_epoch(self, epoch: int) -> None:
        """A loop that chooses the object's epoch itself has the last word."""
        own = getattr(self._iterable, "epoch", 0)
        is_chosen = isinstance(own, int) and own not in (0, self._told_epoch)
        if callable(getattr(self._iterable, "set_epoch", None)) and not is_chosen:
            self._iterable.set_epoch(epoch)
            self._told_epoch = epoch

    def _pass_with_state(self) -> Pass:
        if not self._has_yielded and not self._first_state:
            # An object that sets itself up in __iter__ has no state yet, and needs no rewinding.
            with contextlib.suppress(AttributeError):
                self._first_state = [copy.deepcopy(_state_at_start(self._iterable))]
        fresh = self._pass_of_a_copy() or self._pass_of_the_original()
        if self._left_early:
            # It stands wherever reading ahead left it.
            fresh.rewind(copy.deepcopy(self._first_state))
        return fresh

    def _pass_of_a_copy(self) -> Pass | None:
        """An object has one position, so it cannot serve a second pass while the first goes on."""
        if self._user is None or self._user() is None:
            return None
        try:
            twin = copy.deepcopy(self._iterable)
        except Exception:
            return None
        return Pass(twin, lambda _: twin)

    def _pass_of_the_original(self) -> Pass:
        """The earlier pass may well have been abandoned, so it fails only if it is read again."""
        if self._user is not None and (earlier := self._user()) is not None:
            earlier.lost = True
        claim = _Claim()
        self._user = weakref.ref(claim)

        def open_items(resumes: bool) -> Iterator[Any]:
            return self._watch(self._unstuck(iter(self._iterable), resumes), claim)

        return Pass(self._iterable, open_items)

    def _unstuck(self, items: Iterator[Any], resumes: bool) -> Iterator[Any]:
        """A Hugging Face stream keeps a state that it has loaded, and begins every pass there."""
        if resumes or self._resumed_at:
            try:
                first = list(itertools.islice(items, 1))
            except LookupError:
                # In a worker, a shuffled one cannot load its own state. A pass that ends too soon
                # makes the engine read it again from its start.
                if not resumes or not hasattr(self._iterable, _HUGGING_FACES_START):
                    raise
                self._iterable.load_state_dict(*copy.deepcopy(self._first_state))
                return
            here = [copy.deepcopy(self._iterable.state_dict())]
            is_stuck = not resumes and here == self._resumed_at
            self._resumed_at = here if resumes else []
            if is_stuck and self._first_state:
                self._iterable.load_state_dict(copy.deepcopy(*self._first_state))
                first, items = [], iter(self._iterable)
            yield from first
        for item in items:  # noqa: UP028 - yield from would close the user's object
            yield item

    def _watch(self, items: Iterator[Any], claim: _Claim | None = None) -> Iterator[Any]:
        used_up = self._has_yielded and items is self._iterable and not keeps_state(items)
        for item in items:
            used_up, self._has_yielded, self._left_early = False, True, True
            yield item
            if claim is not None and claim.lost:
                raise DataError(
                    f"the {type(self._iterable).__name__} in IterableWrapper is read in two places "
                    "at once, but has one position and cannot be copied. Wrap one for each place, "
                    "or keep the state in its iterator."
                )
        self._left_early, self._user = False, None
        if used_up:
            raise DataError(
                "the iterator in IterableWrapper was used up by an earlier pass. For several "
                "epochs, wrap an object whose __iter__ starts afresh, or a list."
            )


class Operator:
    """Starts passes of a `compose` function. Each lane has its own copy of one that has a state."""

    def __init__(self, function: Callable[[Iterator[Any]], Iterable[Any]]) -> None:
        self._function = function

    def __call__(self, upstream: Iterator[Any]) -> Pass:
        function = self._function
        if keeps_state(function):
            function = copy.deepcopy(function)
        return Pass(function, lambda _: function(upstream))
