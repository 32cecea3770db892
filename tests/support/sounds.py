"""Sounds for tests, and torchaudio's transforms to compare with."""

import importlib
import io
import sys
import types
from pathlib import Path

import numpy as np
import soundfile

FORMATS = {
    "wav": ("WAV", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
}


def voice(samples, channels=1, seed=0):
    """A rising tone over noise, of shape (channels, samples)."""
    noise = np.random.default_rng(seed).standard_normal((channels, samples))
    steps = np.arange(samples)
    tone = np.sin((0.05 + 0.02 * seed % 1) * steps * (1 + steps / max(samples, 1)))
    return (0.3 * tone + 0.02 * noise).astype(np.float32)


def encode(sound, format, subtype=None, rate=16000, **options):
    format, subtype = FORMATS.get(format, (format, subtype))
    file = io.BytesIO()
    soundfile.write(file, sound.T, rate, subtype, format=format, **options)
    return file.getvalue()


def read(file):
    """What soundfile gives, of shape (channels, samples)."""
    source = io.BytesIO(file) if isinstance(file, bytes) else file
    with soundfile.SoundFile(source) as sound:
        return sound.read(sound.frames, "float32", always_2d=True).T


def write_folder(root, classes=("cat", "dog"), each=4):
    """Files of several formats, rates and lengths."""
    for label, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for number in range(each):
            extension, rate = list(FORMATS)[number % 5], [16000, 24000][number % 2]
            sound = voice(rate // 2 + 3001 * number, 1 + label, seed=label * each + number)
            (root / name / f"{number}.{extension}").write_bytes(encode(sound, extension, rate=rate))
    return root


def torchaudio_transforms():
    """They are pure Python. The package's own start would load libraries that need CUDA."""
    if "torchaudio.transforms" in sys.modules:
        return sys.modules["torchaudio.transforms"]
    package = sys.modules["torchaudio"] = types.ModuleType("torchaudio")
    package.__path__ = [str(Path(sys.prefix) / "oracle" / "torchaudio")]
    native = sys.modules["torchaudio._extension"] = types.ModuleType("unused")
    native._IS_TORCHAUDIO_EXT_AVAILABLE = False
    native.fail_if_no_align = lambda function: function
    package._extension = native
    try:
        return importlib.import_module("torchaudio.transforms")
    finally:
        del sys.modules["torchaudio"]  # Transformers would take it for installed.
