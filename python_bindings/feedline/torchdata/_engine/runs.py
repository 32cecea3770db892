"""Runs one epoch after another of a graph of datapipes."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from feedline._distributed import DistributedReadingService
from feedline._errors import StateError
from feedline._loader import DataLoader
from feedline._services import InProcessReadingService, ReadingService, SequentialReadingService
from feedline._workers import BareWorkers
from feedline.torch._generators import key_of
from feedline.torch._shares import Alone
from feedline.torchdata._engine import graph
from feedline.torchdata._engine.checks import check_graph
from feedline.torchdata._engine.demands import Demands
from feedline.torchdata._engine.lowering import lowered
from feedline.torchdata._engine.peers import Peers
from feedline.torchdata._engine.replicas import replicated
from feedline.torchdata._engine.sections import Setting
from feedline.torchdata._engine.seeding import seeded_next, start_in_worker
from feedline.torchdata._operators.running import PrefetcherIterDataPipe

#: The place within an epoch, as JSON data. It is empty before the first step.
Position = dict[str, Any]
#: What the datapipes remember, for each section: one text for all ranks, or one for each.
Memory = list[list[str]]

_LEAST_PREFETCH = 2


class EngineRun:
    """Lowers the graph to a pipe, and runs that with a `DataLoader`."""

    def __init__(self, demands: Demands) -> None:
        self._demands = demands
        self._alone = Alone()
        timeout = demands.rank_timeout
        self._ranks = self._alone if timeout is None else DistributedReadingService(timeout)
        self._peers = Peers(self._ranks)
        self.loader: DataLoader | None = None
        self._built: tuple[Any, int, int] | None = None
        self._steps: Iterator[Any] | None = None

    def shared(self, seed: int) -> int:
        """Rank 0's seed. Collective."""
        return int(self._peers.each((seed + 2**63) % 2**64 - 2**63)[0])

    def owner(self, root: Any, saved: list[int] | None) -> list[int] | None:
        """This rank's place, if the datapipe has no shard point and so may be its own share."""
        place = list(self._peers.place)
        if saved not in (None, place):
            raise StateError(
                f"the state is that of rank and world size {saved}, and this is {place}. Without a "
                "sharding_filter(), each rank has its own datapipe, so each must save its own."
            )
        return (
            place if place[1] > 1 and not any(map(graph.divides_ranks, graph.nodes(root))) else None
        )

    def start(
        self, root: Any, seed: int, epoch: int, position: Position, memory: Memory
    ) -> Iterator[Any]:
        # Ranks whose pipe has no shard point each run all of it, and only stop together.
        divides = any(map(graph.divides_ranks, graph.nodes(root)))
        world_size = self._peers.world_size if divides else 1
        lanes = position.get("lanes", world_size)
        replicas = position.get("replicas", max(1, self._demands.workers))
        if (
            self._built is None
            or self._built[0] is not root
            or self._built[1:] != (lanes, replicas)
        ):
            self._build(root, divides, lanes, replicas)
            for section, texts in zip(self._setting.sections, memory, strict=False):
                section.recall(texts[self._peers.place[0] % len(texts)])
        self._ended = position.get("ended") or [None] * len(self._setting.sections)
        assert self.loader is not None
        if not divides and self._peers.world_size > 1:
            seed = key_of(seed, self._peers.place[0])  # Or all would shuffle and augment alike.
        self._setting.epoch_seed = key_of(seed, epoch)
        if position:
            self.loader.load_state_dict(position["engine"])
        else:
            self.loader.seed(seed)
            self.loader.set_epoch(epoch)
        # Kept, so that the engine's position outlasts a loop that ends with `break`.
        self._steps = iter(self.loader)
        steps = map(seeded_next if self._on_this_thread else next, itertools.repeat(self._steps))
        for finish in self._finishes:
            steps = map(finish, steps)
        return steps if divides or self._peers.world_size == 1 else self._peers.in_step(steps)

    def refresh(self, is_edited: bool) -> None:
        """If any rank's graph was edited, all build their pipes again. Collective."""
        if self._built is not None and any(self._peers.each(is_edited)):
            self._built = None

    def stop(self) -> None:
        """Ends the epoch, so that none of its code is still running."""
        if self.loader is not None and self._steps is not None:
            self._steps = None
            self.loader.seed(0)

    def memory(self) -> Memory:
        """What the datapipes of all ranks remember after an epoch. Collective."""
        sections = self._setting.sections
        own = [section.memory() for section in sections]
        everyones = self._peers.each(own) if sections else []
        memory = []
        for number, section in enumerate(sections):
            # After a resume, a rank has not read the lanes that had ended, or that others have.
            texts = [rank[number] for rank in everyones]
            known = next((x for x in texts if x is not None), None) or self._ended[number] or ""
            texts = [known if text is None else text for text in texts]
            memory.append(texts[:1] if len(set(texts)) == 1 else texts)
            if own[number] is None:
                section.recall(known)
            section.in_use = None
        return memory

    def _ended_sections(self) -> list[str | None]:
        """The memory of each section that has reached its end, which a resume may not replay."""
        return [
            section.memory() if section.in_use and section.in_use.has_ended else before
            for section, before in zip(self._setting.sections, self._ended, strict=True)
        ]

    def position(self) -> Position:
        assert self.loader is not None
        assert self._built is not None
        layout = {"lanes": self._built[1], "replicas": self._built[2]}
        if not self._demands.hooks:
            del layout["replicas"]
        ended = {"ended": memory} if any(memory := self._ended_sections()) else {}
        return {**layout, **ended, "engine": self.loader.state_dict()}

    def _build(self, root: Any, divides: bool, lanes: int, replicas: int) -> None:
        demands, peers = self._demands, self._peers
        if self.loader is None:
            check_graph(root, divides, demands, peers.world_size)
        else:
            self.loader.shutdown()
        place = peers.place if divides else (0, 1)
        self._setting = Setting(*place, lanes, demands.workers)
        if demands.hooks:
            result = replicated(root, demands.hooks, replicas, lanes)
        else:
            result = lowered(root, self._setting, demands.rank_timeout is not None)
        self._finishes = [] if result.wrap is None else [result.wrap]
        pipe = result.pipe
        if result.is_sharded and not result.is_batched:
            # Ranks then hand items to each other, and lose fewer than there are ranks.
            pipe = pipe.batch(1, drop_last=True)
            self._finishes.insert(0, operator.itemgetter(0))
        # Only on the caller's thread can users' code be seeded without disturbing the trainer.
        asks_ahead = any(isinstance(node, PrefetcherIterDataPipe) for node in graph.nodes(root))
        is_ahead = demands.workers > 0 or demands.prefetch > 0 or asks_ahead
        self._on_this_thread = not is_ahead or self._setting.has_users_code
        services: list[ReadingService] = [self._ranks if divides else self._alone]
        if self._on_this_thread:
            services.append(InProcessReadingService(0))
        if demands.workers:
            workers = BareWorkers(
                demands.workers,
                worker_init_fn=start_in_worker,
                multiprocessing_context=demands.start_method,
            )
            services.append(workers)
        self.loader = DataLoader(
            pipe,
            reading_service=SequentialReadingService(*services),
            prefetch=max(_LEAST_PREFETCH, demands.prefetch) if is_ahead else 1,
        )
        self._built = root, lanes, replicas

    def shutdown(self) -> None:
        self._steps = None
        self._peers.shutdown()
        if self.loader is not None:
            self.loader.shutdown()


class DirectRun:
    """For a user's own reading service, which has made the datapipe do whatever it needs.

    Nothing is read ahead, so a checkpoint of that service is at the last item delivered.
    """

    loader = None

    def __init__(self, service_resumes: bool) -> None:
        self._service_resumes = service_resumes
        self._taken = 0
        self.items: Any = None

    def shared(self, seed: int) -> int:
        return seed

    def stop(self) -> None:
        """The service's iterator stays, for its checkpoint and its further methods."""

    def memory(self) -> Memory:
        return []

    def start(
        self, root: Any, seed: int, epoch: int, position: Position, memory: Memory
    ) -> Iterator[Any]:
        self.items = iter(root)
        self._taken = position.get("taken", 0)
        return self._counted(0 if self._service_resumes else self._taken)

    def _counted(self, skipped: int) -> Iterator[Any]:
        items = self.items
        for item in itertools.islice(map(next, itertools.repeat(items)), skipped, None):
            self._taken += 1
            yield item

    def position(self) -> Position:
        return {"taken": self._taken}

    def shutdown(self) -> None:
        self.items = None
