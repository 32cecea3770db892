"""Looks into pipes and loaders, and makes variants of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from feedline import _native
from feedline._distributed import DistributedReadingService
from feedline._loader import DataLoader
from feedline._pipe import Pipe
from feedline._recipe import Recipe, inputs, previous, stages, with_inputs
from feedline._services import ReadingService, SequentialReadingService


def plan_of(pipe: Pipe) -> _native.Plan:
    return _native.Plan(pipe._native)


def node_of(stage: Recipe) -> _native.Node | None:
    """The engine's stage, or the first of several branches. A replay buffer has none."""
    native = stage._native[0] if isinstance(stage._native, list) else stage._native
    return _native.last_node(native) if isinstance(native, _native.Pipe) else None


def input_if(stage: Recipe, *operators: str) -> Pipe | None:
    """The stage's input, if it is one of `operators` and nothing more, and so can be left out."""
    node, source = node_of(stage), previous(stage)
    if node and node.operator in operators and isinstance(source, Pipe):
        return source if node.follows(source._native) else None
    return None


def batch_stage(pipe: Pipe) -> Pipe | None:
    """The stage whose lists of samples become the pipe's steps, if there is one."""
    stage: Recipe = pipe
    while (node := node_of(stage)) and node.one_to_one:
        stage = next(inputs(stage))
    return stage if node and node.batching and isinstance(stage, Pipe) else None


def rewritten(pipe: Pipe, change: Callable[[Recipe], Recipe]) -> Pipe:
    """The pipe with `change(stage)` in each stage's place. Shared stages stay shared."""
    new: dict[int, Recipe] = {}
    for stage in stages(pipe):
        same = all(new[id(source)] is source for source in inputs(stage))
        new[id(stage)] = change(stage if same else with_inputs(stage, lambda x: new[id(x)]))
    return cast("Pipe", new[id(pipe)])


def services(service: ReadingService) -> list[ReadingService]:
    """The links of a chain, however it is nested."""
    if isinstance(service, SequentialReadingService):
        return [link for part in service.services for link in services(part)]
    return [service]


def rank_services(loader: DataLoader) -> list[ReadingService]:
    """Those of a loader's services that say who its ranks are."""
    return [
        service
        for service in services(loader.reading_service)
        if isinstance(service, DistributedReadingService) or service.ranks() is not None
    ]


def loader_like(loader: DataLoader, pipe: Pipe | None = None, **changes: Any) -> DataLoader:
    """A new loader at epoch 0, with this one's pipe, seed and options but for the changes."""
    options = {**loader._options, "reading_service": loader.reading_service}
    options["seed"] = loader.state_dict()["seed"]
    return DataLoader(pipe or loader.pipe, **(options | changes))
