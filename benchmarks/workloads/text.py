import io
import itertools
import json
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads import _grain
from workloads._feedline import loader_of, settings_of
from workloads._tenfold import tenfold

FILES = 16
DOCUMENTS = 10_000
BUFFER = 10_000
BATCH = 256


def write_corpus(folder: Path) -> None:
    """Made-up words with the Zipf frequencies of real ones, which zstd packs about as well."""
    import zstandard

    rng = random.Random(0)
    letters = "eeeeeetttttaaaaooooiiiinnnnsssshhhrrrddllcumwfgypbvk"
    words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def line(number: int) -> str:
        paragraphs = (
            rng.choices(words, cum_weights=weights, k=rng.randint(30, 120)) for _ in range(4)
        )
        text = "\n".join(map(" ".join, paragraphs))
        return (
            json.dumps({"id": number, "url": f"https://example.org/{number}", "text": text}) + "\n"
        )

    for file in range(FILES):
        lines = "".join(map(line, range(file * DOCUMENTS, (file + 1) * DOCUMENTS)))
        (folder / f"{file:02}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl

    with loader_of(
        fl.JsonLines(root).shuffle(buffer_size=BUFFER).batch(BATCH), **options
    ) as loader:
        while True:
            yield from map(len, loader)


def lines_of(path: Path) -> io.BufferedReader:
    import zstandard

    return io.BufferedReader(zstandard.open(path), 1 << 18)


def documents_of(path: Path) -> Iterator[Any]:
    import orjson

    return map(orjson.loads, lines_of(path))


def grain_stream(root: Path, **options: int) -> Any:
    return _grain.shuffled(root, partial(_grain.file_of, read=documents_of), BUFFER, **options)


def grain(root: Path, workers: int, **options: int) -> Iterator[int]:
    stream = grain_stream(root, **options).batch(BATCH, batch_fn=list)
    yield from map(len, _grain.batches_of(stream, workers))


def dataloader(root: Path, workers: int) -> Iterator[int]:
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    class Documents(IterableDataset[Any]):
        def __iter__(self) -> Iterator[Any]:
            worker = get_worker_info()
            buffer: list[Any] = []
            for path in sorted(root.iterdir())[worker.id if worker else 0 :: workers or 1]:
                for document in documents_of(path):
                    if len(buffer) < BUFFER:
                        buffer.append(document)
                    else:
                        slot = int(random.random() * BUFFER)
                        yield buffer[slot]
                        buffer[slot] = document
            random.shuffle(buffer)
            yield from buffer

    loader = DataLoader(
        Documents(), BATCH, num_workers=workers, collate_fn=list, persistent_workers=workers > 0
    )
    while True:
        yield from map(len, loader)


OURS = Contender("Feedline", feedline, imports=["feedline"])
PEER = ("torch", "orjson", "zstandard")
GRAIN = Contender("Grain", partial(grain, workers=CORES), "peers", ("grain", "orjson", "zstandard"))

WORKLOAD = Workload(
    "JSON lines in zstd, 2 KB documents, a shuffle buffer of 10,000, batches of 256",
    unit="documents",
    data=lambda: in_page_cache(cached("text", write_corpus)),
    contenders=[
        OURS,
        Contender("DataLoader, orjson", partial(dataloader, workers=CORES), "peers", PEER),
        Contender("DataLoader, orjson, no workers", partial(dataloader, workers=0), "peers", PEER),
        GRAIN,
        replace(GRAIN.but(workers=0), name="Grain, no workers"),
    ],
    variants=[
        *settings_of(OURS),
        replace(OURS, name="Feedline, ten times the files", data_from=tenfold),
        *(GRAIN.but(ahead=count) for count in (0, 1, BATCH)),
    ],
)
