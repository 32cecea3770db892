"""What many lanes cost one rank: the processor time of an epoch on 1,024 lanes, against 8.

The two take turns. Documents have 2 KB, and come in batches of 64.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import feedline as fl

FEW, MANY, FILES = 8, 1024, 12


class Documents:
    def __init__(self, count: int) -> None:
        self.count = count

    def __iter__(self) -> Iterator[dict[str, object]]:
        rng = random.Random(0)
        return ({"id": number, "text": rng.randbytes(1000).hex()} for number in range(self.count))


def write_files(folder: Path, count: int) -> None:
    lines = "".join(json.dumps(document) + "\n" for document in Documents(count // FILES))
    packed = gzip.compress(lines.encode(), 1)
    for file in range(FILES):
        (folder / f"{file:02}.jsonl.gz").write_bytes(packed)


def seconds(pipe: fl.Pipe, lanes: int) -> float:
    start = time.process_time()
    with fl.DataLoader(pipe.sharding_filter(lanes=lanes).batch(64), tensors="numpy") as loader:
        for _ in loader:
            pass
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=240_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), options.documents)
        cases: dict[str, Callable[[], fl.Pipe]] = {
            f"{FILES} gzip files": lambda: fl.JsonLines(folder),
            f"{FILES} gzip files, shuffled": lambda: fl.JsonLines(folder).shuffle(buffer_size=100),
            "an iterable": lambda: fl.IterableWrapper(Documents(options.documents)),
        }
        for name, make in cases.items():
            rounds = [(seconds(make(), FEW), seconds(make(), MANY)) for _ in range(options.rounds)]
            few = statistics.median(few for few, _ in rounds)
            ratio = statistics.median(many / few for few, many in rounds)
            print(f"{name}: {few:.2f} s on {FEW} lanes, and {ratio:.2f} times that on {MANY:,}")


if __name__ == "__main__":
    main()
