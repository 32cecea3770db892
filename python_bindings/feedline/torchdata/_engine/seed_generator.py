"""The seeds that reading services and workers' hooks are given."""

import random

from feedline.torchdata._operators.base import torch_seed


def checked_seed(seed: int) -> int:
    if seed >= 2**64:
        raise ValueError(f"Expected an uint64 seed, but got {seed}.")
    return seed


class SeedGenerator:
    """Two series of seeds from one: those that all ranks and workers share, and this one's own."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts again from `seed`, or from a draw of torch's global generator."""
        base = torch_seed() if seed is None else checked_seed(seed)
        self._shared = random.Random(f"shared {base}")
        self._own = random.Random(f"own {base}")

    def generate_shared_seed(self) -> int:
        return self._shared.getrandbits(64)

    def generate_seed(self) -> int:
        return self._own.getrandbits(64)

    def spawn(self, worker_id: int, inplace: bool = False) -> "SeedGenerator":
        """The generator of one rank or worker: the same shared seeds, and others of its own."""
        if worker_id < 0:
            raise ValueError(f"Expected `rank` equal or larger than 0, but got {worker_id}.")
        child = self if inplace else SeedGenerator(0)
        child._shared.setstate(self._shared.getstate())
        child._own = random.Random(f"{self._own.getstate()} {worker_id}")
        return child
