"""Decode, against Pillow."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline import vision as v
from support import files
from support.images import distance, encode, noise, to_array, to_pillow

FORMATS = ["JPEG", "PNG", "WEBP"]
END_MARKER_SIZES = {"JPEG": 2, "PNG": 12, "WEBP": 0}


@pytest.fixture
def public():
    return files.public(".")


def pillow(file, mode="RGB"):
    return to_array(Image.open(io.BytesIO(file)).convert(mode))


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("pattern", ["jpeg/*/*.jp*g", "png/*.png", "webp/*.webp"])
def test_public_files_are_within_2_of_pillow(public, pattern):
    paths = [path for path in public.glob(pattern) if path.name != "monkey12.jpg"]
    assert paths
    for path in paths:
        if Image.open(path).mode.startswith("I"):
            continue  # Pillow clips 16-bit grey instead of scaling it
        file = path.read_bytes()
        assert distance(v.Decode()(file), pillow(file)) <= 2, path


def test_every_png_type_matches_the_suites_own_reading(public):
    paths = list(public.glob("png/*.png"))
    assert paths
    for path in paths:
        pixels = np.asarray(v.Decode("RGBA")(path.read_bytes())).transpose(1, 2, 0)
        expected = np.array(json.loads((public / f"png/expected/{path.stem}.json").read_text()))
        assert distance(pixels.ravel(), expected >> 8 * path.stem.endswith("16")) == 0, path


def test_a_12_bit_jpeg_is_refused(public):
    with pytest.raises(fl.DataError, match="12"):
        v.Decode()((public / "jpeg/libjpeg-turbo/monkey12.jpg").read_bytes())


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_modes_convert_as_pillow_does(channels, mode):
    pixels = noise(9, 71, channels)
    file = encode(to_pillow(pixels), "PNG")
    assert distance(v.Decode(mode)(file), pillow(file, mode)) == 0
    assert distance(v.Decode("unchanged")(file), pixels) == 0


def test_cmyk_is_within_2_of_pillow():
    file = encode(Image.frombytes("CMYK", (40, 30), noise(30, 40, 4).tobytes()), "JPEG")
    assert distance(v.Decode()(file), pillow(file)) <= 2


def test_an_animation_gives_its_first_frame():
    first, second = noise(20, 30, 4), noise(20, 30, 4, seed=1)
    first[3] = 255
    first[:, :6] = first[:, :, :4] = 0  # the encoder leaves this border out of the frame
    options = {"save_all": True, "append_images": [to_pillow(second)], "lossless": True}
    for format in ["WEBP", "PNG"]:
        assert distance(v.Decode("RGBA")(encode(to_pillow(first), format, **options)), first) == 0


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_applies_only_when_asked_and_before_a_crop(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encode(to_pillow(noise(37, 90)), format, exif=exif)
    assert distance(v.Decode()(file), pillow(file)) <= 2

    decode = v.Decode(apply_exif_orientation=True)
    upright = to_array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert distance(decode(file), upright) <= 2
    crop = v.CenterCrop((12, 7))
    assert distance(v.Compose([decode, crop])(file), crop(decode(file))) == 0


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_anywhere_before_its_end_marker_is_a_data_error(format):
    file = encode(to_pillow(noise(24, 24)), format)
    corner = v.Compose([v.Decode(), v.CenterCrop(1)])
    for size in range(len(file) - END_MARKER_SIZES[format]):
        with pytest.raises(fl.DataError):
            corner(file[:size])


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_blocks": 2}),
        ("PNG", {}),
    ],
)
def test_a_file_that_lacks_only_its_end_marker_reads_like_a_whole_one(format, options):
    file = encode(to_pillow(noise(90, 70)), format, **options)
    for decode in (v.Decode(), v.Compose([v.Decode(), v.CenterCrop(9)])):
        for missing in range(1, END_MARKER_SIZES[format] + 1):
            assert distance(decode(file[:-missing]), decode(file)) == 0


@pytest.mark.parametrize("progressive", [False, True])
def test_the_zeros_of_an_unfinished_download_are_not_taken_for_pixels(progressive):
    file = encode(to_pillow(noise(24, 24)), "JPEG", progressive=progressive)
    for size in range(len(file) - 300, len(file) - 3):
        with pytest.raises(fl.DataError):
            v.Decode()(file[:size].ljust(len(file), b"\0"))


def test_a_png_with_a_wrong_checksum_is_a_data_error():
    file = bytearray(encode(to_pillow(noise(24, 24)), "PNG"))
    file[-20] ^= 1
    with pytest.raises(fl.DataError, match="PNG is cut or damaged"):
        v.Decode()(bytes(file))


@pytest.mark.parametrize(
    ("file", "found"),
    [
        (b"", "an empty file"),
        (b"<html>", "HTML"),
        (b"GIF89a", "the GIF image"),
        (b"abc", "unknown"),
    ],
)
def test_another_format_is_named(file, found):
    with pytest.raises(fl.DataError, match=found):
        v.Decode()(file)


def test_a_header_that_claims_too_many_pixels_is_refused():
    jpeg = bytearray(encode(to_pillow(noise(8, 8)), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 15812, 15812)
    png = bytearray(encode(to_pillow(noise(8, 8)), "PNG"))
    struct.pack_into(">II", png, 16, 2**31 - 1, 2**31 - 1)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for file in (jpeg, png):
        with pytest.raises(fl.DataError, match=r"limit of 250000000.*max_pixels"):
            v.Decode()(bytes(file))


@pytest.mark.parametrize("format", FORMATS)
def test_the_pixel_limit_is_adjustable(format):
    file = encode(to_pillow(noise(8, 8)), format)
    assert v.Decode(max_pixels=64)(file).shape == (3, 8, 8)
    with pytest.raises(fl.DataError, match="8 x 8 pixels"):
        v.Decode(max_pixels=63)(file)
