"""Where a loader stands, and its form as a saved state."""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Mapping
from typing import Any

from feedline._errors import StateError
from feedline.torch import _generators
from feedline.torch._generators import States

_VERSION = 1


@dataclasses.dataclass
class Position:
    #: What must be the same when an epoch is resumed, by its name in messages.
    terms: dict[str, Any]
    #: The rank whose position it is, or None if it is that of all ranks.
    rank: int | None
    #: PyTorch's base seed. None before the first epoch.
    seed: int | None = None
    #: How many epochs persistent workers have run with that seed before this one.
    repeats: int = 0
    #: What an `IterDataPipe` shuffles by.
    pipe_seed: int | None = None
    #: Whether an epoch has begun, and its iterator has not yet raised StopIteration.
    running: bool = False
    is_on_last_step: bool = False
    steps: int = 0
    #: How far the sampler or the streams have got. Their readers decide its form.
    place: Any = None
    #: The parts' epochs, the counters that have moved, `state_dict`s, and the generators that the
    #: parts draw from: before the epoch if it is running.
    epochs: dict[str, int] = dataclasses.field(default_factory=dict)
    counters: dict[str, int] = dataclasses.field(default_factory=dict)
    samplers: dict[str, Any] = dataclasses.field(default_factory=dict)
    starts: States = dataclasses.field(default_factory=dict)
    #: The generators that later epochs draw from, as they were when the state was taken.
    generators: States = dataclasses.field(default_factory=dict)
    #: Those of them that are on the same sequence as the parts' draws, and whether at one place.
    shared: dict[str, bool] = dataclasses.field(default_factory=dict)

    def to_state(self) -> dict[str, Any]:
        """Every state has the same keys, which `torch.distributed.checkpoint` needs."""
        details = dict(vars(self))
        details["generators"] = _generators.encode(details.pop("starts"), self.generators)
        outside = {name: details.pop(name) for name in ("steps", "samplers")}
        try:
            text = json.dumps(details, sort_keys=True, default=_refuse)
        except Unsaved as error:
            raise StateError(str(error)) from None
        return {"drop_in_version": _VERSION, **outside, "details": text}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Position:
        if not isinstance(state, Mapping) or "drop_in_version" not in state:
            raise StateError("this is not a state that feedline.torch.DataLoader has saved")
        if state["drop_in_version"] != _VERSION:
            raise StateError(
                f"the state is of version {state['drop_in_version']!r}, and this release of "
                f"Feedline reads version {_VERSION}"
            )
        try:
            details = json.loads(state["details"])
            details["starts"], details["generators"] = _generators.decode(details["generators"])
            return cls(steps=int(state["steps"]), samplers=dict(state["samplers"]), **details)
        except (KeyError, TypeError, ValueError, AttributeError, zlib.error) as error:
            raise StateError(f"the state is damaged: {error!r}") from error

    def finish(self, epochs: dict[str, int]) -> None:
        """Of the parts' `epochs`, it keeps those that they have counted on themselves."""
        self.epochs = {path: now for path, now in epochs.items() if now != self.epochs.get(path)}
        self.running, self.place = False, None

    def check_terms(self, terms: Mapping[str, Any]) -> None:
        for name, now in terms.items():
            if (then := self.terms.get(name)) != now:
                raise StateError(
                    f"the state was saved inside an epoch, when {name} was {then}. Now it is "
                    f"{now}, so going on would lose some samples and repeat others."
                )


class Unsaved(Exception):
    """Stands in a place for a stream's state that could not be taken, and says why."""


def _refuse(value: object) -> None:
    raise value if isinstance(value, Unsaved) else Unsaved(f"a state cannot hold {value!r}")
