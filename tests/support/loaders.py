"""Ways to run a pipe, and to look at what comes out."""

import json
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import feedline as fl


class PoolService(fl.ReadingService):
    def make_executor(self, cores):
        return ThreadPoolExecutor(3)


SERVICES = {
    "caller": lambda: fl.InProcessReadingService(0),
    "default": lambda: fl.InProcessReadingService(),
    "threads": lambda: fl.InProcessReadingService(4),
    "custom": PoolService,
    "workers": lambda: fl.MultiProcessingReadingService(2),
}


class Again:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


SOURCES = {"indexed": fl.IterableWrapper, "stream": lambda items: fl.IterableWrapper(Again(items))}


def filled_buffer(items):
    buffer = fl.ReplayBuffer(len(items))
    buffer.update(fl.IterableWrapper(items))
    return buffer


def plain(value):
    """`value` with lists in place of arrays, so that == compares it."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(plain(item) for item in value)
    return value


def flat(batches):
    return [sample for batch in batches for sample in batch]


def through_json(state):
    return json.loads(json.dumps(state))


def seated(pipe, rank, world_size, threads=0, **options):
    """One rank's loader, without communication."""
    service = fl.SequentialReadingService(
        fl.DistributedReadingService(rank=rank, world_size=world_size),
        fl.InProcessReadingService(threads),
    )
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy", **options)


def run_python(program, timeout=60):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)


class _InMemoryRank(fl.ReadingService):
    def __init__(self, rank, native):
        self.rank, self.native = rank, native

    def _to_native(self, pipe):
        return self.native


def on_ranks(world_size, run):
    """The results of `run(service)` on ranks that are threads, and that communicate.

    `service.rank` is the rank's number.
    """
    services = map(_InMemoryRank, range(world_size), fl._native.in_memory_ranks(world_size, 60))
    with ThreadPoolExecutor(world_size) as threads:
        return list(threads.map(run, services))
