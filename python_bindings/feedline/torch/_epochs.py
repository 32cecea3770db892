"""Starts a loader's epochs, afresh or from a saved state, and knows where the latest stands."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch.utils import data
from torch.utils.data.dataloader import _get_distributed_settings, _share_dist_seed

from feedline._errors import StateError, warn
from feedline._objects import length_of
from feedline.torch import _agreement, _generators, _readers
from feedline.torch._draws import OwnDraws
from feedline.torch._fetching import Fetcher, Streams
from feedline.torch._generators import GLOBALS, draw_seed
from feedline.torch._order import Layout, Order
from feedline.torch._parts import Parts
from feedline.torch._pool import Pool
from feedline.torch._position import Position
from feedline.torch._shares import Ranks
from feedline.torch._stats import Tally
from feedline.torch._worker import Worker, divide_datapipe, seed_datapipe

if TYPE_CHECKING:
    from feedline.torch._loader import DataLoader

    Loader = DataLoader[Any]

#: How many samples of a stream that ranks divide come from a worker at a time. It decides the
#: order, so it does not follow the batch size.
_CHUNK = 16


@dataclasses.dataclass
class Epoch:
    #: Its iterator moves this with every batch that it delivers.
    position: Position
    reader: _readers.Reader
    pool: Pool | None


class Epochs:
    """One loader's. It refers to no iterator and no worker, so those end when they are dropped."""

    def __init__(self, loaded: Position | None = None) -> None:
        self.tally = Tally()
        #: The state that the next epoch starts from. It stays until that epoch has been read from.
        self.loaded = loaded
        #: Whether Accelerate has made another loader from this one.
        self.is_replaced = False
        #: The parts' epochs and counters as this last left them. The loop may have set others.
        self._numbers_left: dict[str, int] = {}
        #: The counters when the loaded epoch was first started, and when they were first seen.
        self._resumed_counters: dict[str, int] = {}
        self._first_counters: dict[str, int] = {}
        self._latest: tuple[Position, OwnDraws] | None = None
        self._ranks: Ranks | None = None
        self._streams: Streams | None = None
        self._pipe_group: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Epochs, (self.loaded,)

    @property
    def ranks(self) -> Ranks:
        self._ranks = self._ranks or Ranks()
        return self._ranks

    def layout(self, loader: Loader, parts: Parts) -> Layout:
        """Data that a sampler divides already is not divided again."""
        if not loader.shard or not parts.divide_among_ranks():
            return Layout(loader, self.ranks.place if loader.shard else None)
        layout = Layout(loader, None)
        layout.undo_distributed_sampler(self.ranks.place)
        return layout

    def state(self, loader: Loader) -> dict[str, Any]:
        self.warn_if_replaced()
        if self.loaded is not None:
            return self.loaded.to_state()
        parts = Parts(loader)
        blank = self._blank(loader, parts)
        position, draws = self._latest or (blank, OwnDraws({}, {}))
        generators = parts.generators()
        used = {name for name in generators if name not in GLOBALS or name in draws.starts}
        used.add(_source_of_seeds(generators))
        # The ranks' own generators may differ, and their states must not.
        now = draws.undisturbed() if position.rank is None else _generators.states_of(generators)
        saved = dataclasses.replace(
            position, generators={name: now[name] for name in used & now.keys()}
        )
        if position.running:
            if length := position.terms.get("the length of the sampler"):
                layout, taken = self.layout(loader, parts), (position.place or [0])[0]
                saved.is_on_last_step = not layout.make_a_step(length - taken)
            is_own = position.rank is not None
            saved.shared = draws.shared() if is_own else dict.fromkeys(saved.generators, True)
        else:
            saved.is_on_last_step = False
            saved.starts = dict.fromkeys(saved.starts)
            saved.counters, saved.samplers = self._moved_counters(parts), parts.states()
        return saved.to_state()

    def load(self, loader: Loader, state: Mapping[str, Any]) -> None:
        self.warn_if_replaced()
        position, parts = Position.from_state(state), Parts(loader)
        here = self._blank(loader, parts)
        # Lightning saves an epoch's end so, and may go on with other data or on other ranks.
        if position.running and not position.is_on_last_step:
            position.check_terms(here.terms)
        if position.rank == here.rank:
            unmoved = {key: self._first_counters[key] for key in self._moved_counters(parts)}
            _generators.restore(parts.generators(), position.generators)
            parts.set_counters(unmoved | position.counters)
            if not position.running:
                parts.set_epochs(position.epochs)
                parts.load_states(position.samplers)
        self.loaded, self._numbers_left = position, parts.epochs() | parts.counters()
        self._resumed_counters = {}
        if state.get("_iterator_finished"):  # Accelerate adds it on an epoch's last batch.
            self.end_loaded_epoch()

    def warn_if_replaced(self) -> None:
        if self.is_replaced and self._latest is None:
            warn(
                "Accelerate's prepare has made a new loader from this one, so this one's state has "
                "no bearing on the loop. Use feedline.integrations.accelerate.Accelerator, and "
                "save and load the state of the loader that its prepare returns."
            )

    def end_loaded_epoch(self) -> None:
        """Makes the next epoch a new one, whatever is left of the one in the loaded state."""
        if self.loaded is not None and self.loaded.running:
            self.loaded = dataclasses.replace(self.loaded, running=False, epochs={}, place=None)

    def start(self, loader: Loader, last: Epoch | None) -> Epoch:
        """`last` is the epoch before, if its workers are persistent."""
        parts = Parts(loader)
        position = self._blank(loader, parts)
        saved = self._resumed(loader, parts, position)
        is_foreign = saved is not None and saved.rank != position.rank
        if saved is None:
            position.epochs, position.samplers = parts.epochs(), parts.states()
            position.counters = self._moved_counters(parts)
            self._draw_pipe_seed(loader, position)
        else:
            if is_foreign and not parts.divide_among_ranks():
                _warn_of_foreign_state(saved.rank, position.rank)
            position = dataclasses.replace(saved, rank=position.rank, generators={}, shared={})
            parts.set_epochs(saved.epochs)
            self._resumed_counters = self._resumed_counters or parts.counters()
            parts.set_counters(self._resumed_counters)
        position.running = True

        # PyTorch starts the sampler and then draws the seed. Ranks must agree before they start it.
        layout, generators = self.layout(loader, parts), parts.generators()
        given = position.starts
        if layout.place is not None:
            self._draw_seed(loader, position, last, parts)
            given = _agreement.follow_rank_0(self.ranks, position, parts) | given
        draws = OwnDraws(generators, given, saved)
        order = None if parts.is_stream else Order(layout, draws)
        self._draw_seed(loader, position, last, parts)

        if order is not None and saved is not None:
            try:
                order.replay(saved.place, checks=not is_foreign)
            except StateError:
                # A sampler's state may say where its last epoch ended, so it is the second choice.
                if not saved.samplers:
                    raise
                parts.set_epochs(saved.epochs)
                parts.set_counters(self._resumed_counters)
                parts.load_states(saved.samplers)
                draws = OwnDraws(generators, given, saved)
                order = Order(layout, draws)
                order.replay(saved.place, checks=not is_foreign)
        if order is not None and layout.place is not None and layout.place[1] > 1:
            _agreement.compare(self.ranks, layout, order, loader.dataset)
        if order is None and is_foreign:
            position.place = _readers.without_states(position.place, loader.num_workers > 0)

        pool = self._pool(loader, position, last, parts.is_stream)
        reader = self._reader(loader, dataclasses.replace(position), draws, order, pool)
        # The workers' first requests repeat those that the earlier run had sent ahead.
        draws.replaying &= order is None
        position.starts = draws.starts
        self._latest, self._numbers_left = (position, draws), parts.epochs() | parts.counters()
        return Epoch(position, reader, pool)

    def _moved_counters(self, parts: Parts) -> dict[str, int]:
        counters = parts.counters().items()
        return {key: n for key, n in counters if self._first_counters.setdefault(key, n) != n}

    def _blank(self, loader: Loader, parts: Parts) -> Position:
        layout = self.layout(loader, parts)
        terms: dict[str, Any] = {"the dataset": "iterable" if parts.is_stream else "map-style"}
        terms["shard"] = layout.place is not None
        if parts.is_stream:
            terms["num_workers"] = loader.num_workers
        else:
            terms["what the sampler yields"] = "batches" if layout.has_own_batches else "indices"
            terms["the length of the dataset"] = length_of(loader.dataset)
            if not layout.has_own_batches:  # That of a batch sampler may depend on the shuffle.
                terms["the length of the sampler"] = length_of(layout.sampler)
        return Position(terms, None if layout.place else _get_distributed_settings()[1])

    def _resumed(self, loader: Loader, parts: Parts, here: Position) -> Position | None:
        """The loaded state, if the next epoch is the rest of that state's."""
        saved = self.loaded
        if saved is None or not saved.running:
            return None
        then = saved.epochs | saved.counters
        for path, epoch in (parts.epochs() | parts.counters()).items():
            if epoch in (self._numbers_left.get(path, epoch), then.get(path, epoch)):
                continue
            if saved.steps != length_of(loader):
                raise StateError(
                    f"the state was saved inside epoch {then[path]} of the "
                    f"{path.partition('.')[0]}, but set_epoch({epoch}) was called after it was "
                    "loaded. Start the loop at the epoch of the checkpoint."
                )
            self.end_loaded_epoch()
            return None
        saved.check_terms(here.terms)
        return saved

    def _draw_pipe_seed(self, loader: Loader, position: Position) -> None:
        if not isinstance(loader.dataset, data.IterDataPipe):
            return
        if self._pipe_group is None and not loader.shard and _get_distributed_settings()[0] > 1:
            self._pipe_group = dist.new_group(backend="gloo")
        position.pipe_seed = _share_dist_seed(loader.generator, self._pipe_group)

    def _draw_seed(
        self, loader: Loader, position: Position, last: Epoch | None, parts: Parts
    ) -> None:
        """PyTorch draws none for workers that persist, and a user's sampler may notice one."""
        if position.seed is not None:
            return
        before = last and last.position
        if self.loaded is not None:
            before = self.loaded if self.loaded.rank == position.rank else None
        if loader.persistent_workers and before and before.seed is not None:
            would_notice = _source_of_seeds(parts.generators()) in before.starts
            if parts.is_stream or (loader._was_given_sampler and would_notice):
                position.seed, position.repeats = before.seed, before.repeats + 1
                return
        position.seed = draw_seed(loader.generator)
        if position.pipe_seed is not None and loader.num_workers > 0:
            draw_seed(loader.generator)  # PyTorch draws a second seed for the pipe, and drops it.

    def _pool(
        self, loader: Loader, position: Position, last: Epoch | None, is_stream: bool
    ) -> Pool | None:
        seed_datapipe(loader.dataset, position.pipe_seed)
        world, rank = (1, 0) if loader.shard else _get_distributed_settings()
        if loader.num_workers == 0:
            divide_datapipe(loader.dataset, rank, world)
            return None
        if last and last.pool:
            # A stream's samples depend on the seed that its workers were started with.
            if not is_stream or last.position.seed == position.seed:
                return last.pool
            last.pool.shutdown()
        return Pool(loader, Worker(loader, position.seed or 0, (rank, world)))

    def _reader(
        self,
        loader: Loader,
        start: Position,
        draws: OwnDraws,
        order: Order | None,
        pool: Pool | None,
    ) -> _readers.Reader:
        fetcher, workers = Fetcher(loader), loader.num_workers
        if order is not None and pool is not None:
            return _readers.IndexedInWorkers(
                order, start, pool, workers if loader.in_order else None
            )
        if order is not None:
            return _readers.IndexedHere(order, start, fetcher)
        size, drop_last = loader.batch_size or 1, loader.drop_last
        if pool is None:
            streams = self._streams = self._streams or Streams(loader.dataset)
        elif loader.shard:
            beginning = dataclasses.replace(start, place=None)
            chunks = _readers.StreamsInWorkers(
                beginning, pool, workers, size=_CHUNK, drop_last=False, raw=True
            )
            streams = Streams(chunks.samples())
        else:
            return _readers.StreamsInWorkers(
                start, pool, workers, size=size, drop_last=drop_last, raw=False
            )
        with draws:
            ranks = self.ranks if loader.shard else None
            stream = streams.open(size, drop_last, start.place and start.place[1], ranks)
        return _readers.StreamHere(stream, start, fetcher, draws)


def _source_of_seeds(generators: Mapping[str, object]) -> str:
    """An epoch's seed comes from the loader's generator, or else from torch's global one."""
    return "generator" if "generator" in generators else "torch"


def _warn_of_foreign_state(saver: int | None, rank: int | None) -> None:
    warn(
        f"rank {rank} resumes an epoch from the state of rank {saver}. It passes over as many "
        "batches, with that rank's seeds, and cannot check that those are the batches that it had. "
        "Give each rank its own state, or use shard=True or a DistributedSampler."
    )
