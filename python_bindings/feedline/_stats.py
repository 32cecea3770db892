"""What a loader has done, and where its time went."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any


class Record(Mapping[str, Any]):
    """Fields that can also be read as a mapping, in their plain form."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())


@dataclasses.dataclass(frozen=True)
class StageStats:
    """One stage's work for the steps delivered, summed over threads and workers."""

    name: str
    """The operator or function. Fused transforms are joined by "+"."""
    where: str
    """Where it ran, as in "4 threads", "2 workers" or "in order"."""
    samples: int
    """How many samples it gave, or batches from the batch stage on."""
    busy_seconds: float
    """The time that it spent working."""
    wait_seconds: float
    """The time that its work waited for a thread, a worker, the GIL or a file."""
    load: float
    """Its busy time, as a share of the time that it could have worked."""
    queue_fill: float | None
    """How full the queue after it was on average. Stages that run in order have none."""


@dataclasses.dataclass(frozen=True, repr=False)
class Stats(Record):
    """One rank's statistics, which print as a table.

    The counts run from when the loader was made, and summed over the ranks they are the job's. The
    fields from `wait_share` on describe the current pipe.
    """

    steps: int
    """Steps delivered, each of which is one turn of a loop over the loader."""
    samples: int
    """Samples delivered, without padding."""
    skipped: int
    """Bad samples that `on_error="skip"` left out."""
    dropped: int
    """Samples left out by `uneven="drop"`, `drop_last`, or an operator's own limit."""
    padded: int
    """Repeats that `uneven="mask"` added."""
    moved: int
    """Samples received from other ranks."""
    bytes_sent: int
    """Bytes sent to other ranks."""
    sources: dict[str, int]
    """Samples delivered from each source of a `mix`, or drawn where a later stage joins them."""
    elapsed_seconds: float
    """The time spent inside loops over the loader."""
    wait_seconds: float
    """The part of that time that the trainer spent waiting for steps."""
    wait_share: float
    """The share of its time that the trainer waited, after the first step."""
    queue_fill: float
    """How full the queue of steps was, on average, when the trainer came to it."""
    stages: tuple[StageStats, ...]
    """Each stage's work, from the source on."""
    bottleneck: str | None
    """A stage's name, "storage", "other ranks", or "trainer" if that hardly waited. None before
    any step."""
    advice: str
    """What to change about the bottleneck, in words."""
    _table: str

    @classmethod
    def _from_native(cls, fields: dict[str, Any]) -> Stats:
        stages = tuple(StageStats(**row) for row in fields["stages"])
        return cls(**{**fields, "stages": stages})

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON data."""
        fields = dataclasses.asdict(self)
        del fields["_table"]
        return {**fields, "stages": list(fields["stages"])}

    def __repr__(self) -> str:
        return self._table
