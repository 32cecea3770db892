"""Makes a sampler's or a stream's random numbers repeatable, whatever the trainer draws."""

from __future__ import annotations

from collections.abc import Mapping

from feedline.torch._generators import GLOBALS, Generator, States, states_of
from feedline.torch._position import Position


class OwnDraws:
    """The user's code that decides an epoch's order runs in `with` blocks of this.

    As long as nothing else uses a generator between the blocks, they share it with the trainer, as
    under PyTorch. Once something does, such as dropout, they go on with their own copy of it. So a
    resume can repeat their draws from `starts`, without repeating the training between them.
    """

    def __init__(
        self, generators: Mapping[str, Generator], given: States, resumed: Position | None = None
    ) -> None:
        """The blocks begin at the `given` states, and elsewhere at the generators' own."""
        self._generators = dict(generators)
        self._watched = dict(generators)
        self._own: States = {name: given[name] for name in given.keys() & generators.keys()}
        #: For each generator that the blocks have moved, its state before that.
        self.starts: States = dict(resumed.starts) if resumed else {}
        #: While this is set, the blocks only repeat what they drew in an earlier run.
        self.replaying = resumed is not None
        shared = resumed.shared if resumed else {}
        #: The generators of which the trainer and the blocks are on one sequence of numbers.
        self._shared = set(shared)
        #: Where the trainer's generators stand if only the earlier run's blocks have used them.
        self._resumed_at = {
            name: state
            for name, state in (resumed.generators if resumed else {}).items()
            if shared.get(name)
        }
        #: The trainer's states when the present block began, and when the last one ended.
        self._outer: States = {}
        self._left: States = {}

    def __enter__(self) -> None:
        self._outer = states_of(self._watched)
        for name, state in self._outer.items():
            if self._own.get(name, state) != state:
                self._watched[name].set(self._own[name])

    def __exit__(self, *_: object) -> None:
        for name, outer in self._outer.items():
            generator = self._watched[name]
            before, after = self._own.get(name, outer), generator.get()
            if before != after:
                self.starts.setdefault(name, before)
                self._own[name] = after
            if outer in (self._resumed_at.pop(name, None), before):
                self._shared.add(name)
                self._left[name] = after
                continue
            generator.set(outer)
            self._left[name] = outer
            if before != after and name in self._shared and not self.replaying:
                # Otherwise the trainer, and the next epoch, would get the blocks' numbers again.
                self._shared.remove(name)
                generator.leap()
                self._left[name] = generator.get()

    def watch_only_own_generators(self) -> None:
        """Saves time with code that is known to draw no more from the global ones."""
        self._watched = {name: x for name, x in self._watched.items() if name not in GLOBALS}

    def shared(self) -> dict[str, bool]:
        """`Position.shared` for this moment."""
        now = states_of(self._generators)
        names = self._shared & self.starts.keys() & now.keys()
        return {name: now[name] in (self._own[name], self._resumed_at.get(name)) for name in names}

    def undisturbed(self) -> States:
        """Where the blocks have got to with the generators that nothing else has used since."""
        now = states_of(self._generators)
        return {name: x for name, x in self._own.items() if now[name] == self._left.get(name)}
