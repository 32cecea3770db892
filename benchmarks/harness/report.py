"""Results as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median, mode

from harness.results import Comparison, Row

TIMES = "\N{MULTIPLICATION SIGN}"


def figure(rate: float) -> str:
    for size, suffix in ((1e9, " G"), (1e6, " M")):
        if rate >= size:
            return figure(rate / size) + suffix
    return f"{rate:,.{0 if rate >= 100 else 1 if rate >= 10 else 2}f}"


def _with_range(values: Sequence[float], unit: str = "") -> str:
    return f"{figure(median(values))}{unit} ({figure(min(values))} to {figure(max(values))})"


def _markdown(cells: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    rows = [cells[0], rule, *cells[1:]]
    lines = [[name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rates(comparison: Comparison) -> str:
    first = comparison.rows[0]
    cells = [["", f"{comparison.unit}/s", f"{first.name} is", "First batch", "Peak memory"]]
    for row in comparison.rows:
        start = median(result.seconds_to_first_batch for result in row.rounds)
        cells.append(
            [
                row.name,
                _with_range([result.rate for result in row.rounds]),
                "" if row is first else _with_range(first.ratios(row), TIMES),
                f"{start * 1000:,.0f} ms",
                f"{median(result.peak_bytes for result in row.rounds) / 2**20:,.0f} MiB",
            ]
        )
    return _markdown(cells)


def multiples(heading: str, pairs: Iterable[tuple[Row, Row]]) -> str:
    """For each pair, the first row's figures as multiples of the second's."""
    measures = ("rate", "seconds_to_first_batch", "peak_bytes")
    cells = [
        [row.name, *(_with_range(row.ratios(other, measure), TIMES) for measure in measures)]
        for row, other in pairs
    ]
    return _markdown([[heading, "Rate", "Time to the first batch", "Peak memory"], *cells])


def _caption(comparison: Comparison) -> str:
    first = comparison.rows[0]
    count = len(first.rounds)
    text = f"{count} round{'s' * (count > 1)} of {comparison.seconds:g} s."
    if cores := [result.saturates_at for result in first.rounds if result.saturates_at]:
        thread = mode(result.busiest_thread for result in first.rounds if result.saturates_at)
        span = f"{median(cores):,.1f} cores ({min(cores):,.1f} to {max(cores):,.1f})"
        text += f" Feedline saturates at {span}, on {thread}."
    return text


def tables(comparison: Comparison) -> str:
    parts = [_rates(comparison), _caption(comparison)]
    if comparison.compares_costs and (peer := comparison.fastest_peer):
        pairs = [(row, peer) for row in comparison.rows if row.kind == "ours"]
        parts.append(multiples(f"Against {peer.name}", pairs))
    return "\n\n".join(parts)


def versions(comparisons: Iterable[Comparison]) -> str:
    """Each module once, with all the versions that the environments have of it."""
    found: dict[str, set[str]] = {}
    for row in (row for comparison in comparisons for row in comparison.rows):
        for module, version in row.rounds[0].versions.items():
            found.setdefault(module, set()).add(version)
    names = [name for name in found if name.rpartition(".")[0] not in found]
    return ", ".join(f"{x} {' and '.join(sorted(found[x]))}" for x in sorted(names, key=str.lower))
