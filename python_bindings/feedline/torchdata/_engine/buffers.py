"""Keeps the engine's read-ahead safe from a generator that writes each item into the same array."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

#: For each array, what gives the owner of its memory, or None once that has been freed.
Owners = list[Callable[[], object]]


def _owner(array: Any) -> Callable[[], object]:
    if isinstance(array, torch.Tensor):
        owner = array if array._base is None else array._base
        is_known = array.untyped_storage().resizable()
    else:
        owner = array if array.base is None else array.base
        is_known = isinstance(owner, np.ndarray) and owner.base is None
    return weakref.ref(owner) if is_known else object


def _copied(value: Any, owners: Owners, depth: int = 4) -> Any:
    kind = type(value)
    if kind is np.ndarray and value.flags.writeable:
        owners.append(_owner(value))
        return value.copy("K")
    if kind is torch.Tensor and value.layout is torch.strided and not value.requires_grad:
        owners.append(_owner(value))
        return value.clone()
    if depth > 0 and kind is dict:
        return {key: _copied(part, owners, depth - 1) for key, part in value.items()}
    if depth > 0 and kind in (tuple, list):
        return kind([_copied(part, owners, depth - 1) for part in value])
    return value


def with_own_arrays(items: Iterator[Any]) -> Iterator[Any]:
    """The items. Their arrays are copies for as long as the first item's memory is still held."""
    first: Owners = []

    def safe(number: int, item: Any) -> Any:
        if number == 0:
            return _copied(item, first)
        is_held = first and any(owner() is not None for owner in first)
        return _copied(item, []) if is_held else item

    return map(safe, itertools.count(), items)
