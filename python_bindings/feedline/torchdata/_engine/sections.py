"""Runs the links that the engine has no operator for, as their own Python code."""

import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import IterDataPipe
from torch.utils.data.datapipes import iter as torchs
from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES

from feedline._errors import Error, StateError
from feedline._iterables import IterableWrapper
from feedline._pipe import Pipe
from feedline._random import rng
from feedline.torch._generators import States, decode, encode
from feedline.torchdata._engine import graph, seeding
from feedline.torchdata._engine.buffers import with_own_arrays
from feedline.torchdata._engine.links import Link, assembled
from feedline.torchdata._engine.memory import memory_of, recall
from feedline.torchdata._engine.streams import portable

_END = object()
_TIMED_SECONDS = 10.0


@dataclass
class Setting:
    """What the sections of one pipe know about its run."""

    rank: int
    world_size: int
    #: How many shares the shard point makes: the world size at which the epoch began.
    lanes: int
    workers: int
    #: The same on all ranks, and new in each epoch.
    epoch_seed: int = 0
    #: Whether a section runs users' code in the rank's process.
    has_users_code: bool = False
    sections: list["Section"] = field(default_factory=list)


def drawn_seed() -> int:
    """Depends on the seed, the epoch, the stage, the pass and, once sharded, the lane."""
    return int(rng().integers(2**63))


def _names(links: list[Link]) -> str:
    return "+".join(type(link.node).__name__.removesuffix("IterDataPipe") for link in links)


class _Lanes:
    def __init__(self, lanes: int) -> None:
        self._lanes = lanes

    def __iter__(self) -> Iterator[tuple[int, int]]:
        seed = drawn_seed()
        for lane in range(self._lanes):
            yield lane, seed


def tickets(lanes: int) -> Pipe:
    """One sample in each lane: its number, and a seed that all lanes share."""
    return IterableWrapper(_Lanes(lanes)).sharding_filter(lanes=lanes)


class _Feed(IterDataPipe[Any]):
    """Stands for a section's input. The engine supplies the first pass over it."""

    def __init__(self, before: list[Link], setting: Setting) -> None:
        self._before = before
        self._setting = setting
        self._upstream: Iterator[Any] | None = None
        self._passes = 0
        self.seconds = 0.0

    def _take(self, upstream: Iterator[Any]) -> Any:
        began = time.perf_counter()
        try:
            return seeding.undisturbed_next(upstream)
        except StopIteration:
            return _END
        finally:
            self.seconds += time.perf_counter() - began

    def start(self, upstream: Iterator[Any]) -> None:
        self._upstream, self._passes = upstream, 0

    def _in_python(self) -> Any:
        """This rank's share of the input, for a datapipe that reads it twice or asks its length."""
        setting, source = self._setting, assembled(self._before)
        graph.shard(source, setting.lanes, setting.rank, SHARDING_PRIORITIES.DISTRIBUTED)
        return source

    def _is_sharded(self) -> bool:
        return any(graph.divides_ranks(x) for link in self._before for x in link.members)

    def __iter__(self) -> Iterator[Any]:
        upstream, self._upstream = self._upstream, None
        self._passes += 1
        if upstream is not None:
            while (item := self._take(upstream)) is not _END:
                yield item
            return
        setting = self._setting
        if setting.lanes != setting.world_size and self._is_sharded():
            raise StateError(
                "a datapipe reads its sharded input more than once, so this epoch must end on as "
                f"many ranks as it began on, which is {setting.lanes}"
            )
        source = self._in_python()
        graph.seed(source, setting.epoch_seed + self._passes, setting.rank)
        yield from source

    def __len__(self) -> int:
        if "_length" not in vars(self):
            self._length = len(self._in_python())
        return self._length

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in IterDataPipe.functions:
            return super().__getattr__(name)
        return getattr(self._before[-1].node, name)

    def __deepcopy__(self, memo: object) -> "_Feed":
        return self


class _Instance:
    """One copy of a section's datapipes. It lasts, so they may remember earlier epochs."""

    def __init__(self, root: Any, feed: _Feed | None) -> None:
        self.root = root
        self.feed = feed
        self.items: Any = None
        self.has_ended = False

    def run(self, is_users: bool) -> Iterator[Any]:
        # A pass that was left must run its clean-up before the next begins, and not during it.
        if self.items is not None:
            self.items.close()
        items = self.items = portable(self.root)
        self.has_ended = False
        try:
            yield from with_own_arrays(seeding.own_sequence(items)) if is_users else items
            if self.items is not items:
                raise Error(f"{self.root} was started again while it was being read")
            self.has_ended = True
        finally:
            if self.items is items:
                self.items = None


