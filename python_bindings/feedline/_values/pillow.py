"""Decodes BMP, TIFF, GIF, PPM and AVIF for `Decode`. It is imported for the first such image.

Pillow's own limit on pixels and its tolerance of cut files are global settings. `Decode` has its
own rules for both, so this goes around them and changes neither.
"""

from __future__ import annotations

import importlib
import io
import re
import sys
from typing import Any

import numpy as np
from PIL import Image, ImageOps, features

_WIDTH, _HEIGHT, _BITS, _PLANAR, _TILE_WIDTH, _TILE_HEIGHT = 256, 257, 258, 284, 322, 323
_SAMPLE_FORMAT = 339
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[LBN]")
_OTHER_BYTE = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}


class ImageFile:
    """One file whose header has been read. Any exception means that it cannot be decoded."""

    def __init__(self, data: bytes, format: str) -> None:
        self._data, self._format = data, format
        self._image = self._open()
        self._tags = getattr(self._image, "tag_v2", {})

    def areas(self) -> list[tuple[int, int]]:
        """The widths and heights that decoding takes memory for."""
        tile = int(self._tags.get(_TILE_WIDTH, 0)), int(self._tags.get(_TILE_HEIGHT, 0))
        # A small image may lie in a larger tile of a usual size.
        areas = [self._image.size, tile] if tile[0] * tile[1] > 2**24 else [self._image.size]
        if max(map(max, areas)) >= 2**31:
            raise ValueError("its size is out of range")
        return areas

    def pixels(self, unchanged: bool, upright: bool) -> Any:
        """A contiguous array of shape (H, W, C)."""
        image = self._image
        is_deep = max(self._tags.get(_BITS, [8])) > 8
        if is_deep and len(image.getbands()) > 1 and self._tags.get(_PLANAR) == 2:
            raise ValueError("it has 16-bit colours in separate planes. Convert it to PNG")
        if unchanged and self._format == "PPM":
            _keep_netpbm_values(image)
        tiles = list(image.tile)
        self._load(image)
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            array = self._deep_grey(unchanged)
        else:
            array = np.asarray(_in_plain_mode(image, unchanged))
        if unchanged and tiles and _DEEP_COLOUR.fullmatch(_raw_mode(tiles[0])):
            array = array.astype("uint16") << 8 | self._low_bytes(tiles)
        return np.ascontiguousarray(np.atleast_3d(array))

    def _open(self) -> Any:
        if self._format == "AVIF" and "avif" not in features.get_supported_modules():
            raise ImportError("this Pillow lacks AVIF. Run `pip install 'pillow>=11.3'`")
        name = self._format.capitalize()
        plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
        return getattr(plugin, f"{name}ImageFile")(io.BytesIO(self._data))

    def _load(self, image: Any) -> None:
        def read_or_fail(size: int) -> bytes:
            data: bytes = image.fp.read(size)
            if not data:
                raise OSError("the file ends early")
            return data

        if self._format == "TIFF":
            # Pillow applies its own limit when it has to make this itself.
            image.im = Image.new(image.mode, (self._tags[_WIDTH], self._tags[_HEIGHT])).im
        image.load_read = read_or_fail
        try:
            image.load()
        finally:
            del image.load_read

    def _deep_grey(self, unchanged: bool) -> Any:
        array = np.asarray(self._image)
        if self._image.mode.startswith("I;16") or (self._image.mode, self._format) == ("I", "PPM"):
            bits = self._tags.get(_BITS, [16])[0]
            return array.astype("uint16") if unchanged else (array >> bits - 8).astype("uint8")
        if not unchanged:
            raise ValueError(
                f'its {array.dtype} values have no fixed range. Use Decode("UNCHANGED")'
            )
        is_unsigned = self._image.mode == "I" and self._tags.get(_SAMPLE_FORMAT, [1])[0] == 1
        return array.view("uint32") if is_unsigned else array

    def _low_bytes(self, tiles: list[Any]) -> Any:
        """Pillow keeps the high byte of a colour, or the low one if told the other byte order."""
        image, mode = self._open(), _raw_mode(tiles[0])
        swapped = mode[:-1] + _OTHER_BYTE[mode[-1]]
        image.tile = [_with_decoder(tile, tile[0], (swapped, *tile[3][1:])) for tile in tiles]
        self._load(image)
        return np.asarray(image)


def _in_plain_mode(image: Any, keeps_indexes: bool) -> Any:
    """With grey or RGB values, and perhaps alpha."""
    if keeps_indexes and image.mode in ("P", "PA", "L"):
        return image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def _keep_netpbm_values(image: Any) -> None:
    """Keeps Pillow from scaling them to the full range, which would change a mask's classes."""
    (tile,) = image.tile
    if tile[0] == "raw" or image.mode == "1":
        return
    is_deep = tile[3][-1] > 255
    if tile[0] == "ppm":
        image.tile = [_with_decoder(tile, "raw", (image.mode + ";16B" * is_deep, 0, 1))]
    elif is_deep and image.mode == "RGB":
        raise ValueError("it has 16-bit colours as text. Convert it to a binary PPM or to PNG")
    else:
        image.tile = [_with_decoder(tile, tile[0], (*tile[3][:-1], 65535 if is_deep else 255))]


def _raw_mode(tile: Any) -> str:
    return str(tile[3][0] if isinstance(tile[3], tuple) else tile[3])


def _with_decoder(tile: Any, decoder: str, arguments: tuple[Any, ...]) -> Any:
    """A tile is a named tuple from Pillow 11 on."""
    return getattr(tile, "_make", tuple)((decoder, tile[1], tile[2], arguments))
