"""The ways in which an epoch's batches come about. Each gives a batch and the place after it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from feedline._errors import warn, with_context
from feedline.torch._draws import OwnDraws
from feedline.torch._fetching import Fetcher, Made, Stream
from feedline.torch._generators import globals_kept, key_of
from feedline.torch._order import Order
from feedline.torch._pool import Pool
from feedline.torch._position import Position
from feedline.torch._worker import Sealed


class Step(NamedTuple):
    made: Made
    place: Any = None


class Reader(Protocol):
    @property
    def dropped(self) -> int:
        """How many samples `drop_last` has left out, once the epoch has ended."""

    def next(self) -> Step | None: ...


class IndexedHere:
    """A map-style dataset without workers."""

    def __init__(self, order: Order, start: Position, fetcher: Fetcher) -> None:
        self._order = order
        self._requests = order.requests(start)
        self._fetcher = fetcher

    @property
    def dropped(self) -> int:
        return self._order.dropped

    def next(self) -> Step | None:
        if (request := next(self._requests, None)) is None:
            return None
        with globals_kept():
            made = self._fetcher.fetch(request.indices, request.key, request.keys)
        return Step(made, request.place)


class IndexedInWorkers:
    def __init__(self, order: Order, start: Position, pool: Pool, workers: int | None) -> None:
        """That many `workers` take turns, as under PyTorch. With None, any takes the next batch."""
        self._order = order
        self._pool = pool
        pool.begin(self._messages(order.requests(start), start.steps, workers))

    @staticmethod
    def _messages(requests: Iterator[Any], first: int, workers: int | None) -> Iterator[Any]:
        for number, (indices, key, keys, place) in enumerate(requests, first):
            is_plain = type(indices) is list and set(map(type, indices)) <= {int}
            message = {"indices": indices if is_plain else Sealed(indices), "key": key}
            yield {**message, "keys": keys, "__worker__": workers and number % workers}, place

    @property
    def dropped(self) -> int:
        return self._order.dropped

    def next(self) -> Step | None:
        if (reply := self._pool.next()) is None:
            return None
        answer, place = reply
        return Step(_made_by(answer.worker, answer.made or ()), place)


def _made_by(worker: int, fields: tuple[Any, ...]) -> Made:
    made = Made(*fields)
    if made.error is not None:
        with_context(made.error, f"a batch in DataLoader worker process {worker}")
    return made


def _warn_of_lost_rest() -> None:
    warn(
        "the iterable dataset has raised an exception, which ends its iterator. The rest of its "
        "samples are missing from this epoch. To skip a bad sample, catch the error in __iter__."
    )


def _warn_of_other_items(worker: int) -> None:
    warn(
        f"DataLoader worker {worker} was started again, and its iterable dataset did not yield the "
        "same values. If their order differs, this epoch loses some samples and repeats others. "
        "Seed the dataset, for example from get_worker_info().seed."
    )


def _warn_of_copies() -> None:
    warn(
        "the iterable dataset does not divide itself by get_worker_info(), and yields other values "
        "in each DataLoader worker. Unless those are other samples, every sample comes once for "
        "each worker, in spite of shard=True. Divide it, or use at most one worker."
    )


class StreamHere:
    """An iterable dataset without workers, or the samples that all ranks divide among them.

    Its place is the number of batches, and the engine's state after those.
    """

    def __init__(self, stream: Stream, start: Position, fetcher: Fetcher, draws: OwnDraws) -> None:
        self._stream = stream
        self._fetcher = fetcher
        self._draws = draws
        self._seed = (start.seed, start.repeats)
        self._number: int
        self._number, state = start.place or (0, None)
        self._unskipped = 0 if state else self._number
        self._failed = False

    @property
    def dropped(self) -> int:
        return self._stream.dropped

    def next(self) -> Step | None:
        if self._failed:
            _warn_of_lost_rest()
            return None
        start = time.perf_counter()
        self._failed = True
        with self._draws:
            self._stream.skip(self._unskipped)
            samples = self._stream.next()
        self._failed, self._unskipped, self._draws.replaying = False, 0, False
        if samples is None:
            return None
        self._number += 1
        key = key_of(*self._seed, self._number, self._stream.rank)
        return Step(
            self._fetcher.collate(samples, key, start), (self._number, self._stream.state())
        )


class StreamsInWorkers:
    """Each worker runs its own copy of an iterable dataset, and they take turns.

    Its place is the worker whose turn it is, and for each worker its number of batches and the
    engine's state after those, or None once it has ended.
    """

    _runs = itertools.count()

    def __init__(self, start: Position, pool: Pool, workers: int, **batching: Any) -> None:
        """`batching` is the `size`, `drop_last`, and whether the samples stay `raw`."""
        self._pool = pool
        turn, places = start.place or (0, [(0, None)] * workers)
        self._places: list[Any] = list(places)
        self._has_lost = False
        #: Ranks divide raw samples, and each of those is to come once.
        self._drops_copies: bool = batching["raw"]
        self.dropped = 0
        epoch = {"run": next(self._runs), "repeats": start.repeats, "pipe_seed": start.pipe_seed}
        pool.begin(self._messages(self._places, turn, epoch | batching))

    @staticmethod
    def _messages(places: list[Any], turn: int, epoch: dict[str, Any]) -> Iterator[Any]:
        """Each says where its worker was last known to be, for one that has to start again."""
        numbers = [place[0] if place else 0 for place in places]
        for worker in itertools.islice(itertools.cycle(range(len(places))), turn, None):
            if not any(places):
                return
            if place := places[worker]:
                number, numbers[worker] = numbers[worker], numbers[worker] + 1
                yield {**epoch, "__worker__": worker, "number": number, "from": place}, number

    def next(self) -> Step | None:
        while any(self._places) and (answer := self._pool.next()):
            (worker, fields, state, retraced, knows_its_id), number = answer
            if retraced and (known := self._places[worker]) and known[1] not in (None, retraced):
                _warn_of_other_items(worker)
            if fields is None:
                self.dropped += state
                self._places[worker] = None
                continue
            if self._places[worker] is None:
                continue
            if self._has_lost:
                self._has_lost = False
                _warn_of_lost_rest()
            self._has_lost = state is None
            self._places[worker] = None if state is None else (number + 1, state)
            if self._drops_copies and worker > 0 and state and not knows_its_id:
                if self._places[worker] == self._places[0]:
                    continue
                self._drops_copies = False
                _warn_of_copies()
            return Step(_made_by(worker, fields), (worker + 1, list(self._places)))
        if self._has_lost:
            _warn_of_lost_rest()
        return None

    def samples(self) -> Iterator[Any]:
        while step := self.next():
            if step.made.error is not None:
                raise step.made.error
            yield from step.made.batch


def without_states(place: Any, has_workers: bool) -> Any:
    """The place of a stream by its counts alone, for a rank that has other samples there."""
    if place is None:
        return None
    if has_workers:
        return place[0], [own and (own[0], None) for own in place[1]]
    return place[0], None
