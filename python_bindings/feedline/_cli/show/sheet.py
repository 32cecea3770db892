"""Lays labelled images out on a contact sheet."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

from PIL import Image, ImageDraw

from feedline._cli.show import lettering
from feedline._cli.show.annotations import Box, draw_boxes

_PAPER, _INK, _FAINT, _FRAME, _ALARM = "#ffffff", "#1c1f24", "#5f6772", "#c9ced6", "#c62828"
_MARGIN, _GAP, _LINE = 16, 8, 16
_LEAST_SIDE, _MOST_SIDE = 96, 256
_MOST_COLUMNS = 8
_MOST_COLUMNS_OF_A_GROUP = 12


@dataclass
class Tile:
    image: Image.Image | None
    """None stands for a file that cannot be decoded."""
    caption: list[str]
    group: tuple[int, ...]
    """Each group, such as an episode or a clip, starts a new row."""
    boxes: list[Box] = field(default_factory=list)


@dataclass
class Section:
    heading: str
    tiles: list[Tile]


class _Grid:
    """Where one section's tiles go."""

    def __init__(self, section: Section) -> None:
        self.heading = section.heading
        sizes = [tile.image.size for tile in section.tiles if tile.image] or [(_LEAST_SIDE,) * 2]
        longest = max(map(max, sizes))
        # Small images grow by a whole factor, which keeps their pixels apart.
        self.zoom = math.ceil(_LEAST_SIDE / longest)
        self.width, self.height = map(max, zip(*map(self.shown_size, sizes), strict=True))
        self.width = max(self.width, _LEAST_SIDE)
        self.lines = max(len(tile.caption) for tile in section.tiles)
        groups = [list(run) for _, run in itertools.groupby(section.tiles, lambda t: t.group)]
        most = _MOST_COLUMNS_OF_A_GROUP if section.tiles[0].group else _MOST_COLUMNS
        fullest = max(map(len, groups))
        columns = math.ceil(fullest / math.ceil(fullest / most))
        self.rows = [run[i : i + columns] for run in groups for i in range(0, len(run), columns)]
        self.row_height = self.height + self.lines * _LINE + _GAP + 4
        self.size = (
            max(columns * (self.width + _GAP) - _GAP, math.ceil(lettering.width_of(self.heading))),
            _LINE + _GAP + len(self.rows) * self.row_height + _GAP,
        )

    def shown_size(self, size: tuple[int, int]) -> tuple[int, int]:
        factor = min(self.zoom, _MOST_SIDE / max(size))
        return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)

    def draw(self, sheet: Image.Image, top: int) -> None:
        canvas = ImageDraw.Draw(sheet)
        lettering.write(canvas, _MARGIN, top, self.heading, _INK)
        for row, tiles in enumerate(self.rows):
            y = top + _LINE + _GAP + row * self.row_height
            for column, tile in enumerate(tiles):
                x = _MARGIN + column * (self.width + _GAP)
                self._draw_image(sheet, tile, x, y)
                for line, text in enumerate(tile.caption):
                    below = y + self.height + 2 + line * _LINE
                    text = lettering.fitted(text, self.width)
                    lettering.write(canvas, x, below, text, _FAINT if line else _INK)

    def _draw_image(self, sheet: Image.Image, tile: Tile, x: int, y: int) -> None:
        canvas, image = ImageDraw.Draw(sheet), tile.image
        width, height = self.shown_size(image.size) if image else (self.width, self.height)
        y += self.height - height
        canvas.rectangle((x - 1, y - 1, x + width, y + height), outline=_FRAME if image else _ALARM)
        if image is None:
            lettering.write(canvas, x + 4, y + 2, "damaged file", _ALARM)
        else:
            filter = Image.Resampling.LANCZOS if width < image.width else Image.Resampling.NEAREST
            shown = image.resize((width, height), filter)
            draw_boxes(shown, tile.boxes, max(shown.size) / max(image.size))
            sheet.paste(shown, (x, y))


def draw_sheet(title: str, sections: list[Section]) -> Image.Image:
    grids = [_Grid(section) for section in sections]
    width = max(grid.size[0] for grid in grids)
    top = _MARGIN + _LINE + _GAP
    height = top + sum(grid.size[1] for grid in grids)
    sheet = Image.new("RGB", (width + 2 * _MARGIN, height), _PAPER)
    lettering.write(ImageDraw.Draw(sheet), _MARGIN, _MARGIN, lettering.fitted(title, width), _FAINT)
    for grid in grids:
        grid.draw(sheet, top)
        top += grid.size[1]
    return sheet
