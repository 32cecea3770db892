"""The command line's grammar and help."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

from feedline import __version__
from feedline._cli.datasets import FORMATS
from feedline._cli.errors import UsageError

_TARGET = (
    "module:name or file.py:name, for a pipe, a loader or a function that returns one; "
    "or the path, glob or URL of a dataset"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**63):
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse


def _counts(text: str) -> list[int]:
    return list(map(_at_least(0), text.split(",")))


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")


def _bytes(text: str) -> int:
    if parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower()):
        power = " kmgt".index(parts[2] or " ")
        if size := int(float(parts[1]) * (1024 if parts[3] else 1000) ** power):
            return size
    raise argparse.ArgumentTypeError(f"expected a size such as 500MB or 1GiB, got {text!r}")


def _option(
    parser: Any, flags: str, metavar: str, kind: Callable[[str], Any], default: Any, help: str
) -> None:
    if default is not None:
        help += " (default: %(default)s)"
    parser.add_argument(*flags.split(), metavar=metavar, type=kind, default=default, help=help)


def _flag(parser: Any, flag: str, help: str) -> None:
    parser.add_argument(flag, action="store_true", help=help)


def _add_target(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("target", metavar="TARGET", help=_TARGET)
    group = parser.add_argument_group("if TARGET is a dataset")
    names = ", ".join(FORMATS)
    help = f"if the names do not tell: {names}"
    group.add_argument("--format", choices=list(FORMATS), metavar="FORMAT", help=help)
    _option(group, "--batch-size", "B", _at_least(1), 32, "samples in a step")
    _option(
        group, "--dtype", "TYPE", str, None, "of a token file (default: uint16, or its header's)"
    )
    _option(group, "--field", "NAME", str, None, "of a JSON object, which holds the samples")
    _option(group, "--seq-len", "N", _at_least(1), 512, "tokens in a window of a token file")
    return group


def _add_bench(parser: argparse.ArgumentParser) -> None:
    _flag(
        _add_target(parser), "--no-decode", "read images, sounds and videos without decoding them"
    )
    _option(parser, "--seconds", "S", _seconds, 10, "how long to run each setting")
    _flag(parser, "--json", "print the result as JSON")
    _option(parser, "--threads", "N,...", _counts, None, "numbers of threads to try")
    _option(parser, "--workers", "N,...", _counts, None, "numbers of worker processes to try")
    _flag(parser, "--sweep", "try threads and workers in powers of two, up to the cores")
    _option(parser, "--trace", "FILE", str, None, "write a trace that Perfetto opens")


def _add_check(parser: argparse.ArgumentParser) -> None:
    _add_target(parser)
    _option(parser, "-n --ranks", "RANKS", _at_least(1), 2, "how many ranks to start")
    _option(parser, "--seconds", "S", _seconds, 5, "how long to read an epoch before leaving it")
    _option(parser, "--timeout", "S", _seconds, 30, "how long a step may take before it is a hang")
    _flag(parser, "--same-epochs", "accept epochs that are alike, as for validation")
    help = "how ranks are started (default: torch, if it is installed)"
    parser.add_argument("--backend", choices=["torch", "mpi"], help=help)
    _flag(parser, "--json", "print the result as JSON")


def _add_show(parser: argparse.ArgumentParser) -> None:
    _add_target(parser)
    _option(parser, "-o --output", "FILE", str, "sheet.png", "where the contact sheet goes")
    _option(parser, "--epoch", "E", _at_least(0), None, "the batch's epoch (default: 0)")
    _option(parser, "--step", "T", _at_least(0), 0, "its step in that epoch, or after --state")
    _option(parser, "--state", "FILE", str, None, "a saved state: JSON, or a torch checkpoint")
    _option(parser, "--world-size", "W", _at_least(1), None, "how many ranks the job has")
    _option(parser, "--rank", "R", _at_least(0), None, "which of them to show (default: all)")
    _flag(parser, "--json", "print only the origins, as JSON")
    _option(parser, "--limit", "N", _at_least(1), 64, "the most rows, or images of one field")


def _add_pack(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the files; its subfolders are classes")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder for the shards")
    _option(parser, "--shard-size", "BYTES", _bytes, "256MB", "the most bytes in a shard")
    _option(parser, "--shard-samples", "N", _at_least(1), 10000, "the most samples in a shard")
    _option(parser, "--seed", "N", _at_least(0), 0, "of the shuffle")


_COMMANDS = {
    "bench": (_add_bench, "bench", "measure a pipe's speed and find its slowest stage"),
    "check": (_add_check, "check.command", "test a pipe for distributed training, with no GPU"),
    "show": (_add_show, "show.command", "draw or print a batch, and say where it came from"),
    "pack": (_add_pack, "pack.command", "write a folder as shuffled WebDataset shards"),
}


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="feedline", description="Measure, check and look at data pipelines.")
    parser.add_argument("--version", action="version", version=f"feedline {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (add_arguments, module, help) in _COMMANDS.items():
        command = commands.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.")
        add_arguments(command)
        _flag(command, "--traceback", "print an error's traceback too")
        command.set_defaults(module=f"feedline._cli.{module}")
    return parser
