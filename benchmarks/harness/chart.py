"""Draws Feedline's rate on each workload, as a multiple of its fastest peer's, in SVG."""

import math
from html import escape
from statistics import median

from harness.report import TIMES, figure
from harness.results import Comparison

WIDTH = 760
LABELS = 130
AXIS = 340
ROW = 22
TOP = 62

STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 }
.note { fill: #59636e; font-size: 12px }
.ahead { fill: #0b6bcb }
.behind { fill: #bc4c00 }
.range { stroke: #1f2328 }
.grid { stroke: #d1d9e0 }
"""


def _text(x: float, y: float, text: str, style: str = "", anchor: str = "start") -> str:
    attributes = f'x="{x:.0f}" y="{y + 15:.0f}" class="{style}" text-anchor="{anchor}"'
    return f"<text {attributes}>{escape(text)}</text>"


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1}" x2="{x2:.1f}" y2="{y2}" class="{style}"/>'


def chart(comparisons: list[Comparison]) -> str:
    """Bars start at an equal rate, on a logarithmic axis. A workload without a peer has none."""
    bars = [
        (one.name, peer.name, one.rows[0].ratios(peer))
        for one in comparisons
        if (peer := one.fastest_peer)
    ]
    powers = [math.log2(ratio) for _, _, ratios in bars for ratio in ratios]
    low, high = math.floor(min([0, *powers])), math.ceil(max([1, *powers]))
    bottom = TOP + len(bars) * ROW

    def x_of(ratio: float) -> float:
        return LABELS + AXIS * (math.log2(ratio) - low) / (high - low)

    title = "Feedline's rate as a multiple of the fastest peer's: the median and the range"
    shapes = [_text(16, 10, title, "title")]
    for ratio in (2.0**power for power in range(low, high + 1)):
        shapes.append(_text(x_of(ratio), TOP - ROW, f"{ratio:g}{TIMES}", "note", "middle"))
        shapes.append(_line(x_of(ratio), TOP, x_of(ratio), bottom, "grid"))
    for number, (name, peer_name, ratios) in enumerate(bars):
        y, ratio = TOP + number * ROW, median(ratios)
        left, right = sorted([x_of(1), x_of(ratio)])
        box = f'x="{left:.1f}" y="{y + 4}" width="{right - left:.1f}" height="14"'
        shapes += [
            _text(LABELS - 12, y, name, anchor="end"),
            f'<rect {box} class="{"ahead" if ratio >= 1 else "behind"}"/>',
            _line(x_of(min(ratios)), y + 11, x_of(max(ratios)), y + 11, "range"),
            _text(LABELS + AXIS + 14, y, f"{figure(ratio)}{TIMES} {peer_name}"),
        ]
    height = bottom + ROW + 16
    size = f'width="{WIDTH}" height="{height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect {size} rx="6" fill="#fff"/>',
        *shapes,
        _text(16, bottom + 8, comparisons[0].machine, "note"),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
