from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import Contender, Workload, cached, in_page_cache
from workloads._feedline import loader_of, settings_of

ROWS = 1 << 21
BATCH = 4096


def rows_file(rows: int = ROWS) -> Path:
    def write(folder: Path) -> None:
        import numpy as np

        np.save(folder / "0.npy", np.random.default_rng(0).random((rows, 16), np.float32))

    return in_page_cache(cached(f"npy-{rows}", write) / "0.npy")


def feedline(path: Path, table: bool = False, **options: Any) -> Iterator[int]:
    import numpy as np

    import feedline as fl

    source = fl.Table({"x": np.load(path, "r")}, typed=True) if table else fl.Npy(path)
    with loader_of(source.shuffle().sharding_filter().batch(BATCH).collate(), **options) as loader:
        while True:
            for batch in loader:
                yield len(batch["x"] if table else batch)


def fancy_indexing(path: Path, mapped: bool = False, take: bool = False) -> Iterator[int]:
    import numpy as np
    import torch

    rows = np.asarray(np.load(path, "r" if mapped else None))
    while True:
        for indexes in np.random.default_rng().permutation(len(rows)).reshape(-1, BATCH):
            yield len(torch.from_numpy(rows.take(indexes, 0) if take else rows[indexes]))


OURS = Contender("Feedline", feedline, imports=["feedline", "torch", "numpy"])
PEER = Contender("NumPy, fancy indexing", fancy_indexing, "peers", ["torch", "numpy"])
TAKE = replace(PEER.but(take=True), name="NumPy, take")

WORKLOAD = Workload(
    "shuffled rows of 16 floats from a .npy file, as tensors, in batches of 4,096",
    unit="rows",
    data=rows_file,
    contenders=[OURS, PEER, TAKE],
    variants=[
        *settings_of(OURS),
        OURS.but(table=True),
        *(
            replace(
                one,
                name=f"{one.name}, ten times the rows",
                data_from=lambda _: rows_file(10 * ROWS),
            )
            for one in (OURS, TAKE)
        ),
        PEER.but(mapped=True),
    ],
)
