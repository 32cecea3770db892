"""The first links that the engine has a source for."""

import copy
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np
import torch
from torch.utils.data import MapDataPipe
from torch.utils.data.datapipes import iter as torchs
from torch.utils.data.datapipes.map import Shuffler as MapShuffler

from feedline._iterables import IterableWrapper
from feedline._pipe import Pipe
from feedline._sources import SequenceWrapper
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.rules import kind_of
from feedline.torchdata._engine.streams import ATOMS
from feedline.torchdata._operators import map_style


def _is_plain(value: Any) -> bool:
    """Whether the engine copies all of it."""
    if type(value) in (list, tuple, dict):
        parts = value.values() if type(value) is dict else value
        return ATOMS.issuperset(map(type, parts)) or all(map(_is_plain, parts))
    return type(value) in ATOMS or type(value) in (np.ndarray, torch.Tensor)


def _own_copy(item: Any) -> Any:
    try:
        return copy.deepcopy(item)
    except TypeError:
        return item


def _wrapped(node: Any) -> Pipe:
    items = node.iterable
    if isinstance(items, Iterator | range | set | frozenset) or _is_plain(items):
        return IterableWrapper(items)
    pipe = IterableWrapper(items, deepcopy=False)
    return pipe.map(_own_copy) if node.deepcopy else pipe


def _looked_up(node: Any) -> Pipe:
    table, indices = node.datapipe, node.indices
    pipe = IterableWrapper(indices if isinstance(indices, range) else list(indices))
    is_shuffled = kind_of(node) is MapShuffler and node._enabled
    return (pipe.shuffle() if is_shuffled else pipe).map(table.__getitem__)


def source(node: Any) -> Pipe | None:
    """The engine's source for a first link, if it has one."""
    kind = kind_of(node)
    # A table that is loaded from a shuffled or sharded datapipe must be loaded only once.
    *earlier, _ = graph.nodes(node)
    if graph.is_shard_point(node) or any(
        graph.is_shard_point(x) or graph.is_random(x) for x in earlier
    ):
        return None
    if isinstance(node, MapDataPipe):
        return SequenceWrapper(node) if hasattr(type(node), "__len__") else None
    if kind in (MapShuffler, map_style.MapToIterConverterIterDataPipe):
        return _looked_up(node)
    if kind is torchs.IterableWrapper and not graph.inputs(node):
        is_listed = type(node.iterable) in (list, tuple, range, set, frozenset)
        # Other iterators, such as a zip, start again in each epoch from a deep copy.
        is_one_shot = isinstance(node.iterable, GeneratorType if node.deepcopy else Iterator)
        return _wrapped(node) if is_listed or is_one_shot else None
    return IterableWrapper(node) if has_position(node) else None


def has_position(node: Any) -> bool:
    """Whether it is a source that the engine can resume without replaying it."""
    has_state = all(hasattr(type(node), x) for x in ("state_dict", "load_state_dict"))
    return has_state and not (
        graph.inputs(node) or graph.is_random(node) or graph.is_shard_point(node)
    )
