"""What the groups of operators have in common."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from feedline import _arguments as check
from feedline._collate_rules import AddedRules
from feedline._recipe import Recipe

if TYPE_CHECKING:
    from feedline._pipe import Pipe

Column = str | int | Sequence[str | int] | None
Function = Callable[..., Any]
Weights = Mapping[Any, float] | Sequence[float]


class Operators(Recipe):
    """Some of `Pipe`'s methods."""

    def _then(self, op: str, *args: Any) -> Pipe:
        """This pipe followed by the native operator `op`."""
        return _pipe(op, self, *args)

    def _then_collating(self, op: str, *args: Any) -> Pipe:
        """The same for an operator that collates, which workers must do by the same rules."""
        pipe = self._then(op, *args)
        vars(pipe)["_added_rules"] = AddedRules()
        return pipe

    def _branches(self, op: str, *args: Any) -> list[Pipe]:
        """Like `_then`, for an operator that returns several pipes."""
        recipe = Recipe(op, self, *args)
        return [_pipe("branch", recipe, index) for index in range(len(recipe._native))]

    def _split(self, op: str, weights: Weights, target: Hashable, *args: Any) -> Pipe | list[Pipe]:
        """A part for each weight, or only the one named `target`."""
        named = dict(weights) if isinstance(weights, Mapping) else dict(enumerate(weights))
        if target is not None and target not in named:
            raise ValueError(f"target {target!r} is none of the weights' names, {list(named)}")
        parts = self._branches(op, [check.real("a weight", w) for w in named.values()], *args)
        return parts if target is None else parts[list(named).index(target)]


def _pipe(op: str, *args: Any) -> Pipe:
    from feedline._pipe import Pipe

    return Pipe(op, *args)