class Section:
    """Links that run in the rank's own process. After the shard point, each lane runs them."""

    def __init__(self, links: list[Link], before: list[Link], setting: Setting) -> None:
        self.__name__ = _names(links)
        self._links = links
        self._before = before
        self._setting = setting
        self._instances: dict[int | None, list[_Instance]] = {}
        members = [node for link in links for node in link.members]
        self._is_users = not all(map(_is_built_in, members))
        self._is_sharded = not before and any(map(graph.divides_ranks, members))
        setting.has_users_code |= self._is_users
        setting.sections.append(self)
        self._first_memory: States = {}
        self._recalled = ""
        self._was_timed = False
        #: The first copy that this rank has read in this epoch.
        self.in_use: _Instance | None = None

    def memory(self) -> str | None:
        """The attributes that its runs have changed, or None if this epoch has not run it."""
        if self.in_use is None:
            return None
        now, first = memory_of(self.in_use.root), self._first_memory
        changed = {key: value for key, value in now.items() if first.get(key, _END) != value}
        return encode(changed) if changed else ""

    def recall(self, memory: str) -> None:
        """Starts again from the loader's datapipes, with those attributes changed."""
        if memory:
            self._recalled, self._instances = memory, {}

    def after(self, pipe: Pipe | None) -> Pipe:
        if pipe is not None:
            return pipe.compose(self)
        if self._is_sharded:
            return tickets(self._setting.lanes).compose(self)
        return IterableWrapper(self)

    def __iter__(self) -> Iterator[Any]:
        instance = self._instance(None)
        self.in_use = self.in_use or instance
        graph.seed(instance.root, drawn_seed())
        yield from self._run(instance)

    def __call__(self, upstream: Iterator[Any]) -> Iterator[Any]:
        lane, seed = next(upstream) if self._is_sharded else (None, drawn_seed())
        instance = self._instance(lane)
        self.in_use = self.in_use or instance
        graph.seed(instance.root, seed, lane)
        if instance.feed is not None:
            instance.feed.start(upstream)
        yield from self._run(instance)

    def _run(self, instance: _Instance) -> Iterator[Any]:
        items = instance.run(self._is_users)
        if self._setting.workers > 1 and self._is_users and not self._was_timed:
            self._was_timed = True
            yield from self._timed(items, instance.feed)
        yield from items

    def _timed(self, items: Iterator[Any], feed: _Feed | None) -> Iterator[Any]:
        """The items of the first seconds. It warns if making them is what the loop waits for."""
        began, spent = time.perf_counter(), 0.0
        while (now := time.perf_counter()) - began < _TIMED_SECONDS:
            if (item := next(items, _END)) is _END:
                return
            spent += time.perf_counter() - now
            yield item
        if spent - (0 if feed is None else feed.seconds) > (now - began) / 2:
            warnings.warn(
                f"{self.__name__} takes most of the time, and runs in this process and not in the "
                f"{self._setting.workers} workers. Move its work into a map() or a flatmap(). Or "
                "pass a worker_init_fn that returns its datapipe, which gives each worker a copy.",
                stacklevel=1,
            )

    def _instance(self, lane: int | None) -> _Instance:
        made = self._instances.setdefault(lane, [])
        # Only a rank with several lanes reads a section in two places at once.
        is_shared = self._setting.lanes > self._setting.world_size
        for instance in made:
            if instance.items is None or not is_shared:
                return instance
        feed = _Feed(self._before, self._setting) if self._before else None
        root = assembled(self._links, feed)
        if lane is not None:
            graph.shard(root, self._setting.lanes, lane, SHARDING_PRIORITIES.DISTRIBUTED)
        self._first_memory = self._first_memory or memory_of(root)
        if self._recalled:
            recall(root, *decode(self._recalled))
        made.append(_Instance(root, feed))
        return made[-1]


def _is_built_in(node: Any) -> bool:
    """Whether it is one of PyTorch's or torchdata's datapipes, and calls nothing of the user's."""
    if not type(node).__module__.startswith(("torch.utils.data.datapipes.", "feedline.")):
        return False
    held = vars(node).values()
    is_plain = type(vars(node).get("iterable", ())) in (list, tuple, range)
    return is_plain and not any(callable(x) and not isinstance(x, type) for x in held)


class PerItem:
    """Links that treat each item on its own, as one function that workers can run."""

    def __init__(self, links: list[Link]) -> None:
        self.__name__ = _names(links)
        self._slot = torchs.IterableWrapper[Any](())
        self._nodes = [graph.shallow(link.node, {id(link.source): self._slot}) for link in links]

    def __call__(self, item: Any) -> Iterator[Any]:
        source: Iterable[Any] = (item,)
        for node in self._nodes:
            source = graph.shallow(node, {id(self._slot): source})
        return portable(source)
