"""Checks of arguments' types. Their ranges are checked by the engine."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def integer(name: str, value: Any) -> int:
    """`value` as an int that fits in 64 bits."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, got {type(value).__name__}")
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} must fit in 64 bits, got {number}")
    return number


def optional_integer(name: str, value: Any) -> int | None:
    return None if value is None else integer(name, value)


def count(name: str, value: Any) -> int:
    """`value` as an int that is not negative."""
    number = integer(name, value)
    if number < 0:
        raise ValueError(f"{name} must be at least 0, got {number}")
    return number


def seed_bits(value: Any) -> int:
    """Any signed or unsigned 64-bit int, as an unsigned one."""
    if isinstance(value, numbers.Integral) and 2**63 <= int(value) < 2**64:
        return int(value)
    return integer("seed", value) % 2**64


def real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    return float(value)


def optional_real(name: str, value: Any) -> float | None:
    return None if value is None else real(name, value)


def amount(name: str, value: Any) -> float:
    """A float, or an int that stays one."""
    return integer(name, value) if hasattr(value, "__index__") else real(name, value)


def pad_value(value: Any) -> float | None:
    """An int stays one, since a float cannot hold every int64."""
    return int(value) if isinstance(value, numbers.Integral) else optional_real("pad_value", value)


def paddings(name: str, values: Any) -> dict[str | int, float]:
    """A copy of a mapping from fields to the numbers that pad them."""
    if not isinstance(values, Mapping):
        raise TypeError(
            f'{name} must map names to their padding, as in {{"labels": -100}}, '
            f"got {type(values).__name__}"
        )

    def padding(field: object, value: Any) -> float:
        what = f"{name}[{field!r}]"
        return (
            integer(what, int(value)) if isinstance(value, numbers.Integral) else real(what, value)
        )

    return {field: padding(field, value) for field, value in values.items()}


def weights(values: Any) -> Any:
    """A copy as an array of floats, so that later changes reach no rank and no worker."""
    import numpy

    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if values.element_size() < 4 else values).numpy()
    array = numpy.asarray(list(values) if isinstance(values, Iterator | ValuesView) else values)
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        found = f"items of type {array.dtype}" if array.ndim else type(values).__name__
        raise ValueError(
            f'weights must be a number for each sample, or "balanced", but got {found}'
        )
    return array.astype("float32" if array.dtype == "float32" else "float64")


def function(name: str, value: F) -> F:
    if not callable(value):
        raise TypeError(f"{name} must be callable, got {type(value).__name__}")
    return value


def optional_function(name: str, value: F | None) -> F | None:
    return None if value is None else function(name, value)


def choice(name: str, value: str, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def name_of(target: object) -> str:
    """What messages call a function or an iterable. It is the same in every process."""
    while isinstance(target, functools.partial):
        target = target.func
    name = getattr(target, "__name__", None)
    return name if isinstance(name, str) else target.__class__.__name__
