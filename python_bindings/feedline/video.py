"""Clips from videos, through the system's FFmpeg. `feedline.vision`'s transforms take the clips."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from feedline import _arguments as check
from feedline import _native
from feedline._native import ClipPadding, ClipStart
from feedline.vision._transform import _Transform

__all__ = ["Decode", "info"]

_MAX_PIXELS = 36_000_000
_MAX_FRAMES = 10_000_000
_MAX_DURATION = 86_400.0
_STARTS = {"random": ClipStart.RANDOM, "center": ClipStart.CENTER, "uniform": ClipStart.UNIFORM}
_PADDINGS = {None: ClipPadding.NONE, "last": ClipPadding.LAST, "loop": ClipPadding.LOOP}


def _limits(max_pixels: int, max_frames: int, max_duration: float) -> _native.VideoLimits:
    return _native.VideoLimits(
        check.integer("max_pixels", max_pixels),
        check.integer("max_frames", max_frames),
        check.real("max_duration", max_duration),
    )


@dataclass(frozen=True)
class Decode(_Transform):
    """Turns a video into a uint8 clip of shape (T, C, H, W), upright and in RGB.

    It takes a file's bytes, a path, a URL, or Hugging Face's `{"bytes", "path"}`. Of a path or a
    URL, it reads only the ranges that the clip needs. A bad file is a `DataError`.

    Args:
        frames: How many frames the clip has.
        stride: Takes every such frame.
        fps: Takes the frames that are on show `stride / fps` seconds apart, whatever the video's
            own rate is.
        start: "random", "center" or a frame's number, from 0. "uniform" spreads the frames over
            the whole video.
        pad: What fills a clip that reaches past the video's end: "last" repeats the last frame, and
            "loop" starts the video again. Without it, such a video is a `DataError`.
        max_pixels: A video with larger frames is a `DataError`.
        max_frames: So is one with more frames.
        max_duration: So is one that lasts more seconds.
    """

    frames: int
    _: KW_ONLY
    stride: int = 1
    fps: float | None = None
    start: str | int = "random"
    pad: str | None = None
    max_pixels: int = _MAX_PIXELS
    max_frames: int = _MAX_FRAMES
    max_duration: float = _MAX_DURATION

    def _build(self) -> _native.Function:
        start = self.start
        if isinstance(start, str) and start not in _STARTS:
            raise ValueError(
                f'start must be "random", "center", "uniform" or a frame\'s number, got {start!r}'
            )
        if self.pad not in _PADDINGS:
            raise ValueError(f'pad must be None, "last" or "loop", got {self.pad!r}')
        return _native.video_decode(
            min(check.count("frames", self.frames), 2**31 - 1),
            check.integer("stride", self.stride),
            check.optional_real("fps", self.fps),
            _STARTS[start] if isinstance(start, str) else check.integer("start", start),
            _PADDINGS[self.pad],
            _limits(self.max_pixels, self.max_frames, self.max_duration),
        )


def info(
    data: Any,
    *,
    max_pixels: int = _MAX_PIXELS,
    max_frames: int = _MAX_FRAMES,
    max_duration: float = _MAX_DURATION,
) -> dict[str, Any]:
    """Gives a video's `"frames"`, its average `"fps"`, and its upright `"width"` and `"height"`.

    The count is exact. `data` and the limits are as for `Decode`.
    """
    limits = _limits(max_pixels, max_frames, max_duration)
    return cast("dict[str, Any]", _native.video_info(data, limits))
