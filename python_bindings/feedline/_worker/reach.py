"""Finds the values that a pipe's datasets and functions read, without running their code."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from feedline._recipe import Recipe
from feedline._worker.user_objects import attributes, captured, has_set_epoch, names_in, roots

#: Where datasets keep the argument of `set_epoch`.
EPOCH_NAMES = ("epoch", "_epoch", "current_epoch", "_current_epoch", "cur_epoch")
ENTRIES = frozenset(["__getitem__", "__getitems__", "__iter__", "__call__", "forward"])
FIRST_ITEMS = 8

_MOST_VALUES = 500

#: A stage's number among the roots, and the way from there, as in "Images.transform.size".
Place = tuple[int, str]


def reached(
    pipe: Recipe, entries: frozenset[str] = ENTRIES
) -> Iterator[tuple[Place, Any, Place | None]]:
    """For each stage, a few hundred of the values that the methods named in `entries` lead to.

    Each comes with its place, and with that of the outermost object around it that has `set_epoch`.
    """
    for number, (name, root) in enumerate(roots(pipe)):
        left: deque[tuple[Place, Any, set[str], Place | None]]
        left = deque([((number, name), root, set(entries), None)])
        seen = {}
        for _ in range(_MOST_VALUES):
            if not left:
                break
            place, value, names, owner = left.popleft()
            if owner is None and has_set_epoch(value):
                owner = place
            yield place, value, owner
            if id(value) not in seen:
                seen[id(value)] = value
                names = _with_names_used_by(value, names)
                for step, part in _named_parts(value, names):
                    left.append(((number, place[1] + step), part, names, owner))


def _with_names_used_by(value: Any, names: set[str]) -> set[str]:
    """Adds what a function mentions, or the methods of an object that `names` lead to."""
    if type(value) is FunctionType:
        return names | names_in(value.__code__)
    if captured(value) is not None:
        return names | {getattr(value, "__name__", "")}
    names = names | set(EPOCH_NAMES) if has_set_epoch(value) else set(names)
    left = list(names)
    while left:
        name = left.pop()
        for kind in type(value).__mro__:
            method = vars(kind).get(name)
            method = method.fget if type(method) is property else method
            if type(method) is FunctionType:
                new = names_in(method.__code__) - names
                names |= new
                left += new
    return names


def _named_parts(value: Any, names: set[str]) -> Iterator[tuple[str, Any]]:
    if type(value) in (list, tuple):
        yield from ((f"[{i}]", item) for i, item in enumerate(value[:FIRST_ITEMS]))
    elif type(value) is dict:
        first = itertools.islice(value.items(), FIRST_ITEMS**2)
        yield from [(f"[{key!r}]", item) for key, item in first if type(key) in (str, int)]
    elif (taken := captured(value)) is not None:
        yield from ((f".{name}", part) for name, part in taken.items())
    elif not str(type(value).__module__).startswith("multiprocessing."):  # Those look after forks.
        held = attributes(value).items()
        yield from ((f".{name}", part) for name, part in held if name in names)
