"""Checks the arguments of what reads files, and gives them in the engine's forms."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from feedline import _arguments as check

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
    Paths = Path | Iterable[Path]


def encoded(paths: Paths) -> list[bytes]:
    if isinstance(paths, str | bytes | os.PathLike):
        return [os.fsencode(paths)]
    if not isinstance(paths, Iterable):
        raise TypeError(f"expected a path or a list of paths, got {type(paths).__name__}")
    if isinstance(paths, set | frozenset):
        # A set's order differs between processes.
        return sorted(map(os.fsencode, paths))
    return [os.fsencode(path) for path in paths]


def names(argument: str, given: Iterable[str] | None) -> list[str] | None:
    if given is None:
        return None
    listed = None if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if listed is None or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a list of str, got {given!r}")
    return [str.__str__(name) for name in listed]  # NumPy has a subclass.


def fields(fields: Mapping[str, str] | None) -> dict[str, str]:
    if fields is None:
        return {}
    if not isinstance(fields, Mapping) or not all(
        isinstance(text, str) for text in (*fields, *fields.values())
    ):
        raise TypeError(f'fields must be a dict such as {{"image": "jpg;png"}}, got {fields!r}')
    if not fields:
        raise ValueError("fields must name at least one field")
    return {str.__str__(name): str.__str__(choices) for name, choices in fields.items()}


def dtypes(dtypes: Mapping[str, DTypeLike] | None) -> dict[str, str]:
    if dtypes is None:
        return {}
    if not isinstance(dtypes, Mapping) or not all(isinstance(name, str) for name in dtypes):
        raise TypeError(f'dtypes must be a dict such as {{"price": "float32"}}, got {dtypes!r}')
    return {str.__str__(name): _dtype_name(dtype) for name, dtype in dtypes.items()}


def _dtype_name(dtype: DTypeLike) -> str:
    """NumPy's name for a type of NumPy, torch or Python. What it does not know stays as it is."""
    import numpy

    library, _, name = str(dtype).partition(".")
    if library == "torch" or dtype is None:
        return name or library
    try:
        return numpy.dtype(dtype).name
    except TypeError:
        return str(dtype)


def encoding(encoding: str | None) -> str:
    if not isinstance(encoding, str | None):
        raise TypeError(f"encoding must be a str, got {type(encoding).__name__}")
    return encoding or ""


def limit(max_record_bytes: int) -> int:
    return check.count("max_record_bytes", max_record_bytes)
