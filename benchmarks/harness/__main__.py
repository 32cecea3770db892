"""Runs Feedline and its peers in turn, several times over, and prints the medians."""

import argparse
import platform
import sys
from pathlib import Path

from harness import CORES
from harness.chart import chart
from harness.environments import python_of
from harness.report import Comparison, Row, costs, table, versions
from harness.trial import load, measure

WORKLOADS = sorted(path.stem for path in Path(__file__).parents[1].glob("workloads/[a-z]*.py"))


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def show_status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def compare(name: str, rounds: int, seconds: float, variants: bool) -> Comparison:
    workload = load(name)
    ours, *others = workload.contenders
    rows = [Row(contender) for contender in [ours, *(workload.variants if variants else others)]]
    root = workload.data()
    data = [row.contender.data_from(root) for row in rows]
    for row in rows:
        python_of(row.contender.environment)
    print(f"\n## {name}: {workload.description}\n", flush=True)
    for number in range(1, rounds + 1):
        for row, path in zip(rows, data, strict=True):
            show_status(f"Round {number} of {rounds}: {row.contender.name}")
            row.rounds.append(measure(name, row.contender, path, seconds))
    show_status("")
    comparison = Comparison(name, workload.unit, rows)
    ratios = [costs(comparison)] if workload.compares_costs else []
    print(table(comparison), *ratios, f"Versions: {versions(comparison)}", sep="\n\n", flush=True)
    return comparison


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=["train", "val"],
        help=f"all, or some of {', '.join(WORKLOADS)} (default: train val)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender (default: 5)")
    parser.add_argument("--seconds", type=float, default=1.5, help="a run's limit (default: 1.5)")
    parser.add_argument(
        "--variants", action="store_true", help="compare Feedline's defaults with other settings"
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the results")
    arguments = parser.parse_args()
    names = WORKLOADS if arguments.workloads == ["all"] else arguments.workloads
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no workload named {min(unknown)}; choose from {', '.join(WORKLOADS)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")

    caption = f"{CORES} cores of {processor()}; medians of {arguments.rounds} interleaved rounds"
    print(caption)
    results = [compare(n, arguments.rounds, arguments.seconds, arguments.variants) for n in names]
    if arguments.chart:
        arguments.chart.write_text(chart(results, caption), encoding="utf-8")


main()
