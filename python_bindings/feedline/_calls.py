"""Calls as short text, for the `repr` of pipes and loaders."""

from __future__ import annotations

import enum
import functools
import itertools
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, cast

from feedline import _native
from feedline._arguments import F, name_of
from feedline._recipe import Recipe

_MOST_ITEMS = 6
_MOST_CHARACTERS = 200
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", dict: "{}"}


def recorded(make: F) -> F:
    """Has a source's `__init__`, an operator or `mix` leave its call on the pipes that it makes.

    The call is kept as text, so that it holds no argument alive and pickles whatever they are.
    """

    @functools.wraps(make)
    def record(*args: Any, **kwargs: Any) -> Any:
        made = make(*args, **kwargs)
        if made is None:
            args[0]._call = call(type(args[0]).__name__, args[1:], kwargs)
        elif not args or not isinstance(args[0], Recipe):
            made._call = call(make.__name__, args, kwargs)
        elif isinstance(made, list):
            text = call(f".{make.__name__}", args[1:], kwargs)
            for index, part in enumerate(made):
                if part is not args[0]:
                    part._call = f"{text}[{index}]"
        elif made is not args[0]:
            made._call = call(f".{make.__name__}", args[1:], kwargs)
        return made

    return cast("F", record)


def call(name: str, args: Iterable[object], kwargs: Mapping[str, object], depth: int = 4) -> str:
    named = [f"{key}={shown(value, depth)}" for key, value in kwargs.items()]
    return f"{name}({', '.join([*(shown(value, depth) for value in args), *named])})"


def shown(value: object, depth: int = 4) -> str:
    """`value` in a few words. No user's `__repr__` is run, and a URL's secrets are left out."""
    kind = type(value)
    if isinstance(value, Recipe):
        return _shortened(repr(value))
    if isinstance(value, str | bytes | os.PathLike):
        return repr(_without_secrets(os.fspath(value)))
    if isinstance(value, int) and value.bit_length() > _MOST_CHARACTERS:
        return "<int>"
    if value is None or isinstance(value, numbers.Number | range | enum.Enum):
        return str(value)
    if isinstance(value, list | tuple | dict) and kind in _BRACKETS and depth:
        parts = [shown(item, depth - 1) for item in itertools.islice(value, _MOST_ITEMS)]
        if isinstance(value, dict):
            parts = [
                f"{k}: {shown(x, depth - 1)}" for k, x in zip(parts, value.values(), strict=False)
            ]
        rest = ", ..." if len(value) > _MOST_ITEMS else "," * (kind is tuple and len(value) == 1)
        return (", ".join(parts) + rest).join(_BRACKETS[kind])
    if str(kind.__module__).startswith("feedline.") and hasattr(value, "__dict__") and depth:
        fields = {k: x for k, x in vars(value).items() if not k.startswith("_") and x is not None}
        return call(kind.__name__, (), fields, depth - 1)
    if kind.__name__ in ("dtype", "device") or kind.__module__ == "numpy.dtypes":
        return str(value)
    return name_of(value) if callable(value) else f"<{kind.__name__}>"


def _without_secrets(text: str | bytes) -> str | bytes:
    if isinstance(text, bytes):
        return _native.without_secrets(text) if len(text) <= _MOST_CHARACTERS else b"..."
    if "://" in text[:_MOST_CHARACTERS]:
        text = _native.without_secrets(text.encode(errors="replace")).decode()
    return _shortened(str.__str__(text))


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
