"""Seeds for reading services and for workers' hooks."""

from typing import Any

import torch

from feedline.torchdata._engine.seed_generator import SeedGenerator

__all__ = ["SeedGenerator", "dist_share_seed"]


def dist_share_seed(seed: int, process_group: Any = None) -> int:
    """Rank 0's seed. Collective."""
    seeds = [seed]
    torch.distributed.broadcast_object_list(seeds, 0, process_group)
    return seeds[0]
