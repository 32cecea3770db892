"""The transforms, against Pillow, NumPy and torch."""

import io
import math
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline import vision as v
from support import images
from support.images import distance, encode, noise, to_array, to_pillow

SIZES = [((375, 500), (224, 224)), ((31, 17), (90, 101)), ((900, 700), (33, 20)), ((1, 1), (5, 3))]


def draws(transform, image, count):
    return [np.asarray(x) for x in images.draws(transform, image, count)]


def coordinates(height, width):
    """An image whose two channels hold each pixel's row and column."""
    return np.indices((height, width), np.uint8)


@pytest.mark.parametrize("name", ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"])
@pytest.mark.parametrize(("before", "after"), SIZES)
def test_resize_is_within_2_of_pillow(name, before, after):
    pixels = noise(*before)
    filter = Image.Resampling[name.upper()]
    expected = to_array(to_pillow(pixels).resize(after[::-1], filter))
    for form in (name, filter, int(filter), v.InterpolationMode(name)):
        assert distance(v.Resize(after, form)(pixels), expected) <= (name != "nearest") * 2


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("before", "after"), SIZES)
def test_resize_without_antialiasing_is_within_2_of_torch(name, before, after):
    pixels = torch.from_numpy(noise(*before) // 2 + 64)  # leaves room to overshoot
    expected = torch.nn.functional.interpolate(pixels[None].float(), after, mode=name)[0]
    assert distance(v.Resize(after, name, antialias=False)(pixels), expected.numpy()) <= 2


@pytest.mark.parametrize(
    ("transform", "before", "after"),
    [
        (v.Resize(256), (375, 500), (256, 341)),
        (v.Resize([256]), (500, 333), (384, 256)),
        (v.Resize(20, max_size=50), (30, 100), (15, 50)),
        (v.Resize(20, max_size=50), (30, 60), (20, 40)),
        (v.Resize(None, max_size=50), (9, 20), (22, 50)),
        (v.Resize(2, max_size=3), (100, 1), (3, 1)),
    ],
)
def test_resize_picks_torchvisions_size(transform, before, after):
    assert transform(noise(*before)).shape == (3, *after)


@pytest.mark.parametrize("size", [(375, 500), (500, 333), (97, 130), (1203, 1601)])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_the_validation_recipe_is_within_2_of_pillow(size, subsampling):
    file = encode(to_pillow(noise(*size)), "JPEG", subsampling=subsampling)
    height, width = (int(256 * side / min(size)) for side in size)
    resized = Image.open(io.BytesIO(file)).resize((width, height), Image.Resampling.BILINEAR)
    top, left = round((height - 224) / 2), round((width - 224) / 2)
    expected = to_array(resized)[:, top : top + 224, left : left + 224]
    assert distance(v.Compose([v.Decode(), v.Resize(256), v.CenterCrop(224)])(file), expected) <= 2


def test_center_crop_rounds_halves_to_even_and_pads_with_zeros():
    assert v.CenterCrop(4)(coordinates(9, 11))[:, 0, 0].tolist() == [2, 4]
    pixels = noise(3, 10)
    assert (
        distance(v.CenterCrop(6)(pixels), np.pad(pixels, [(0, 0), (1, 2), (0, 0)])[..., 2:8]) == 0
    )


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(
    ("padding", "sides"),
    [(2, (2, 2, 2, 2)), ((1, 3), (1, 3, 1, 3)), ((11, 0, 2, 9), (11, 0, 2, 9))],
)
def test_random_crop_pads_as_numpy_does(mode, padding, sides):
    pixels = noise(4, 5)
    expected = np.pad(pixels, [(0, 0), sides[1::2], sides[::2]], mode)
    assert (
        distance(v.RandomCrop(expected.shape[1:], padding, padding_mode=mode)(pixels), expected)
        == 0
    )


def test_random_crop_fills_each_channel():
    assert v.RandomCrop(3, 1, fill=(7, 8, 9))(noise(1, 1))[:, 0, 0].tolist() == [7, 8, 9]


def test_random_crop_reaches_every_place():
    corners = {tuple(x[:, 0, 0]) for x in draws(v.RandomCrop((2, 3)), coordinates(4, 6), 300)}
    assert corners == {(y, x) for y in range(3) for x in range(4)}


def test_random_crop_pads_both_sides_of_a_small_image_only_if_asked():
    pixel = np.full((1, 1, 1), 255, np.uint8)
    places = {x.argmax() for x in draws(v.RandomCrop((1, 3), pad_if_needed=True), pixel, 100)}
    assert places == {0, 1, 2}
    with pytest.raises(fl.DataError, match="pad_if_needed"):
        v.RandomCrop((1, 3))(pixel)


def test_random_resized_crop_draws_area_uniformly_and_ratio_log_uniformly():
    crop = v.RandomResizedCrop(200, (0.1, 0.4), (0.5, 2), "nearest")
    regions = [np.ptp(x, axis=(1, 2)) + 1.0 for x in draws(crop, coordinates(200, 200), 1000)]
    heights, widths = np.transpose(regions)
    quantiles = np.linspace(0, 1, 5)
    areas = np.quantile(heights * widths / 200**2, quantiles)
    assert areas == pytest.approx(np.linspace(0.1, 0.4, 5), abs=0.02)
    ratios = np.quantile(np.log(widths / heights), quantiles)
    assert ratios == pytest.approx(np.linspace(-1, 1, 5) * math.log(2), abs=0.08)


def test_random_resized_crop_falls_back_to_the_centre():
    pixels = coordinates(6, 200)
    assert distance(v.RandomResizedCrop((6, 8), (0.9, 1))(pixels), pixels[..., 96:104]) == 0


@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_flips_are_as_frequent_as_asked(p):
    pixels = noise(3, 41)
    results = draws(v.RandomHorizontalFlip(p), pixels, 1000)
    flipped = sum(np.array_equal(x, pixels[..., ::-1]) for x in results)
    assert flipped + sum(np.array_equal(x, pixels) for x in results) == 1000
    assert flipped == pytest.approx(1000 * p, abs=250 * p * (1 - p))


def test_normalize_follows_its_formula():
    pixels, mean, std = noise(20, 37), np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.4])
    result = v.Normalize(mean, std)(pixels)
    assert result.dtype == np.float32
    expected = (pixels / 255 - mean[:, None, None]) / std[:, None, None]
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-6)
    with pytest.raises(fl.DataError, match="3 means"):
        v.Normalize(mean, std)(pixels[:1])


