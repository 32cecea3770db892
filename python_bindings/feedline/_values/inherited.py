"""Lets the trainer and its forked workers agree on the classes that no import can find.

A class of `__main__`, or one made in a function, is pickled by value. It would arrive as a second
class of the same name, for which `isinstance` is false.
"""

from __future__ import annotations

import weakref
from typing import Any

#: By address, which is the same in a fork.
_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_is_forked_worker = False


def note_classes() -> None:
    """Before a fork."""
    from cloudpickle.cloudpickle import _get_or_create_tracker_id

    kinds: list[type] = [object]
    for base in kinds:
        kinds += [kind for kind in type.__subclasses__(base) if kind.__base__ is base]
    for kind in kinds:
        if "<" in _qualname(kind) or _module(kind) == "__main__":
            _classes[id(kind)] = kind
            try:
                # A pickle by value carries this number, by which a worker finds its own class.
                _get_or_create_tracker_id(kind)
            except TypeError:  # Its metaclass makes it unhashable.
                continue


def _module(kind: type) -> object:
    return _namespace(kind).get("__module__")


# These get round any `__getattribute__` of a metaclass.
_qualname = vars(type)["__qualname__"].__get__
_namespace = vars(type)["__dict__"].__get__


def refer_to_classes() -> None:
    """In a forked worker: has `reduce` answer."""
    global _is_forked_worker
    _is_forked_worker = True


def reduce(value: object) -> tuple[Any, ...] | None:
    """Sends a class without its methods, whose globals may be large or may not pickle."""
    if _is_forked_worker and _classes.get(id(value)) is value:
        return _find, (id(value),)
    return None


def _find(address: int) -> type:
    return _classes[address]
