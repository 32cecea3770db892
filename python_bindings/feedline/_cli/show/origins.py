"""Prints the records that a step's samples were made from."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from feedline._cli import terminal
from feedline._cli.show.steps import Taken
from feedline._cli.terminal import count, plain, say

_PLACES = ("source", "file", "input")


def print_origins(ranks: list[Taken], limit: int) -> None:
    """A row for each sample and file, with up to `limit` samples of each rank."""
    rows = [
        {"rank": taken.rank, "#": number, **place, "records": _runs(records)}
        for taken in ranks
        for number, sample in enumerate(taken.origins[:limit])
        for place, records in _by_place(sample)
    ]
    headings = ["rank"] * (len(ranks) > 1) + ["#"]
    headings += [key for key in _PLACES if any(row[key] is not None for row in rows)] + ["records"]
    table = terminal.table(headings, numbers=["rank", "#"])
    for row in rows:
        table.add_row(*(plain("" if row[key] is None else row[key]) for key in headings))
    terminal.out.print(table)
    if (most := max(len(taken.origins) for taken in ranks)) > limit:
        say((f"The origins of {limit:,} of {count(most, 'sample')}. --json gives all.", "dim"))
    say()


def _by_place(sample: list[dict[str, Any]]) -> list[tuple[dict[str, Any], list[int]]]:
    records: dict[tuple[Any, ...], list[int]] = {}
    for origin in sample:
        records.setdefault(tuple(map(origin.get, _PLACES)), []).append(origin["record"])
    return [(dict(zip(_PLACES, place, strict=True)), each) for place, each in records.items()]


def _runs(numbers: Iterable[int]) -> str:
    """As in "3-7, 12"."""
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ends = [[number for _, number in run] for _, run in runs]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ends)
