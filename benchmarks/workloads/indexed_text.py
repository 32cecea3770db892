from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads import text
from workloads._feedline import loader_of, settings_of
from workloads._tenfold import tenfold

BATCH = 256


def unpack_corpus(folder: Path) -> None:
    import zstandard

    for path in text.WORKLOAD.data().iterdir():
        (folder / path.stem).write_bytes(zstandard.decompress(path.read_bytes()))


def documents(root: Path) -> Any:
    import feedline as fl

    return fl.JsonLines(root, indexed=True)


def feedline(root: Path, **options: Any) -> Iterator[int]:
    pipe = documents(root).shuffle().batch(BATCH).collate()
    with loader_of(pipe, tensors="numpy", **options) as loader:
        while True:
            yield from (len(batch["text"]) for batch in loader)


def arrow_cache(root: Path) -> Any:
    import datasets

    datasets.disable_progress_bars()
    files = sorted(map(str, root.iterdir()))
    return datasets.Dataset.from_json(files, cache_dir=str(root.with_name(f"{root.name}-arrow")))


def datasets_iter(root: Path) -> Iterator[int]:
    dataset = arrow_cache(root)
    while True:
        shuffled = dataset.shuffle(keep_in_memory=True)
        yield from (len(batch["text"]) for batch in shuffled.iter(BATCH))


def datasets_loader(root: Path, workers: int) -> Iterator[int]:
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    dataset = arrow_cache(root)
    batches = BatchSampler(RandomSampler(dataset), BATCH, drop_last=False)
    loader = DataLoader(
        dataset, None, sampler=batches, num_workers=workers, persistent_workers=True
    )
    while True:
        yield from (len(batch["text"]) for batch in loader)


OURS = Contender("Feedline", feedline, imports=["feedline", "numpy"], before=documents)

WORKLOAD = Workload(
    "plain JSON lines through an index, 2 KB documents, fully shuffled, batches of 256",
    unit="documents",
    data=lambda: in_page_cache(cached("plain-text", unpack_corpus)),
    contenders=[
        OURS,
        Contender("datasets", datasets_iter, "peers", ["datasets"], before=arrow_cache),
        Contender(
            "datasets, DataLoader",
            partial(datasets_loader, workers=CORES),
            "peers",
            ["datasets", "torch"],
            before=arrow_cache,
        ),
    ],
    variants=[
        *settings_of(OURS),
        replace(OURS, name="Feedline, ten times the files", data_from=tenfold),
    ],
)
