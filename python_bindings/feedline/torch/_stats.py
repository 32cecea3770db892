"""A loader's statistics over all its epochs, in the terms of PyTorch's arguments."""

from __future__ import annotations

import dataclasses

from feedline._stats import StageStats, Stats
from feedline.torch._fetching import Made

#: A trainer that waits for less of its time is itself the bottleneck.
_NEGLIGIBLE_WAIT = 0.05


@dataclasses.dataclass
class Tally:
    steps: int = 0
    samples: int = 0
    dropped: int = 0
    elapsed_seconds: float = 0.0
    wait_seconds: float = 0.0
    #: The part of both that passed before the very first batch.
    start_seconds: float = 0.0
    read_seconds: float = 0.0
    collate_seconds: float = 0.0
    queue_fill: float = 0.0

    def add_time(self, away: float, waited: float) -> None:
        self.elapsed_seconds += away + waited
        self.wait_seconds += waited
        self.start_seconds += 0.0 if self.steps else waited

    def add_step(self, made: Made) -> None:
        self.steps += 1
        self.samples += made.samples
        self.read_seconds += made.read_seconds
        self.collate_seconds += made.collate_seconds

    def to_stats(self, dataset: str, workers: int) -> Stats:
        where = f"{workers} worker{'s' * (workers > 1)}" if workers else "the loop's thread"
        available = max(workers, 1) * self.elapsed_seconds

        def stage(name: str, count: int, busy: float) -> StageStats:
            load = min(busy / available, 1.0) if available else 0.0
            return StageStats(name, where, count, busy, 0.0, load, None)

        stages = (
            stage(dataset, self.samples, self.read_seconds),
            stage("collate_fn", self.steps, self.collate_seconds),
        )
        steady = self.elapsed_seconds - self.start_seconds
        share = (self.wait_seconds - self.start_seconds) / steady if steady > 0 else 0.0
        slowest = max(stages, key=lambda row: row.busy_seconds).name
        bottleneck = ("trainer" if share < _NEGLIGIBLE_WAIT else slowest) if self.steps else None
        advice = _advice(bottleneck, workers)
        lines = [
            f"{self.steps} steps, {self.samples} samples, {self.dropped} dropped, in "
            f"{self.elapsed_seconds:.2f} s. The trainer waited {share:.0%} of its time.",
            *(f"{x.name:<24} {x.where:<18} {x.busy_seconds:8.2f} s {x.load:5.0%}" for x in stages),
            advice,
        ]
        return Stats(
            steps=self.steps,
            samples=self.samples,
            skipped=0,
            dropped=self.dropped,
            padded=0,
            moved=0,
            bytes_sent=0,
            sources={},
            elapsed_seconds=self.elapsed_seconds,
            wait_seconds=self.wait_seconds,
            wait_share=share,
            queue_fill=self.queue_fill,
            stages=stages,
            bottleneck=bottleneck,
            advice=advice,
            _table="\n".join(lines),
        )


def _advice(bottleneck: str | None, workers: int) -> str:
    if bottleneck is None:
        return "No step has been taken yet."
    if bottleneck == "trainer":
        return "The loader keeps up with the trainer."
    more = "Raise num_workers while cores are idle" if workers else "Set num_workers"
    return f"The bottleneck is {bottleneck}. {more}, or move that work to a native pipe."
