"""Draws each sample's masks and boxes over its image."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from feedline._cli.show import columns, lettering
from feedline._cli.show.columns import Columns, Name
from feedline._cli.show.pictures import Array
from feedline.vision import Joint
from feedline.vision._arguments import box_format, fields

# The fields' usual names, for a pipe that has no Joint to say them.
_IMAGES = ("image", "img", "jpg", "pixel_values")
_MASKS = ("mask", "masks", "segmentation")
_BOXES = ("boxes", "bboxes", "bbox")
_LABELS = ("labels", "label", "category")

_TINT = 0.5
_IGNORED = 255
_TAG_HEIGHT = 15


@dataclass
class Box:
    corners: tuple[float, float, float, float]
    label: str
    color: tuple[int, ...]


def _color(number: int) -> tuple[int, ...]:
    """Steps of the golden angle keep the hues of nearby numbers apart."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.75, 1))


class Annotations:
    """The fields of a batch that belong on the images of its field `image`."""

    def __init__(self, batch: Columns, joint: Joint | None) -> None:
        def named(keys: Any) -> list[Name]:
            return [name for key in fields(keys) for name in batch if name[-1:] == (str(key),)]

        self._batch = batch
        self.image = next(iter(named(joint.image if joint else _IMAGES)), None)
        self._masks = named(joint.masks if joint else _MASKS)
        self.boxes = named(joint.boxes if joint else _BOXES)[:1]
        self.labels = named(joint.labels if joint else _LABELS)[:1] if self.boxes else []
        self._format = box_format(joint.box_format if joint else "xyxy").name.lower()

    def note(self) -> str:
        names = [columns.title(name) for name in self._masks]
        names += [f"{columns.title(name)} as {self._format}" for name in self.boxes]
        return f"with {' and '.join(names)}" if names else ""

    def _of(self, name: Name, sample: int) -> Any:
        column = self._batch[name]
        return column[sample] if sample < len(column) else None

    def tinted(self, image: Image.Image, sample: int) -> Image.Image:
        """Each class, or each object's own mask, has a colour. 0 has none, and 255 is white."""
        pixels = np.asarray(image).astype(np.float32)
        for name in self._masks:
            classes = _classes(self._of(name, sample), (image.height, image.width))
            for number in np.unique(classes[classes != 0])[:256]:
                color = (255, 255, 255) if number == _IGNORED else _color(int(number))
                inside = classes == number
                pixels[inside] += _TINT * (np.array(color) - pixels[inside])
        return Image.fromarray(pixels.round().astype(np.uint8))

    def boxes_of(self, sample: int) -> list[Box]:
        rows = _numbers(self._of(self.boxes[0], sample)) if self.boxes else None
        if rows is None or rows.shape[-1:] != (4,):
            return []
        labels = self._of(self.labels[0], sample) if self.labels else []
        boxes = []
        for row, (x, y, third, fourth) in enumerate(rows.reshape(-1, 4).tolist()):
            if self._format == "cxcywh":
                x, y = x - third / 2, y - fourth / 2
            right, bottom = (third, fourth) if self._format == "xyxy" else (x + third, y + fourth)
            # The rows that collate() pads with have no area.
            if x < right and y < bottom and np.isfinite([x, y, right, bottom]).all():
                label = columns.cell(labels[row], 20) if row < (columns.length(labels) or 0) else ""
                boxes.append(Box((x, y, right, bottom), label, _color(row + 1)))
        return boxes


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _classes(mask: Any, size: tuple[int, int]) -> Array:
    """One number for each pixel. It is 0 everywhere if the mask does not fit the image."""
    planes = _numbers(mask)
    if planes is None or planes.shape[-2:] != size or planes.size == 0:
        return np.zeros(size, np.int64)
    planes = np.nan_to_num(planes.reshape(-1, *size)).round().astype(np.int64)
    if len(planes) == 1:
        return np.asarray(planes[0])
    return np.asarray(np.where(planes.any(0), (planes != 0).argmax(0) + 1, 0))


def draw_boxes(image: Image.Image, boxes: list[Box], scale: float) -> None:
    """`image` is at the size at which it is shown, so that lines and labels stay sharp."""
    canvas = ImageDraw.Draw(image)
    for box in boxes:
        limit = 2 * max(image.size)
        left, top, right, bottom = (min(max(round(x * scale), -limit), limit) for x in box.corners)
        canvas.rectangle(
            (left, top, max(right - 1, left), max(bottom - 1, top)), None, box.color, 2
        )
        if box.label:
            width = lettering.width_of(box.label) + 4
            left = min(left, image.width - round(width))
            top = max(top - _TAG_HEIGHT, 0)
            canvas.rectangle((left, top, left + width, top + _TAG_HEIGHT), box.color)
            lettering.write(canvas, left + 2, top, box.label, "#000000")
