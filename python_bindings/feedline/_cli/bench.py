"""`feedline bench`: measures a loader, under one setting or several."""

from __future__ import annotations

import argparse
import copy
import itertools
import os

from rich.filesize import decimal

from feedline import _inspection
from feedline._benchmark import Benchmark, measure
from feedline._cli import target, terminal
from feedline._cli.decoding import Decoding
from feedline._cli.errors import UsageError
from feedline._cli.terminal import count, plain, say
from feedline._errors import DataError
from feedline._loader import DataLoader
from feedline._services import InProcessReadingService, ReadingService, SequentialReadingService
from feedline._workers import MultiProcessingReadingService

Setting = tuple[str, int]  # such as ("threads", 4)


def run(arguments: argparse.Namespace) -> int:
    settings = _settings(arguments)
    if arguments.trace and len(settings) > 1:
        raise UsageError("--trace takes one setting, not a sweep")
    decoding = Decoding(wanted=not arguments.no_decode)
    with terminal.output_aside():
        loader, results = _measure_all(settings or [None], decoding, arguments)
    if loader.rank != 0:
        return 0
    best = max(results, key=lambda setting: results[setting].samples_per_second)
    if arguments.json:
        runs = [{s[0]: s[1], **result.to_dict()} for s, result in results.items() if s]
        extras = {key: x for key, x in [("images", decoding.words), ("sweep", runs)] if x}
        terminal.print_json(results[best].to_dict() | extras)
        return 0
    if len(results) > 1:
        _print_sweep(results, best)
    title = arguments.target + (f" with {_words(best)}" if best else "")
    _print(title, results[best], decoding)
    return 0


def _measure_all(
    settings: list[Setting | None], decoding: Decoding, arguments: argparse.Namespace
) -> tuple[DataLoader, dict[Setting | None, Benchmark]]:
    loader = target.load(arguments, decoding.add_to)
    try:
        return loader, {setting: _measure(loader, setting, arguments) for setting in settings}
    except DataError:
        # A later sample may have its file in another field. Several ranks cannot start again.
        if not decoding.presumes_fields or loader.world_size > 1:
            raise
    decoding.mixed = True
    return _measure_all(settings, decoding, arguments)


def _settings(arguments: argparse.Namespace) -> list[Setting | None]:
    threads, workers = arguments.threads or [], arguments.workers or []
    if arguments.sweep:
        cores = len(os.sched_getaffinity(0))
        powers = sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})
        threads, workers = threads or powers, workers or powers
    return [*(("threads", n) for n in threads), *(("workers", n) for n in workers)]


def _words(setting: Setting) -> str:
    return count(setting[1], setting[0].removesuffix("s"))


def _service(loader: DataLoader, setting: Setting) -> ReadingService:
    """The loader's own ranks and worker options, with the setting's executor."""
    kind, number = setting
    executor: ReadingService = InProcessReadingService(number)
    if kind == "workers":
        links = _inspection.services(loader.reading_service)
        own = (s for s in links if isinstance(s, MultiProcessingReadingService))
        executor = workers = copy.copy(next(own, MultiProcessingReadingService()))
        workers.num_workers = number
    return SequentialReadingService(*_inspection.rank_services(loader), executor)


def _measure(
    loader: DataLoader, setting: Setting | None, arguments: argparse.Namespace
) -> Benchmark:
    service = _service(loader, setting) if setting else loader.reading_service
    copy = _inspection.loader_like(loader, reading_service=service)
    label = f"{_words(setting)}: " if setting else ""
    with terminal.progress(visible=loader.rank == 0) as bar:
        task = bar.add_task(f"{label}waiting for the first batch", total=arguments.seconds)

        def report(seconds: float, samples: int) -> None:
            rate = f"{label}{samples / seconds:,.0f} samples/s"
            bar.update(task, completed=seconds, description=rate)

        return measure(copy, arguments.seconds, report, arguments.trace)


def _print_sweep(results: dict[Setting | None, Benchmark], best: Setting | None) -> None:
    numbers = ["Samples/s", "Of the best", "First batch", "Memory"]
    table = terminal.table(["Setting", *numbers, "Bottleneck"], numbers)
    for setting, result in results.items():
        cells = [
            _words(setting) if setting else "",
            f"{result.samples_per_second:,.0f}",
            f"{result.samples_per_second / (results[best].samples_per_second or 1):.0%}",
            f"{result.first_batch_seconds:.2f} s",
            decimal(result.memory_bytes),
            result.bottleneck or "",
        ]
        table.add_row(*map(plain, cells), style="bold" if setting == best else None)
    terminal.out.print(table)
    say()


def _print(title: str, result: Benchmark, decoding: Decoding) -> None:
    say((title, "bold"))
    for line in itertools.takewhile(bool, str(result).splitlines()):
        name, _, value = line.partition("  ")
        say((f"  {name:<13}", "dim"), value.lstrip())
    if decoding.words:
        say((f"  {decoding.heading:<13}", "dim"), decoding.words)
    say()
    numbers = ["Samples", "Busy", "Load", "Each", "Waiting", "Queue"]
    table = terminal.table(["Stage", "Runs in", *numbers], numbers)
    for stage in result.stages:
        cells = [
            stage.name,
            stage.where,
            f"{stage.samples:,}",
            f"{stage.busy_seconds:.2f} s",
            f"{stage.load:.0%}",
            f"{stage.busy_seconds / stage.samples * 1e6:,.1f} µs" if stage.samples else "",
            f"{stage.wait_seconds:.2f} s",
            "" if stage.queue_fill is None else f"{stage.queue_fill:.0%}",
        ]
        table.add_row(*map(plain, cells), style="bold" if stage.name == result.bottleneck else None)
    terminal.out.print(table)
    say()
    if result.bottleneck:
        say(("Bottleneck: ", "bold"), result.bottleneck)
    say(result.advice)
