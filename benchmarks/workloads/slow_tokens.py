from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Contender, Workload, cached, in_page_cache
from workloads._slow_disk import DELAYS, slowed
from workloads.tokens import BATCH, OURS, PEER, WINDOW, write_tokens

#: More than Feedline keeps open.
FILES = 512


def token_files() -> Path:
    def split(folder: Path) -> None:
        whole = cached("tokens", write_tokens) / "0.bin"
        with whole.open("rb") as tokens:
            for number in range(FILES):
                part = tokens.read(whole.stat().st_size // FILES)
                (folder / f"{number:03}.bin").write_bytes(part)

    return in_page_cache(cached("slow-tokens", split))


def dataloader(root: Path) -> Iterator[int]:
    import numpy as np
    import torch

    paths = sorted(root.iterdir())
    each = paths[0].stat().st_size // (2 * WINDOW)
    maps: dict[int, Any] = {}

    class Windows(torch.utils.data.Dataset[Any]):
        def __len__(self) -> int:
            return each * len(paths)

        def __getitem__(self, index: int) -> Any:
            file, window = divmod(index, each)
            if file not in maps:
                maps[file] = np.asarray(np.memmap(paths[file], np.uint16, "r")).reshape(-1, WINDOW)
            return torch.from_numpy(maps[file][window].astype(np.int64))

    loader = torch.utils.data.DataLoader(
        Windows(), BATCH, shuffle=True, num_workers=8, persistent_workers=True
    )
    while True:
        for batch in loader:
            yield batch.numel()


DATALOADER = Contender("DataLoader, 8 workers", dataloader, "peers", PEER)

WORKLOAD = Workload(
    f"the tokens workload from {FILES} files, with time added to each call that opens one",
    unit="tokens",
    data=token_files,
    contenders=[
        *(slowed(OURS, delay) for delay in DELAYS),
        slowed(DATALOADER, 5),
        slowed(DATALOADER, 20),
    ],
    seconds=3,
    variants=[
        slowed(OURS, 5, "stat"),
        *(slowed(OURS.but(mapped=False), delay) for delay in DELAYS),
    ],
)
