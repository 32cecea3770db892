"""Reads the values that pipes yield, whatever their library."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline._objects import is_a

_ITEMS_SHOWN = 8


def as_array(value: Any) -> np.ndarray[Any, Any] | None:
    """An array or a tensor as an array."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not is_a(value, "torch", "Tensor"):
        return None
    tensor = value.detach().cpu().to_dense()
    try:
        return np.asarray(tensor.numpy(force=True))
    except TypeError:  # NumPy lacks bfloat16 and the 8-bit floats.
        return np.asarray(tensor.float().numpy())


def as_mapping(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a dict, a named tuple or a dataclass."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def is_picture(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def describe(value: Any, width: int = 100) -> str:
    """A value in a few words, of at most `width` characters."""
    return shortened(_describe(value, width, depth=0), width)


def _describe(value: Any, width: int, depth: int) -> str:
    if isinstance(value, str):
        return repr(value[:width])
    if isinstance(value, bytes | bytearray):
        return repr(value) if len(value) <= 24 else f"<{len(value):,} bytes>"
    if isinstance(value, float):
        return f"{value:.6g}"
    if value is None or isinstance(value, int):
        return repr(value)
    if depth > 4:
        return "…"
    if (array := as_array(value)) is not None:
        first = array.flat[: _ITEMS_SHOWN + 1].tolist()
        items = _describe(first if array.ndim else first[0], width, depth)
        if array.ndim <= 1 and array.size <= _ITEMS_SHOWN:
            return items
        return f"{array.dtype}{list(array.shape)} {items}"
    if (fields := as_mapping(value)) is not None:
        pairs = list(fields.items())[: _ITEMS_SHOWN + 1]
        return _joined([f"{k}: {_describe(x, width, depth + 1)}" for k, x in pairs], "{}")
    if isinstance(value, list | tuple):
        parts = [_describe(item, width, depth + 1) for item in value[: _ITEMS_SHOWN + 1]]
        return _joined(parts, "[]" if isinstance(value, list) else "()")
    if is_picture(value):
        return f"<{value.mode} image of {value.width} x {value.height}>"
    return repr(value)


def _joined(parts: list[str], brackets: str) -> str:
    shown = [*parts[:_ITEMS_SHOWN], "…"] if len(parts) > _ITEMS_SHOWN else parts
    return f"{brackets[0]}{', '.join(shown)}{brackets[1]}"
