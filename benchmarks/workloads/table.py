from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import Contender, Workload, cached, in_page_cache
from workloads._feedline import loader_of, settings_of
from workloads._tenfold import tenfold

FILES = 4
ROWS = 1 << 18
GROUP = 1 << 15
BATCH = 4096


def write_table(folder: Path) -> None:
    """Like a log of clicks: 13 measurements, and 27 categories of 2 to 2**27 kinds."""
    import numpy as np
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    for file in range(FILES):
        dense = {f"dense{n}": rng.standard_normal(ROWS, np.float32) for n in range(13)}
        sparse = {f"sparse{n}": rng.integers(2 << n, size=ROWS) for n in range(27)}
        table = pyarrow.table(dense | sparse)
        pyarrow.parquet.write_table(table, folder / f"{file}.parquet", row_group_size=GROUP)


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl

    pipe = fl.Parquet(root, typed=True).shuffle().batch(BATCH).collate()
    with loader_of(pipe, **options) as loader:
        while True:
            yield from (len(batch["dense0"]) for batch in loader)


def take(root: Path, block: int = GROUP) -> Iterator[int]:
    """Shuffles only inside each block of rows."""
    import warnings

    import numpy as np
    import pyarrow.parquet
    import torch

    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    rng = np.random.default_rng(0)
    while True:
        for path in sorted(root.iterdir()):
            for rows in pyarrow.parquet.ParquetFile(path).iter_batches(block):
                shuffled = rows.take(rng.permutation(len(rows)))
                columns = {
                    name: torch.from_numpy(shuffled[name].to_numpy()) for name in rows.schema.names
                }
                for start in range(0, len(rows), BATCH):
                    batch = {
                        name: values[start : start + BATCH] for name, values in columns.items()
                    }
                    yield len(batch["dense0"])


OURS = Contender("Feedline", feedline, imports=["feedline", "torch", "pyarrow.parquet"])
PEER = Contender(
    "pyarrow, iter_batches and take", take, "peers", ["torch", "pyarrow", "pyarrow.parquet"]
)

WORKLOAD = Workload(
    "Parquet of 13 float32 and 27 int64 columns, shuffled, to tensors in batches of 4,096",
    unit="rows",
    data=lambda: in_page_cache(cached("table", write_table)),
    contenders=[OURS, PEER],
    variants=[
        *settings_of(OURS),
        replace(OURS, name="Feedline, ten times the files", data_from=tenfold),
        PEER.but(block=BATCH),
        PEER.but(block=ROWS),
    ],
)
