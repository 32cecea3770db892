"""The names that the text of a random pipe uses."""

from itertools import accumulate
from pathlib import Path

import feedline as fl
from support.loaders import Again, filled_buffer
from support.operators import RunningSum

__all__ = [
    "Again",
    "Path",
    "Resumable",
    "RunningSum",
    "accumulate",
    "augment",
    "filled_buffer",
    "first_of_task",
    "fl",
    "share",
    "sound",
    "tokens_in",
]


class Resumable:
    """An iterable with a position of its own."""

    def __init__(self, items):
        self.items, self.position = items, 0

    def __iter__(self):
        while self.position < len(self.items):
            self.position += 1
            yield self.items[self.position - 1]
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def share(items, rank, world, power):
    """A rank's part. With a power above 1, later ranks get more."""
    begin, end = (len(items) * r**power // world**power for r in (rank, rank + 1))
    return items[begin:end]


def sound(x, period):
    if x % period == 1:
        raise ValueError(f"{x} is a bad sample")
    return x


def augment(x):
    """`int` gives the sample back."""
    return x + fl.rng().random() / 2


def tokens_in(row):
    return [int(token) - 1 for token in row["tokens"][row["segments"] > 0]]


def first_of_task(task):
    """A sample of a task of two ways whose classes match, and otherwise one that no pipe holds."""
    support, query = ([int(x) % 3 for x in task[part]["data"]] for part in ("support", "query"))
    matched = support == query and len(set(support)) == len(support) == 2
    return int(task["support"]["data"][0]) if matched else -1
