"""SPDL's pipeline as its manual builds it: a stage loads samples, and one makes batches."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender
from workloads._images import ALBUMENTATIONS, BATCH, MEAN, STD, epoch_of

SPDL = ("spdl", "spdl.io", "spdl.pipeline", "numpy")

#: FFmpeg's filters that choose a part of an image of this width and height.
Filters = Callable[[int, int], str]


def batches(
    items: Iterable[Any],
    load: Callable[[Any], Any],
    collate: Callable[[list[Any]], Any],
    batch: int,
    threads: int,
) -> Iterator[int]:
    """`collate` gives a pair, such as images and labels."""
    from spdl.pipeline import PipelineBuilder

    pipeline = (
        PipelineBuilder()
        .add_source(items)
        .pipe(load, concurrency=threads)
        .aggregate(batch)
        .pipe(collate, concurrency=threads)
        .add_sink(2)
        .build(num_threads=threads, max_failures=0)
    )
    with pipeline.auto_stop():
        for _, targets in pipeline:
            yield len(targets)


def _epoch_in_threads(dataset: Any, batch: int = BATCH) -> Iterator[int]:
    """Runs a Dataset whose libraries release the GIL, shuffled."""
    import torch

    torch.set_num_threads(1)  # Each of SPDL's threads has one core.
    order = random.sample(range(len(dataset)), len(dataset))
    return batches(order, dataset.__getitem__, torch.utils.data.default_collate, batch, CORES)


def with_albumentations(dataset: Callable[[Path], Any], batch: int = BATCH) -> list[Contender]:
    """One Dataset, in SPDL's threads and in DataLoader's workers."""

    def run(root: Path, epoch: Callable[..., Iterator[int]]) -> Iterator[int]:
        return epoch(dataset(root), batch=batch)

    return [
        Contender(f"{name}, Albumentations", partial(run, epoch=epoch), "peers", imports)
        for name, epoch, imports in [
            ("SPDL", _epoch_in_threads, (*SPDL, *ALBUMENTATIONS)),
            ("DataLoader", epoch_of, ALBUMENTATIONS),
        ]
    ]


def random_crop_and_flip(width: int, height: int) -> str:
    """The choices of RandomResizedCrop and RandomHorizontalFlip."""
    flip = ",hflip" * random.getrandbits(1)
    for _ in range(10):
        area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if w <= width and h <= height:
            return (
                f"crop={w}:{h}:{random.randint(0, width - w)}:{random.randint(0, height - h)}{flip}"
            )
    return f"null{flip}"


def normalised(images: Sequence[Any]) -> Any:
    """An image at a time, so that it stays in the processor's cache."""
    import numpy as np

    mean, std = (np.array(values, np.float32).reshape(3, 1, 1) for values in (MEAN, STD))
    scale, shift = 1 / (255 * std), mean / std
    batch = np.empty((len(images), 3, 224, 224), np.float32)
    for image, row in zip(images, batch, strict=True):
        np.multiply(image, scale, out=row)
        row -= shift
    return batch


def with_spdl(
    root: Path,
    filters: Filters,
    *,
    shuffle: bool,
    augment: Callable[[Any], Any] | None = None,
    threads: int = CORES,
) -> Iterator[int]:
    """`augment` takes and gives a uint8 array of 3 by 224 by 224."""
    import numpy as np
    import spdl.io

    one_image = spdl.io.demux_config(format="image2")  # It saves probing each file.

    def load(path: Path) -> tuple[Any, int]:
        packets = spdl.io.demux_image(str(path), demux_config=one_image)
        chain = (
            f"{filters(packets.width, packets.height)},scale=224:224:flags=bilinear,format=rgb24"
        )
        image = spdl.io.decode_packets(packets, filter_desc=chain)
        if augment:
            image = augment(spdl.io.to_numpy(spdl.io.convert_frames(image)).transpose(2, 0, 1))
        return image, int(path.parent.name)

    def collate(samples: list[tuple[Any, int]]) -> tuple[Any, Any]:
        images, labels = map(list, zip(*samples, strict=True))
        if not augment:
            images = spdl.io.to_numpy(spdl.io.convert_frames(images)).transpose(0, 3, 1, 2)
        return normalised(images), np.array(labels)

    paths = sorted(root.glob("*/*.jpg"))
    if shuffle:
        random.shuffle(paths)
    return batches(paths, load, collate, BATCH, threads)
