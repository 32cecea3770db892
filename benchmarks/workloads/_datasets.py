"""Runs one map-style Dataset in worker processes, one for each core, epoch after epoch."""

from collections.abc import Iterator
from typing import Any

from harness import CORES

BATCH = 64


def with_feedline(
    dataset: Any, workers: int | None = None, context: str | None = None
) -> Iterator[Any]:
    import feedline as fl

    pipe = fl.SequenceWrapper(dataset).shuffle().batch(BATCH).collate()
    service = fl.MultiProcessingReadingService(workers, multiprocessing_context=context)
    with fl.DataLoader(pipe, reading_service=service) as loader:
        while True:
            yield from loader


def with_dataloader(dataset: Any) -> Iterator[Any]:
    from torch.utils.data import DataLoader

    loader = DataLoader(
        dataset,
        BATCH,
        shuffle=True,
        num_workers=CORES,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    while True:
        yield from loader
