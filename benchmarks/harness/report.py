"""A workload's results, and their Markdown table."""

from dataclasses import dataclass, field
from statistics import median

from harness import Contender
from harness.trial import Result


@dataclass(frozen=True)
class Row:
    contender: Contender
    rounds: list[Result] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    name: str
    unit: str
    rows: list[Row]

    def ratio(self, row: Row) -> float:
        """How many times as fast the first row is: the median of the rounds' own ratios."""
        return median(a.rate / b.rate for a, b in zip(self.rows[0].rounds, row.rounds, strict=True))


def figure(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 100 else 2}f}"


def table(comparison: Comparison) -> str:
    ours = comparison.rows[0].contender.name
    cells = [["", f"{comparison.unit}/s", "Range", f"{ours} is", "First batch", "Peak memory"]]
    for row in comparison.rows:
        rates = [result.rate for result in row.rounds]
        cells.append(
            [
                row.contender.name,
                figure(median(rates)),
                f"{figure(min(rates))} to {figure(max(rates))}",
                f"{comparison.ratio(row):.2f}x",
                f"{median(result.seconds_to_first_batch for result in row.rounds) * 1000:,.0f} ms",
                f"{median(result.peak_bytes for result in row.rounds) / 2**20:,.0f} MiB",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [[name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def costs(comparison: Comparison) -> str:
    """The first row's start and memory as multiples of each other row's: medians of the rounds'."""
    ours, *others = comparison.rows
    lines = []
    for row in others:
        pairs = list(zip(ours.rounds, row.rounds, strict=True))
        start = median(a.seconds_to_first_batch / b.seconds_to_first_batch for a, b in pairs)
        memory = median(a.peak_bytes / b.peak_bytes for a, b in pairs)
        lines.append(
            f"Against {row.contender.name}: {start:.2f}x the time to the first batch, "
            f"and {memory:.2f}x the memory."
        )
    return "\n".join(lines)


def versions(comparison: Comparison) -> str:
    found = {f"{k} {v}" for row in comparison.rows for k, v in row.rounds[0].versions.items()}
    return ", ".join(sorted(found))
