"""Grain's stream of files, as its guide to sources without random access builds it."""

import itertools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def file_of(path: Path, read: Callable[[Path], Iterator[Any]]) -> Any:
    """A source for a format that Grain lacks. Its position is the number of records read."""
    import grain

    class Records(grain.DatasetIterator):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.records, self.count = read(path), 0
            self.turn = threading.Lock()  # Grain sometimes asks from two threads at once.

        def __next__(self) -> Any:
            with self.turn:
                self.count += 1
                return next(self.records)

        def get_state(self) -> dict[str, int]:
            return {"count": self.count}

        def set_state(self, state: dict[str, int]) -> None:
            self.count = state["count"]
            self.records = itertools.islice(read(path), self.count, None)

    class File(grain.IterDataset):  # type: ignore[misc]
        def __iter__(self) -> Records:
            return Records()

    return File()


def shuffled(root: Path, source: Callable[[Path], Any], window: int, ahead: int = 0) -> Any:
    """Four files in turn, for ever. With `ahead`, a thread for each reads that many ahead."""
    import grain

    files = grain.MapDataset.source(sorted(root.iterdir())).shuffle(seed=0).repeat().map(source)
    stream = grain.experimental.InterleaveIterDataset(files, cycle_length=4, iter_buffer_size=ahead)
    return grain.experimental.WindowShuffleIterDataset(stream, window_size=window, seed=0)


def batches_of(stream: Any, workers: int) -> Iterator[Any]:
    import grain

    batches = iter(stream.mp_prefetch(grain.MultiprocessingOptions(workers)))
    try:
        yield from batches
    finally:
        batches.close()
