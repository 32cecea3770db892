"""The transforms of sound, against torchaudio's and Transformers'."""

import os
import pickle
import subprocess
import sys
from operator import itemgetter

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import audio as a
from feedline.vision import Compose
from support import files, offline
from support.images import draws
from support.prerequisites import missing
from support.sounds import encode, read, torchaudio_transforms, voice

theirs = torchaudio_transforms()
SPEECH = "audio/libri-1088-134315-0000.wav"

MELS = [
    {"n_mels": 80, "hop_length": 160},
    {"sample_rate": 22050, "n_fft": 1024, "win_length": 801, "hop_length": 256, "f_max": 8000},
    {"sample_rate": 11025, "n_fft": 551, "n_mels": 40, "f_min": 60, "pad": 70},
    {"n_fft": 882, "norm": "slaney", "mel_scale": "slaney", "power": 1},
    {"n_fft": 375, "n_mels": 23, "power": 1.5, "normalized": True, "center": False},
    {"n_fft": 509, "win_length": 400, "hop_length": 700, "n_mels": 40, "pad": 100},
    {"n_fft": 2048, "normalized": "frame_length", "pad_mode": "constant"},
    {"n_fft": 6, "n_mels": 1, "pad_mode": "replicate", "window_fn": torch.hamming_window},
    {"n_fft": 512, "n_mels": 64, "pad_mode": "circular", "wkwargs": {"periodic": False}},
]


@pytest.mark.parametrize("options", MELS, ids=str)
def test_mel_spectrograms_are_torchaudios(options):
    mel = pickle.loads(pickle.dumps(a.MelSpectrogram(**options)))
    for sound in voice(9001, 2), voice(1100)[0], voice(3000, 6).reshape(2, 3, -1)[..., ::2]:
        expected = theirs.MelSpectrogram(**options)(torch.from_numpy(sound))
        ours = mel(torch.from_numpy(sound))
        assert ours.shape == expected.shape
        assert (ours - expected).abs().max() <= 1e-4 * expected.max()
        assert (ours / expected).log10().abs().median() < 1e-5


@pytest.mark.parametrize("options", [(), ("magnitude", 30), ("power", 80), ("power", 0)])
def test_decibels_are_torchaudios(options):
    values = torch.from_numpy(10 ** np.random.default_rng(0).uniform(-13, 9, (2, 3, 7, 11))).float()
    values[0] *= 1e-4
    values[1, 0, 0, :2] = torch.tensor([0, -1])
    before = values.clone()
    for x in values, values[0], values[0, 0]:
        assert (a.AmplitudeToDB(*options)(x) - theirs.AmplitudeToDB(*options)(x)).abs().max() < 1e-4
    assert torch.equal(values, before)
    odd = a.AmplitudeToDB()(np.array([np.nan, np.inf, 1], np.float32))
    assert np.array_equal(odd, [np.nan, np.inf, 0], equal_nan=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FrequencyMasking", (6,)),
        ("FrequencyMasking", (14, True)),
        ("TimeMasking", (9, True)),
        ("TimeMasking", (9, False, 0.25)),
    ],
)
def test_masks_are_drawn_as_torchaudios_are(name, arguments):
    ones = torch.ones(2, 10, 16)
    torch.manual_seed(0)
    mask = getattr(theirs, name)(*arguments)
    expected = torch.stack([mask(ones) for _ in range(3000)])
    ours = torch.stack(draws(getattr(a, name)(*arguments), ones, 3000))
    assert ones.all()
    assert (ours.mean(0) - expected.mean(0)).abs().max() < 0.05
    assert set(ours.sum((2, 3)).flatten().tolist()) == set(expected.sum((2, 3)).flatten().tolist())
    assert torch.equal(ours[:, 0], ours[:, 1]) == torch.equal(expected[:, 0], expected[:, 1])


def test_a_tall_spectrogram_is_not_taken_for_a_sound_with_its_channels_last():
    tall = np.full((1025, 5), 100, np.float32)
    assert np.allclose(Compose([a.AmplitudeToDB(), a.TimeMasking(0)])(tall), 20)


def test_crops_start_anywhere_and_pad_with_zeros():
    sound = np.arange(1, 7, dtype=np.float32)[None]
    crops = {tuple(x[0].tolist()) for x in draws(a.RandomCrop(4), sound, 60)}
    assert crops == {(1, 2, 3, 4), (2, 3, 4, 5), (3, 4, 5, 6)}
    assert a.RandomCrop(7)(sound).tolist() == [[1, 2, 3, 4, 5, 6, 0]]
    assert Compose([a.PadOrTrim(2), a.PadOrTrim(3)])(sound.astype(float)).tolist() == [[1, 2, 0]]


@pytest.mark.parametrize(
    ("n_mels", "samples"), [(80, 0), (80, None), (128, 479_900), (80, 480_000)]
)
def test_whispers_features_are_transformers(n_mels, samples):
    from transformers import WhisperFeatureExtractor

    sound = np.resize(read(files.public(SPEECH))[0], 256_640 if samples is None else samples)
    expected = WhisperFeatureExtractor(n_mels)(sound, sampling_rate=16000)["input_features"][0]
    ours = a.WhisperFeatures(n_mels)(sound[None])
    assert ours.shape == (n_mels, 3000)
    assert np.abs(ours - expected).max() < 1e-4


