"""Runs each of the user's stages on a few samples, to find which one is to blame for a fault."""

from __future__ import annotations

import itertools
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from feedline import _arguments, _inspection, _recipe
from feedline._cli.check.digest import digest
from feedline._distributed import DistributedReadingService
from feedline._loader import DataLoader
from feedline._objects import length_of
from feedline._pipe import Pipe
from feedline._random import global_states
from feedline._recipe import RankLocal, Recipe
from feedline._services import InProcessReadingService, SequentialReadingService

_SAMPLES = 64
_SECONDS = 0.5


@dataclass
class Probe:
    stage: str
    in_rank: bool
    """Whether the stage runs in the rank's own process even where there are workers."""
    length: int | None
    first: list[bytes]
    second: list[bytes]
    generators: set[str]
    """The global generators that it, or a stage before it, drew from."""

    def differs_from(self, other: Probe) -> bool:
        return self.length != other.length or differ(self.first, other.first)


def differ(a: list[bytes], b: list[bytes]) -> bool:
    return any(x != y for x, y in zip(a, b, strict=False))


def stage_name(stage: Recipe) -> str | None:
    """What messages call a source or a stage with a user's function. Other stages have no name."""
    arguments = [x.value if isinstance(x, RankLocal) else x for x in _recipe.values(stage)]
    functions = [x for x in arguments if callable(x) and getattr(x, "_function", None) is None]
    if not functions:
        return None if any(_recipe.inputs(stage)) else type(stage).__name__
    names = [x for x in arguments if isinstance(x, str) and _in_rank(stage)]
    name = names[0] if names else _arguments.name_of(functions[0])
    return f"{stage._name}({name})"


def _in_rank(stage: Recipe) -> bool:
    return any(isinstance(argument, RankLocal) for argument in _recipe.values(stage))


def probe_stages(pipe: Pipe, tick: Callable[[], None]) -> Iterator[Probe]:
    """Ends at a stage that raises, which the real runs report."""
    with suppress(Exception):
        bare = _inspection.rewritten(pipe, _cut_short)
        for stage in _recipe.stages(bare):
            if isinstance(stage, Pipe) and (name := stage_name(stage)):
                first, generators = _read(stage, tick)
                second = _read(stage, tick)[0]
                yield Probe(name, _in_rank(stage), length_of(stage), first, second, generators)


def _cut_short(stage: Recipe) -> Recipe:
    """Keeps a probe from filling a buffer, or from searching all the data for one sample."""
    node, source = _inspection.node_of(stage), _recipe.previous(stage)
    if node and node.reads_many and isinstance(source, Pipe):
        return _recipe.with_inputs(stage, lambda _: source.header(_SAMPLES))
    return _inspection.input_if(stage, "shuffle", "sharding_filter") or stage


def _read(pipe: Pipe, tick: Callable[[], None]) -> tuple[list[bytes], set[str]]:
    """The digests of the first samples, and the global generators that making them moved."""
    alone = DistributedReadingService(rank=0, world_size=1)
    service = SequentialReadingService(alone, InProcessReadingService(0))
    whole = pipe.sharding_filter()
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)
    before = global_states()
    digests = []
    deadline = time.monotonic() + _SECONDS
    with DataLoader(whole, reading_service=service, uneven="allow", on_error="skip") as loader:
        for sample in itertools.islice(loader, _SAMPLES):
            tick()
            digests.append(digest(sample))
            if time.monotonic() > deadline:
                break
    after = global_states()
    return digests, {name for name in before if before[name] != after[name]}
