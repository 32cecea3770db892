"""Turns sounds into spectrograms, and video files into strips of their frames."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from feedline import audio, video, vision
from feedline._cli.media import medium_of
from feedline._cli.show.columns import Name
from feedline._cli.show.pictures import DAMAGED, NOT_FINITE, Array
from feedline._errors import DataError

_TILE = (256, 96)
_STRIP_FRAMES, _FRAME_SIDE = 8, 160
_RATE, _MOST_SECONDS, _RANGE_DB = 16000, 60, 80
_LEAST_SAMPLES = 1000
_SOUND_FIELDS = {"audio", "sound", "speech", "wav", "waveform", "input_values"}
# From quiet to loud.
_COLOURS = np.array([(4, 4, 24), (72, 20, 110), (184, 54, 96), (246, 140, 40), (252, 250, 190)])


@dataclass(frozen=True)
class Hints:
    """What the pipe's own transforms say about its arrays."""

    has_sounds: bool
    n_mels: int | None
    in_decibels: bool


def as_pictures(name: Name, column: Any, hints: Hints, limit: int) -> tuple[list[Any], str] | None:
    """Pictures for the first `limit` values, and words on them, if they are sounds or videos."""
    values = list(column[:limit])
    field = next((part for part in reversed(name) if part not in ("bytes", "path")), "")
    media = [medium_of(field, value) for value in values]
    if "video" in media:
        strips: list[Any] = []
        for value in values:
            if sum(map(len, strips)) < limit:
                strips.append([] if value is None else _strip(value))
        return strips, f"{_STRIP_FRAMES} frames from the start to the end of each"
    if "audio" in media:
        drawn = [None if value is None else _of_file(value) for value in values]
        return drawn, f"mel bands up to {_RATE // 2000} kHz, over {_RANGE_DB} dB"
    if not (values and all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in values)):
        return None
    if all(x.ndim in (2, 3) and x.shape[-2] == hints.n_mels and x.size for x in values):
        return _of_spectrograms(values, hints.in_decibels)
    if all(_is_waveform(x, hints.has_sounds or bool(_SOUND_FIELDS & {*name})) for x in values):
        drawn = [
            _of_sound(np.atleast_2d(x).mean(axis=0), f"{x.shape[-1]:,} samples") for x in values
        ]
        return drawn, f"mel bands up to half the sample rate, over {_RANGE_DB} dB"
    return None


def _is_waveform(array: Array, expected: bool) -> bool:
    """Without a sign that it is one, it may as well be an embedding."""
    is_long = array.ndim in (1, 2) and array.shape[-1] >= _LEAST_SAMPLES
    return expected and is_long and (array.ndim == 1 or len(array) <= 8)


def _strip(file: Any) -> list[Any]:
    try:
        facts = video.info(file)
        factor = min(_FRAME_SIDE / max(facts["height"], facts["width"]), 1)
        size = [max(round(facts[side] * factor), 1) for side in ("height", "width")]
        decode = video.Decode(min(_STRIP_FRAMES, facts["frames"]), start="uniform")
        clip = np.asarray(vision.Compose([decode, vision.Resize(size)])(file))
    except DataError as error:
        return [_damaged(error)]
    return [Image.fromarray(frame) for frame in np.moveaxis(clip, 1, -1)]


def _damaged(error: DataError) -> object:
    if "apt-get install" in str(error):  # The file may be sound.
        raise error
    return DAMAGED


def _of_file(file: Any) -> Any:
    try:
        facts = audio.info(file)
        seconds = facts["samples"] / facts["sample_rate"]
        crop = audio.PadOrTrim(max(round(min(seconds, _MOST_SECONDS) * _RATE), 1))
        decode = audio.Decode(_RATE, max_duration=seconds + 1, max_samples=2**62)
        sound = np.asarray(vision.Compose([decode, crop])(file))[0]
    except DataError as error:
        return _damaged(error)
    words = f"{seconds:,.2f} s at {facts['sample_rate'] / 1000:g} kHz"
    return _of_sound(sound, words + f", the first {_MOST_SECONDS} s" * (seconds > _MOST_SECONDS))


def _of_sound(sound: Array, caption: str) -> Image.Image:
    mel = audio.MelSpectrogram(n_fft=512, hop_length=128, n_mels=80, pad=256, center=False)
    levels = _decibels(np.asarray(mel(sound)))
    loudest = max(float(levels.max(initial=-np.inf, where=np.isfinite(levels))), -20)
    picture = _coloured(levels, loudest - _RANGE_DB, loudest)
    picture.info["caption"] = caption
    return picture


def _of_spectrograms(arrays: list[Array], in_decibels: bool) -> tuple[list[Any], str]:
    """They share one scale, and each channel has a band of the picture."""
    levels = [np.vstack(list(x[::-1])) if x.ndim == 3 else x for x in arrays]
    # A function of the user's may have taken the logarithm.
    in_decibels = in_decibels or any((x < 0).any() for x in levels)
    if not in_decibels:
        levels = [_decibels(x) for x in levels]
    finite = np.concatenate([x[np.isfinite(x)] for x in levels])
    high = float(finite.max()) if finite.size else 0
    low = max(float(finite.min(initial=high)), high - _RANGE_DB)
    words = f"{low:.4g} is dark and {high:.4g} is bright" + ", in dB" * (not in_decibels)
    return [_coloured(x, low, high) for x in levels], words


def _decibels(power: Array) -> Array:
    return np.asarray(audio.AmplitudeToDB()(power))


def _coloured(levels: Array, low: float, high: float) -> Image.Image:
    """The lowest band is at the bottom."""
    finite = np.isfinite(levels)
    shares = (np.where(finite, levels, low) - low) / ((high - low) or 1)
    stops = np.linspace(0, 1, len(_COLOURS))
    pixels = np.stack([np.interp(shares, stops, channel) for channel in _COLOURS.T], axis=-1)
    pixels[~finite] = NOT_FINITE
    return Image.fromarray(pixels[::-1].round().astype(np.uint8)).resize(
        _TILE, Image.Resampling.BOX
    )
