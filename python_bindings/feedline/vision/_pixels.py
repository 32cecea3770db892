"""The transforms at either end of a recipe: from a file to bytes, and from bytes to floats."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from feedline import _native
from feedline.vision import _arguments as parse
from feedline.vision._transform import _Transform


class _Unset(int):
    """A default that can be told from the same number given by the user."""


@dataclass(frozen=True)
class Decode(_Transform):
    """Turns the bytes of an image file into an image. A bad file is a `DataError`.

    It reads JPEG, PNG and WebP itself, and AVIF, BMP, GIF, PPM and TIFF through Pillow. "UNCHANGED"
    gives a palette's indexes, and all bits of a deeper image.

    `mode` is "RGB", "RGB_ALPHA", "GRAY", "GRAY_ALPHA" or "UNCHANGED", or Pillow's name for one of
    them. An image of over `max_pixels` is refused before it is decoded.

    Up to `seek_cache_bytes` go to places inside each JPEG, about 1 KB an image, which speed up
    later epochs and change no pixel. A job's ranks and workers on a machine share them. If the
    argument is left out, each rank gives them an eighth of its loader's `memory_limit`, and the
    64 MiB apply only outside a loader.
    """

    mode: str | enum.Enum = "RGB"
    apply_exif_orientation: bool = False
    _: KW_ONLY
    max_pixels: int = 250_000_000
    seek_cache_bytes: int = _Unset(64 * 2**20)

    def _build(self) -> _native.Function:
        mode = parse.image_mode(self.mode)
        cache = None if isinstance(self.seek_cache_bytes, _Unset) else self.seek_cache_bytes
        return _native.vision_decode(mode, self.apply_exif_orientation, self.max_pixels, cache)


@dataclass(frozen=True)
class Normalize(_Transform):
    """Turns a uint8 image into floats `(x / 255 - mean) / std`, channel by channel.

    `dtype` is "float32", "float16" or "bfloat16", or torch's or NumPy's type of that name. With
    `channels_last`, the shape stays (C, H, W), and the batch has `torch.channels_last` strides.
    The result is always new, whatever `inplace` says.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False
    _: KW_ONLY
    dtype: Any = "float32"
    channels_last: bool = False

    def _build(self) -> _native.Function:
        return _native.vision_normalize(
            parse.floats(self.mean),
            parse.floats(self.std),
            str(getattr(self.dtype, "__name__", self.dtype)).removeprefix("torch."),
            bool(self.channels_last),
        )


@dataclass(frozen=True)
class RandomErasing(_Transform):
    """With probability `p`, overwrites a random rectangle. It may follow `Normalize`.

    `scale` bounds the rectangle's share of the area, and `ratio` its height over its width. `value`
    is a number, one for each channel, or "random" for normal noise. `inplace` changes nothing.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False

    def _build(self) -> _native.Function:
        values = [] if isinstance(self.value, str) else parse.floats(self.value)
        if not values and self.value != "random":
            raise ValueError(f'value must be numbers or "random", but got {self.value!r}')
        return _native.vision_random_erasing(
            self.p, parse.bounds("scale", self.scale), parse.bounds("ratio", self.ratio), values
        )
