"""Videos for tests, and what PyAV decodes from their start."""

import functools
import os
import shutil
import struct
import subprocess
from pathlib import Path

import av
import numpy as np

from support.images import distance
from support.prerequisites import missing

X264 = "-c:v libx264 -g 12 -bf 3 -x264-params scenecut=0:b-adapt=0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=12"
VP9 = "-c:v libvpx-vp9 -g 12 -deadline realtime -cpu-used 8"

WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}


def ffmpeg(arguments, path):
    if not shutil.which("ffmpeg"):
        missing("ffmpeg is not installed")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments.split(), path], check=True)
    return Path(path)


def write_video(path, options=X264, frames=48, size="96x64", rate=24):
    source = f"-f lavfi -i testsrc2=s={size}:r={rate},scroll=h=0.013"
    return ffmpeg(f"{source} {options} -frames:v {frames} -threads 1", path)


def public(name):
    if not (folder := os.environ.get("FEEDLINE_TEST_DATA")):
        missing("FEEDLINE_TEST_DATA is not set")
    return Path(folder, "video", name)


@functools.lru_cache(maxsize=2)
def decoded(path):
    with av.open(str(path)) as file:
        file.streams.video[0].thread_count = 1
        return list(file.decode(video=0))


def rgb(frame):
    """The standards' formulas in floating point, over PyAV's planes."""
    bits = frame.format.components[0].bits
    planes = []
    for plane in frame.planes[:3]:
        rows = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16).reshape(plane.height, -1)
        rows = rows[:, : plane.width].astype(np.float32)
        rows = rows.repeat(round(frame.height / plane.height), 0)
        rows = rows.repeat(round(frame.width / plane.width), 1)
        planes.append(rows[: frame.height, : frame.width])
    step = 2 ** (bits - 8)
    black, luma, chroma = 16 * step, 219 * step, 224 * step
    if frame.color_range == 2:
        black, luma, chroma = 0, 2**bits - 1, 2**bits - 1
    y, u, v = (planes[0] - black) / luma, *((p - 128 * step) / chroma for p in planes[1:])
    kr, kb = WEIGHTS.get(frame.colorspace, (0.299, 0.114))
    r, b = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    g = (y - kr * r - kb * b) / (1 - kr - kb)
    return (255 * np.stack([r, g, b])).clip(0, 255).round().astype(np.uint8)


def assert_frames(clip, path, numbers):
    """Only a level that lies half-way may be rounded to the other side."""
    assert len(clip) == len(numbers)
    for frame, number in zip(np.asarray(clip), numbers, strict=True):
        expected = rgb(decoded(path)[number])
        assert distance(frame, expected) <= 1, number
        assert (frame != expected).mean() < 0.02, number


def numbers_of(clip, path):
    """Which frames of a short video these are."""
    whole = np.stack([rgb(frame) for frame in decoded(path)]).astype(np.int16)
    numbers = [int(np.abs(whole - frame).sum((1, 2, 3)).argmin()) for frame in np.asarray(clip)]
    assert_frames(clip, path, numbers)
    return numbers


def with_matrix(data, a, b, c, d):
    """An MP4 whose track is shown through this matrix."""
    at = data.index(b"tkhd") + 44
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    return data[:at] + matrix + data[at + 36 :]


def with_child(data, path, child):
    """An MP4 with one box replaced. Its `moov` must come last. `path` names the box's parents."""
    old = data.rindex(child[4:8]) - 4
    (size,) = struct.unpack_from(">I", data, old)
    result = bytearray(data[:old] + child + data[old + size :])
    for name in path:
        at = data.rindex(name, 0, old) - 4
        struct.pack_into(
            ">I", result, at, struct.unpack_from(">I", data, at)[0] + len(child) - size
        )
    return bytes(result)


def box(name, body):
    return struct.pack(">I", 8 + len(body)) + name + body
