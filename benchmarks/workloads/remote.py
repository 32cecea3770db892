import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness import Contender, Workload, cached, in_page_cache
from workloads._images import BATCH, FEEDLINE, MEAN, STD
from workloads._photos import photos

SHARDS = 40
LATENCY = 0.05
#: The shards are listed several times, so that the run is not mostly an epoch's start and end.
LISTINGS = 4


def shards() -> Path:
    def make(folder: Path) -> None:
        images = sorted(photos().glob("*/*.jpg"))
        for shard in range(SHARDS):
            with tarfile.open(folder / f"{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
                for number in range(shard, len(images), SHARDS):
                    tar.add(images[number], f"{number:06}.jpg")

    return in_page_cache(cached("remote", make))


def train_from(root: Path | str) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    geometry = [v.RandomResizedCrop(224), v.RandomHorizontalFlip()]
    transform = v.Compose([v.Decode(seek_cache_bytes=0), *geometry, v.Normalize(MEAN, STD)])
    samples = fl.WebDataset([f"{root}/{{00..{SHARDS - 1}}}.tar"] * LISTINGS).shuffle(
        buffer_size=200
    )
    batches = samples.map(transform, input_col="jpg").batch(BATCH).collate()
    with fl.DataLoader(batches, tensors="numpy") as loader:
        for batch in loader:
            yield len(batch["jpg"])


@cache
def server_of(root: Path) -> tuple[subprocess.Popen[bytes], str]:
    """A server, which ends with this process, and its address."""
    os.environ["no_proxy"] = "127.0.0.1"
    os.environ.pop("FEEDLINE_DOWNLOAD_CACHE", None)
    command = [sys.executable, "-m", "workloads._slow_server", str(root), str(LATENCY)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdout
    return server, f"http://127.0.0.1:{int(server.stdout.readline())}"


def over_http(root: Path) -> Iterator[int]:
    return train_from(server_of(root)[1])


WORKLOAD = Workload(
    f"the train workload from {SHARDS} shards, with {LATENCY * 1000:.0f} ms added to each request",
    unit="images",
    data=shards,
    seconds=3,
    contenders=[
        Contender("Over HTTP", over_http, imports=FEEDLINE, before=server_of),
        Contender("From local files", train_from, imports=FEEDLINE),
    ],
)
