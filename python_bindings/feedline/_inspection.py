"""Looks into pipes and loaders, and makes variants of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from feedline._distributed import DistributedReadingService
from feedline._loader import DataLoader
from feedline._pipe import Pipe
from feedline._recipe import Inputs, Recipe, inputs, stages
from feedline._services import ReadingService, SequentialReadingService


def has_stage(pipe: Recipe, *names: str) -> bool:
    return any(stage._op in names for stage in stages(pipe))


def is_sharded(pipe: Recipe) -> bool:
    return has_stage(pipe, "sharding_filter") or any(
        stage._op == "stream" and stage._args[3] for stage in stages(pipe)
    )


def with_arguments(stage: Recipe, *arguments: Any) -> Recipe:
    copy = object.__new__(type(stage))
    copy.__setstate__({**stage.__getstate__(), "_args": arguments})
    return copy


def rewritten(pipe: Pipe, change: Callable[[Recipe], Recipe]) -> Pipe:
    """The pipe with `change(stage)` in each stage's place. Shared stages stay shared."""
    new: dict[int, Recipe] = {}

    def swap(argument: Any) -> Any:
        if isinstance(argument, Inputs):
            return Inputs(map(swap, argument))
        return new[id(argument)] if isinstance(argument, Recipe) else argument

    for stage in stages(pipe):
        same = all(new[id(source)] is source for source in inputs(stage))
        new[id(stage)] = change(stage if same else with_arguments(stage, *map(swap, stage._args)))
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
