import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads._feedline import loader_of, settings_of

TOKENS = 2**27
WINDOW = 2048
BATCH = 32


def write_tokens(folder: Path) -> None:
    import numpy as np

    np.random.default_rng(0).integers(50_257, size=TOKENS, dtype=np.uint16).tofile(folder / "0.bin")


def feedline(path: Path, mapped: bool = True, **options: Any) -> Iterator[int]:
    import feedline as fl

    pipe = fl.TokenFile(path, "uint16", WINDOW).shuffle().sharding_filter().batch(BATCH).collate()
    if not mapped:  # As for a dataset too large to map: without its handler, Feedline reads.
        pipe[0]
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
    with loader_of(pipe, **options) as loader:
        while True:
            for batch in loader:
                yield batch.numel()


def windows_of(path: Path) -> Any:
    import numpy as np

    return np.asarray(np.memmap(path, np.uint16, "r")).reshape(-1, WINDOW)


def dataloader(path: Path, workers: int) -> Iterator[int]:
    import numpy as np
    import torch

    windows = windows_of(path)

    class Windows(torch.utils.data.Dataset[Any]):
        def __len__(self) -> int:
            return len(windows)

        def __getitem__(self, index: int) -> Any:
            return torch.from_numpy(windows[index].astype(np.int64))

    loader = torch.utils.data.DataLoader(
        Windows(), BATCH, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )
    while True:
        for batch in loader:
            yield batch.numel()


def vectorised(path: Path) -> Iterator[int]:
    import numpy as np
    import torch

    windows = windows_of(path)
    while True:
        for indexes in np.random.default_rng().permutation(len(windows)).reshape(-1, BATCH):
            yield torch.from_numpy(windows[indexes].astype(np.int64)).numel()


OURS = Contender("Feedline", feedline, imports=["feedline", "torch"])
PEER = ("torch", "numpy")

WORKLOAD = Workload(
    "shuffled windows of 2,048 tokens from a uint16 file, as int64 tensors, in batches of 32",
    unit="tokens",
    data=lambda: in_page_cache(cached("tokens", write_tokens) / "0.bin"),
    contenders=[
        OURS,
        Contender("DataLoader", partial(dataloader, workers=CORES), "peers", PEER),
        Contender("DataLoader, no workers", partial(dataloader, workers=0), "peers", PEER),
        Contender("Vectorised NumPy", vectorised, "peers", PEER),
    ],
    variants=[*settings_of(OURS), OURS.but(mapped=False)],
)
