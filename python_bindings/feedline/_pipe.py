"""Pipes and their operators."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, cast, overload

from feedline import _arguments as check
from feedline import _collate_rules, _native
from feedline._operators.base import Column, Function, Weights
from feedline._operators.batching import BatchingOperators
from feedline._operators.workloads import WorkloadOperators
from feedline._readers import Operator
from feedline._recipe import Inputs, RankLocal


class Pipe(BatchingOperators, WorkloadOperators):
    """A lazy, immutable description of a sequence of samples.

    A source makes one, and each operator returns a new one. `len(pipe)`, `pipe[i]` and
    `for x in pipe` describe the run with one rank, seed 0 and epoch 0; a `DataLoader` runs any
    other.
    """

    def __iter__(self) -> Iterator[Any]:
        _collate_rules.refresh()
        samples = _native.iterate(self._native, self)
        take = _native.inner_next(self._native)
        return samples if take is None else map(cast("Function", take), itertools.repeat(samples))

    def __len__(self) -> int:
        return int(self._native.size())

    def __getitem__(self, index: int) -> Any:
        _collate_rules.refresh()
        return self._native.at(check.integer("index", index))

    def __bool__(self) -> bool:
        return True

    def __add__(self, other: Pipe) -> Pipe:
        return self.concat(other)

    def __repr__(self) -> str:
        if type(self) is not Pipe:
            return f"{type(self).__name__}(...)"
        source = self._args[0]
        return f"{source!r}.{self._op}(...)" if isinstance(source, Pipe) else f"{self._op}(...)"

    def map(self, fn: Function, input_col: Column = None, output_col: Column = None) -> Pipe:
        """Applies `fn` to each sample, or to the column or columns `input_col`.

        The result goes to `output_col`, where -1 appends to a list or tuple. Without one, it takes
        the first input's place and the other inputs are removed.
        """
        return Pipe("map", self, check.function("fn", fn), input_col, output_col)

    def filter(self, filter_fn: Function, input_col: Column = None) -> Pipe:
        """Keeps the samples for which `filter_fn` returns True."""
        return Pipe("filter", self, check.function("filter_fn", filter_fn), input_col)

    def flatmap(self, fn: Function | None = None, input_col: Column = None) -> Pipe:
        """Yields the items of `fn(sample)`. A generator is streamed, also from workers."""
        return Pipe("flatmap", self, check.optional_function("fn", fn), input_col)

    def map_batches(self, fn: Function, batch_size: int, input_col: Column = None) -> Pipe:
        """Calls `fn` on lists of up to `batch_size` samples, and yields the items it returns.

        A dict of equally long columns, such as a tokenizer returns, gives a dict for each row.
        """
        size = check.integer("batch_size", batch_size)
        return Pipe("map_batches", self, check.function("fn", fn), size, input_col)

    def enumerate(self, starting_index: int = 0) -> Pipe:
        """Yields `(position, sample)`."""
        return Pipe("enumerate", self, check.integer("starting_index", starting_index))

    def shuffle(self, *, buffer_size: int = 10000) -> Pipe:
        """Gives a new order in each epoch.

        An indexed pipe is permuted as a whole. A stream is shuffled in blocks of `buffer_size`, and
        so are the files that it reads.
        """
        return Pipe("shuffle", self, check.integer("buffer_size", buffer_size))

    def sharding_filter(self, *, lanes: int | None = None) -> Pipe:
        """Marks where the samples are divided among ranks.

        A stream is cut into `lanes` virtual shards, by default as many as the first run has ranks.
        """
        return Pipe("sharding_filter", self, check.optional_integer("lanes", lanes))

    def header(self, limit: int | None = 10) -> Pipe:
        """The first `limit` samples: of each lane, if this is a stream after the shard point."""
        return self if limit is None else Pipe("header", self, check.integer("limit", limit))

    def cycle(self, count: int | None = None) -> Pipe:
        """Goes through the pipe `count` times, or forever, with new random choices in each pass."""
        return Pipe("cycle", self, check.optional_integer("count", count))

    def repeat(self, times: int) -> Pipe:
        """Yields each sample `times` times in a row."""
        return Pipe("repeat", self, check.integer("times", times))

    @overload
    def random_split(
        self,
        weights: Weights,
        seed: int,
        total_length: int | None = None,
    ) -> list[Pipe]: ...

    @overload
    def random_split(
        self,
        weights: Weights,
        seed: int,
        total_length: int | None = None,
        *,
        target: Hashable,
    ) -> Pipe: ...

    def random_split(
        self,
        weights: Weights,
        seed: int,
        total_length: int | None = None,
        target: Hashable = None,
    ) -> Pipe | list[Pipe]:
        """Disjoint parts in proportion to `weights`, or only the part named `target`.

        The parts depend on `seed` alone, never on the loader's seed or the epoch. Their sizes are
        exact where the length is known or given as `total_length`.
        """
        total = check.optional_integer("total_length", total_length)
        return self._split("random_split", weights, target, check.seed_bits(seed), total)

    def concat(self, *others: Pipe) -> Pipe:
        """This pipe's samples, then each other's."""
        return Pipe("concat", self, _inputs(others))

    def zip(self, *others: Pipe) -> Pipe:
        """Tuples of one sample from each pipe, until the shortest ends."""
        return Pipe("zip", self, _inputs(others))

    def mux(self, *others: Pipe) -> Pipe:
        """One sample from each pipe in turn, for as many whole rounds as the shortest allows."""
        return Pipe("mux", self, _inputs(others))

    def mux_longest(self, *others: Pipe) -> Pipe:
        """One sample from each pipe in turn, until all have ended."""
        return Pipe("mux_longest", self, _inputs(others))

    def fork(self, num_instances: int, buffer_size: int | None = None) -> list[Pipe]:
        """That many references to this pipe. They share no buffer, so its size does not matter."""
        return [self] * len(self._native.fork(check.integer("num_instances", num_instances)))

    def demux(
        self,
        num_instances: int,
        classifier_fn: Callable[[Any], int | None],
        drop_none: bool = False,
        buffer_size: int | None = None,
    ) -> list[Pipe]:
        """One filter for each class. They share no buffer, so its size does not matter."""
        count = check.integer("num_instances", num_instances)
        classifier = check.function("classifier_fn", classifier_fn)
        return self._branches("demux", count, classifier, bool(drop_none))

    def compose(self, generator_fn: Callable[[Iterator[Any]], Iterable[Any]]) -> Pipe:
        """Yields what `generator_fn(samples)` yields, for each lane, in the rank's own process.

        It resumes by replaying its epoch, unless `generator_fn`, or the iterator that it returns,
        has `state_dict` and `load_state_dict`.
        """
        start = RankLocal(Operator(check.function("generator_fn", generator_fn)))
        return Pipe("compose", self, start, check.name_of(generator_fn))

    def in_memory_cache(self) -> Pipe:
        """Keeps the samples for later epochs. A random stage before it is an error."""
        return Pipe("in_memory_cache", self)

    def set_length(self, length: int) -> Pipe:
        """States a stream's length over all ranks. A wrong one ends in a `DataError`."""
        return Pipe("set_length", self, check.integer("length", length))

    def prefetch(self, buffer_size: int = 10) -> Pipe:
        """Sets the loader's `prefetch`."""
        return Pipe("prefetch", self, check.integer("buffer_size", buffer_size))

    def pin_memory(self) -> Pipe:
        """Sets the loader's `pin_memory`."""
        return Pipe("pin_memory", self)

    def fullsync(self, timeout: float | None = None) -> Pipe:
        """Sets the loader's `uneven="drop"`, and how many seconds ranks wait for each other."""
        return Pipe("fullsync", self, check.optional_real("timeout", timeout))

    def sharding_round_robin_dispatch(self, sharding_group_filter: object = None) -> Pipe:
        """Does nothing: a source that cannot be replicated runs once in each rank anyway."""
        return self


