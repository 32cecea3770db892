"""Trains ResNet-50 in mixed precision, and reports the share of the time that goes to waiting."""

import itertools
import math
import random
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader

import feedline as fl
from gpu_check import CORES, DEVICE, REHEARSAL, note, verdict
from gpu_check._data import MEAN, STD, photos, train_pipe
from gpu_check._device import pinned, synchronize
from gpu_check._resnet import resnet50

BATCH = 2 if REHEARSAL else 128
#: The first steps use up what DataLoader's workers have made ahead, and are not timed.
WARM_UP, STEPS = (1, 1) if REHEARSAL else (40, 100)

Batch = tuple[torch.Tensor, torch.Tensor]


class Photos(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    """What torchvision's ImageFolder, RandomResizedCrop and the rest do with Pillow."""

    def __init__(self, root: Path) -> None:
        self.paths = sorted(root.glob("*/*.jpg"))
        self.mean, self.std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = Image.open(self.paths[index]).convert("RGB")
        width = height = math.inf
        while width > image.width or height > image.height:
            area = image.width * image.height * random.uniform(0.08, 1)
            ratio = (4 / 3) ** random.uniform(-1, 1)
            width, height = math.sqrt(area * ratio), math.sqrt(area / ratio)
        left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
        box = (left, top, left + width, top + height)
        image = image.resize((224, 224), Image.Resampling.BILINEAR, box)
        pixels = np.array(ImageOps.mirror(image) if random.random() < 0.5 else image)
        tensor = torch.from_numpy(pixels).permute(2, 0, 1).float().sub_(self.mean).div_(self.std)
        return tensor, int(self.paths[index].parent.name)


def with_feedline(root: Path) -> Iterator[Batch]:
    with fl.DataLoader(train_pipe(root, BATCH), device=DEVICE) as loader:
        yield from ((batch["image"], batch["label"]) for batch in loader)


def with_dataloader(root: Path) -> Iterator[Batch]:
    for images, labels in DataLoader(Photos(root), BATCH, True, num_workers=CORES, **pinned()):
        images = images.to(DEVICE, non_blocking=True)
        labels = labels.to(DEVICE, non_blocking=True)
        yield images.contiguous(memory_format=torch.channels_last), labels


def seconds_per_step(batches: Iterable[Batch]) -> float:
    model = resnet50().to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    iterator = iter(batches)
    for count in (WARM_UP, STEPS):
        synchronize()
        start = time.perf_counter()
        for images, labels in itertools.islice(iterator, count):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=not REHEARSAL):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    last = loss.item()
    seconds = (time.perf_counter() - start) / STEPS
    if not math.isfinite(last):
        raise ArithmeticError(f"the loss is {last}")
    return seconds


def check(folder: Path) -> bool:
    torch.backends.cudnn.benchmark = True
    root = photos(folder)
    bare = seconds_per_step(itertools.repeat(next(with_feedline(root))))
    note(f"with a batch that is on the GPU already: {BATCH / bare:,.0f} images/s")
    waiting = {}
    for name, load in [("DataLoader", with_dataloader), ("Feedline", with_feedline)]:
        seconds = seconds_per_step(load(root))
        waiting[name] = max(0, 1 - bare / seconds)
        note(f"{name}: {BATCH / seconds:,.0f} images/s, {waiting[name]:.1%} of the time waiting")
    # A hundredth is within the noise.
    no_more = waiting["Feedline"] <= waiting["DataLoader"] + 0.01
    return REHEARSAL or verdict(no_more, "Feedline waits no longer than DataLoader")
