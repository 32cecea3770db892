"""What a workload's file needs. Every contender's Python imports this: standard library only."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "feedline"
CORES = len(os.sched_getaffinity(0))

Environment = Literal["feedline", "peers", "dali", "tensorflow"]
Kind = Literal["ours", "peer", "limit"]


@dataclass(frozen=True)
class Contender:
    """One way to do a workload. Each measurement has a process of its own."""

    name: str
    #: Takes the workload's data, builds a loader, and yields the number of units in each batch.
    run: Callable[[Path], Iterator[float]]
    environment: Environment = "feedline"
    #: Modules that are imported before any clock starts. Their versions are reported.
    imports: Sequence[str] = ()
    #: The least units that it delivers before its rate is measured.
    warmup: int = 0
    #: Makes this contender's data from the workload's.
    data_from: Callable[[Path], Path] = lambda root: root
    #: Takes the data, and runs in the contender's process before any clock starts.
    before: Callable[[Path], object] = lambda _: None
    #: Takes the data, and gives environment variables for the contender's process.
    variables: Callable[[Path], dict[str, str]] = lambda _: {}
    #: Whether it does only the dearest part of the work, and so shows what no loader can exceed.
    is_limit: bool = False

    @property
    def kind(self) -> Kind:
        return "limit" if self.is_limit else "ours" if "feedline" in self.imports else "peer"

    def but(self, **settings: object) -> "Contender":
        """This contender, with keyword arguments for `run`."""
        name = ", ".join([self.name, *(f"{key}={value}" for key, value in settings.items())])
        return replace(self, name=name, run=partial(self.run, **settings))


@dataclass(frozen=True)
class Workload:
    """The `WORKLOAD` of a file in workloads/. Ratios compare its first contender with the rest."""

    description: str
    unit: str
    contenders: Sequence[Contender]
    #: Makes the data if need be, and returns where it is.
    data: Callable[[], Path] = lambda: CACHE
    #: What `--variants` compares the first contender with: other settings, also of the peers.
    variants: Sequence[Contender] = ()
    #: Whether the time to the first batch and the memory are also reported as ratios.
    compares_costs: bool = False
    #: How long each rate is measured. It should span several of any contender's bursts.
    seconds: float = 1.5

    def named(self, name: str) -> Contender:
        return next(one for one in [*self.contenders, *self.variants] if one.name == name)


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """Returns a folder in the user's cache, which `make` fills the first time."""
    folder = CACHE / "benchmarks" / name
    if not folder.exists():
        print(f"Making {folder}", file=sys.stderr)
        draft = folder.with_name(f"{name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def in_page_cache(path: Path) -> Path:
    """Returns a file or a folder, once all of it has been read."""
    for name in filter(Path.is_file, [path, *path.rglob("*")]):
        with name.open("rb") as file:
            while file.read(1 << 20):
                pass
    return path
