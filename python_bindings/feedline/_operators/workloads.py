"""The operators for language models, few-shot learning and replay."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from feedline import _arguments as check
from feedline import _native
from feedline._operators.base import Operators, Weights

if TYPE_CHECKING:
    from feedline._pipe import Pipe
    from feedline._replay import ReplayBuffer


class WorkloadOperators(Operators):
    def pack(
        self,
        seq_len: int,
        *,
        input_col: str | int | None = None,
        mode: Literal["concat", "best_fit"] = "concat",
        eos: int | None = None,
        pad_value: int = 0,
        buffer_size: int = 256,
    ) -> Pipe:
        """Packs documents into rows of `seq_len` tokens, and loses none.

        Each row is `{"tokens", "positions", "segments"}`, all int64. A segment is one document's
        part in a row. Segments count from 1 and are 0 on padding, and positions restart in each.

        Args:
            input_col: Where a sample has its tokens: a list of ints, an integer tensor, or bytes.
            mode: `"concat"` fills every row, and cuts a document wherever a row ends. `"best_fit"`
                cuts only documents that are longer than a row, and pads.
            eos: Appended to each document.
            buffer_size: `"best_fit"` arranges this many rows' worth of tokens at once.
        """
        return self._then(
            "pack",
            check.integer("seq_len", seq_len),
            input_col,
            check.choice("mode", mode, ("concat", "best_fit")) == "best_fit",
            check.optional_integer("eos", eos),
            check.integer("pad_value", pad_value),
            check.integer("buffer_size", buffer_size),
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
        return self._then_collating(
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
        return self._then("select_classes", wanted, self._labels(labels, label_col), label_col)

    def replay(self, buffer: ReplayBuffer, ratio: float) -> Pipe:
        """Every sample once, with samples from `buffer` evenly spaced between them.

        `ratio` is the old samples' share of the result. Each epoch draws from the buffer as it
        stood at its start, and an empty one adds nothing. An indexed pipe stays indexed.
        """
        from feedline._replay import ReplayBuffer

        if not isinstance(buffer, ReplayBuffer):
            raise TypeError(f"buffer must be a ReplayBuffer, got {type(buffer).__name__}")
        return self._then("replay", buffer, check.real("ratio", ratio))

    def _labels(self, labels: Iterable[Any] | None, label_col: str | int) -> object:
        """Labels are an argument of the recipe, so that workers need not find them again."""
        if labels is not None:
            return _listed("labels", labels)
        return _native.labels_of(self._native, label_col) if self._native.indexed() else None


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list or an array, got {type(values).__name__}")
    return list(values.tolist() if hasattr(values, "tolist") else values)
