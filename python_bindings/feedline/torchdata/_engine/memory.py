"""What users' datapipes carry from one epoch into the next, so that a resume can replay an epoch.

That is their counters, their random generators, and lists that they shuffle in place.
"""

from typing import Any

from feedline.torch._generators import States, generator_of
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.streams import ATOMS

_BOOKKEEPING = ("_valid_iterator_id", "_number_of_samples_yielded", "_seed", "_profile_name")
_PLAIN = ATOMS - {bytes}
_LONGEST_LIST = 100_000


def _attributes(root: Any) -> dict[str, tuple[Any, str]]:
    return {
        f"{number}.{name}": (node, name)
        for number, node in enumerate(graph.nodes(root, graph.streams_into))
        if not type(node).__module__.startswith(("torch.", __package__))
        for name in getattr(node, "__dict__", ())
        if name not in _BOOKKEEPING
    }


def _is_short_list(value: Any) -> bool:
    is_short = type(value) is list and len(value) <= _LONGEST_LIST
    return is_short and _PLAIN.issuperset(map(type, value))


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
    return found


def recall(root: Any, memory: States) -> None:
    nodes = graph.nodes(root, graph.streams_into)
    for key, value in memory.items():
        number, _, name = key.partition(".")
        attributes = vars(nodes[int(number)])
        if generator := generator_of(attributes.get(name)):
            generator.set(value)
        elif type(value) in _PLAIN or _is_list(value, attributes.get(name)):
            attributes[name] = list(value) if isinstance(value, tuple | list) else value


def _is_list(value: Any, present: Any) -> bool:
    """A generator that a datapipe makes only as it runs is not there yet, and is passed over."""
    return isinstance(value, tuple | list) and type(present) is list
