"""Runs Feedline and its peers in turn, several times over, and prints and saves the results."""

import argparse
import os
import re
import sys
import time
from pathlib import Path

from harness import CACHE, Contender, Workload
from harness.environments import python_of
from harness.machine import WITHOUT_AVX512, machine
from harness.page import write_page
from harness.report import multiples, tables, versions
from harness.results import Comparison, Row, save, saved
from harness.trial import TrialError, load, measure

FOLDER = Path(__file__).parents[1]
WORKLOADS = sorted(path.stem for path in FOLDER.glob("workloads/[a-z]*.py"))


def show_status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def chosen(workload: Workload, options: argparse.Namespace) -> list[Contender]:
    first, *others = workload.contenders
    others = list(workload.variants) if options.variants else others
    return [first, *(one for one in others if re.search(options.only or "", one.name))]


def compare(name: str, options: argparse.Namespace) -> None:
    workload = load(name)
    root, seconds = workload.data(), options.seconds or workload.seconds
    comparison = Comparison(name, workload.unit, machine(), seconds, [], workload.compares_costs)
    turns: list[tuple[Row, Path, Path]] = []  # with the interpreter and the data
    builds: list[tuple[Row, Row]] = []  # this one's row, and the other build's
    for contender in chosen(workload, options):
        row, data = Row(contender.name, contender.kind), contender.data_from(root)
        comparison.rows.append(row)
        turns.append((row, python_of(contender.environment), data))
        if options.against and row.kind == "ours":
            builds.append((row, Row(row.name, row.kind)))
            turns.append((builds[-1][1], options.against.absolute(), data))

    print(f"\n## {name}: {workload.description}\n", flush=True)
    start = time.perf_counter()
    for number in range(1, options.rounds + 1):
        # Every other round runs backwards, so that a machine that drifts favours nobody.
        for row, python, data in turns if number % 2 else reversed(turns):
            show_status(f"Round {number} of {options.rounds}: {row.name}")
            row.rounds.append(measure(python, name, row.name, data, seconds))
        if not options.variants and not options.only:
            save(comparison, options.results)
    show_status("")
    print(tables(comparison), end="\n\n")
    if builds:
        print(multiples("Against the other build", builds), end="\n\n")
    print(
        f"It took {time.perf_counter() - start:.0f} s, with {versions([comparison])}.", flush=True
    )


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"all, or some of {', '.join(WORKLOADS)} (default: train val)")
    add("--rounds", type=int, default=5, help="runs of each contender (default: 5)")
    add("--seconds", type=float, help="how long each is measured (default: the workload's choice)")
    add("--variants", action="store_true", help="try other settings, and save nothing")
    add("--only", metavar="REGEX", help="run the first contender and these, and save nothing")
    add("--against", type=Path, metavar="PYTHON", help="also run the Feedline of this interpreter")
    add("--without-avx512", action="store_true", help="keep Feedline's kernels to AVX2")
    add(
        "--results",
        type=Path,
        default=CACHE / "results",
        metavar="FOLDER",
        help="where each workload's latest results are kept (default: %(default)s)",
    )
    add(
        "--page",
        type=Path,
        nargs="?",
        const=FOLDER.parent / "docs" / "benchmarks.md",
        help="write the kept results into this page and its chart (default: the manual's)",
    )
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    names = options.workloads or ([] if options.page else ["train", "val"])
    names = WORKLOADS if names == ["all"] else names
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no workload named {min(unknown)}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or (options.seconds is not None and not options.seconds > 0):
        parser.error("--rounds and --seconds must be positive")
    if options.against and not options.against.is_file():
        parser.error(f"--against takes a Python interpreter, and {options.against} is none")

    if options.without_avx512:
        os.environ[WITHOUT_AVX512] = "1"
    failures = []
    if names:
        print(machine())
    for name in names:
        try:
            compare(name, options)
        except TrialError as error:  # The other workloads can still be measured.
            failures.append(str(error))
    if failures:
        sys.exit("\n".join(failures))
    if options.page:
        try:
            if lacking := write_page(options.page, saved(options.results)):
                print(f"The page has no figures for {', '.join(lacking)}.", file=sys.stderr)
        except (OSError, ValueError) as error:
            sys.exit(f"Cannot write the page from {options.results}: {error}")


main()
