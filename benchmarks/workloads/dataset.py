import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload
from workloads._datasets import BATCH, with_dataloader, with_feedline
from workloads._images import MEAN, STD
from workloads._photos import photos

IMPORTS = ("torch", "PIL.Image")


class Photos:
    """An ordinary Dataset, which knows nothing of the loader that runs it."""

    def __init__(self, root: Path) -> None:
        import torch

        self.paths = sorted(root.glob("*/*.jpg"))
        self.mean, self.std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        import numpy as np
        import torch
        from PIL import Image

        image = Image.open(self.paths[index]).convert("RGB")
        side = min(image.size) * random.uniform(0.3, 1)
        left, top = (random.uniform(0, extent - side) for extent in image.size)
        box = (left, top, left + side, top + side)
        image = image.resize((224, 224), Image.Resampling.BILINEAR, box)
        if random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()
        return pixels.div(255).sub_(self.mean).div_(self.std), int(self.paths[index].parent.name)


def run(load: Callable[[Any], Iterator[Any]], root: Path) -> Iterator[int]:
    for images, _ in load(Photos(root)):
        yield len(images)


def with_drop_in(dataset: Any) -> Iterator[Any]:
    from feedline.torch import DataLoader

    loader = DataLoader(dataset, BATCH, shuffle=True, num_workers=CORES)
    while True:
        yield from loader


def contender(name: str, load: Callable[[Any], Iterator[Any]], *imports: str) -> Contender:
    # One default worker may start well before another, so each gets time for a batch.
    return Contender(name, partial(run, load), imports=(*imports, *IMPORTS), warmup=CORES * BATCH)


OURS = contender("Feedline", with_feedline, "feedline")

WORKLOAD = Workload(
    "one Dataset with Pillow transforms, in a worker process for each core, batches of 64",
    unit="images",
    data=photos,
    seconds=2,
    contenders=[
        OURS,
        # The earlier loader gives one batch, and shuts down as its generator is freed.
        replace(OURS, name="Feedline, second loader", before=lambda root: next(OURS.run(root))),
        contender("Feedline, forked workers", partial(with_feedline, context="fork"), "feedline"),
        contender("feedline.torch.DataLoader", with_drop_in, "feedline", "feedline.torch"),
        contender("DataLoader", with_dataloader),
    ],
    compares_costs=True,
)
