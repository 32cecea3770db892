from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads import _grain, text
from workloads._feedline import loader_of, settings_of
from workloads._tenfold import tenfold

GROUP = 1000


def write_corpus(folder: Path) -> None:
    """The documents of *text*, in row groups of the size that the Hugging Face Hub's have."""
    import pyarrow.json
    import pyarrow.parquet

    for path in text.WORKLOAD.data().iterdir():
        target = folder / f"{path.name.partition('.')[0]}.parquet"
        pyarrow.parquet.write_table(pyarrow.json.read_json(path), target, row_group_size=GROUP)


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl

    pipe = fl.Parquet(root).shuffle(buffer_size=text.BUFFER).batch(text.BATCH)
    with loader_of(pipe, **options) as loader:
        while True:
            yield from map(len, loader)


def in_order(root: Path) -> Iterator[int]:
    import pyarrow.parquet

    while True:
        for path in sorted(root.iterdir()):
            for batch in pyarrow.parquet.ParquetFile(path).iter_batches(text.BATCH):
                yield len(batch.to_pylist())


def streaming(root: Path) -> Iterator[int]:
    import datasets

    rows = datasets.IterableDataset.from_parquet(sorted(map(str, root.iterdir())))
    shuffled = rows.shuffle(seed=0, buffer_size=text.BUFFER)
    while True:
        yield from (len(batch["text"]) for batch in shuffled.iter(text.BATCH))


def grain(root: Path, workers: int = CORES) -> Iterator[int]:
    from grain.experimental import ParquetIterDataset

    rows = _grain.shuffled(root, lambda path: ParquetIterDataset(str(path)), text.BUFFER)
    yield from map(len, _grain.batches_of(rows.batch(text.BATCH, batch_fn=list), workers))


GRAIN = Contender("Grain", grain, "peers", ["grain", "pyarrow.parquet"])
OURS = Contender("Feedline", feedline, imports=["feedline", "pyarrow.parquet"])

WORKLOAD = Workload(
    "Parquet, 2 KB documents, a shuffle buffer of 10,000, batches of 256",
    unit="documents",
    data=lambda: in_page_cache(cached("parquet-text", write_corpus)),
    contenders=[
        OURS,
        Contender("pyarrow, not shuffled", in_order, "peers", ["pyarrow", "pyarrow.parquet"]),
        Contender("datasets, streaming", streaming, "peers", ["datasets"]),
        GRAIN,
        replace(GRAIN.but(workers=0), name="Grain, no workers"),
    ],
    variants=[
        *settings_of(OURS),
        replace(OURS, name="Feedline, ten times the files", data_from=tenfold),
    ],
)
