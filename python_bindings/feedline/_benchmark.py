"""Measures how fast a loader runs with nothing consuming its batches."""

from __future__ import annotations

import dataclasses
import math
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from feedline import _arguments as check
from feedline import _inspection
from feedline._errors import DistributedError
from feedline._loader import DataLoader
from feedline._memory import memory_in_use
from feedline._pipe import Pipe
from feedline._services import InProcessReadingService, SequentialReadingService
from feedline._sources import Range
from feedline._stats import Record, StageStats, Stats

_SECONDS_BETWEEN_REPORTS = 0.25
_SECONDS_BETWEEN_MEMORY_READINGS = 2


@dataclasses.dataclass(frozen=True)
class Benchmark(Record):
    """What `benchmark` measured, added up over the ranks. It prints as a table."""

    samples_per_second: float
    steps_per_second: float
    """Of one rank."""
    samples: int
    """Delivered after the first batch."""
    seconds: float
    """From the first batch to the last."""
    first_batch_seconds: float
    memory_bytes: int
    """The most seen in the ranks and their workers. A page that they share counts once."""
    world_size: int
    stages: tuple[StageStats, ...]
    """Without the start-up. The samples made during it count at each stage's later pace."""
    bottleneck: str | None
    """The stage that holds back the slowest rank."""
    advice: str
    stats: Stats
    """This rank's own, from the loader's start."""

    def to_dict(self) -> dict[str, Any]:
        stages = [dataclasses.asdict(stage) for stage in self.stages]
        return {**vars(self), "stages": stages, "stats": self.stats.to_dict()}

    def __str__(self) -> str:
        lines = [f"{name:<13}{value}" for name, value in self._summary()]
        return "\n".join([*lines, "", str(self.stats._after_start_up or self.stats)])

    def _summary(self) -> list[tuple[str, str]]:
        rates = f"{self.samples_per_second:,.0f} samples/s, {self.steps_per_second:,.1f} steps/s"
        ranks = f" on {self.world_size} ranks" if self.world_size > 1 else ""
        return [
            ("Throughput", f"{rates}, over {self.seconds:.1f} s{ranks}"),
            ("First batch", f"{self.first_batch_seconds:.2f} s"),
            ("Memory", f"{self.memory_bytes / 1e6:,.0f} MB"),
        ]


def benchmark(loader: DataLoader | Pipe, seconds: float = 10) -> Benchmark:
    """Runs a copy of `loader` for `seconds` after its first batch, through as many epochs as fit.

    The loader itself keeps its position, but a generator in its pipe is used up. On several ranks,
    all must call this.
    """
    if not 0 < check.real("seconds", seconds) < math.inf:
        raise ValueError(f"seconds must be positive and finite, got {seconds}")
    if not isinstance(loader, DataLoader):
        return measure(DataLoader(loader), seconds)
    return measure(_inspection.loader_like(loader), seconds)


def measure(
    loader: DataLoader,
    seconds: float,
    report: Callable[[float, int], None] = lambda seconds, samples: None,
    trace: str | None = None,
) -> Benchmark:
    """Uses up a new loader. `report` is told the seconds and the samples so far."""
    with ExitStack() as stack:
        exchange = _connect(loader, stack)
        with loader, ExitStack() as tracing:
            if trace:
                tracing.enter_context(loader.trace(trace))
            mine, cut_by = _run(loader, seconds, report)
        ranks = exchange((mine, cut_by is None))
    # A rank whose time is up leaves, which the others see as an error.
    if cut_by and not any(in_time for _, in_time in ranks):
        raise cut_by
    return _added_up([result for result, _ in ranks], mine.stats)


def _connect(loader: DataLoader, stack: ExitStack) -> Callable[[Any], list[Any]]:
    """A function that gives every rank's argument, or only its own if the ranks cannot talk."""
    if loader.world_size == 1:
        return lambda value: [value]
    service = SequentialReadingService(
        *_inspection.rank_services(loader), InProcessReadingService(0)
    )
    pipe = Range(loader.world_size).sharding_filter().batch(1)
    side = stack.enter_context(DataLoader(pipe, reading_service=service))
    steps = iter(side)
    next(steps)  # Ranks that talk start together from here.
    stack.callback(next, steps, None)
    try:
        side.gather([0])
    except DistributedError:
        return lambda value: [value]
    return lambda value: list(map(pickle.loads, side.gather([pickle.dumps(value)])))


def _epochs(loader: DataLoader) -> Iterator[None]:
    """One item for each step, for as long as the pipe has any."""
    once = _inspection.plan_of(loader.pipe).one_shot
    while True:
        empty = True
        for _ in loader:
            empty = False
            yield
        if once or empty:
            return


def _run(
    loader: DataLoader, seconds: float, report: Callable[[float, int], None]
) -> tuple[Benchmark, DistributedError | None]:
    """This rank's result, and the error by which another rank ended it early, if any."""
    steps = _epochs(loader)
    started = time.perf_counter()
    if next(steps, True):
        raise ValueError("the loader yields no batch")
    first = now = time.perf_counter()
    before = loader.stats()
    memory, reported, weighed, cut_by = 0, first, first, None
    try:
        for _ in steps:
            now = time.perf_counter()
            if now - first >= seconds:
                break
            if now - reported > _SECONDS_BETWEEN_REPORTS:
                reported = now
                report(now - first, loader.stats().samples - before.samples)
                if now - weighed > _SECONDS_BETWEEN_MEMORY_READINGS:
                    memory, weighed = max(memory, memory_in_use()), now
    except DistributedError as error:
        cut_by = error
    stats = loader.stats()
    later = stats._after_start_up or stats
    elapsed, samples = now - first, stats.samples - before.samples
    return Benchmark(
        samples_per_second=samples / elapsed if elapsed else 0,
        steps_per_second=(stats.steps - before.steps) / elapsed if elapsed else 0,
        samples=samples,
        seconds=elapsed,
        first_batch_seconds=first - started,
        memory_bytes=max(memory, memory_in_use()),
        world_size=1,
        stages=tuple(map(_at_the_pace_of, later.stages, stats.stages)),
        bottleneck=later.bottleneck,
        advice=later.advice,
        stats=stats,
    ), cut_by


def _at_the_pace_of(later: StageStats, whole: StageStats) -> StageStats:
    """The stage after the start-up, scaled to all its samples."""
    scale = whole.samples / later.samples if later.samples else 1
    return dataclasses.replace(
        later,
        samples=whole.samples,
        busy_seconds=min(later.busy_seconds * scale, whole.busy_seconds),
        wait_seconds=min(later.wait_seconds * scale, whole.wait_seconds),
    )


def _added_up(ranks: list[Benchmark], own: Stats) -> Benchmark:
    stages = tuple(
        dataclasses.replace(
            same[0],
            samples=sum(stage.samples for stage in same),
            busy_seconds=sum(stage.busy_seconds for stage in same),
            wait_seconds=sum(stage.wait_seconds for stage in same),
            load=sum(stage.load for stage in same) / len(same),
        )
        for same in zip(*(rank.stages for rank in ranks), strict=False)
    )
    return dataclasses.replace(
        min(ranks, key=lambda rank: rank.steps_per_second),
        samples_per_second=sum(rank.samples_per_second for rank in ranks),
        samples=sum(rank.samples for rank in ranks),
        seconds=max(rank.seconds for rank in ranks),
        first_batch_seconds=max(rank.first_batch_seconds for rank in ranks),
        memory_bytes=sum(rank.memory_bytes for rank in ranks),
        world_size=len(ranks),
        stages=stages,
        stats=own,
    )
