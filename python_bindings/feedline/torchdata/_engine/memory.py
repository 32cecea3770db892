"""What users' datapipes carry from one epoch into the next, so that a resume can replay an epoch.

That is their counters, their random generators, and lists or arrays that they shuffle in place.
"""

from typing import Any

import numpy as np
import torch

from feedline.torch._generators import States, decode, encode, generator_of
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.streams import ATOMS

BOOKKEEPING = (
    "_valid_iterator_id",
    "_number_of_samples_yielded",
    "_seed",
    "_profile_name",
    "reset",
)
_PLAIN = ATOMS - {bytes}
_LONGEST_LIST = 100_000


def _attributes(root: Any) -> dict[str, tuple[Any, str]]:
    return {
        f"{number}.{name}": (node, name)
        for number, node in enumerate(graph.nodes(root, graph.streams_into))
        if not type(node).__module__.startswith(("torch.", __package__))
        for name in getattr(node, "__dict__", ())
        if name not in BOOKKEEPING
    }


def _is_short_list(value: Any) -> bool:
    is_short = type(value) is list and len(value) <= _LONGEST_LIST
    return is_short and all(
        _PLAIN.issuperset(map(type, item)) if type(item) is tuple else type(item) in _PLAIN
        for item in value
    )


def _is_short_array(value: Any) -> bool:
    is_array = type(value) is np.ndarray and value.dtype.kind in "biufU"
    is_tensor = type(value) is torch.Tensor and not value.is_floating_point()
    return (is_array or is_tensor) and value.ndim == 1 and len(value) <= _LONGEST_LIST


def memory_of(root: Any) -> States:
    found = {}
    for key, (node, name) in _attributes(root).items():
        value = vars(node)[name]
        if generator := generator_of(value):
            found[key] = generator.get()
        elif type(value) in _PLAIN:
            found[key] = value
        elif _is_short_list(value):
            found[key] = tuple(value)
        elif _is_short_array(value):
            found[key] = tuple(value.tolist())
    return found


def recall(root: Any, memory: States) -> None:
    nodes = graph.nodes(root, graph.streams_into)
    for key, value in memory.items():
        number, _, name = key.partition(".")
        attributes = vars(nodes[int(number)])
        if generator := generator_of(attributes.get(name)):
            generator.set(value)
        elif isinstance(value, tuple) and _is_short_array(array := attributes.get(name)):
            is_tensor = isinstance(array, torch.Tensor)
            attributes[name] = (
                array.new_tensor(value) if is_tensor else np.array(value, array.dtype)
            )
        elif type(value) in _PLAIN or _is_list(value, attributes.get(name)):
            attributes[name] = list(value) if isinstance(value, tuple | list) else value


def without(text: str, names: set[str]) -> str:
    """An encoded memory, less the attributes of those names."""
    (memory,) = decode(text) if text else [{}]
    kept = {key: value for key, value in memory.items() if key.partition(".")[2] not in names}
    return encode(kept) if kept else ""


def _is_list(value: Any, present: Any) -> bool:
    """A generator that a datapipe makes only as it runs is not there yet, and is passed over."""
    return isinstance(value, tuple | list) and type(present) is list
