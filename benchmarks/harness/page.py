"""Writes saved results into the manual's page, between its markers, and draws the page's chart."""

import re
from pathlib import Path

from harness.chart import chart
from harness.report import tables, versions
from harness.results import Comparison

#: Its name is a workload's, or "machine".
BLOCK = re.compile(r"(?s)<!-- figures: (\w+) -->\n.*?<!-- end -->")


def write_page(page: Path, results: dict[str, Comparison]) -> list[str]:
    """Replaces all figures, so that no old one stays. Returns the workloads that have none."""
    text = page.read_text(encoding="utf-8")
    names = [name for name in BLOCK.findall(text) if name != "machine"]
    if not results:
        raise ValueError("there are no saved results: run some workloads first")
    if unplaced := set(results) - set(names):
        raise ValueError(f"{page} has no <!-- figures: {min(unplaced)} -->")
    shown = [results[name] for name in names if name in results]
    for one in shown:
        if one.machine != shown[0].machine:
            raise ValueError(
                f"{one.name} ran on {one.machine}, but {shown[0].name} on {shown[0].machine}"
            )

    blocks = {one.name: tables(one) for one in shown}
    blocks["machine"] = f"All figures are from {shown[0].machine}.\nVersions: {versions(shown)}."

    def filled(match: re.Match[str]) -> str:
        body = blocks.get(match[1], f"`benchmarks/run {match[1]}` prints the figures.")
        return f"<!-- figures: {match[1]} -->\n\n{body}\n\n<!-- end -->"

    page.write_text(BLOCK.sub(filled, text), encoding="utf-8")
    page.with_suffix(".svg").write_text(chart(shown), encoding="utf-8")
    return [name for name in names if name not in results]
