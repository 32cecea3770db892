"""Turns the many forms of argument that torchvision accepts into those of the native transforms."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from feedline import _native
from feedline._native import AutoAugmentPolicy, BoxFormat, ImageMode, Interpolation, PaddingMode

_T = TypeVar("_T")

Fill: TypeAlias = float | Sequence[float] | Mapping[Any, Any] | None

_MODES = {
    **ImageMode.__members__,
    "L": ImageMode.GRAY,
    "LA": ImageMode.GRAY_ALPHA,
    "RGBA": ImageMode.RGB_ALPHA,
}
_KINDS = ("image", "mask", "others")
_FILTERS = {**Interpolation.__members__, "NEAREST_EXACT": Interpolation.NEAREST}
_PILLOW_FILTERS = dict(enumerate(["NEAREST", "LANCZOS", "BILINEAR", "BICUBIC", "BOX", "HAMMING"]))


def _choice(argument: str, value: object, options: Mapping[str, _T]) -> _T:
    """Looks up a string, or a member of anybody's enum by its name."""
    name = str(getattr(value, "name", value)).upper().replace("-", "_")
    if name not in options:
        raise ValueError(f"{argument} must be one of {', '.join(options)}, but got {value!r}")
    return options[name]


def _items(value: Any) -> list[Any]:
    try:
        return list(value)
    except TypeError:
        return [value]


def image_mode(value: object) -> ImageMode:
    return _choice("mode", value, _MODES)


def padding_mode(value: object) -> PaddingMode:
    return _choice("padding_mode", value, PaddingMode.__members__)


def policy(value: object) -> AutoAugmentPolicy:
    return _choice("policy", value, AutoAugmentPolicy.__members__)


def box_format(value: object) -> BoxFormat:
    return _choice("box_format", value, BoxFormat.__members__)


def interpolation(value: object) -> Interpolation:
    named = _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else value
    return _choice("interpolation", named, _FILTERS)


def integers(argument: str, value: object) -> list[int]:
    try:
        return [operator.index(item) for item in _items(value)]
    except TypeError:
        raise TypeError(f"{argument} must be an integer or several, but got {value!r}") from None


def integer(argument: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer, but got {value!r}") from None


def levels(argument: str, value: object) -> list[int]:
    """Pixel values. torchvision rounds floats down. A share of 1 is a mistake, and is refused."""
    whole = [
        int(x) if isinstance(x, float) and (x == 0 or 1 <= x < 2**31) else x for x in _items(value)
    ]
    return integers(argument, whole)


def fill(value: object) -> _native.Fill:
    """A plain fill is the image's. A dict names the kinds, by torchvision's types or in words."""
    given = value if isinstance(value, Mapping) else {"image": value}
    by_kind = {getattr(kind, "__name__", kind).lower(): own for kind, own in given.items()}
    if unknown := [kind for kind in given if isinstance(kind, str) and kind.lower() not in _KINDS]:
        raise ValueError(f"fill's keys must be among {', '.join(_KINDS)}, but got {unknown[0]!r}")
    others = by_kind.get("others")
    image = by_kind.get("image", by_kind.get("tensor", others))
    mask = by_kind.get("mask", others)
    classes = levels("fill", 0 if mask is None else mask)
    if len(set(classes)) != 1:
        raise ValueError(f"the fill of masks must be one class, but got {mask!r}")
    return _native.Fill(levels("fill", 0 if image is None else image), classes[0])


def floats(value: object) -> list[float]:
    return [float(item) for item in _items(value)]


def sides(size: object) -> list[int]:
    if len(result := integers("size", size)) not in (1, 2):
        raise ValueError(f"size must be one number or (height, width), but got {size!r}")
    return result


def height_and_width(size: object) -> tuple[int, int]:
    both = sides(size)
    return both[0], both[-1]


def bounds(argument: str, value: object) -> list[float]:
    if len(result := floats(value)) != 2:
        raise ValueError(f"{argument} must be (min, max), but got {value!r}")
    return result


def pair(argument: str, value: object) -> list[float]:
    if len(result := floats(value)) != 2:
        raise ValueError(f"{argument} must be (x, y), but got {value!r}")
    return result


def around(argument: str, value: object, middle: float, least: float = -math.inf) -> list[float]:
    """(min, max), from those or from how far to go either way."""
    given = [0.0] if value is None else floats(value)
    if len(given) != 1 or isinstance(value, Sequence):
        return bounds(argument, value)
    if not given[0] >= 0:
        raise ValueError(f"{argument} must be (min, max) or at least 0, but got {value!r}")
    return [max(middle - given[0], least), middle + given[0]]


def shears(value: object) -> tuple[list[float], list[float]]:
    """The ranges along x and along y."""
    if value is not None and len(both := floats(value)) == 4:
        return both[:2], both[2:]
    return around("shear", value, 0), [0, 0]


def fields(value: object) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str) else _items(value)


def callables(name: str, value: object) -> list[Callable[[Any], Any]]:
    """torch's `ModuleList` is no Sequence, and counts as one."""
    is_list = isinstance(value, Sequence) or type(value).__name__ == "ModuleList"
    if not is_list or not all(map(callable, _items(value))):
        raise TypeError(f"{name} takes a list of callables, but got {value!r}")
    return _items(value)
