"""Finds the images in a column, and turns each into pixels that a screen can show."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from feedline._cli.values import is_picture
from feedline._errors import DataError
from feedline.vision import Decode, Normalize

Array = np.ndarray[Any, Any]
Index = tuple[int, ...]

#: In a column, it stands for a file that cannot be decoded.
DAMAGED = object()

_CHANNELS = (1, 3, 4)
_LEAST_SIDE_OF_GREY = 8
NOT_FINITE = (255, 0, 255)
_BEHIND_ALPHA = (128, 128, 128, 255)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")


def find_images(column: Any, masks: bool) -> Iterator[tuple[Index, Any]]:
    """Each image and its index: an (H, W, C) array, a Pillow image, or None for a damaged file.

    A matrix of wide integers counts only with `masks`, since it is more often made of tokens.
    """
    for position, item in enumerate(column):
        for index, image in _images_in(item, masks):
            yield (position, *index), image


def _images_in(value: Any, masks: bool) -> Iterator[tuple[Index, Any]]:
    if is_picture(value) or value is DAMAGED:
        yield (), None if value is DAMAGED else value
    elif isinstance(value, bytes):
        yield from _opened(value)
    elif isinstance(value, list):
        yield from find_images(value, masks)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.ndim == 1 and value.dtype == np.uint8:
            yield from _opened(value.tobytes())
        elif (images := _channels_last(value, masks)) is not None:
            yield from ((index, images[index]) for index in np.ndindex(images.shape[:-3]))


def _opened(data: bytes) -> Iterator[tuple[Index, Any]]:
    formats = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
        image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if data.startswith(_SIGNATURES) or not isinstance(
            error, UnidentifiedImageError | ValueError
        ):
            yield (), _as_feedline_reads(data)
    else:
        yield (), image


def _as_feedline_reads(data: bytes) -> Image.Image | None:
    """Pillow refuses a JPEG that lacks only its end marker, which is no damage to a pipe."""
    try:
        return Image.fromarray(np.moveaxis(np.asarray(Decode()(data)), 0, -1))
    except DataError:
        return None


def _channels_last(array: Array, masks: bool) -> Array | None:
    shape = array.shape
    first = len(shape) >= 3 and shape[-3] in _CHANNELS and min(shape[-2:]) > 1
    last = len(shape) >= 3 and shape[-1] in _CHANNELS and min(shape[-3:-1]) > 1
    if last and not (first and shape[-3] <= shape[-1]):
        return array
    if first:
        return np.moveaxis(array, -3, -1)
    like_pixels = masks or array.dtype.kind in "bf" or array.dtype in (np.uint8, np.uint16)
    if like_pixels and len(shape) >= 2 and min(shape[-2:]) >= _LEAST_SIDE_OF_GREY:
        return array[..., None]
    return None


def to_screen(images: Sequence[Any], normalize: Normalize | None) -> tuple[list[Any], str]:
    """RGB images, all on one scale so that they can be compared, and that scale in words."""
    arrays = [image for image in images if isinstance(image, np.ndarray)]
    scale, offset, words = _levels(arrays, normalize)
    return [
        _rgb(_from_array(image, scale, offset) if isinstance(image, np.ndarray) else image)
        for image in images
    ], words


def _levels(arrays: list[Array], normalize: Normalize | None) -> tuple[Any, Any, str]:
    """`x * scale + offset` lies between 0 and 255."""
    if all(array.dtype == np.uint8 for array in arrays):
        if all(array.shape[-1] == 1 for array in arrays):
            # Class ids in a mask would all be black, also beside the 255 of pixels to ignore.
            peak = max((int(x.max(initial=0, where=x < 255)) for x in arrays), default=0)
            if 0 < peak < 32 and any(255 in array for array in arrays):
                return 192 / peak, 0, f"0 is black, {peak} is light grey and 255 is white"
            if 0 < peak < 32:
                return 255 / peak, 0, f"0 is black and {peak} is white"
        return 1, 0, ""
    floats = all(array.dtype.kind == "f" for array in arrays)
    if normalize and floats:
        std, mean = (255 * np.ravel(x) for x in (normalize.std, normalize.mean))
        if all({len(std), len(mean)} <= {1, array.shape[-1]} for array in arrays):
            low, high = _extremes([array * std + mean for array in arrays])
            if low > -2 and high < 257:
                return std, mean, "Normalize is undone"
    low, high = _extremes(arrays)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif low >= 0 and 32 <= high <= 255:
        low, high = 0, 255
    scale = 255 / ((high - low) or 1)
    return scale, -low * scale, f"{low:.4g} is black and {high:.4g} is white"


def _extremes(arrays: list[Array]) -> tuple[float, float]:
    finite = [values for array in arrays if (values := array[np.isfinite(array)]).size]
    return (
        min((float(values.min()) for values in finite), default=0),
        max((float(values.max()) for values in finite), default=0),
    )


def _from_array(array: Array, scale: Any, offset: Any) -> Image.Image:
    finite = np.isfinite(array)
    levels = np.where(finite, array, 0).astype(np.float64) * scale + offset
    pixels = levels.round().clip(0, 255).astype(np.uint8)
    if pixels.shape[-1] == 1:
        pixels = pixels.repeat(3, axis=-1)
    pixels[~finite.all(axis=-1)] = (*NOT_FINITE, 255)[: pixels.shape[-1]]
    return Image.fromarray(np.ascontiguousarray(pixels))


def _rgb(image: Image.Image | None) -> Image.Image | None:
    if image is None:
        return None
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        array = np.asarray(image)[..., None]
        return _from_array(array, *_levels([array], None)[:2])
    ground = Image.new("RGBA", image.size, _BEHIND_ALPHA)
    return Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")
