"""Sees to it that the ranks of a loader with `shard=True` divide one and the same epoch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from feedline._errors import DistributedError, warn
from feedline._objects import identity, length_of
from feedline.torch._generators import States, decode, encode, states_of
from feedline.torch._order import Layout, Order, digest_of
from feedline.torch._parts import Parts
from feedline.torch._position import Position
from feedline.torch._shares import SAME_ON_ALL_RANKS, Ranks

#: How many indices the ranks compare, at least, and how many values of a list or an array.
_INDICES = 64
_VALUES = 8

#: The attributes of a dataset that may hold its samples. Others may well be the rank's own.
_HOLDERS = (list, tuple, range, np.ndarray, torch.Tensor, data.Dataset)


def follow_rank_0(ranks: Ranks, position: Position, parts: Parts) -> States:
    """Gives `position` rank 0's seeds, and returns the states of its generators. Collective."""
    rank, world = ranks.place
    states = states_of(parts.generators())
    if world == 1:
        return states
    seeds = [position.seed, position.repeats, position.pipe_seed]
    views = ranks.gather([seeds, encode(states)] if rank == 0 else None)
    if views is None and parts.is_stream:
        raise DistributedError(
            "shard=True divides an iterable dataset only among ranks that can communicate. "
            "Set MASTER_ADDR and MASTER_PORT, as torchrun does."
        )
    if views is None:
        return states
    (position.seed, position.repeats, position.pipe_seed), text = views[0]
    return decode(text)[0]


def compare(ranks: Ranks, layout: Layout, order: Order, dataset: Any) -> None:
    """Refuses ranks that are about to divide different orders or datasets. Collective."""
    own = {
        "batch size": layout.size,
        "number of samples": length_of(layout.sampler),
        "order": digest_of(order.first_items(max(2 * ranks.place[1] * layout.size, _INDICES))),
        "Subset": digest_of(list(_chosen_by(dataset))),
    }
    views = ranks.gather([list(own.values()), digest_of(_glimpse(dataset))])
    if views is None:
        if order.is_random:
            warn(
                "with shard=True all ranks must draw the same order, and these cannot communicate "
                "to agree on it. Give torch.manual_seed the same seed on each, or set MASTER_ADDR "
                "and MASTER_PORT."
            )
        return
    for rank, (terms, _) in enumerate(views):
        for what, theirs, first in zip(own, terms, views[0][0], strict=True):
            if theirs != first:
                raise DistributedError(
                    f"with shard=True all ranks divide one order, but rank {rank} has another "
                    f"{what} than rank 0. {SAME_ON_ALL_RANKS}"
                )
    if len({values for _, values in views}) > 1:
        warn(
            "with shard=True all ranks divide one dataset, but theirs hold different values. "
            f"If those stand for other samples, some samples are lost. {SAME_ON_ALL_RANKS}"
        )


def _chosen_by(dataset: Any) -> Iterator[Any]:
    """The first indices of the `Subset`s that a dataset is made of."""
    if isinstance(dataset, data.Subset):
        yield from itertools.islice(dataset.indices, _INDICES)
        yield from _chosen_by(dataset.dataset)
    for part in dataset.datasets if isinstance(dataset, data.ConcatDataset) else ():
        yield from _chosen_by(part)


def _glimpse(value: Any, depth: int = 4) -> list[Any]:
    """The first plain values of a dataset's lists and arrays, without reading a sample."""
    if isinstance(value, np.ndarray | torch.Tensor):
        is_plain = value.ndim > 0 and getattr(value, "layout", torch.strided) == torch.strided
        return [value[(slice(_VALUES),) + (slice(1),) * (value.ndim - 1)]] if is_plain else []
    parts: Iterable[Any]
    if depth > 0 and isinstance(value, data.Dataset):
        parts = [x for x in getattr(value, "__dict__", {}).values() if isinstance(x, _HOLDERS)]
    elif depth > 0 and type(value) in (list, tuple, range, dict):
        parts = value.values() if isinstance(value, dict) else value
    else:
        return [identity(value)]
    return [_glimpse(part, depth - 1) for part in itertools.islice(parts, _VALUES)]
