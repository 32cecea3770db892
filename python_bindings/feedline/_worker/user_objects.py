"""Finds the user's objects that a pipe takes into its workers."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from feedline._arguments import name_of
from feedline._iterables import IterableWrapper
from feedline._recipe import Recipe, stages, values
from feedline._sources import ItemGetter

_OPAQUE = (type, ModuleType, Recipe, str, bytes)
_FEW = 64


def roots(pipe: Recipe) -> Iterator[tuple[str, Any]]:
    """The datasets, lists and functions of the stages that run in workers, each with a name."""
    for stage in stages(pipe):
        for argument in values(stage):
            if isinstance(argument, ItemGetter):
                yield argument.__name__, argument._sequence
            elif callable(argument) or (
                isinstance(stage, IterableWrapper) and type(argument) is tuple
            ):
                yield name_of(argument), argument


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code mentions."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def attributes(value: Any) -> dict[str, Any]:
    """What an object holds, found without running its code."""
    found: dict[str, Any] = {}
    if issubclass(type(value), _OPAQUE):
        return found
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            for name, slot in vars(kind).items():
                if inspect.ismemberdescriptor(slot):
                    with contextlib.suppress(AttributeError):
                        found[name] = slot.__get__(value)
    return found


def captured(function: Any) -> dict[str, Any] | None:
    """What a function takes along besides its code. None for anything but a function."""
    kind = type(function)
    if kind is MethodType:
        return {"self": function.__self__}
    if kind is functools.partial:
        arguments = {f"args[{i}]": argument for i, argument in enumerate(function.args)}
        return {"func": function.func, **arguments, **function.keywords}
    if kind is not FunctionType:
        return None
    found = {f"default[{i}]": value for i, value in enumerate(function.__defaults__ or ())}
    found.update(function.__kwdefaults__ or {})
    code = function.__code__
    # A worker imports any other function, with globals of its own.
    if function.__module__ == "__main__" or "<" in function.__qualname__:
        scope = function.__globals__
        found.update({name: scope[name] for name in sorted(names_in(code)) if name in scope})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            found[name] = cell.cell_contents
    return found


def has_set_epoch(value: Any) -> bool:
    return callable(getattr(type(value), "set_epoch", None))


def with_set_epoch(pipe: Recipe) -> list[Any]:
    """The outermost datasets and functions with `set_epoch`, which must tell their own parts."""
    found = []
    seen = set()
    left = [root for _, root in roots(pipe)]
    while left:
        value = left.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if has_set_epoch(value):
            found.append(value)
        elif type(value) is MethodType:
            left.append(value.__self__)
        else:
            left.extend(filter(_may_hold_a_dataset, _parts(value)))
    return found


def _parts(value: Any) -> list[Any]:
    if type(value) not in (list, tuple, dict):
        return list((captured(value) or attributes(value)).values())
    items = value.values() if isinstance(value, dict) else value
    first = next(iter(items), None)
    # Millions of records are not searched. A long list of datasets starts with one.
    lists_datasets = type(first) not in (list, tuple, dict) and _may_hold_a_dataset(first)
    return list(items) if len(items) <= _FEW or lists_datasets else []


def _may_hold_a_dataset(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, _OPAQUE) or hasattr(kind, "__array__"):
        return False
    return callable(value) or hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")
