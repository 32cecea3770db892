"""Checks the prefetcher on a real GPU, and measures it beside DataLoader.

A rehearsal runs the same code on the processor, with little data. It shows that the check can run
on a machine, and nothing about a GPU.
"""

import os

REHEARSAL = "GPU_CHECK_REHEARSAL" in os.environ
DEVICE = "cpu" if REHEARSAL else "cuda"
CORES = len(os.sched_getaffinity(0))


def verdict(passed: bool, text: str) -> bool:
    print("ok    " if passed else "FAILED", text, flush=True)
    return passed


def note(text: str) -> None:
    print("      ", text, flush=True)
