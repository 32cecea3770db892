"""Takes the steps that ranks of a job would get, in this one process."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedline import _inspection, _native
from feedline._cli.errors import UsageError, one_line
from feedline._distributed import DistributedReadingService
from feedline._errors import DistributedError, StateError
from feedline._loader import DataLoader
from feedline._services import (
    CurrentPipe,
    InProcessReadingService,
    ReadingService,
    SequentialReadingService,
)

_SECONDS_FOR_A_PEER = 24 * 3600  # it may have to read a stream for long


@dataclass
class Taken:
    """What one rank got."""

    rank: int
    epoch: int = 0
    steps: list[Any] = field(default_factory=list)
    origins: list[list[dict[str, Any]]] = field(default_factory=list)


class _ThreadRank(ReadingService):
    def __init__(self, native: _native.Service) -> None:
        self._native = native

    def _to_native(self, pipe: CurrentPipe) -> _native.Service:
        return self._native


def take(model: DataLoader, arguments: argparse.Namespace, count: int) -> list[Taken]:
    """`count` steps from the one that the arguments name, for each rank that they ask for."""
    state = None if arguments.state is None else _read_state(Path(arguments.state))
    services, wanted = _ranks(model, arguments, state)
    with contextlib.ExitStack() as running:

        def run(service: ReadingService) -> Taken:
            loader = _inspection.loader_like(
                model, reading_service=service, device=None, pin_memory=False
            )
            running.enter_context(loader)
            if state is None:
                loader.set_epoch(arguments.epoch or 0)
            else:
                loader.load_state_dict(state)
            steps = _steps(loader, arguments.step, into_later_epochs=state is not None)
            running.callback(steps.close)  # no sooner, as leaving a loop fails the other ranks
            taken = Taken(loader.rank)
            for step in itertools.islice(steps, count):
                taken.epoch = loader.epoch
                taken.steps.append(step)
                taken.origins += loader.origins()
            return taken

        try:
            ranks = [run(services[0])] if len(services) == 1 else _side_by_side(run, services)
        except StateError as error:
            raise UsageError(f"{arguments.state} does not fit: {one_line(error)}") from error
    return [taken for taken in ranks if wanted in (None, taken.rank)]


def _side_by_side(
    run: Callable[[ReadingService], Taken], services: list[ReadingService]
) -> list[Taken]:
    with ThreadPoolExecutor(len(services)) as threads:
        results = [threads.submit(run, service) for service in services]
    errors = [error for result in results if (error := result.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, DistributedError))
    return [result.result() for result in results]


def _steps(loader: DataLoader, first: int, into_later_epochs: bool) -> Generator[Any, None, None]:
    epoch = loader.epoch
    loader.skip(first)
    # The position may be an epoch's very end.
    for _ in range(2 if into_later_epochs else 1):
        for step in loader:
            if loader.epoch != epoch and not into_later_epochs:
                return
            yield step


def _ranks(
    model: DataLoader, arguments: argparse.Namespace, state: Mapping[str, Any] | None
) -> tuple[list[ReadingService], int | None]:
    """A service for each rank that must run, and the one to show, or None for all."""
    own = json.loads(state["details"]) if state else {}
    rank = own.get("rank") if arguments.rank is None else arguments.rank
    world = arguments.world_size or own.get("world_size")
    if world is None and rank is None:
        return [model.reading_service], None
    if world is None or (rank or 0) >= world:
        raise UsageError(f"--rank {rank} needs a --world-size above it")
    # The ranks of a stream hand each other samples, so all of them must run.
    exchange = model.state_dict()["lanes"] > 0 and model._options["uneven"] != "allow"
    seats: list[ReadingService]
    if exchange and "rank" not in own:
        seats = list(map(_ThreadRank, _native.in_memory_ranks(world, _SECONDS_FOR_A_PEER)))
    else:
        shown = range(world) if rank is None else [rank]
        seats = [DistributedReadingService(rank=each, world_size=world) for each in shown]
    threads = InProcessReadingService(0 if len(seats) > 1 else None)
    return [SequentialReadingService(seat, threads) for seat in seats], rank


def _read_state(path: Path) -> Mapping[str, Any]:
    """The one loader's state in a JSON file, or in a checkpoint that `torch.save` wrote."""
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        if is_zip:
            import torch

            saved = torch.load(path, map_location="meta", weights_only=True)
        else:
            saved = json.loads(path.read_bytes())
    except Exception as error:
        raise UsageError(f"cannot read {path}: {one_line(error)}") from error
    states = list(_states_in(saved))
    if len(states) != 1:
        raise UsageError(
            f"{path} holds {len(states)} states of Feedline loaders. Write the one that you mean "
            "to a file of its own, with json.dump."
        )
    return states[0]


def _states_in(saved: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(saved, Mapping) and {"pipe", "epoch", "details"} <= saved.keys():
        yield saved
    elif isinstance(saved, Mapping | list | tuple):
        for part in saved.values() if isinstance(saved, Mapping) else saved:
            yield from _states_in(part)
