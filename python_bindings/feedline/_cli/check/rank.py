"""What each rank of a check runs, and what it reports."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedline import _inspection, _recipe
from feedline._cli import target
from feedline._cli.check.digest import Seen, seen
from feedline._cli.check.probes import Probe, probe_stages, stage_name
from feedline._cli.check.watchdog import Watchdog
from feedline._cli.errors import one_line
from feedline._errors import DistributedError, StepTimeoutError
from feedline._loader import DataLoader
from feedline._recipe import Recipe
from feedline._workers import MultiProcessingReadingService

_MOST_ITEMS = 100_000  # steps or samples that a rank keeps of one pass
_MOST_STEPS = 20_000
_SECONDS_TO_LOAD = 120
_GRACE_SECONDS = 5  # The loader's own timeout says more, so it goes first.


@dataclass
class Pass:
    """One reading of an epoch."""

    epoch: int = 0
    by_sample: bool = False
    """Whether to note each sample before it is collated, or each step as the loop gets it."""
    states: list[str] | None = None
    """Where to resume, for each rank."""
    lanes: int | None = None
    most_steps: int = _MOST_STEPS
    patience: float = 1
    """How many times `--seconds` it may take."""
    same_loader: bool = False


@dataclass
class Reading:
    """What one rank got in one pass."""

    epoch: int
    steps: list[list[Seen]] = field(default_factory=list)
    states: dict[int, str] = field(default_factory=dict)
    """As JSON, after some numbers of steps."""
    whole: bool = False
    dropped: int = 0
    error: str | None = None
    error_type: str | None = None
    replayed: str | None = None
    """The loader's warning, if it could not resume from a source's own state."""


@dataclass
class Report:
    place: tuple[int, int]
    """The rank and world size that the loader believes in."""
    sharded: bool
    operators: set[str]
    stateful: list[str]
    """The stages that have, or may have, positions of their own."""
    uneven: str
    has_workers: bool
    readings: list[Reading] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)


def run_rank(
    arguments: argparse.Namespace, passes: list[Pass], probing: bool, folder: Path
) -> Report:
    rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    warnings.simplefilter("ignore")
    logging.getLogger("feedline").disabled = True
    if dist := sys.modules.get("torch.distributed"):
        # The group is ready, and the one that a training script asks for may need GPUs.
        vars(dist)["init_process_group"] = lambda *_, **__: None
    watchdog = Watchdog(folder, rank)
    watchdog.allow(max(arguments.timeout, _SECONDS_TO_LOAD))
    model = target.load(arguments)
    report = _describe(model)
    _wait_for_all(folder, rank)
    watchdog.allow(arguments.timeout + _GRACE_SECONDS)

    loader = model
    for number, plan in enumerate(passes):
        if not plan.same_loader:
            if loader is not model:
                loader.shutdown()
            loader = _make_loader(model, plan, arguments.timeout)
        reading = Reading(plan.epoch)
        report.readings.append(reading)
        left = folder / f"left.{number}"
        try:
            if plan.states:
                loader.load_state_dict(json.loads(plan.states[rank]))
            loader.set_epoch(plan.epoch)
            with warnings.catch_warnings(record=True) as said:
                warnings.filterwarnings("always", r"the state_dict\(\) of")
                _read(loader, plan, arguments.seconds, reading, watchdog.tick, left)
            reading.replayed = str(said[0].message) if said else None
        except StepTimeoutError as error:
            watchdog.dump()
            time.sleep(0.5)  # for the other ranks to write their stacks
            raise TimeoutError(f"rank {rank}: {one_line(error)}") from None
        except Exception as error:
            if not (isinstance(error, DistributedError) and left.exists()):
                reading.error, reading.error_type = one_line(error), type(error).__name__
                break
    loader.shutdown()
    if probing:
        report.probes = list(probe_stages(model.pipe, watchdog.tick))
    watchdog.stop()
    return report


def _wait_for_all(folder: Path, rank: int) -> None:
    """So that no rank takes another's slow imports for a hang."""
    size = int(os.environ.get("WORLD_SIZE") or os.environ["OMPI_COMM_WORLD_SIZE"])
    (folder / f"ready.{rank}").touch()
    while not all((folder / f"ready.{other}").exists() for other in range(size)):
        time.sleep(0.01)


def _describe(loader: DataLoader) -> Report:
    plan = _inspection.plan_of(loader.pipe)
    nodes = {stage: _inspection.node_of(stage) for stage in _recipe.stages(loader.pipe)}
    return Report(
        place=(loader.rank, loader.world_size),
        sharded=plan.sharded,
        operators=plan.operators,
        stateful=[str(stage_name(stage)) for stage, node in nodes.items() if node and node.live],
        uneven="drop" if plan.fullsync else str(loader._options["uneven"]),
        has_workers=any(
            isinstance(service, MultiProcessingReadingService) and service.num_workers != 0
            for service in _inspection.services(loader.reading_service)
        ),
    )


def _make_loader(model: DataLoader, plan: Pass, timeout: float) -> DataLoader:
    lanes = _inspection.plan_of(model.pipe).lanes or plan.lanes

    def with_lanes(stage: Recipe) -> Recipe:
        source = _inspection.input_if(stage, "sharding_filter")
        return source.sharding_filter(lanes=lanes) if source else stage

    pipe = _inspection.rewritten(model.pipe, with_lanes) if plan.lanes else model.pipe
    if plan.by_sample:
        pipe = _inspection.batch_stage(pipe) or pipe
    uneven = _describe(model).uneven
    options = {"device": None, "pin_memory": False, "timeout": timeout, "uneven": uneven}
    return _inspection.loader_like(model, pipe, **options)


def _read(
    loader: DataLoader,
    plan: Pass,
    seconds: float,
    reading: Reading,
    tick: Callable[[], None],
    left: Path,
) -> None:
    """Fills `reading`. A rank that leaves early makes the file `left`, to tell the others why."""
    masked = loader._options["uneven"] == "mask"
    batched = _inspection.batch_stage(loader.pipe) is not None
    items, deadline = 0, None
    for step in loader:
        tick()
        deadline = deadline or time.monotonic() + seconds * plan.patience
        steps = len(reading.steps)
        too_long = steps > 2 and (
            time.monotonic() > deadline or items > _MOST_ITEMS * plan.patience
        )
        if too_long or steps == plan.most_steps:
            left.touch()
            return
        values = _samples(step, masked, batched) if plan.by_sample else [step]
        reading.steps.append(list(map(seen, values)))
        items += len(values)
        if (steps + 2) & (steps + 1) == 0:  # after 1, 3, 7... steps, which is inside most blocks
            reading.states[steps + 1] = json.dumps(loader.state_dict())
    reading.whole, reading.dropped = True, loader.stats().dropped


def _samples(step: Any, masked: bool, batched: bool) -> list[Any]:
    batch, valid = step if masked else (step, None)
    samples = list(batch) if batched else [batch]
    if valid is None or (len(valid) != len(samples) and all(valid)):
        return samples
    return [sample for sample, kept in zip(samples, valid, strict=False) if kept]
