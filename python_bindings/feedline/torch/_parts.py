"""The user's objects that decide an epoch's order: samplers, or else an iterable dataset."""

from __future__ import annotations

import contextlib
import copy
import json
from typing import TYPE_CHECKING, Any

from torch.utils.data import IterableDataset, Sampler, Subset

from feedline._readers import keeps_state
from feedline.torch._generators import GLOBAL_OBJECTS, GLOBALS, Generator, generators_among

if TYPE_CHECKING:
    from feedline.torch._loader import DataLoader

#: How many wrappers may stand around a sampler or a dataset.
_DEPTH = 5

#: What PyTorch's samplers, most users' and Accelerate's call their rank and the number of ranks.
_PLACES = (("rank", "num_replicas"), ("rank", "world_size"), ("process_index", "num_processes"))


def _fields(part: object) -> dict[str, Any]:
    return getattr(part, "__dict__", {})


def _text(state: Any) -> str:
    """The same after a trip through JSON."""
    return json.dumps(
        state, default=lambda value: getattr(value, "tolist", value.__repr__)(), skipkeys=True
    )


def _nested(path: str, part: Any, depth: int) -> dict[str, Any]:
    """`part` and those that it wraps, by their paths."""
    found = {path: part}
    for name, inner in _fields(part).items() if depth > 0 else ():
        # Lightning keeps the sampler that it wraps inside a dataset.
        is_wrapped = isinstance(inner, Sampler | IterableDataset) or "_sampler" in _fields(inner)
        if is_wrapped or (name.endswith("sampler") and hasattr(inner, "__iter__")):
            found |= _nested(f"{path}.{name}", inner, depth - 1)
    return found


class Parts:
    def __init__(self, loader: DataLoader[Any]) -> None:
        self.is_stream = isinstance(loader.dataset, IterableDataset)
        if self.is_stream:
            self._all = _nested("dataset", loader.dataset, _DEPTH)
        else:
            self._all = _nested("sampler", loader._index_sampler, _DEPTH)
        self._generator = loader.generator
        self._holders = dict(self._all)
        if not self.is_stream and loader.num_workers == 0 and not loader.shard:
            # It runs in step with the loop, so a state can hold the generators that augment.
            dataset = loader.dataset
            while isinstance(dataset, Subset):
                dataset = dataset.dataset
            self._holders["dataset"] = dataset

    def generators(self) -> dict[str, Generator]:
        """The global ones, the loader's, and those that the parts hold."""
        held = {
            f"{path}.{name}": value
            for path, part in self._holders.items()
            for name, value in _fields(part).items()
        }
        return generators_among({**GLOBAL_OBJECTS, "generator": self._generator, **held}) | GLOBALS

    def divide_among_ranks(self) -> bool:
        """Whether a sampler yields only this rank's share, to judge by its attributes."""
        return not self.is_stream and any(
            hasattr(part, rank) and isinstance(size := getattr(part, count, None), int) and size > 1
            for part in self._all.values()
            for rank, count in _PLACES
        )

    def epochs(self) -> dict[str, int]:
        """What `set_epoch` has set, or what a part has counted itself."""
        found = {path: getattr(part, "epoch", None) for path, part in self._all.items()}
        return {path: epoch for path, epoch in found.items() if isinstance(epoch, int)}

    def set_epochs(self, epochs: dict[str, int]) -> None:
        for path, now in self.epochs().items():
            part, epoch = self._all[path], epochs.get(path, now)
            if epoch != now and hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
            elif epoch != now:
                part.epoch = epoch

    def counters(self) -> dict[str, int]:
        """The users' parts' other whole numbers, such as a seed that each epoch raises."""
        return {
            f"{path}.{name}": value
            for path, part in self._all.items()
            for name, value in _fields(part).items()
            if type(value) is int and name != "epoch"
            if not type(part).__module__.startswith("torch.")
        }

    def set_counters(self, counters: dict[str, int]) -> None:
        for key in counters.keys() & self.counters().keys():
            path, _, name = key.rpartition(".")
            vars(self._all[path])[name] = counters[key]

    def states(self) -> dict[str, Any]:
        """Of the samplers that have a `state_dict`. The engine asks a stream for its own."""
        states = {}
        for path, part in self._stateful().items():
            with contextlib.suppress(Exception):  # It may need arguments, or a first __iter__.
                states[path] = copy.deepcopy(part.state_dict())
        return states

    def load_states(self, states: dict[str, Any]) -> None:
        """Leaves a sampler alone that has its state, as loading may make it skip that far."""
        now = self.states()
        for path, part in self._stateful().items():
            if path in states and _text(states[path]) != _text(now.get(path)):
                part.load_state_dict(copy.deepcopy(states[path]))

    def _stateful(self) -> dict[str, Any]:
        parts = {} if self.is_stream else self._all
        return {path: part for path, part in parts.items() if keeps_state(part)}
