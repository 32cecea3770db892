"""Walks, copies, shards and seeds graphs of datapipes.

PyTorch finds a datapipe's inputs by pickling it under hooks that all threads share. That is slow
for a long list, and unsafe beside a running loader, so this module looks at attributes instead.
"""

import copy
import inspect
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch.utils.data import IterDataPipe, MapDataPipe
from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES
from torch.utils.data.datapipes.map import SequenceWrapper

#: What takes the place of a datapipe, by the datapipe's id.
Swaps = Mapping[int, Any]

_KINDS = (IterDataPipe, MapDataPipe)
_CONTAINERS = (list, tuple, set, dict)
_DEPTH = 3
#: A container is searched for datapipes only if one of its first items is one, or holds one.
_GLANCE = 16


def _within(value: Any, depth: int) -> list[Any]:
    if isinstance(value, _KINDS):
        return [value]
    if depth == 0 or not isinstance(value, _CONTAINERS):
        return []
    found: list[Any] = []
    parts = value.items() if isinstance(value, dict) else value
    for seen, part in enumerate(parts):
        if seen == _GLANCE and not found:
            break
        found += _within(part, depth - 1)
    return found


def inputs(node: Any) -> list[Any]:
    """The datapipes that `node` refers to, each once."""
    held = getattr(node, "__dict__", {}).values() if isinstance(node, _KINDS) else ()
    found = {id(x): x for value in held for x in _within(value, _DEPTH) if x is not node}
    return list(found.values())


def streams_into(node: Any) -> list[Any]:
    """The inputs that `node` iterates. A map-style one is a table that it looks items up in."""
    return [source for source in inputs(node) if isinstance(source, IterDataPipe)]


def nodes(
    root: Any, sources: Callable[[Any], list[Any]] = inputs, stop: Iterable[Any] = ()
) -> list[Any]:
    """Each datapipe once, after its inputs, without those in `stop` and what only they read."""
    ordered = []
    seen = {id(root), *map(id, stop)}
    path = [] if any(root is x for x in stop) else [(root, iter(sources(root)))]
    while path:
        source = next((x for x in path[-1][1] if id(x) not in seen), None)
        if source is None:
            ordered.append(path.pop()[0])
        else:
            seen.add(id(source))
            path.append((source, iter(sources(source))))
    return ordered


def _swapped(value: Any, swaps: Swaps) -> Any:
    if isinstance(value, _KINDS):
        return swaps.get(id(value), value)
    if not _within(value, _DEPTH):
        return value
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.clear()
        twin.update({_swapped(key, swaps): _swapped(x, swaps) for key, x in value.items()})
        return twin
    parts = [_swapped(part, swaps) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)


def rewire(node: Any, swaps: Swaps) -> None:
    vars(node).update({name: _swapped(value, swaps) for name, value in vars(node).items()})


def shallow(node: Any, swaps: Swaps) -> Any:
    """A twin of one datapipe that has other inputs, and shares its remaining attributes."""
    twin = object.__new__(type(node))
    vars(twin).update(vars(node))
    rewire(twin, swaps)
    return twin


def copied(root: Any, swaps: Swaps | None = None, tables: bool = False) -> Any:
    """A deep copy of the graph, up to the datapipes in `swaps`.

    What only gets read stays shared: a wrapper's items, and unless `tables` the map-style
    datapipes. So does an attribute that cannot be copied, such as an open file.
    """
    twins = dict(swaps or {})

    def to_copy(node: Any) -> list[Any]:
        found = inputs(node) if tables else streams_into(node)
        return [source for source in found if id(source) not in twins]

    if not isinstance(root, _KINDS) or id(root) in twins:
        return twins.get(id(root), root)
    order = nodes(root, to_copy)
    for node in order:
        twins |= {id(x): x for x in inputs(node) if not tables and isinstance(x, MapDataPipe)}
        if isinstance(node, IterableWrapper | SequenceWrapper) and not inputs(node):
            items = vars(node).get("iterable", vars(node).get("sequence"))
            twins[id(items)] = list(items) if tables and type(items) is list else items
    memo = dict(twins)
    for node in order:
        try:
            twins[id(node)] = copy.deepcopy(node, memo)
        except Exception:
            twins[id(node)] = _copied_as_far_as_possible(node, twins)
            memo = dict(twins)
    return twins[id(root)]


def _copied_as_far_as_possible(node: Any, twins: dict[int, Any]) -> Any:
    twin = shallow(node, twins)
    for name, value in vars(node).items():
        try:
            vars(twin)[name] = copy.deepcopy(value, {**twins, id(node): twin})
        except Exception:
            continue
    return twin


def _has_method(node: Any, name: str) -> bool:
    return inspect.isfunction(getattr(type(node), name, None))


def is_random(node: Any) -> bool:
    return _has_method(node, "set_seed")


def is_shard_point(node: Any) -> bool:
    return _has_method(node, "apply_sharding")


def divides_ranks(node: Any) -> bool:
    """A `sharding_filter` may be meant for workers alone."""
    only = vars(node).get("sharding_group_filter") if is_shard_point(node) else None
    return is_shard_point(node) and only != SHARDING_PRIORITIES.MULTIPROCESSING


def after(root: Any, is_wanted: Callable[[Any], object]) -> set[int]:
    """The ids of the datapipes that read, directly or not, from one that `is_wanted`."""
    found: set[int] = set()
    for node in nodes(root):
        if any(id(source) in found or is_wanted(source) for source in inputs(node)):
            found.add(id(node))
    return found


def check_shard_points(root: Any, is_wanted: Callable[[Any], bool] = divides_ranks) -> None:
    later = after(root, is_wanted)
    if any(id(node) in later and is_wanted(node) for node in nodes(root)):
        raise RuntimeError(
            "Sharding twice on a single pipeline would lose samples: one sharding_filter() follows "
            "another. Keep only the first."
        )


def shard(root: Any, count: int, index: int, group: SHARDING_PRIORITIES) -> None:
    """Has every shard point keep share `index` of `count`."""
    for node in filter(is_shard_point, nodes(root) if count > 1 else ()):
        takes_group = len(inspect.signature(node.apply_sharding).parameters) > 2
        node.apply_sharding(count, index, **({"sharding_group": group} if takes_group else {}))


def seed(root: Any, shared: int, own: object = 0) -> None:
    """Seeds the random datapipes. Only those after a shard point also depend on `own`."""
    sharded = after(root, is_shard_point)
    for number, node in enumerate(nodes(root)):
        if is_random(node):
            seeds = random.Random(f"{shared} {number} {own if id(node) in sharded else ''}")
            node.set_seed(seeds.getrandbits(63))
            if "_seed" in vars(node):
                vars(node)["reset"] = _Reseeding(node, seeds)


class _Reseeding:
    """A shuffle forgets its seed after one pass. Under `cycle`, ranks would then disagree."""

    def __init__(self, node: Any, seeds: random.Random) -> None:
        self._node = node
        self._seeds = seeds

    def __call__(self) -> None:
        if self._node._seed is None:
            self._node.set_seed(self._seeds.getrandbits(63))
        type(self._node).reset(self._node)


def outline(root: Any) -> list[object]:
    """The graph's classes, and the items of its wrappers where those are paths or numbers."""
    parts: list[object] = []
    for node in nodes(root):
        items = node.iterable if isinstance(node, IterableWrapper) else ()
        is_listed = isinstance(items, list | tuple)
        plain = [x for x in items if isinstance(x, int | str)] if is_listed else None
        parts += [type(node).__qualname__, items if isinstance(items, range) else plain]
    return parts
