"""Draws the data, the pipe and the faults of a chaos run."""

import shutil
import signal
from itertools import pairwise
from pathlib import Path
from random import Random

from endurance.chaos_pipes import JOINS, OPERATORS, SOURCES, model
from support.files import COMPRESSORS, json_lines, tar, write
from support.web_server import Fault, WebServer

FORMATS = {
    "tar": lambda numbers: tar((f"{number}.cls", b"%d" % number) for number in numbers),
    # These records are so large that even a few files are split among the lanes.
    "jsonl": lambda numbers: json_lines({"n": number, "text": " " * 600} for number in numbers),
    "csv": lambda numbers: b"n,text\n" + b"".join(b'%d,"a\nb"\n' % number for number in numbers),
    "text": lambda numbers: b"".join(b"%d\n" % number for number in numbers),
}


def draw_source(random: Random, first: int, folder: Path, server: WebServer) -> dict:
    kind = random.choice([*SOURCES, "tar"])
    numbers = list(range(first, first + random.randint(30, 90)))
    if kind not in FORMATS:
        return {"kind": kind, "numbers": numbers}
    pack = random.choice([bytes] * 4 + list(COMPRESSORS.values()))
    remote = random.random() < 0.4
    cuts = [0, *sorted(random.sample(range(1, len(numbers)), random.randint(0, 5))), len(numbers)]
    paths = []
    for begin, end in pairwise(cuts):
        name, data = f"part-{numbers[begin]}.{kind}", pack(FORMATS[kind](numbers[begin:end]))
        paths.append(server.put(name, data) if remote else str(write(folder / name, data)))
    return {"kind": kind, "numbers": numbers, "paths": paths}


def draw_pipe(random: Random, folder: Path, server: WebServer) -> dict:
    def operators() -> list:
        names = random.choices([*OPERATORS, "shuffle", "shuffle"], k=random.randint(0, 2))
        return [(name, random.randint(2, 4)) for name in names]

    starts = random.choice([[0], [0], [0, 1000]])
    return {
        "sources": [draw_source(random, first, folder, server) for first in starts],
        "join": random.choice(list(JOINS)),
        "before": operators(),
        "lanes": random.choice([None, None, 1, 3, 4]),
        "after": operators(),
        "collate": random.random() < 0.2,
        "uneven": random.choice(["balance"] * 4 + ["mask"]),
        "seed": random.getrandbits(63),
    }


def draw_job(random: Random, last: dict | None) -> dict:
    """An attempt without faults. Some keep the last one's shape, and must repeat its steps."""
    shape = {"world": random.randint(1, 4), "batch_size": random.randint(2, 5)}
    if last and random.random() < 0.35:
        shape = {name: last[name] for name in shape}
    return shape | {
        "mpirun": random.random() < 0.04 and shutil.which("mpirun") is not None,
        "workers": random.choice([0, 0, 0, 1, 2]) if shape["world"] <= 2 else 0,
        "threads": random.choice([None, 0, 1, 3]),
        "prefetch": random.randint(0, 3),
        "patience": 120,
        "deadly": [],
        "blow": None,
        "disk": {},
    }


def add_faults(random: Random, attempt: dict, description: dict, folder: Path) -> None:
    """`folder` is for this attempt alone."""
    if attempt["workers"]:
        # No more than a task may be restarted.
        numbers = set(random.choices(model(description), k=3))
        attempt["deadly"] = [(number, str(folder / f"died-{number}")) for number in numbers]
    if random.random() < 0.75:
        attempt["blow"] = {
            "signal": random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]),
            "rank": random.randrange(attempt["world"]),
            "step": random.randint(1, random.choice([3, 10, 30])),
            "delay": random.random() * 0.002,
            "at_once": random.random() < 0.5,
        }
    for name, chance, value in [
        ("FAULTY_DISK_SHORT", 0.6, random.randint(2, 5)),
        ("FAULTY_DISK_FAILS_AT", 0.3, random.randint(1, 80)),
        ("FAULTY_DISK_FULL_AT", 0.4, random.choice([0, 100, 1000, 20_000])),
    ]:
        if random.random() < chance:
            attempt["disk"][name] = str(value)


def draw_replies(random: Random) -> list[Fault]:
    """What becomes of the server's next replies."""
    kinds = [Fault(), Fault(cut_after=random.randint(0, 150)), Fault(status=503), Fault(status=403)]
    return random.choices(kinds, [10, 4, 2, 0.5], k=random.randint(0, 8))
