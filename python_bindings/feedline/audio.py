"""Native transforms of sound, with torchaudio's arguments.

A sound is float32 of shape (channels, samples), and a spectrogram of (channels, bands, frames).
Transforms that follow each other in a pipe run as one, which decodes only what a crop needs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from feedline import _arguments as check
from feedline import _native
from feedline.vision._transform import _Transform

__all__ = [
    "AmplitudeToDB",
    "Decode",
    "FrequencyMasking",
    "MelSpectrogram",
    "PadOrTrim",
    "RandomCrop",
    "TimeMasking",
    "WhisperFeatures",
    "info",
]


def _int(name: str, value: Any) -> int:
    number = check.integer(name, value)
    if abs(number) >= 2**31:
        raise ValueError(f"{name} must fit in 32 bits, got {number}")
    return number


def _optional_int(name: str, value: Any) -> int | None:
    return None if value is None else _int(name, value)


def _place(name: str, value: str, allowed: Sequence[str]) -> int:
    """`allowed` is in the order of the engine's enum."""
    return allowed.index(check.choice(name, value, allowed))


def info(data: Any) -> dict[str, int]:
    """`{"sample_rate", "channels", "samples"}` of what `Decode` takes, as the file stores them.

    It decodes only a file that does not state its length. One that is cut short is a `DataError`.
    """
    return cast("dict[str, int]", _native.audio_info(data))


@dataclass(frozen=True)
class Decode(_Transform):
    """Turns a sound file into float32 of shape (channels, samples). A bad file is a `DataError`.

    It takes bytes, a path, a URL, or Hugging Face's `{"bytes", "path"}`. It reads WAV, FLAC, Ogg
    Vorbis, Opus, MP3, AIFF, AU, CAF and SPHERE, and through FFmpeg also AAC and a video's sound.

    Args:
        sample_rate: The rate to resample to. By default, each file keeps its own.
        mono: Whether the channels are averaged into one.
        max_duration: A file that lasts more seconds is refused before it is decoded.
        max_samples: So is one that would give more samples, counted over all channels.
    """

    sample_rate: int | None = None
    mono: bool = True
    _: KW_ONLY
    max_duration: float = 7200
    max_samples: int = 500_000_000

    def _build(self) -> _native.Function:
        return _native.audio_decode(
            _optional_int("sample_rate", self.sample_rate),
            bool(self.mono),
            check.real("max_duration", self.max_duration),
            check.integer("max_samples", self.max_samples),
        )


@dataclass(frozen=True)
class RandomCrop(_Transform):
    """Keeps `samples` in a row, from a random place. A shorter sound gets zeros at its end."""

    samples: int

    def _build(self) -> _native.Function:
        return _native.audio_random_crop(check.integer("samples", self.samples))


@dataclass(frozen=True)
class PadOrTrim(_Transform):
    """Keeps the first `samples`. A shorter sound gets zeros at its end."""

    samples: int

    def _build(self) -> _native.Function:
        return _native.audio_pad_or_trim(check.integer("samples", self.samples))


@dataclass(frozen=True)
class MelSpectrogram(_Transform):
    """Turns (..., samples) into (..., n_mels, frames), as torchaudio's transform does.

    `window_fn`, such as `torch.hamming_window`, is called once with `win_length` and `wkwargs`. By
    default the window is Hann's. `onesided` changes nothing.
    """

    sample_rate: int = 16000
    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    f_min: float = 0.0
    f_max: float | None = None
    pad: int = 0
    n_mels: int = 128
    window_fn: Callable[..., Any] | None = None
    power: float = 2.0
    normalized: bool | str = False
    wkwargs: Mapping[str, Any] | None = None
    center: bool = True
    pad_mode: str = "reflect"
    onesided: bool | None = None
    norm: str | None = None
    mel_scale: str = "htk"

    def _build(self) -> _native.Function:
        normalized = self.normalized
        return _native.audio_mel_spectrogram(
            _int("sample_rate", self.sample_rate),
            _int("n_fft", self.n_fft),
            _optional_int("win_length", self.win_length),
            _optional_int("hop_length", self.hop_length),
            check.real("f_min", self.f_min),
            check.optional_real("f_max", self.f_max),
            _int("pad", self.pad),
            _int("n_mels", self.n_mels),
            self._window(),
            check.real("power", self.power),
            1 + _place("normalized", normalized, ["window", "frame_length"])
            if isinstance(normalized, str)
            else int(bool(normalized)),
            bool(self.center),
            _place("pad_mode", self.pad_mode, ["reflect", "constant", "replicate", "circular"]),
            self.norm is not None and bool(check.choice("norm", self.norm, ["slaney"])),
            _place("mel_scale", self.mel_scale, ["htk", "slaney"]),
        )

    def _window(self) -> list[float]:
        window_fn = self.window_fn
        if window_fn is None and self.wkwargs:
            import torch

            window_fn = torch.hann_window
        if window_fn is None:
            return []
        length = self.n_fft if self.win_length is None else self.win_length
        weights = check.function("window_fn", window_fn)(length, **(self.wkwargs or {}))
        return [float(weight) for weight in weights]


@dataclass(frozen=True)
class AmplitudeToDB(_Transform):
    """Turns a spectrogram of "power" or of "magnitude" into decibels.

    With `top_db`, no value lies further than that below the greatest of all its channels.
    """

    stype: str = "power"
    top_db: float | None = None

    def _build(self) -> _native.Function:
        stype = check.choice("stype", self.stype, ["power", "magnitude", "amplitude"])
        return _native.audio_amplitude_to_db(
            stype == "power", check.optional_real("top_db", self.top_db)
        )


@dataclass(frozen=True)
class FrequencyMasking(_Transform):
    """Sets fewer than `freq_mask_param` neighbouring bands to 0.

    With `iid_masks`, each channel has a mask of its own.
    """

    freq_mask_param: int
    iid_masks: bool = False

    def _build(self) -> _native.Function:
        most = _int("freq_mask_param", self.freq_mask_param)
        return _native.audio_frequency_masking(most, bool(self.iid_masks))


@dataclass(frozen=True)
class TimeMasking(_Transform):
    """Sets fewer than `time_mask_param` neighbouring frames to 0, and at most the share `p`.

    With `iid_masks`, each channel has a mask of its own.
    """

    time_mask_param: int
    iid_masks: bool = False
    p: float = 1.0

    def _build(self) -> _native.Function:
        most = _int("time_mask_param", self.time_mask_param)
        return _native.audio_time_masking(most, bool(self.iid_masks), check.real("p", self.p))


@dataclass(frozen=True)
class WhisperFeatures(_Transform):
    """Turns one channel at 16 kHz into Whisper's `input_features`, of shape (n_mels, 3000).

    The sound is padded or cut to 30 seconds. `n_mels` is 128 for large-v3 and later models.
    """

    n_mels: int = 80

    def _build(self) -> _native.Function:
        return _native.audio_whisper_features(_int("n_mels", self.n_mels))
