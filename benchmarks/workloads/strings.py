import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Contender, Workload

COUNT = 2_000_000
WORKERS = 4
BATCH = 1000
#: The workers touch the whole list, and the next epoch has begun.
WARMUP = COUNT + 20 * BATCH


@functools.cache
def paths(_: Path) -> list[str]:
    return [f"/data/train/n{i % 1000:08d}/n{i % 1000:08d}_{i:09d}.JPEG" for i in range(COUNT)]


def total_length(batch: list[str]) -> int:
    return sum(map(len, batch))


def with_feedline(root: Path, context: str | None = None) -> Iterator[int]:
    import feedline as fl

    pipe = fl.IterableWrapper(paths(root)).shuffle().batch(BATCH).collate(total_length)
    service = fl.MultiProcessingReadingService(WORKERS, multiprocessing_context=context)
    with fl.DataLoader(pipe, reading_service=service) as loader:
        while True:
            yield from (BATCH for _ in loader)


def with_dataloader(root: Path) -> Iterator[int]:
    from torch.utils.data import DataLoader

    items: Any = paths(root)
    loader = DataLoader(
        items,
        BATCH,
        shuffle=True,
        num_workers=WORKERS,
        collate_fn=total_length,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    while True:
        yield from (BATCH for _ in loader)


# Both load torch, as a trainer would.
OURS = Contender(
    "Feedline", with_feedline, imports=("feedline", "torch"), warmup=WARMUP, before=paths
)

WORKLOAD = Workload(
    "four workers read a shuffled list of two million paths, in batches of 1,000",
    unit="paths",
    contenders=[
        OURS,
        Contender("DataLoader", with_dataloader, imports=("torch",), warmup=WARMUP, before=paths),
    ],
    variants=[OURS.but(context="fork")],
    compares_costs=True,
)