def test_strided_arrays_and_tensors_come_back_as_what_they_were():
    pixels, resize = noise(40, 50), v.Resize(17)
    channels_last = torch.from_numpy(pixels.transpose(1, 2, 0).copy()).permute(2, 0, 1)
    for view in (pixels[::-1, ::2, ::-3], np.broadcast_to(pixels[0], (3, 40, 50)), channels_last):
        result = resize(view)
        assert type(result) is type(view)
        assert distance(result, resize(np.ascontiguousarray(view))) == 0


def test_transforms_pickle_with_their_arguments():
    transform = v.Compose([v.Resize(9, "bicubic"), np.flipud, v.CenterCrop(5), v.Normalize(0.5, 2)])
    copy = pickle.loads(pickle.dumps(transform))
    assert copy == transform
    np.testing.assert_array_equal(copy(noise(20, 30)), transform(noise(20, 30)))


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        (b"bytes", "Put Decode before it"),
        ({"image": noise(8, 8)}, "input_col"),
        (noise(8, 8).astype(np.float32), "float32"),
        (noise(8, 8).transpose(1, 2, 0), r"\(H, W, C\)"),
        (noise(8, 8)[:1].transpose(1, 2, 0), r"\(H, W, C\)"),
        (noise(8, 8)[0], r"\(8, 8\)"),
        (noise(0, 8), r"\(3, 0, 8\)"),
    ],
)
def test_a_value_that_is_no_image_is_a_type_error(value, remedy):
    with pytest.raises(TypeError, match=remedy):
        v.Resize(4)(value)


@pytest.mark.parametrize(
    ("build", "argument"),
    [
        (lambda: v.Decode("BGR"), "mode"),
        (lambda: v.Decode(max_pixels=0), "max_pixels"),
        (lambda: v.Resize(0), "size"),
        (lambda: v.Resize(None), "size"),
        (lambda: v.Resize(2.5), "size"),
        (lambda: v.Resize(8, "sharp"), "interpolation"),
        (lambda: v.Resize(8, max_size=8), "max_size"),
        (lambda: v.Resize((8, 8), max_size=9), "max_size"),
        (lambda: v.CenterCrop((1, 2, 3)), "size"),
        (lambda: v.RandomCrop(8, (1, 2, 3)), "padding"),
        (lambda: v.RandomCrop(8, -1), "padding"),
        (lambda: v.RandomCrop(8, fill=256), "fill"),
        (lambda: v.RandomCrop(8, padding_mode="wrap"), "padding_mode"),
        (lambda: v.RandomResizedCrop(8, scale=(1, 0.5)), "scale"),
        (lambda: v.RandomResizedCrop(8, ratio=(0, 1)), "ratio"),
        (lambda: v.RandomHorizontalFlip(math.nan), "p must"),
        (lambda: v.Normalize(0, 0), "std"),
        (lambda: v.Normalize((0, 0), (1, 1, 1)), "mean"),
        (lambda: v.Compose([]), "transform"),
        (lambda: v.Compose([1]), "callables"),
    ],
)
def test_a_bad_argument_is_named_at_once(build, argument):
    with pytest.raises((ValueError, TypeError), match=argument):
        build()


def test_a_transform_after_normalize_is_refused_at_once():
    with pytest.raises(ValueError, match=r"RandomHorizontalFlip.*Put Normalize last"):
        v.Compose([v.Decode(), v.Normalize([0.5], [0.5]), v.RandomHorizontalFlip()])


def test_fill_may_be_a_whole_float():
    assert v.RandomCrop(10, padding=1, fill=127.0)(noise(8, 8))[0, 0, 0] == 127
