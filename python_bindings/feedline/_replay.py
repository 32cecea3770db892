"""The buffer of earlier tasks' samples, for continual learning."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, cast

from feedline import _arguments as check
from feedline._pipe import Pipe, checked_pipes
from feedline._recipe import Recipe, Retired
from feedline._sources import Range


class ReplayBuffer(Recipe):
    """Samples of earlier tasks for `Pipe.replay`.

    It keeps references into their pipes, so a sample is read and augmented anew whenever it is
    drawn. What it keeps depends on its arguments and updates alone, so ranks that make the same
    calls agree without communicating.

    Args:
        capacity: The most samples that it keeps.
        policy: "reservoir" makes every sample so far equally likely to be kept. "class_balanced"
            gives each class an equal share.
    """

    def __init__(
        self,
        capacity: int,
        policy: Literal["reservoir", "class_balanced"] = "reservoir",
        *,
        seed: int = 0,
    ) -> None:
        self.capacity = check.count("capacity", capacity)
        spelled = policy.replace("-", "_") if isinstance(policy, str) else policy
        self.policy = check.choice("policy", spelled, ("reservoir", "class_balanced"))
        balanced = self.policy == "class_balanced"
        super().__init__("replay_buffer", self.capacity, balanced, check.seed_bits(seed))
        self._pipes: dict[int, Pipe] = {}
        self._retired = Retired()

    def __len__(self) -> int:
        return int(self._native.size())

    def __repr__(self) -> str:
        return f"<ReplayBuffer with {len(self)} of {self.capacity} samples, {self.policy}>"

    def update(
        self, pipe: Pipe, *, labels: Iterable[Any] | None = None, label_col: str | int = "label"
    ) -> None:
        """Offers every sample of a finite, indexed pipe. Loaders follow at their next epoch.

        "class_balanced" takes each sample's class from `labels`, or else from `label_col`.
        """
        checked_pipes([pipe])
        found = pipe._labels(labels, label_col) if self.policy == "class_balanced" else None
        self._native.update(pipe._native, found, label_col)
        self._keep({**self._pipes, len(self.counts()) - 1: pipe})

    def counts(self) -> list[int]:
        """For each update so far, how many of its samples are kept."""
        return list(self._native.counts())

    def state_dict(self) -> dict[str, Any]:
        """The references as plain JSON data, equal on all ranks."""
        return cast("dict[str, Any]", self._native.state_dict())

    def load_state_dict(self, state: Mapping[str, Any], pipes: Sequence[Pipe] = ()) -> None:
        """A state holds no pipes, so `pipes` names those of its updates, in order.

        Without them, the buffer's own are used, as when going back to an earlier state.
        """
        if isinstance(pipes, Pipe):
            raise TypeError("pipes must be a list of pipes, one for each update")
        given = checked_pipes(pipes)
        self._native.load_state_dict(state, [pipe._native for pipe in given])
        self._keep(dict(enumerate(given)) or self._pipes)

    def _keep(self, pipes: dict[int, Pipe]) -> None:
        # A running epoch draws from the buffer as it was.
        self._retired.add(self._pipes.values())
        counts = dict(enumerate(self.counts()))
        self._pipes = {task: pipe for task, pipe in pipes.items() if counts.get(task)}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        saved = vars(self).pop("_state")
        # A pipe of which nothing is kept is never looked at.
        pipes = [self._pipes.get(task, Range(0)) for task in range(len(saved["pipes"]))]
        self.load_state_dict(saved, pipes if self._pipes else ())
