"""A workload's results, and the file that keeps them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from harness import Kind


@dataclass(frozen=True)
class Result:
    rate: float
    seconds_to_first_batch: float
    peak_bytes: int
    versions: dict[str, str]
    #: For Feedline: the cores that it can keep busy, and the thread that sets that limit.
    saturates_at: float | None = None
    busiest_thread: str | None = None


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    rounds: list[Result] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return median(result.rate for result in self.rounds)

    def ratios(self, other: "Row", measure: str = "rate") -> list[float]:
        """Its measure as a multiple of the other's, in each round."""
        pairs = zip(self.rounds, other.rounds, strict=True)
        return [getattr(own, measure) / getattr(theirs, measure) for own, theirs in pairs]


@dataclass(frozen=True)
class Comparison:
    name: str
    unit: str
    machine: str
    seconds: float
    rows: list[Row]
    compares_costs: bool = False

    @property
    def fastest_peer(self) -> Row | None:
        peers = (row for row in self.rows if row.kind == "peer")
        return max(peers, key=lambda row: row.rate, default=None)


def save(comparison: Comparison, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{comparison.name}.partial"
    draft.write_text(json.dumps(asdict(comparison), indent=1))
    draft.rename(draft.with_suffix(".json"))


def saved(folder: Path) -> dict[str, Comparison]:
    found = {}
    for path in sorted(folder.glob("*.json")):
        fields = json.loads(path.read_text())
        rows = [
            Row(**row | {"rounds": [Result(**result) for result in row["rounds"]]})
            for row in fields["rows"]
        ]
        found[path.stem] = Comparison(**fields | {"rows": rows})
    return found
