"""Made-up files, since the machine has no network. They are written once for all parts."""

import gzip
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl
from feedline import vision as v
from gpu_check import CORES, REHEARSAL

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
CLASSES = 2 if REHEARSAL else 40


def _write_class(folder: Path) -> None:
    """Blotches under grain, for files of about ImageNet's size. Each has ten names."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(int(folder.name))
    for number in range(2 if REHEARSAL else 50):
        blotches = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(blotches) + 5 * rng.standard_normal((375, 500, 3), np.float32)
        path = folder / f"{number}.jpg"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=93, subsampling=0)
        for copy in range(9):
            os.link(path, folder / f"{number}-{copy}.jpg")


def photos(folder: Path) -> Path:
    root = folder / "photos"
    if not root.exists():
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(_write_class, (root / str(label) for label in range(CLASSES))))
    return root


def train_pipe(root: Path, batch_size: int) -> fl.Pipe:
    """Without seek points, which so few distinct files would flatter."""
    steps = [v.Decode(seek_cache_bytes=0), v.RandomResizedCrop(224), v.RandomHorizontalFlip()]
    transform = v.Compose([*steps, v.Normalize(MEAN, STD, channels_last=True)])
    return (
        fl.ImageFolder(root).shuffle().cycle().map(transform, "image").batch(batch_size).collate()
    )


def documents(folder: Path) -> Path:
    root = folder / "documents"
    root.mkdir()
    rng = random.Random(0)
    words = ["".join(rng.choices("eeettaaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]
    texts = (" ".join(rng.choices(words, k=300)) for _ in range(100 if REHEARSAL else 5000))
    lines = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
    packed = gzip.compress(lines.encode())
    for number in range(32):
        (root / f"{number}.jsonl.gz").write_bytes(packed)
    return root
