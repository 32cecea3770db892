"""Datasets and samplers as users write them for PyTorch's DataLoader."""

import json
import random

import numpy as np
import torch
from torch.utils import data


def draws():
    return torch.rand(()).item(), random.random(), float(np.random.rand())


def seed_all(seed):
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def plain(value):
    """Comparable with `==`, with the types of containers and tensors kept."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return type(value).__name__, str(value.dtype), value.tolist()
    if isinstance(value, dict):
        return type(value), {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(part) for part in value]
    return value


def epoch(loader):
    return [plain(batch) for batch in loader]


def through_json(state):
    return json.loads(json.dumps(state))


class Numbers(data.Dataset):
    def __init__(self, size, make=lambda index: index):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def augmented(size):
    return Numbers(size, lambda index: (index, *draws()))


class Stream(data.IterableDataset):
    """Divides itself among the workers, unevenly, and shuffles with the global generator."""

    def __init__(self, size, make=lambda number: (number, *draws())):
        self.size, self.make = size, make

    def __iter__(self):
        info = data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        own = [n for n in range(self.size) if min(n % (workers + 1), workers - 1) == worker]
        random.shuffle(own)
        return map(self.make, own)


class Lazy(data.Sampler):
    """Draws each index when it is asked for it."""

    def __init__(self, size, draw):
        self.size, self.draw = size, draw

    def __len__(self):
        return self.size

    def __iter__(self):
        return (int(self.draw() * self.size) for _ in range(self.size))


class Counting(data.Sampler):
    """Counts its own epochs, and keeps a generator."""

    def __init__(self, size):
        self.size, self.epoch, self.rng = size, 0, np.random.default_rng(5)

    def __len__(self):
        return self.size

    def __iter__(self):
        self.epoch += 1
        return iter(np.roll(self.rng.permutation(self.size), self.epoch))


class Buckets(data.Sampler):
    """Batches of 1 to 4 indices."""

    def __init__(self, size):
        sizes = np.cumsum([1 + n % 4 for n in range(size)])
        self.batches = [part.tolist() for part in np.split(np.arange(size), sizes[sizes < size])]

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        for number in torch.randperm(len(self.batches)):
            yield self.batches[number]


def seeded():
    return torch.Generator().manual_seed(3)


#: Arguments for a dataset of `n` samples. Each call makes new objects.
SAMPLINGS = {
    "in order": lambda n: {"batch_size": 4},
    "shuffle": lambda n: {"batch_size": 4, "shuffle": True},
    "generator": lambda n: {"batch_size": 3, "shuffle": True, "generator": seeded()},
    "drop_last": lambda n: {"batch_size": 5, "shuffle": True, "drop_last": True},
    "no batches": lambda n: {"batch_size": None, "shuffle": True},
    "list": lambda n: {"batch_size": 2, "sampler": list(range(n - 1, 3, -2))},
    "replacement": lambda n: {
        "batch_size": 16,
        "sampler": data.RandomSampler(range(n), True, 100, seeded()),
    },
    "weighted": lambda n: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(n), n)},
    "subset": lambda n: {"batch_size": 4, "sampler": data.SubsetRandomSampler(range(0, n, 2))},
    "distributed": lambda n: {"batch_size": 2, "sampler": data.DistributedSampler(range(n), 2, 1)},
    "lazy random": lambda n: {"batch_size": 4, "sampler": Lazy(n, random.random)},
    "lazy numpy": lambda n: {"batch_size": 4, "sampler": Lazy(n, np.random.rand)},
    "lazy torch": lambda n: {"batch_size": 4, "sampler": Lazy(n, lambda: torch.rand(()))},
    "counting": lambda n: {"batch_size": 4, "sampler": Counting(n)},
    "buckets": lambda n: {"batch_sampler": Buckets(n)},
}
