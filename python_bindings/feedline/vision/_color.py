"""The transforms that change colours, and those that choose among many effects."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from feedline import _native
from feedline.vision import _arguments as parse
from feedline.vision._transform import InterpolationMode, _Transform


@dataclass(frozen=True)
class ColorJitter(_Transform):
    """Changes brightness, contrast, saturation and hue, in random order.

    Each is (min, max), or how far to go either way: from a factor of 1, or for `hue` from a shift
    of 0, where 0.5 is half a turn.
    """

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None

    def _build(self) -> _native.Function:
        return _native.vision_color_jitter(
            parse.around("brightness", self.brightness, 1, least=0),
            parse.around("contrast", self.contrast, 1, least=0),
            parse.around("saturation", self.saturation, 1, least=0),
            parse.around("hue", self.hue, 0),
        )


@dataclass(frozen=True)
class Grayscale(_Transform):
    """Gives the image's grey, in 1 or 3 channels."""

    num_output_channels: int = 1

    def _build(self) -> _native.Function:
        return _native.vision_grayscale(
            parse.integer("num_output_channels", self.num_output_channels)
        )


@dataclass(frozen=True)
class RandomGrayscale(_Transform):
    """Makes the image grey with probability `p`, and keeps its number of channels."""

    p: float = 0.1

    def _build(self) -> _native.Function:
        return _native.vision_random_grayscale(self.p)


@dataclass(frozen=True)
class RandomSolarize(_Transform):
    """With probability `p`, inverts the levels from `threshold` up. Levels go from 0 to 255."""

    threshold: float
    p: float = 0.5

    def _build(self) -> _native.Function:
        return _native.vision_random_solarize(self.threshold, self.p)


@dataclass(frozen=True)
class GaussianBlur(_Transform):
    """Blurs with a square kernel, or one of (width, height). `sigma` is a number or (min, max)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def _build(self) -> _native.Function:
        sigma = parse.floats(self.sigma)
        return _native.vision_gaussian_blur(
            *parse.height_and_width(self.kernel_size),
            sigma * 2 if len(sigma) == 1 else parse.bounds("sigma", self.sigma),
        )


@dataclass(frozen=True)
class RandAugment(_Transform):
    """Applies `num_ops` of 14 effects, each at `magnitude` on a scale of `num_magnitude_bins`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str | int | enum.Enum = InterpolationMode.NEAREST
    fill: parse.Fill = None

    def _build(self) -> _native.Function:
        return _native.vision_rand_augment(
            parse.integer("num_ops", self.num_ops),
            parse.integer("magnitude", self.magnitude),
            parse.integer("num_magnitude_bins", self.num_magnitude_bins),
            parse.interpolation(self.interpolation),
            parse.fill(self.fill),
        )


@dataclass(frozen=True)
class TrivialAugmentWide(_Transform):
    """Applies one of 14 effects, at a random strength."""

    num_magnitude_bins: int = 31
    interpolation: str | int | enum.Enum = InterpolationMode.NEAREST
    fill: parse.Fill = None

    def _build(self) -> _native.Function:
        return _native.vision_trivial_augment_wide(
            parse.integer("num_magnitude_bins", self.num_magnitude_bins),
            parse.interpolation(self.interpolation),
            parse.fill(self.fill),
        )


@dataclass(frozen=True)
class AutoAugment(_Transform):
    """Applies one of the 25 pairs of effects that were learned for a dataset.

    `policy` is "imagenet", "cifar10" or "svhn", or a member of torchvision's `AutoAugmentPolicy`.
    """

    policy: str | enum.Enum = "imagenet"
    interpolation: str | int | enum.Enum = InterpolationMode.NEAREST
    fill: parse.Fill = None

    def _build(self) -> _native.Function:
        return _native.vision_auto_augment(
            parse.policy(self.policy),
            parse.interpolation(self.interpolation),
            parse.fill(self.fill),
        )
