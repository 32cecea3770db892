"""Batches feed CUDA graphs, and dropping one during a capture does not end it."""

import gc
from pathlib import Path

import torch

import feedline as fl
from gpu_check import DEVICE, REHEARSAL, verdict
from gpu_check.values import BATCHES, count_wrong, rows


def check_compiled() -> bool:
    # This backend captures graphs as "reduce-overhead" does, and needs no compiler on the machine.
    add_up = torch.compile(lambda batch: (batch + 1).sum() - batch.numel(), backend="cudagraphs")
    with fl.DataLoader(rows(), device=DEVICE) as loader:
        wrong = count_wrong([add_up(batch).clone() for batch in loader])
    return verdict(wrong == 0, f"torch.compile with CUDA graphs: {wrong} of {BATCHES} sums wrong")


def check_collection_in_capture() -> bool:
    loader = fl.DataLoader(rows(), device=DEVICE)
    garbage = [next(iter(loader)), loader]
    del loader
    given = torch.ones(8, device=DEVICE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = given * 2
        while garbage:
            garbage.pop()
            gc.collect()
    given.fill_(3)
    graph.replay()
    return verdict(doubled.tolist() == [6] * 8, "a loader and a batch were dropped in a capture")


def check(_folder: Path) -> bool:
    return all([check_compiled(), REHEARSAL or check_collection_in_capture()])
