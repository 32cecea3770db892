"""Images for tests, and their conversion between Pillow and (C, H, W) arrays."""

import io

import numpy as np
from PIL import Image

import feedline as fl


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (channels, height, width), np.uint8)


def to_pillow(pixels):
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def to_array(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def distance(a, b):
    """The largest difference between two images of one shape."""
    assert a.shape == b.shape
    return np.abs(np.asarray(a).astype(int) - np.asarray(b)).max()


def scene(height, width, channels=3):
    """Gradients with some grain, whose histogram is neither flat nor full."""
    rows, columns = np.indices((height, width))
    ramps = [rows / height, columns / width, (rows / height) ** 2, 1 - columns / width][:channels]
    return (30 + 150 * np.stack(ramps) + noise(height, width, channels) // 6).astype(np.uint8)


def draws(transform, value, count):
    """The results for `count` samples of a seeded pipe."""
    return list(fl.SequenceWrapper([value] * count).map(transform))
