import ctypes
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads._feedline import loader_of, settings_of
from workloads._images import DALI, dali_epoch, epoch_of

RATE, SECONDS, BATCH = 16000, 10, 32
VOICES, NAMES = 200, 40
MEL = {"sample_rate": RATE, "n_fft": 400, "hop_length": 160, "n_mels": 80}
_SFM_READ = 0x10


def _write_voices(root: Path) -> None:
    """Harmonics of a gliding pitch, in syllables, over noise."""
    import numpy as np
    import soundfile

    time = np.arange(RATE * SECONDS) / RATE
    for number in range(VOICES):
        random = np.random.default_rng(number)
        pitch = random.uniform(90, 240) * (1 + 0.15 * np.sin(random.uniform(2, 6) * time))
        phase = (2 * np.pi * np.cumsum(pitch) / RATE).astype(np.float32)
        voice = sum(np.sin(k * phase) * random.uniform(0.2, 1) / k for k in range(1, 13))
        loudness = np.sin(random.uniform(6, 12) * time) ** 2
        noise = random.standard_normal(len(time))
        folder = root / f"{number % 10}"
        folder.mkdir(exist_ok=True)
        first = folder / f"{number:03}-00.flac"
        soundfile.write(first, loudness * (0.1 * voice + 0.003 * noise) + 0.001 * noise, RATE)
        for name in range(1, NAMES):
            os.link(first, folder / f"{number:03}-{name:02}.flac")


def voices() -> Path:
    return in_page_cache(cached("voices", _write_voices))


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl
    from feedline import audio as a

    pipe = fl.AudioFolder(root).shuffle()
    mel = a.MelSpectrogram(RATE, 400, hop_length=160, n_mels=80)
    for transform in a.Decode(), a.PadOrTrim(RATE * SECONDS), mel, a.AmplitudeToDB():
        pipe = pipe.map(transform, input_col="audio")
    with loader_of(pipe.batch(BATCH).collate(), tensors="numpy", **options) as loader:
        for batch in loader:
            yield len(batch["audio"])


def dali(root: Path, threads: int = CORES, nfft: int = 512) -> Iterator[int]:
    from nvidia.dali import fn, types

    def graph() -> list[Any]:
        files, labels = fn.readers.file(
            file_root=str(root), file_filters=["*.flac"], shuffle_after_epoch=True, name="in"
        )
        sounds, _ = fn.decoders.audio(files, dtype=types.FLOAT, downmix=True)
        powers = fn.spectrogram(sounds, nfft=nfft, window_length=400, window_step=160)
        bands = fn.mel_filter_bank(powers, sample_rate=RATE, nfilter=80)
        return [fn.to_decibels(bands, multiplier=10, reference=1, cutoff_db=-100), labels]

    return dali_epoch(graph, threads=threads, batch=BATCH)


def dataloader(root: Path, workers: int = CORES) -> Iterator[int]:
    import soundfile
    import torch
    from torchaudio import transforms

    paths = sorted(root.glob("*/*.flac"))
    mel, decibels = transforms.MelSpectrogram(**MEL), transforms.AmplitudeToDB()

    class Voices:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            sound, _ = soundfile.read(paths[index], dtype="float32")
            return decibels(mel(torch.from_numpy(sound)[None])), int(paths[index].parent.name)

    yield from epoch_of(Voices(), workers=workers, batch=BATCH)


def decoding_alone(root: Path) -> Iterator[int]:
    """The libsndfile that Feedline uses. soundfile brings another build, which is slower."""
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    files = sorted(root.glob("*/*-00.flac"))

    def decode(some: list[Path]) -> int:
        samples = (ctypes.c_float * (RATE * SECONDS))()
        for file in some:
            header = ctypes.create_string_buffer(32)
            sound = ctypes.c_void_p(library.sf_open(bytes(file), _SFM_READ, header))
            if library.sf_read_float(sound, samples, ctypes.c_int64(len(samples))) != len(samples):
                raise RuntimeError(f"libsndfile cannot read {file}")
            library.sf_close(sound)
        return len(some)

    with ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(decode, [files[i::10] for i in range(10)] * NAMES)


OURS = Contender("Feedline", feedline, imports=("feedline", "numpy"))
ON_CPU = Contender("DALI on CPU", dali, "dali", DALI)
DATALOADER = Contender(
    "DataLoader, soundfile and torchaudio",
    dataloader,
    "peers",
    ("torch", "torchaudio", "soundfile"),
)

WORKLOAD = Workload(
    "10 s of FLAC at 16 kHz to 80 log-mel bands, batches of 32",
    unit="clips",
    data=voices,
    contenders=[
        OURS,
        ON_CPU,
        DATALOADER,
        Contender("Decoding alone", decoding_alone, is_limit=True),
    ],
    variants=[
        *settings_of(OURS),
        ON_CPU.but(nfft=400),
        ON_CPU.but(threads=2 * CORES),
        DATALOADER.but(workers=2 * CORES),
    ],
)
