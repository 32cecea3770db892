"""Measures how fast a loader runs with nothing consuming its batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, cast

from feedline import _arguments as check
from feedline import _inspection
from feedline._loader import DataLoader
from feedline._pipe import Pipe
from feedline._stats import Record, StageStats, Stats


@dataclasses.dataclass(frozen=True)
class Benchmark(Record):
    """What `benchmark` measured, added up over the ranks. It prints as a table."""

    samples_per_second: float
    steps_per_second: float
    """Of the slowest rank."""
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
    _text: str = dataclasses.field(default="", repr=False)

    def to_dict(self) -> dict[str, Any]:
        stages = [dataclasses.asdict(stage) for stage in self.stages]
        fields = {**vars(self), "stages": stages, "stats": self.stats.to_dict()}
        del fields["_text"]
        return fields

    def __str__(self) -> str:
        return self._text


def benchmark(loader: DataLoader | Pipe, seconds: float = 10) -> Benchmark:
    """Runs a copy of `loader` for `seconds` after its first batch, through as many epochs as fit.

    The loader itself keeps its position, but a generator in its pipe is used up. On several ranks,
    all must call this.
    """
    seconds = check.real("seconds", seconds)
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
    with loader:
        iter(loader)  # It makes the checks that come before any loop.
        found = loader._native.measure(
            seconds, report, loader._trace_file(trace) if trace else None
        )
    fields = cast("dict[str, Any]", found)
    stages = tuple(StageStats(**row) for row in fields["stages"])
    return Benchmark(**{**fields, "stages": stages, "stats": Stats._from_native(fields["stats"])})
