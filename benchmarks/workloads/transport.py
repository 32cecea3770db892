from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload
from workloads._datasets import with_dataloader, with_feedline


class Frames:
    """New tensors that cost one pass over memory each, so that moving them is most of the work."""

    def __init__(self) -> None:
        import torch

        self.frame = torch.rand(3, 224, 224)

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> Any:
        return self.frame + index


def run(load: Callable[..., Iterator[Any]], _: Path, **options: Any) -> Iterator[float]:
    for batch in load(Frames(), **options):
        batch.numpy().max()  # It reads every byte, on this thread alone.
        yield batch.nbytes / 1e9


OURS = Contender("Feedline", partial(run, with_feedline), imports=("feedline", "torch"))

WORKLOAD = Workload(
    "Python workers return new 3x224x224 float32 tensors, in batches of 64 that the consumer reads",
    unit="GB",
    contenders=[
        OURS,
        Contender("DataLoader", partial(run, with_dataloader), imports=("torch",)),
    ],
    variants=[OURS.but(workers=count) for count in (max(CORES // 2, 1), 2 * CORES)],
)
