"""The program that test_slow_storage.py runs on a slow disk. It prints what it has seen as JSON."""

import hashlib
import json
import os
import resource
import sys
from pathlib import Path

import numpy as np

import feedline as fl
from support.loaders import SERVICES, plain

SOURCES = {
    "folder": lambda root: fl.ImageFolder(root / "photos"),
    "tars": lambda root: fl.WebDataset(root / "tars"),
    "few tars": lambda root: fl.WebDataset(f"{root}/tars/00[0-3].tar").repeat(16),
    "tokens": lambda root: fl.TokenFile(root / "tokens", "uint16", 8),
    "pairs": lambda root: fl.Megatron(f"{root}/pairs/*.bin"),
    "indexed lines": lambda root: fl.TextLines(root / "lines", indexed=True),
    "path objects": lambda root: paths(kind=Path).map(fl.ReadFile(root / "photos")),
    "missing paths": lambda root: paths(200).map(fl.ReadFile(root / "photos")),
    "streamed paths": lambda root: fl.TextLines(root / "paths.txt").map(
        fl.ReadFile(root / "photos")
    ),
    "lines": lambda root: fl.TextLines(root / "lines"),
}


def paths(count=192, kind=str):
    return fl.IterableWrapper([kind(f"{n % 24}/{n}.jpg") for n in range(count)])


def epoch(pipe, service="default", **options):
    """A digest of the batches, the statistics, and the names of the threads at the end."""
    service = fl.InProcessReadingService(1) if service == "one" else SERVICES[service]()
    batches = pipe.shuffle().batch(32)
    with fl.DataLoader(
        batches, reading_service=service, tensors="numpy", seed=1, **options
    ) as loader:
        digest = hashlib.sha1(repr([plain(batch) for batch in loader]).encode()).hexdigest()
        return digest, loader.stats(), thread_names()


def thread_names():
    return [(task / "comm").read_text().strip() for task in Path("/proc/self/task").iterdir()]


def main(root, source, service):
    counts = np.memmap(os.environ["SLOW_DISK_COUNTS"], np.int64, "r+")
    # So that some tens of files are more than may be kept open.
    resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))
    before = len(thread_names())
    pipe = SOURCES[source](Path(root))
    seen = {"building": int(counts[2]), "left by building": len(thread_names()) - before}
    counts[:] = 0
    digest, stats, threads = epoch(pipe, service, on_error="skip")
    seen |= {"calls": int(counts[0]), "reading": int(counts[2]), "digest": digest}
    seen |= {"skipped": stats.skipped, "bottleneck": stats.bottleneck, "advice": stats.advice}
    seen |= {"threads": threads, "threads left": thread_names()}
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