def mix(
    pipes: Sequence[Pipe] | Mapping[str, Pipe],
    weights: Sequence[float] | Mapping[str, float],
    stop: Literal["all", "first"] = "all",
) -> Pipe:
    """Draws each sample from one of `pipes` in proportion to `weights`: two lists, or two dicts.

    `stop="all"` drains each pipe once, and `"first"` stops when a pipe that is drawn is empty.
    """
    first = check.choice("stop", stop, ("all", "first")) == "first"
    names: list[str] = []
    if isinstance(pipes, Mapping) and isinstance(weights, Mapping):
        if pipes.keys() != weights.keys():
            raise ValueError(f"the pipes are named {list(pipes)}, but the weights {list(weights)}")
        names = [str(name) for name in pipes]
        weights = [weights[name] for name in pipes]
        pipes = list(pipes.values())
    elif isinstance(pipes, Mapping) or isinstance(weights, Mapping):
        raise TypeError("pipes and weights must both be lists, or both be dicts")
    return Pipe("mix", _inputs(pipes), [check.real("a weight", w) for w in weights], first, names)


def _inputs(pipes: Iterable[Pipe]) -> Inputs:
    inputs = Inputs(pipes)
    for pipe in inputs:
        if not isinstance(pipe, Pipe):
            raise TypeError(f"expected a Pipe, got {type(pipe).__name__}; see IterableWrapper")
    return inputs
