"""Decode on masks and depth maps, and on the formats that Pillow reads for it."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import feedline as fl
from feedline import vision as v
from support import files
from support.images import distance, draws, encode, noise, to_array, to_pillow
from support.loaders import SERVICES, run_python

FORMATS = ["BMP", "TIFF", "GIF", "PPM", "AVIF"]
DEPTHS = np.random.default_rng(0).integers(0, 2**16, (3, 5, 7), np.uint16)


def decoded(file, mode="RGB", **options):
    return v.Decode(mode, **options)(np.frombuffer(file, np.uint8))


def assert_same(pixels, expected):
    assert (pixels.dtype, pixels.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("PNG", {}),
        ("PNG", {"bits": 4}),
        ("PNG", {"transparency": 3}),
        ("BMP", {}),
        ("TIFF", {}),
        ("GIF", {"optimize": False, "transparency": 3}),
    ],
)
def test_unchanged_gives_a_palettes_indexes_also_through_a_crop(format, options):
    classes = noise(9, 13, 1) % 16
    mask = to_pillow(classes)
    mask.putpalette(noise(1, 256).tobytes())
    file = encode(mask, format, **options)
    assert_same(decoded(file, "UNCHANGED"), classes)
    assert (
        distance(v.Compose([v.Decode("UNCHANGED"), v.CenterCrop(3)])(file), classes[:, 3:6, 5:8])
        == 0
    )
    assert_same(decoded(file, "RGBA"), to_array(Image.open(io.BytesIO(file)).convert("RGBA")))


def test_unchanged_matches_the_png_suite():
    paths = list(files.public("png").glob("*.png"))
    assert paths
    for path in paths:
        pixels = decoded(path.read_bytes(), "UNCHANGED")
        if Image.open(path).mode == "P":
            assert_same(pixels, to_array(Image.open(path)))
            continue
        rgba = np.array(json.loads((path.parent / f"expected/{path.stem}.json").read_text()))
        expected = rgba.reshape(*pixels.shape[1:], 4).transpose(2, 0, 1)
        channels = {1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[len(pixels)]
        assert_same(pixels, expected[channels].astype("u2" if path.stem.endswith("16") else "u1"))


@pytest.mark.parametrize(
    ("format", "options"),
    [("PNG", {}), ("PPM", {}), ("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"})],
)
def test_unchanged_keeps_16_bits_of_grey_and_other_modes_the_high_8(format, options):
    file = encode(to_pillow(DEPTHS[:1]), format, **options)
    assert_same(decoded(file, "UNCHANGED"), DEPTHS[:1])
    assert_same(decoded(file, "GRAY"), (DEPTHS[:1] >> 8).astype("u1"))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_depth_map_follows_its_image(format):
    depths = encode(to_pillow(DEPTHS[:1]), format)
    flip = v.Joint(v.RandomHorizontalFlip(1), masks="depth")
    flipped = flip({"image": noise(5, 7), "depth": depths})["depth"]
    assert flipped.tolist() == DEPTHS[:1, :, ::-1].tolist()


@pytest.mark.parametrize(
    "move",
    [
        v.CenterCrop((3, 9)),
        v.RandomCrop(6, 2, padding_mode="reflect"),
        v.RandomHorizontalFlip(),
        v.RandomResizedCrop(4, interpolation="nearest"),
        v.RandomRotation(90, expand=True),
    ],
)
def test_geometry_keeps_all_16_bits(move):
    high, low = (np.array(draws(move, byte.astype("u1"), 1), "u2") for byte in divmod(DEPTHS, 256))
    file = b"P6 7 5 65535\n" + DEPTHS.transpose(1, 2, 0).astype(">u2").tobytes()
    for found in draws(v.Compose([v.Decode("UNCHANGED"), move]), file, 1), draws(move, DEPTHS, 1):
        assert_same(np.asarray(found[0]), (high * 256 + low)[0])


def test_16_bits_are_padded_resized_and_normalised_but_not_recoloured():
    assert v.Pad(1, (1, 2, 3))(DEPTHS)[:, 0, 0].tolist() == [1, 2, 3]
    for size in [(3, 4), (11, 7)]:
        resized = to_pillow(DEPTHS[:1].astype("f4")).resize(size[::-1], Image.BILINEAR)
        assert distance(v.Resize(size)(DEPTHS[:1]), to_array(resized)) <= 8
    mean = np.array([0.1, 0.2, 0.3])
    for last in (False, True):
        found = v.Normalize(mean, 0.5, channels_last=last)(DEPTHS[:, ::-1])
        assert np.allclose(found, (DEPTHS[:, ::-1] / 65535 - mean[:, None, None]) * 2, atol=1e-6)
    for change in (v.GaussianBlur(3), v.RandomRotation(9, "bilinear"), v.RandomSolarize(9, 1)):
        with pytest.raises(fl.DataError, match="the image is uint16"):
            change(DEPTHS)


def test_a_batch_of_16_bit_files_is_close_to_that_of_their_high_bytes():
    def batch(mode):
        steps = [v.RandomResizedCrop(4), v.Normalize(0, 1), v.RandomErasing(1)]
        pipe = fl.SequenceWrapper([encode(to_pillow(DEPTHS[:1]), "PNG")] * 3)
        return next(iter(pipe.map(v.Compose([v.Decode(mode), *steps])).batch(3).collate()))

    assert np.allclose(batch("UNCHANGED"), batch("GRAY"), atol=2 / 255)


def colour_tiff(order, compression):
    strip = DEPTHS.transpose(1, 2, 0).astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if compression == 8 else strip
    tags = {256: 7, 257: 5, 258: 16, 259: compression, 262: 2, 273: 110, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack(f"{order}HHIHxx", tag, 3, 1, n) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + strip


def test_unchanged_keeps_16_bits_of_colour():
    netpbm = b"P6 7 5 65535\n" + DEPTHS.transpose(1, 2, 0).astype(">u2").tobytes()
    for file in [netpbm, *(colour_tiff(order, method) for order in "<>" for method in (1, 8))]:
        assert_same(decoded(file, "UNCHANGED"), DEPTHS)
        assert distance(decoded(file), DEPTHS >> 8) <= 1


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (b"P5 2 1 20\n\3\24", np.uint8([3, 20])),
        (b"P2 2 1 20\n3 20", np.uint8([3, 20])),
        (b"P5 2 1 1000\n\0\3\3\0", np.uint16([3, 768])),
        (b"P2 2 1 1000\n3 768", np.uint16([3, 768])),
    ],
)
def test_unchanged_does_not_scale_a_pgm(file, expected):
    assert_same(decoded(file, "UNCHANGED"), expected[None, None])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_tiff_without_a_fixed_range_needs_unchanged(dtype):
    depths = DEPTHS[:1].astype(dtype) - 9000
    file = encode(to_pillow(depths), "TIFF")
    assert_same(decoded(file, "UNCHANGED"), depths)
    with pytest.raises(fl.DataError, match="UNCHANGED"):
        decoded(file)


@pytest.mark.parametrize("orientation", [3, 6, 7])
@pytest.mark.parametrize("format", ["PNG", "TIFF", "AVIF"])
def test_deep_and_foreign_images_are_turned_upright(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encode(to_pillow(noise(5, 7) if format == "AVIF" else DEPTHS[:1]), format, exif=exif)
    upright = to_array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert_same(decoded(file, "UNCHANGED", apply_exif_orientation=True), upright)


@pytest.mark.parametrize(
    ("format", "stored"),
    [(format, mode) for format in FORMATS for mode in ("RGB", "L")]
    + [
        ("BMP", "1"),
        ("PPM", "1"),
        ("TIFF", "1"),
        ("TIFF", "CMYK"),
        ("TIFF", "LA"),
        ("AVIF", "RGBA"),
    ],
)
def test_every_mode_gives_pillows_pixels_also_through_a_crop(format, stored):
    file = encode(to_pillow(noise(11, 37, 4)).convert(stored), format)
    for mode in ("RGB", "RGBA", "L", "LA"):
        expected = to_array(Image.open(io.BytesIO(file)).convert("RGBA").convert(mode))
        assert_same(decoded(file, mode), expected)
        assert (
            distance(v.Compose([v.Decode(mode), v.CenterCrop(5)])(file), expected[:, 3:8, 16:21])
            == 0
        )


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_file_is_a_data_error_whatever_pillow_is_set_to(format, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    file = encode(to_pillow(noise(12, 12)), format)
    for size in range(0, len(file) - 3, 7):
        with pytest.raises(fl.DataError):
            decoded(file[:size])


@pytest.mark.parametrize("format", FORMATS)
def test_max_pixels_is_the_only_limit(format, monkeypatch):
    file = encode(to_pillow(noise(8, 8)), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decoded(file, max_pixels=64).shape == (3, 8, 8)
    with pytest.raises(fl.DataError, match=r"8 x 8 pixels.*max_pixels"):
        decoded(file, max_pixels=63)


def test_a_header_that_claims_too_many_pixels_is_refused():
    with pytest.raises(fl.DataError, match="limit of 250000000"):
        decoded(b"P6 2000000000 2000000000 255\n")


@pytest.mark.parametrize("service", ["threads", "workers"])
def test_what_a_folder_lists_is_decoded_and_a_bad_file_is_named(tmp_path, service):
    for format in FORMATS:
        files.write(
            tmp_path / f"cat/a.{format}", encode(Image.new("RGB", (9, 7), (200, 90, 10)), format)
        )
    files.write(tmp_path / "cat/z.bmp", b"BM")
    pipe = fl.ImageFolder(tmp_path).map(v.Compose([v.Decode(), v.Resize((4, 4))]), "image")
    with fl.DataLoader(
        pipe[:5].map(dict).batch(5).collate(), reading_service=SERVICES[service](), tensors="numpy"
    ) as loader:
        (batch,) = loader
    assert distance(batch["image"].transpose(0, 2, 3, 1), np.full((5, 4, 4, 3), (200, 90, 10))) <= 2
    with pytest.raises(fl.DataError, match=r"z.bmp \(stage Decode.*cannot read the BMP image"):
        pipe[5]


def test_pillow_is_imported_only_when_it_is_needed():
    result = run_python("import sys, feedline; print('PIL' in sys.modules)")
    assert result.stdout == "False\n", result.stderr
