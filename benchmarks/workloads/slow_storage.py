import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads._images import BATCH, FEEDLINE, MEAN, STD, TORCHVISION
from workloads._photos import photos
from workloads._slow_disk import DELAYS, slowed
from workloads.train import dataloader

#: More than Feedline keeps open.
SHARDS = 400


def shards(root: Path) -> Path:
    def make(folder: Path) -> None:
        images = sorted(root.glob("*/*.jpg"))
        for shard in range(SHARDS):
            with tarfile.open(folder / f"{shard:03}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
                for number in range(shard, len(images), SHARDS):
                    tar.add(images[number], f"{number:06}.image")

    return in_page_cache(cached("slow-storage", make))


def train(samples: Any, workers: int) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    geometry = [v.RandomResizedCrop(224), v.RandomHorizontalFlip()]
    transform = v.Compose([v.Decode(seek_cache_bytes=0), *geometry, v.Normalize(MEAN, STD)])
    batches = samples.map(transform, input_col="image").batch(BATCH).collate()
    service = fl.MultiProcessingReadingService(workers) if workers else None
    with fl.DataLoader(batches, reading_service=service, tensors="numpy") as loader:
        while True:
            for batch in loader:
                yield len(batch["image"])


def from_folder(root: Path, workers: int = 0) -> Iterator[int]:
    import feedline as fl

    return train(fl.ImageFolder(root).shuffle(), workers)


def from_tars(root: Path, workers: int = 0) -> Iterator[int]:
    import feedline as fl

    return train(fl.WebDataset(root).shuffle(), workers)


def from_paths(root: Path, workers: int = 0) -> Iterator[int]:
    import feedline as fl

    rows = [{"image": str(path.relative_to(root))} for path in sorted(root.glob("*/*.jpg"))]
    return train(fl.IterableWrapper(rows).shuffle().map(fl.ReadFile(root), "image"), workers)


FOLDER = Contender("ImageFolder", from_folder, imports=FEEDLINE)
SOURCES = [
    FOLDER,
    Contender("WebDataset", from_tars, imports=FEEDLINE, data_from=shards),
    Contender("ReadFile", from_paths, imports=FEEDLINE),
]
# Its workers deliver their first batches all at once.
PEER = Contender(
    "DataLoader, 8 workers", partial(dataloader, workers=8), "peers", TORCHVISION, 8 * BATCH
)

WORKLOAD = Workload(
    "the train workload, with time added to each call that opens a file",
    unit="images",
    data=photos,
    contenders=[
        *(slowed(one, delay) for one in SOURCES for delay in DELAYS),
        slowed(PEER, 5),
        slowed(PEER, 20),
    ],
    seconds=3,
    variants=[
        *(slowed(one, 5, calls) for one in SOURCES for calls in ("read", "open,stat,read")),
        *(slowed(FOLDER.but(workers=CORES), delay) for delay in DELAYS),
    ],
)