TRANSCRIBE = """
import sys, soundfile, torch, transformers
from feedline import audio as a
name, path = "openai/whisper-tiny", sys.argv[1]
try:
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
except OSError:
    sys.exit(77)
own = processor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt").input_features
both = torch.stack([own[0], a.WhisperFeatures()(a.Decode(16000)(path))])
tokens = model.generate(both, language="en")
print(*processor.batch_decode(tokens, skip_special_tokens=True), sep="\\n")
"""


def test_whisper_gives_the_same_transcript():
    if not os.environ.get("FEEDLINE_TEST_WHISPER"):
        pytest.skip("FEEDLINE_TEST_WHISPER=1 lets this test download openai/whisper-tiny")
    online = {k: x for k, x in os.environ.items() if x != offline.NOWHERE and k != "HF_HUB_OFFLINE"}
    command = [sys.executable, "-c", TRANSCRIBE, files.public(SPEECH)]
    done = subprocess.run(command, env=online, capture_output=True, text=True, check=False)
    if done.returncode == 77:
        missing("openai/whisper-tiny cannot be loaded")
    assert done.returncode == 0, done.stderr
    own, ours = done.stdout.splitlines()
    assert ours == own
    assert len(own.split()) > 20


def test_what_would_give_wrong_features_is_said():
    fast = encode(voice(9000), "wav", rate=48000)
    with pytest.raises(ValueError, match=r"got 48000 Hz. Use Decode\(sample_rate=16000\)"):
        Compose([a.Decode(), a.WhisperFeatures()])(fast)
    with pytest.warns(UserWarning, match="got a sound of 48000 Hz"):
        Compose([a.Decode(), a.MelSpectrogram(n_mels=40)])(fast)
    with pytest.warns(UserWarning, match="first 30 seconds"):
        a.WhisperFeatures()(np.zeros(480_001, np.float32))
    with pytest.warns(UserWarning, match="4 of 128 bands"):
        a.MelSpectrogram()


APART = {
    "filter": lambda pipe, last: pipe.filter(bool).map(last, "audio"),
    "function": lambda pipe, last: pipe.map(Compose([np.negative, last]), "audio"),
    "other column": lambda pipe, last: pipe.map(a.Decode(24000), "target").map(last, "audio"),
    "output_col": lambda pipe, last: pipe.map(last, "audio", "features"),
    "new column": lambda pipe, last: pipe.map(a.PadOrTrim(999), "audio", "cut").map(last, "cut"),
    "concat": lambda pipe, last: pipe.concat(pipe).map(last, "audio"),
    "zip": lambda pipe, last: fl.Range(1).zip(pipe.map(itemgetter("audio"))).map(last, -1),
    "shared": lambda pipe, last: fl.DataLoader(pipe.map(last, "audio").zip(pipe)),
    "shared, then cut": lambda pipe, last: fl.DataLoader(
        pipe.zip(pipe.map(a.PadOrTrim(999), "audio").map(last, "audio"))
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("last", [a.WhisperFeatures(), a.MelSpectrogram(n_mels=40)])
@pytest.mark.parametrize("apart", APART)
def test_a_rate_that_cannot_be_checked_for_each_sound_is_a_warning(apart, last):
    sounds = fl.SequenceWrapper([{"audio": b"", "target": b""}])
    for rate, said in [(None, "each file's own rate"), (48000, "48000 Hz")]:
        pipe = sounds.map(a.Decode(rate), "audio")
        with pytest.warns(UserWarning, match=rf"gives {said}.*Use Decode\(sample_rate=16000\)"):
            APART[apart](pipe, last)
        # These run as one, and each sound is checked.
        fl.DataLoader(pipe.map(a.PadOrTrim(999), "audio").map(last, "audio"))
    APART[apart](sounds.map(a.Decode(16000), "audio"), last)


@pytest.mark.filterwarnings("error")
def test_a_shared_decode_warns_once_and_a_rearranged_zip_not_at_all():
    files = fl.SequenceWrapper([encode(voice(900), "wav")])
    noise, speech = files.map(a.Decode(48000)), files.map(a.Decode(16000))
    mel = a.MelSpectrogram(n_mels=40)
    pairs = noise.map(mel).zip(noise)
    with pytest.warns(UserWarning, match="gives 48000 Hz"):
        assert pairs[0][0].shape[1] == 40
    assert pairs[0][0].shape[1] == 40
    assert noise.zip(speech).map(itemgetter(1, 0)).map(mel, 0)[0][0].shape[1] == 40


@pytest.mark.parametrize(
    ("transform", "value", "error", "words"),
    [
        (a.WhisperFeatures(), voice(999, 2), fl.DataError, "one channel"),
        (a.MelSpectrogram(n_mels=9), voice(200), fl.DataError, "needs 201"),
        (a.PadOrTrim(5), voice(2000, 2).T, TypeError, "Transpose"),
        (a.PadOrTrim(5), np.zeros(9, np.int16), TypeError, "int16"),
        (a.PadOrTrim(5), b"RIFF", TypeError, "Put Decode before"),
        (a.TimeMasking(5), voice(9)[0], TypeError, "bands, frames"),
        (lambda _: a.RandomCrop(0), None, ValueError, "samples must be"),
        (lambda _: a.Decode(0), None, ValueError, "sample_rate must be"),
        (lambda _: a.MelSpectrogram(win_length=401), None, ValueError, "win_length must be"),
        (lambda _: a.MelSpectrogram(mel_scale="bark"), None, ValueError, "mel_scale must be"),
        (lambda _: a.TimeMasking(5, p=2), None, ValueError, "p must be"),
    ],
)
def test_a_mistake_is_named(transform, value, error, words):
    with pytest.raises(error, match=words):
        transform(value)
