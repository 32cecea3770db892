"""The transforms that move pixels, which masks and boxes follow."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from feedline import _native
from feedline.vision import _arguments as parse
from feedline.vision._transform import InterpolationMode, _Transform


@dataclass(frozen=True)
class Resize(_Transform):
    """Resizes to (height, width), or makes the shorter side `size` and keeps the aspect ratio.

    In the second case, the longer side is at most `max_size`. With no `size`, it is `max_size`.
    """

    size: int | Sequence[int] | None
    interpolation: str | int | enum.Enum = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def _build(self) -> _native.Function:
        sides = [] if self.size is None else parse.sides(self.size)
        return _native.vision_resize(
            sides,
            self.max_size,
            parse.interpolation(self.interpolation),
            self.antialias is not False,
        )


@dataclass(frozen=True)
class CenterCrop(_Transform):
    """Cuts out the centre, as a square or (height, width). A smaller image is padded with zeros."""

    size: int | Sequence[int]

    def _build(self) -> _native.Function:
        return _native.vision_center_crop(*parse.height_and_width(self.size))


@dataclass(frozen=True)
class RandomCrop(_Transform):
    """Cuts out a square or (height, width) at a random place.

    `padding` is added first: to all sides, to (left and right, top and bottom), or to (left, top,
    right, bottom). `padding_mode` is "constant", which uses `fill`, "edge", "reflect" or
    "symmetric". An image that is still too small is a `DataError`, unless `pad_if_needed`.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: parse.Fill = 0
    padding_mode: str = "constant"

    def _build(self) -> _native.Function:
        return _native.vision_random_crop(
            *parse.height_and_width(self.size),
            [] if self.padding is None else parse.integers("padding", self.padding),
            self.pad_if_needed,
            parse.fill(self.fill),
            parse.padding_mode(self.padding_mode),
        )


@dataclass(frozen=True)
class RandomResizedCrop(_Transform):
    """Cuts out a random region and resizes it to a square or (height, width).

    `scale` bounds the region's share of the area, and `ratio` its width over its height.
    """

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str | int | enum.Enum = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _build(self) -> _native.Function:
        return _native.vision_random_resized_crop(
            *parse.height_and_width(self.size),
            parse.bounds("scale", self.scale),
            parse.bounds("ratio", self.ratio),
            parse.interpolation(self.interpolation),
            self.antialias is not False,
        )


@dataclass(frozen=True)
class RandomHorizontalFlip(_Transform):
    """Mirrors the image with probability `p`."""

    p: float = 0.5

    def _build(self) -> _native.Function:
        return _native.vision_random_horizontal_flip(self.p)


@dataclass(frozen=True)
class RandomVerticalFlip(_Transform):
    """Turns the image upside down with probability `p`."""

    p: float = 0.5

    def _build(self) -> _native.Function:
        return _native.vision_random_vertical_flip(self.p)


@dataclass(frozen=True)
class Pad(_Transform):
    """Pads all sides, (left and right, top and bottom), or (left, top, right, bottom).

    A negative amount crops. `fill` and `padding_mode` are as in `RandomCrop`.
    """

    padding: int | Sequence[int]
    fill: parse.Fill = 0
    padding_mode: str = "constant"

    def _build(self) -> _native.Function:
        return _native.vision_pad(
            parse.integers("padding", self.padding),
            parse.fill(self.fill),
            parse.padding_mode(self.padding_mode),
        )


@dataclass(frozen=True)
class ScaleJitter(_Transform):
    """Resizes the image to fit `target_size`, times a factor from `scale_range`.

    The aspect ratio is kept. `target_size` is (width, height), which is how torchvision uses it.
    """

    target_size: int | Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str | int | enum.Enum = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _build(self) -> _native.Function:
        width, height = parse.height_and_width(self.target_size)
        return _native.vision_scale_jitter(
            height,
            width,
            parse.bounds("scale_range", self.scale_range),
            parse.interpolation(self.interpolation),
            self.antialias is not False,
        )


@dataclass(frozen=True)
class RandomRotation(_Transform):
    """Turns the image anticlockwise, by up to `degrees` either way or by an angle from (min, max).

    `expand` makes room for the corners. `center` is (x, y), from the top left corner.
    """

    degrees: float | Sequence[float]
    interpolation: str | int | enum.Enum = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: parse.Fill = 0

    def _build(self) -> _native.Function:
        return _native.vision_random_rotation(
            parse.around("degrees", self.degrees, 0),
            parse.interpolation(self.interpolation),
            bool(self.expand),
            None if self.center is None else parse.pair("center", self.center),
            parse.fill(self.fill),
        )


@dataclass(frozen=True)
class RandomAffine(_Transform):
    """Shears, turns, scales and shifts the image, and keeps its size.

    `translate` holds the largest shifts, as shares of the width and the height. `shear` is in
    degrees: a limit or (min, max) along x, or a (min, max) along x and then one along y.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: str | int | enum.Enum = InterpolationMode.NEAREST
    fill: parse.Fill = 0
    center: Sequence[float] | None = None

    def _build(self) -> _native.Function:
        return _native.vision_random_affine(
            parse.around("degrees", self.degrees, 0),
            [0, 0] if self.translate is None else parse.pair("translate", self.translate),
            [1, 1] if self.scale is None else parse.bounds("scale", self.scale),
            *parse.shears(self.shear),
            parse.interpolation(self.interpolation),
            parse.fill(self.fill),
            None if self.center is None else parse.pair("center", self.center),
        )


@dataclass(frozen=True)
class RandomIoUCrop(_Transform):
    """SSD's crop, for a `Joint` with boxes. The boxes whose centres it cuts off go.

    It draws one of `sampler_options`, and makes up to `trials` tries for a crop that overlaps some
    box by that much. An option of 1 leaves the image whole.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def _build(self) -> _native.Function:
        usual = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
        return _native.vision_random_iou_crop(
            [self.min_scale, self.max_scale],
            [self.min_aspect_ratio, self.max_aspect_ratio],
            parse.floats(usual if self.sampler_options is None else self.sampler_options),
            parse.integer("trials", self.trials),
        )
