from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Contender, Workload
from workloads._feedline import loader_of
from workloads._images import BATCH, FEEDLINE, MEAN, STD
from workloads._photos import COUNT, photos

IMAGES = 200_000


def stamped(numbered: tuple[int, dict[str, Any]]) -> dict[str, Any]:
    """Seek points go by a hash of the whole file, so a number after its end makes a new image."""
    number, sample = numbered
    return {**sample, "image": sample["image"] + b"%d" % number}


def feedline(root: Path) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    steps = [v.Decode(), v.RandomResizedCrop(224), v.RandomHorizontalFlip(), v.Normalize(MEAN, STD)]
    files = fl.ImageFolder(root).cycle(IMAGES // COUNT).enumerate().shuffle().map(stamped)
    pipe = files.map(v.Compose(steps), input_col="image").batch(BATCH).collate()
    with loader_of(pipe, tensors="numpy") as loader:
        for _ in range(2):
            for batch in loader:
                yield len(batch["image"])


WORKLOAD = Workload(
    "train on 200,000 distinct images, in the second epoch and in the first",
    unit="images",
    data=photos,
    contenders=[
        Contender("Feedline, later epochs", feedline, imports=FEEDLINE, warmup=IMAGES),
        Contender("Feedline, first epoch", feedline, imports=FEEDLINE),
    ],
)
