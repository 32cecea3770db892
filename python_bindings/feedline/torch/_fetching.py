"""Makes batches of a dataset, in the trainer or in a worker."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.utils import data

from feedline._errors import StateError, UnevenError
from feedline._iterables import IterableWrapper
from feedline._pipe import Pipe
from feedline._readers import keeps_state
from feedline.torch._generators import globals_kept, seed_globals
from feedline.torch._position import Unsaved
from feedline.torch._shares import Alone, Ranks, in_terms_of_shard, on_this_thread, steps_of

#: These draw no random numbers.
_PLAIN_COLLATION = (data.default_collate, data.default_convert)


class Made(NamedTuple):
    """A batch, or the exception that took its place."""

    batch: Any = None
    error: BaseException | None = None
    samples: int = 0
    read_seconds: float = 0.0
    collate_seconds: float = 0.0


class Fetcher:
    def __init__(self, loader: data.DataLoader[Any]) -> None:
        self.dataset: Any = loader.dataset
        self.collate_fn: Callable[[Any], Any] = loader.collate_fn
        self.is_batched = loader._auto_collation
        self.batch_size = loader.batch_size or 1
        self.drop_last = loader.drop_last

    def fetch(self, indices: Any, key: int, keys: list[int] | None) -> Made:
        """A map-style dataset's batch. It seeds the global generators."""
        start = time.perf_counter()
        try:
            if keys is not None and not _reads_batches(self.dataset):
                samples = [self._seeded(*pair) for pair in zip(indices, keys, strict=True)]
                seed_globals(key)
            else:
                seed_globals(key)
                samples = self._read(indices)
        except Exception as error:
            return Made(error=error)
        count = len(indices) if self.is_batched and hasattr(indices, "__len__") else 1
        return self._collate(samples, count, start)

    def collate(self, samples: list[Any], key: int, start: float) -> Made:
        """An iterable dataset's batch. A resume does not collate, so this draws on its own."""
        given = samples if self.is_batched else samples[0]
        if self.collate_fn in _PLAIN_COLLATION:
            return self._collate(given, len(samples), start)
        with globals_kept():
            seed_globals(key)
            return self._collate(given, len(samples), start)

    def _seeded(self, index: Any, key: int) -> Any:
        seed_globals(key)
        return self.dataset[index]

    def _read(self, indices: Any) -> Any:
        if not self.is_batched:
            return self.dataset[indices]
        if read_all := getattr(self.dataset, "__getitems__", None):
            return read_all(indices)
        return [self.dataset[index] for index in indices]

    def _collate(self, samples: Any, count: int, start: float) -> Made:
        read = time.perf_counter()
        try:
            batch = self.collate_fn(samples)
        except Exception as error:
            return Made(error=error)
        return Made(batch, None, count, read - start, time.perf_counter() - read)


def _reads_batches(dataset: Any) -> bool:
    """Whether PyTorch's loader would do more than call `__getitem__` for each index."""
    if type(dataset) is data.Subset:
        return _reads_batches(dataset.dataset)
    return bool(getattr(dataset, "__getitems__", None))


def _can_save(dataset: Any) -> bool:
    """PyTorch's loader never calls `state_dict`, so that may need arguments, or be a stub."""
    if not keeps_state(dataset):
        return False
    try:
        dataset.state_dict()
    except Exception as error:
        return isinstance(error, AttributeError)  # It may set itself up in __iter__.
    return True


class _Begun:
    """A dataset that is resumed by reading it again. As under PyTorch, its pass begins at once."""

    def __init__(self, dataset: Any) -> None:
        self.__name__ = type(dataset).__name__
        self._dataset = dataset
        self._begun = [iter(dataset)]

    def __iter__(self) -> Iterator[Any]:
        items = self._begun.pop() if self._begun else iter(self._dataset)
        return items if _can_save(items) else itertools.chain(items)


class Streams:
    """Starts the passes over one iterable."""

    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable
        self._resumed: Pipe | None = None

    def open(self, size: int, drop_last: bool, state: Any, ranks: Ranks | None = None) -> Stream:
        """With `ranks`, the pass gives this rank's share."""
        # A Hugging Face stream begins every pass at a state that it has loaded. The source that
        # loaded it knows how to undo that.
        is_stateful = _can_save(self._iterable)
        source = self._resumed or IterableWrapper(
            self._iterable if is_stateful else _Begun(self._iterable)
        )
        self._resumed = source if state and is_stateful else None
        return Stream(source, size, drop_last, state, ranks)


class Stream:
    """One pass, in lists of samples. The engine keeps its position, and checks a resume."""

    def __init__(
        self, source: Pipe, size: int, drop_last: bool, state: Any, ranks: Ranks | None
    ) -> None:
        #: Single samples cannot be balanced, so these ranks check at the end that none is left.
        self._strict = ranks if size == 1 and not drop_last else None
        if ranks:
            pipe = source.sharding_filter().batch(size, drop_last or size == 1)
            self._loader = on_this_thread(pipe)
        else:
            self._loader = on_this_thread(source.batch(size, drop_last), Alone())
        self._explaining = in_terms_of_shard if ranks else contextlib.nullcontext
        if state:
            with self._explaining():
                self._loader.load_state_dict(state)
        self._steps: Iterator[list[Any]] = steps_of(self._loader)

    def next(self) -> list[Any] | None:
        with self._explaining():
            samples = next(self._steps, None)
            if samples is None and self._strict and any(self._strict.gather(self.dropped) or ()):
                raise UnevenError("the ranks do not divide the stream's last single samples")
        return samples

    def skip(self, batches: int) -> None:
        for _ in range(batches):
            if self.next() is None:
                raise StateError("the dataset ends before the place that it had reached earlier")

    def state(self) -> Any:
        """A dataset whose own state cannot be saved still runs, until a state is asked for."""
        try:
            return self._loader.state_dict()
        except StateError as error:
            return Unsaved(str(error))

    @property
    def rank(self) -> int:
        return self._loader.rank

    @property
    def dropped(self) -> int:
        return self._loader.stats().dropped
