"""Pipes and their operators."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from feedline import _arguments as check
from feedline import _collate_rules, _native
from feedline._calls import recorded, shown
from feedline._errors import warn
from feedline._readers import Operator
from feedline._recipe import Inputs, RankLocal, Recipe, previous

if TYPE_CHECKING:
    from feedline._replay import ReplayBuffer

Column = str | int | Sequence[str | int] | None
Function = Callable[..., Any]
Weights = Mapping[Any, float] | Sequence[float]


class Pipe(Recipe):
    """A lazy, immutable description of a sequence of samples.

    A source makes one, and each operator returns a new one. `len(pipe)`, `pipe[i]` and
    `for x in pipe` describe the run with one rank, seed 0 and epoch 0; a `DataLoader` runs any
    other.
    """

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            cls.__init__ = recorded(cls.__init__)  # type: ignore[method-assign]

    def __iter__(self) -> Iterator[Any]:
        _collate_rules.refresh()
        samples = _native.iterate(self._native, self)
        take = _native.inner_next(self._native)
        return samples if take is None else map(cast("Function", take), itertools.repeat(samples))

    def __len__(self) -> int:
        return int(self._native.size())

    @overload
    def __getitem__(self, index: slice) -> Pipe: ...

    @overload
    def __getitem__(self, index: int) -> Any: ...

    def __getitem__(self, index: int | slice) -> Any:
        """One sample of an indexed pipe, or for a slice a pipe of the samples at those positions.

        A stream's only slice is `pipe[:n]`.
        """
        if isinstance(index, slice):
            return self._slice(index)
        _collate_rules.refresh()
        return self._native.at(check.integer("index", index))

    def __bool__(self) -> bool:
        return True

    def __add__(self, other: Pipe) -> Pipe:
        return self.concat(other)

    def __repr__(self) -> str:
        calls = []
        stage: Recipe | None = self
        while stage is not None:
            calls.append(stage._call)
            stage = previous(stage)
        return "".join(reversed(calls)) or "Pipe(...)"

    def map(self, fn: Function, input_col: Column = None, output_col: Column = None) -> Pipe:
        """Applies `fn` to each sample, or to the column or columns `input_col`.

        The result goes to `output_col`, where -1 appends to a list or tuple. Without one, it takes
        the first input's place and the other inputs are removed. With several columns in
        `output_col`, `fn` returns a tuple with an item for each.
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

    def sample(
        self,
        count: int | None = None,
        *,
        weights: Iterable[float] | Literal["balanced"] | None = None,
        label_col: str | int = "label",
        replacement: bool = True,
    ) -> Pipe:
        """Draws from an indexed pipe by weight, afresh in each epoch and in random order. Indexed.

        Args:
            count: How many draws an epoch has over all ranks. By default, the pipe's length.
            weights: A number for each `pipe[i]`, in a list, an array or a tensor. `"balanced"`
                makes all classes equally likely. By default, all samples are.
            label_col: For `"balanced"`: where a sample has its label, as in `episodes`.
            replacement: Whether a sample can be drawn more than once in an epoch.
        """
        draws = check.optional_integer("count", count)
        named = weights is None or isinstance(weights, str)
        labels = self._labels(None, label_col) if named and weights == "balanced" else None
        given = weights if named else check.weights(weights)
        return Pipe("sample", self, draws, given, label_col, bool(replacement), labels)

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
        return Pipe("concat", self, Inputs(checked_pipes(others)))

    def zip(self, *others: Pipe) -> Pipe:
        """Tuples of one sample from each pipe, until the shortest ends."""
        return Pipe("zip", self, Inputs(checked_pipes(others)))

    def mux(self, *others: Pipe) -> Pipe:
        """One sample from each pipe in turn, for as many whole rounds as the shortest allows."""
        return Pipe("mux", self, Inputs(checked_pipes(others)))

    def mux_longest(self, *others: Pipe) -> Pipe:
        """One sample from each pipe in turn, until all have ended."""
        return Pipe("mux_longest", self, Inputs(checked_pipes(others)))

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

    def batch(self, batch_size: int, drop_last: bool = False) -> Pipe:
        """Lists of `batch_size` samples. After the shard point, that is each rank's batch size."""
        return Pipe("batch", self, check.integer("batch_size", batch_size), bool(drop_last))

    def batch_by(self, key_fn: Function, batch_size: int, drop_last: bool = False) -> Pipe:
        """Lists of `batch_size` samples for which `key_fn` returns equal keys.

        A batch is yielded as soon as it is full. At the end, each lane yields what is left of each
        key as a smaller batch, unless `drop_last` leaves those out.
        """
        key = RankLocal(check.function("key_fn", key_fn))
        return Pipe("batch_by", self, key, check.integer("batch_size", batch_size), bool(drop_last))

    def collate(
        self,
        collate_fn: Function | None = None,
        *,
        pad_value: float | Mapping[Any, float] | None = None,
    ) -> Pipe:
        """Stacks each batch as PyTorch's default does, or passes it to `collate_fn`.

        Mixed dtypes are promoted, rules in torch's `default_collate_fn_map` are followed, and a
        field that holds a None is a list. With `pad_value`, tensors of unequal shape are padded at
        the end of each dimension. A dict, such as `{"input_ids": 0, "labels": -100}`, pads each
        field that it names with its own value, and makes tensors of the lists of numbers there.
        """
        function = check.optional_function("collate_fn", collate_fn)
        if isinstance(pad_value, Mapping):
            return self._collating("collate", function, check.paddings("pad_value", pad_value))
        return self._collating("collate", function, check.pad_value(pad_value))

    def unbatch(self, unbatch_level: int = 1) -> Pipe:
        """Yields the samples in lists that are nested `unbatch_level` deep. -1 is any depth."""
        return Pipe("unbatch", self, check.integer("unbatch_level", unbatch_level))

    def groupby(
        self,
        group_key_fn: Function,
        *,
        keep_key: bool = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> Pipe:
        """Lists of samples with equal keys, or `(key, list)` with `keep_key`.

        A group leaves when it has `group_size` samples, or when `buffer_size` samples are waiting
        and it is the largest. If it is then below `guaranteed_group_size`, that is a `DataError`,
        or with `drop_remaining` it is dropped.
        """
        return Pipe(
            "groupby",
            self,
            RankLocal(check.function("group_key_fn", group_key_fn)),
            bool(keep_key),
            check.integer("buffer_size", buffer_size),
            check.optional_integer("group_size", group_size),
            check.optional_integer("guaranteed_group_size", guaranteed_group_size),
            bool(drop_remaining),
        )

    def bucketbatch(
        self,
        batch_size: int,
        drop_last: bool = False,
        batch_num: int = 100,
        bucket_num: int = 1,
        sort_key: Callable[[list[Any]], Sequence[Any]] | None = None,
        use_in_batch_shuffle: bool = True,
    ) -> Pipe:
        """Batches of similar samples, such as texts of about the same length.

        Samples are gathered into buckets. Each bucket is sorted and cut into batches, which then
        come in random order.

        Args:
            batch_size: How many samples a batch has.
            drop_last: Leaves out a last batch that is not full.
            batch_num: How many batches a bucket holds.
            bucket_num: How many buckets' samples are shuffled together before they are sorted.
            sort_key: Takes a bucket as a list, and returns it sorted. Without it, the samples are
                only shuffled.
            use_in_batch_shuffle: Whether sorted batches are shuffled within each bucket. With
                False, they are shuffled across the `bucket_num` buckets.
        """
        return Pipe(
            "bucketbatch",
            self,
            check.integer("batch_size", batch_size),
            bool(drop_last),
            check.integer("batch_num", batch_num),
            check.integer("bucket_num", bucket_num),
            _rank_local("sort_key", sort_key),
            bool(use_in_batch_shuffle),
        )

    def max_token_bucketize(
        self,
        max_token_count: float,
        len_fn: Callable[[Any], float] | None = None,
        min_len: float = 0,
        max_len: float | None = None,
        buffer_size: int = 1000,
        include_padding: bool = False,
    ) -> Pipe:
        """Batches of up to `max_token_count` tokens, from each `buffer_size` samples by length.

        Samples shorter than `min_len` or longer than `max_len`, by default `max_token_count`, are
        dropped and counted. Lengths need not be whole numbers, so they may be seconds of sound.
        """
        return Pipe(
            "max_token_bucketize",
            self,
            check.amount("max_token_count", max_token_count),
            _rank_local("len_fn", len_fn),
            check.amount("min_len", min_len),
            None if max_len is None else check.amount("max_len", max_len),
            check.integer("buffer_size", buffer_size),
            bool(include_padding),
        )

    def pack(
        self,
        seq_len: int,
        *,
        input_col: str | int | None = None,
        mode: Literal["concat", "best_fit"] = "concat",
        eos: int | None = None,
        pad_value: int = 0,
        buffer_size: int = 256,
        columns: Mapping[Any, float] | None = None,
        overlong: Literal["split", "truncate", "drop"] = "split",
    ) -> Pipe:
        """Packs documents into rows of `seq_len` tokens.

        Each row is `{"tokens", "positions", "segments"}`, all int64. A segment is one document's
        part in a row. Segments count from 1 and are 0 on padding, and positions restart in each.

        Args:
            input_col: Where a sample has its tokens: a list of ints, an integer tensor, or bytes.
            mode: `"concat"` fills every row, and cuts a document wherever a row ends. `"best_fit"`
                cuts only documents that are longer than a row, and pads.
            eos: Appended to each document.
            buffer_size: `"best_fit"` arranges this many rows' worth of tokens at once.
            columns: Columns with a number for each token, to pack beside the tokens, each with its
                padding: `{"labels": -100}`. An int makes the column int64, and a float makes it
                float32. At `eos` a column has its padding, but `"labels"` and loss masks treat
                it like the token before it, so that a model learns to stop.
            overlong: What happens to a document that, with its `eos`, is longer than a row.
                `"split"` loses no token. `"truncate"` keeps the first `seq_len`, and `"drop"` none.
                `stats().dropped` counts the documents that lose any.
        """
        policies = ("split", "truncate", "drop")
        return Pipe(
            "pack",
            self,
            check.integer("seq_len", seq_len),
            input_col,
            check.choice("mode", mode, ("concat", "best_fit")) == "best_fit",
            check.optional_integer("eos", eos),
            check.integer("pad_value", pad_value),
            check.integer("buffer_size", buffer_size),
            check.paddings("columns", {} if columns is None else columns),
            policies.index(check.choice("overlong", overlong, policies)),
        )

    def episodes(
        self,
        ways: int,
        shots: int,
        queries: int,
        count: int,
        *,
        labels: Iterable[Any] | None = None,
        label_col: str | int = "label",
        small_classes: Literal["raise", "drop"] = "raise",
        pad_value: float | None = None,
    ) -> Pipe:
        """`count` few-shot tasks from an indexed pipe, as `{"support", "query"}`. Indexed.

        A task has `ways` classes, and `shots` + `queries` different samples of each. Both sets are
        collated class by class, with labels from 0 to `ways` - 1. Task i depends on the seed, the
        epoch and i alone.

        Args:
            labels: The label of each `pipe[i]`. By default they come from the source, or, if that
                does not know them or a map may have changed them, from reading every sample once.
            label_col: Where a sample has its label. An `(x, y)` pair needs none named.
            small_classes: `"drop"` leaves out classes with too few samples for a task.
            pad_value: As in `collate`.
        """
        return self._collating(
            "episodes",
            check.integer("ways", ways),
            check.integer("shots", shots),
            check.integer("queries", queries),
            check.integer("count", count),
            self._labels(labels, label_col),
            label_col,
            check.choice("small_classes", small_classes, ("raise", "drop")) == "drop",
            check.pad_value(pad_value),
        )

    @overload
    def split_classes(
        self,
        weights: Weights,
        seed: int,
        *,
        labels: Iterable[Any] | None = None,
        label_col: str | int = "label",
    ) -> list[Pipe]: ...

    @overload
    def split_classes(
        self,
        weights: Weights,
        seed: int,
        *,
        labels: Iterable[Any] | None = None,
        label_col: str | int = "label",
        target: Hashable,
    ) -> Pipe: ...

    def split_classes(
        self,
        weights: Weights,
        seed: int,
        *,
        labels: Iterable[Any] | None = None,
        label_col: str | int = "label",
        target: Hashable = None,
    ) -> Pipe | list[Pipe]:
        """Parts of an indexed pipe that share no class, or only the part named `target`.

        `weights` apportion the classes, and `seed` alone chooses them. `labels` and `label_col`
        are as in `episodes`, and the parts remember them.
        """
        arguments = check.seed_bits(seed), self._labels(labels, label_col), label_col
        return self._split("split_classes", weights, target, *arguments)

    def select_classes(
        self,
        classes: Iterable[Any],
        *,
        labels: Iterable[Any] | None = None,
        label_col: str | int = "label",
    ) -> Pipe:
        """The samples of an indexed pipe whose label is among `classes`. Unlike `filter`, indexed.

        `labels` and `label_col` are as in `episodes`, and the result remembers them.
        """
        wanted = _listed("classes", classes)
        return Pipe("select_classes", self, wanted, self._labels(labels, label_col), label_col)

    def replay(self, buffer: ReplayBuffer, ratio: float) -> Pipe:
        """Every sample once, with samples from `buffer` evenly spaced between them.

        `ratio` is the old samples' share of the result. Each epoch draws from the buffer as it
        stood at its start, and an empty one adds nothing. An indexed pipe stays indexed.
        """
        if not isinstance(getattr(buffer, "_native", None), _native.ReplayBuffer):
            raise TypeError(f"buffer must be a ReplayBuffer, got {type(buffer).__name__}")
        return Pipe("replay", self, buffer, check.real("ratio", ratio))

    def _labels(self, labels: Iterable[Any] | None, label_col: str | int) -> object:
        """Labels are an argument of the recipe, so that workers need not find them again."""
        if labels is not None:
            return _listed("labels", labels)
        return _native.labels_of(self._native, label_col) if self._native.indexed() else None

    def _slice(self, index: slice) -> Pipe:
        if index.start in (None, 0) and index.stop is None and index.step in (None, 1):
            return self
        part = Pipe("slice", self, index)
        bounds = ["" if x is None else shown(x) for x in (index.start, index.stop, index.step)]
        part._call = f"[{':'.join(bounds).removesuffix(':')}]"
        if index.start and "shuffle" in _native.Plan(self._native).operators:
            warn(
                f"the slice {part._call} follows a shuffle(), so it holds other samples in each "
                "epoch. To keep training and validation data apart, slice before shuffle(), or "
                "use random_split()."
            )
        return part

    def _collating(self, op: str, *args: Any) -> Pipe:
        """This pipe followed by an operator that collates, as workers must by the same rules."""
        pipe = Pipe(op, self, *args)
        vars(pipe)["_added_rules"] = _collate_rules.AddedRules()
        return pipe

    def _branches(self, op: str, *args: Any) -> list[Pipe]:
        """This pipe followed by an operator that returns several pipes."""
        recipe = Recipe(op, self, *args)
        return [Pipe("branch", recipe, index) for index in range(len(recipe._native))]

    def _split(self, op: str, weights: Weights, target: Hashable, *args: Any) -> Pipe | list[Pipe]:
        """A part for each weight, or only the one named `target`."""
        named = dict(weights) if isinstance(weights, Mapping) else dict(enumerate(weights))
        if target is not None and target not in named:
            raise ValueError(f"target {target!r} is none of the weights' names, {list(named)}")
        parts = self._branches(op, [check.real("a weight", w) for w in named.values()], *args)
        return parts if target is None else parts[list(named).index(target)]


for _name, _operator in list(vars(Pipe).items()):
    if not _name.startswith("_"):
        setattr(Pipe, _name, recorded(_operator))


@recorded
def mix(
    pipes: Sequence[Pipe] | Mapping[str, Pipe],
    weights: Sequence[float] | Mapping[str, float],
    stop: Literal["all", "first"] = "all",
    *,
    schedule: Mapping[int, Sequence[float] | Mapping[str, float]] | None = None,
) -> Pipe:
    """Draws each sample from one of `pipes` in proportion to `weights`: two lists, or two dicts.

    `stop="all"` drains each pipe once, and `"first"` stops when a pipe that is drawn is empty.
    `schedule={1_000_000: weights}` gives other weights from that many draws on. Draws are counted
    over all lanes, from the start of the epoch.
    """
    first = check.choice("stop", stop, ("all", "first")) == "first"
    if not isinstance(schedule, Mapping | None):
        raise TypeError(
            f"schedule must be a dict of draws to weights, got {type(schedule).__name__}"
        )

    def in_order(given: Sequence[float] | Mapping[str, float]) -> list[float]:
        if isinstance(pipes, Mapping) and isinstance(given, Mapping):
            if pipes.keys() != given.keys():
                raise ValueError(
                    f"the pipes are named {list(pipes)}, but the weights {list(given)}"
                )
            given = [given[name] for name in pipes]
        elif isinstance(pipes, Mapping) or isinstance(given, Mapping):
            raise TypeError("pipes and weights must both be lists, or both be dicts")
        return [check.real("a weight", weight) for weight in given]

    later = [
        (check.count("a key of schedule", n), in_order(w)) for n, w in (schedule or {}).items()
    ]
    names = [str(name) for name in pipes] if isinstance(pipes, Mapping) else []
    inputs = checked_pipes(pipes.values() if isinstance(pipes, Mapping) else pipes)
    return Pipe("mix", Inputs(inputs), in_order(weights), first, names, later)


def checked_pipes(pipes: Iterable[Pipe]) -> list[Pipe]:
    inputs = list(pipes)
    for pipe in inputs:
        if not isinstance(pipe, Pipe):
            raise TypeError(
                f"expected a Pipe, got {type(pipe).__name__}; see SequenceWrapper and "
                "IterableWrapper"
            )
    return inputs


def _rank_local(name: str, function: Function | None) -> RankLocal | None:
    return None if function is None else RankLocal(check.function(name, function))


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list or an array, got {type(values).__name__}")
    return list(values.tolist() if hasattr(values, "tolist") else values)
