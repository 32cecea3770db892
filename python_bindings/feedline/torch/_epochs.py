"""Starts a loader's epochs, afresh or from a saved state, and knows where the latest stands."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch.utils import data
from torch.utils.data.dataloader import _get_distributed_settings, _share_dist_seed

from feedline._errors import StateError, warn
from feedline.torch import _generators, _readers
from feedline.torch._draws import OwnDraws
from feedline.torch._fetching import Fetcher, Streams
from feedline.torch._generators import GLOBALS, States, draw_seed
from feedline.torch._order import Layout, Order
from feedline.torch._parts import Parts, length_of
from feedline.torch._pool import Pool
from feedline.torch._position import Position
from feedline.torch._shares import Ranks
from feedline.torch._stats import Tally
from feedline.torch._worker import Worker, seed_datapipe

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
        self._epochs_at_load: dict[str, int] | None = None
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
        if self.loaded is not None:
            return self.loaded.to_state()
        parts = Parts(loader)
        blank = self._blank(loader, parts)
        position, draws = self._latest or (blank, OwnDraws({}, {}))
        generators = parts.generators()
        # The epoch's seed comes from the loader's generator, or else from torch's global one.
        used = {name for name in generators if name not in GLOBALS or name in draws.starts}
        used |= set() if "generator" in generators else {"torch"}
        # The ranks' own generators may differ, and their states must not.
        now = draws.undisturbed() if position.rank is None else _generators.states_of(generators)
        saved = dataclasses.replace(
            position, generators={name: now[name] for name in used & now.keys()}
        )
        if position.running:
            saved.starts = draws.starts
            is_own = position.rank is not None
            saved.shared = draws.shared() if is_own else dict.fromkeys(saved.generators, True)
        else:
            saved.starts, saved.samplers = {}, parts.states()
        return saved.to_state()

    def load(self, loader: Loader, state: Mapping[str, Any]) -> None:
        position, parts = Position.from_state(state), Parts(loader)
        here = self._blank(loader, parts)
        if position.running:
            position.check_terms(here.terms)
        if position.rank == here.rank:
            _generators.restore(parts.generators(), position.generators)
            if not position.running:
                parts.set_epochs(position.epochs)
        self.loaded, self._epochs_at_load = position, parts.epochs()
        if state.get("_iterator_finished"):  # Accelerate adds it on an epoch's last batch.
            self.end_loaded_epoch()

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
            self._draw_pipe_seed(loader, position)
        else:
            if is_foreign and not parts.divide_among_ranks():
                _warn_of_foreign_state(saved.rank, position.rank)
            position = dataclasses.replace(saved, rank=position.rank, generators={}, shared={})
            parts.set_epochs(saved.epochs)
        position.running = True

        # PyTorch starts the sampler and then draws the seed. Ranks must agree before they start it.
        layout, generators = self.layout(loader, parts), parts.generators()
        given = position.starts
        if layout.place is not None:
            self._draw_seed(loader, position, last, parts)
            given = self._agree(position, _generators.states_of(generators)) | given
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
                parts.load_states(saved.samplers)
                draws = OwnDraws(generators, given, saved)
                order = Order(layout, draws)
                order.replay(saved.place, checks=not is_foreign)
        if order is not None and layout.place is not None and layout.place[1] > 1:
            order.compare_ranks(self.ranks)
        if order is None and is_foreign:
            position.place = _readers.without_states(position.place, loader.num_workers > 0)

        pool = self._pool(loader, position, last, parts.is_stream)
        reader = self._reader(loader, dataclasses.replace(position), draws, order, pool)
        # The workers' first requests repeat those that the earlier run had sent ahead.
        draws.replaying &= order is None
        self._latest = position, draws
        return Epoch(position, reader, pool)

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
        for path, epoch in parts.epochs().items():
            at_load = (self._epochs_at_load or {}).get(path, epoch)
            if epoch in (at_load, saved.epochs.get(path, epoch)):
                continue
            if saved.steps != length_of(loader):
                raise StateError(
                    f"the state was saved inside epoch {saved.epochs[path]} of the "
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
        """PyTorch draws none for workers that persist, and a user's sampler would notice one."""
        if position.seed is not None:
            return
        before = last and last.position
        if self.loaded is not None:
            before = self.loaded if self.loaded.rank == position.rank else None
        keeps_seed = loader.persistent_workers and (parts.is_stream or loader._was_given_sampler)
        if keeps_seed and before and before.seed is not None:
            position.seed, position.repeats = before.seed, before.repeats + 1
            return
        position.seed = draw_seed(loader.generator)
        if position.pipe_seed is not None and loader.num_workers > 0:
            draw_seed(loader.generator)  # PyTorch draws a second seed for the pipe, and drops it.

    def _agree(self, position: Position, states: States) -> States:
        """Takes rank 0's seeds, and returns the states of its generators. Collective."""
        rank, world = self.ranks.place
        if world == 1:
            return states
        seeds = [position.seed, position.repeats, position.pipe_seed]
        views = self.ranks.gather([seeds, _generators.encode(states)] if rank == 0 else None)
        if views is None:
            return states
        (position.seed, position.repeats, position.pipe_seed), text = views[0]
        return _generators.decode(text)[0]

    def _pool(
        self, loader: Loader, position: Position, last: Epoch | None, is_stream: bool
    ) -> Pool | None:
        seed_datapipe(loader.dataset, position.pipe_seed)
        world, rank = (1, 0) if loader.shard else _get_distributed_settings()
        if loader.num_workers == 0:
            if isinstance(loader.dataset, data.IterDataPipe | data.MapDataPipe):
                data.graph_settings.apply_sharding(loader.dataset, world, rank)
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
        stream = streams.open(size, drop_last, start.place and start.place[1], loader.shard)
        return _readers.StreamHere(stream, start, fetcher, draws)


def _warn_of_foreign_state(saver: int | None, rank: int | None) -> None:
    warn(
        f"rank {rank} resumes an epoch from the state of rank {saver}. It passes over as many "
        "batches, with that rank's seeds, and cannot check that those are the batches that it had. "
        "Give each rank its own state, or use shard=True or a DistributedSampler."
    )
