"""Pickles for another process of the same Python."""

import functools
import io
import marshal
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, cast

import cloudpickle

from feedline._values import inherited

Reduction = tuple[Any, ...]

_CACHED = type(functools.cache(len))
_DISPATCHING = cast("FunctionType", functools.singledispatch(len)).__code__


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle lacks: functions' file names, and the decorators of `functools`."""

    #: False if the pickle is for a process that starts afresh.
    may_refer_to_inherited = True

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        if kind is _CACHED and not _importable(value):
            return _cache_again, (value.__wrapped__, value.cache_parameters())
        if kind is FunctionType and value.__code__ is _DISPATCHING and not _importable(value):
            cases = dict(value.registry)
            return functools.singledispatch, (cases[object],), cases, None, None, _register
        reduction = super().reducer_override(value)
        # Only a class that goes by value has a state.
        has_state = issubclass(kind, type) and reduction is not NotImplemented and reduction[2:]
        if has_state and kind.__module__ == "fsspec.spec":
            # A file system's metaclass makes these anew, and they hold connections and a lock.
            for name in ("_cache", "_instantiation_lock", "_latest", "_pid"):
                reduction[2][0].pop(name, None)
        if has_state and self.may_refer_to_inherited:
            return inherited.reduce(value, reduction)
        return reduction


def _importable(function: Any) -> bool:
    found: object = sys.modules.get(function.__module__)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function and function.__module__ != "__main__"


def _cache_again(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _register(function: Any, cases: dict[type, Callable[..., object]]) -> None:
    for kind, case in cases.items():
        function.register(kind, case)


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()
