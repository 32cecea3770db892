"""Raises or warns where a graph is likely to lose or repeat samples."""

import warnings
from typing import Any

from feedline.integrations._replicas import job_size
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.demands import Demands
from feedline.torchdata._engine.links import is_plain_shard_point
from feedline.torchdata._engine.replicas import is_single
from feedline.torchdata._operators.running import InMemoryCacheHolderIterDataPipe


def check_graph(root: Any, divides: bool, demands: Demands, world_size: int) -> None:
    distributed = demands.rank_timeout is not None
    if distributed or demands.workers:
        graph.check_shard_points(root)
    nodes = graph.nodes(root)
    is_copied = demands.hooks and demands.workers > 1
    if is_copied and any(map(is_single, nodes)):
        warnings.warn(
            "a worker_init_fn or a worker_reset_fn needs a copy of the datapipe for each worker, "
            "but a part of this one must not be copied, so only one worker runs it. Use "
            "sharding_filter() in place of the dispatch, or do without those functions.",
            stacklevel=2,
        )
    elif is_copied and not any(map(graph.is_shard_point, nodes)):
        warnings.warn(
            f"with a worker_init_fn or a worker_reset_fn, each of the {demands.workers} workers "
            "runs a copy of the datapipe, which has no sharding_filter(). Unless that function "
            f"divides the data, every sample comes {demands.workers} times.",
            stacklevel=2,
        )
    shuffled = graph.after(root, lambda node: graph.is_random(node) and vars(node).get("_enabled"))
    if any(id(x) in shuffled and isinstance(x, InMemoryCacheHolderIterDataPipe) for x in nodes):
        warnings.warn(
            "in_memory_cache() follows a shuffle, so every epoch repeats the first one's order, "
            "which a resume cannot restore. Move the shuffle after the cache.",
            stacklevel=2,
        )
    if world_size > 1 and not divides:
        warnings.warn(
            f"this process is one of {world_size} ranks, but the datapipe has no "
            "sharding_filter(). Unless it divides the data itself, every rank gets every sample.",
            stacklevel=2,
        )
    unused = [x for x in nodes if graph.divides_ranks(x) and is_plain_shard_point(x)]
    if unused and not distributed and job_size() > 1:
        warnings.warn(
            f"this process is one of {job_size()} ranks, but DataLoader2 has no "
            "DistributedReadingService, so every rank gets every sample in spite of "
            "sharding_filter().",
            stacklevel=2,
        )
