"""The calls that need a GPU. In a rehearsal they do nothing."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from gpu_check import REHEARSAL


def spin(cycles: int) -> None:
    """Queues a kernel that keeps the current stream busy."""
    if not REHEARSAL:
        torch.cuda._sleep(cycles)


def synchronize() -> None:
    if not REHEARSAL:
        torch.cuda.synchronize()


def on_side_stream() -> AbstractContextManager[Any]:
    return nullcontext() if REHEARSAL else torch.cuda.stream(torch.cuda.Stream())


def pinned() -> dict[str, bool]:
    return {"pin_memory": not REHEARSAL}
