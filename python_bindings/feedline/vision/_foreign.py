"""What the native transforms ask about Pillow's images and torchvision's tv_tensors.

Neither library is imported unless one of its objects turns up.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

from feedline._errors import DataError
from feedline._native import BoxFormat, ImageMode
from feedline.vision import _arguments as parse

# The answers of `role`, as the engine numbers them.
_UNKNOWN, _PICTURE, _IMAGE, _MASK, _BOXES, _FILE, _PATH = range(7)

_ROLES = {
    ("builtins", "bytearray"): _FILE,
    ("builtins", "memoryview"): _FILE,
    ("pathlib", "PurePath"): _PATH,
    ("PIL", "Image"): _PICTURE,
    ("torchvision", "Image"): _IMAGE,
    ("torchvision", "Video"): _IMAGE,
    ("torchvision", "Mask"): _MASK,
    ("torchvision", "BoundingBoxes"): _BOXES,
}
_PILLOW_MODES = {
    ImageMode.GRAY: "L",
    ImageMode.GRAY_ALPHA: "LA",
    ImageMode.RGB: "RGB",
    ImageMode.RGB_ALPHA: "RGBA",
}


@functools.lru_cache(maxsize=256)
def role(kind: type) -> int:
    names = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((_ROLES[name] for name in names if name in _ROLES), _UNKNOWN)


def box_format(boxes: Any) -> BoxFormat:
    return parse.box_format(boxes.format)


def rewrap(original: Any, result: Any, height: int, width: int) -> Any:
    wrap = importlib.import_module("torchvision.tv_tensors").wrap
    if hasattr(original, "canvas_size"):
        return wrap(result, like=original, canvas_size=(height, width))
    return wrap(result, like=original)


def _is_wide(picture: Any) -> bool:
    return bool(picture.mode == "F" or picture.mode.startswith("I"))


def _array(picture: Any) -> Any:
    numpy = importlib.import_module("numpy")
    array = numpy.atleast_3d(numpy.asarray(picture))
    return array.astype(array.dtype.newbyteorder("="), copy=False).transpose(2, 0, 1)


def pixels(picture: Any) -> Any:
    """Grey or RGB, with alpha if the picture has that channel. Wide levels stay as they are."""
    if picture.mode in _PILLOW_MODES.values() or _is_wide(picture):
        return _array(picture)
    return _array(picture.convert("L" if picture.mode == "1" else "RGB"))


def decoded(picture: Any, mode: ImageMode, orient: bool, max_pixels: int) -> Any:
    """What `Decode` gives. Pillow reads a file only now, so this is where a bad one shows."""
    width, height = picture.size
    if width * height > max_pixels:
        raise DataError(f"the image has {width} x {height} pixels, more than max_pixels")
    try:
        picture.load()
    except (OSError, SyntaxError) as error:
        raise DataError(f"Pillow cannot read the image: {error}") from error
    if orient:
        picture = importlib.import_module("PIL.ImageOps").exif_transpose(picture)
    if mode == ImageMode.UNCHANGED:
        return _array(picture) if picture.mode == "P" else pixels(picture)
    if picture.mode.startswith("I;16"):
        # Pillow would clip these levels, where a file's are scaled.
        high_bytes = (_array(picture)[0] >> 8).astype("uint8")
        picture = importlib.import_module("PIL.Image").fromarray(high_bytes)
    return _array(
        picture if picture.mode == _PILLOW_MODES[mode] else picture.convert(_PILLOW_MODES[mode])
    )
