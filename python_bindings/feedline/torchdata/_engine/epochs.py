"""Turns torchdata's calls of `seed` into the engine's seeds and epochs."""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass
class Epochs:
    """Which seed and epoch the engine runs."""

    #: What `seed()` was last given. Without it, each epoch draws a seed and is epoch 0 of that.
    given: int | None = None
    #: Whether no epoch has begun since `seed()`.
    is_fresh: bool = False
    #: Rank 0's seed for the latest epoch, and that epoch's number.
    seed: int = 0
    epoch: int = -1

    def begin(
        self, shared: Callable[[int], int], drawn: Callable[[], int], can_resume: bool
    ) -> bool:
        """Moves to the next epoch, or says that the latest goes on. Collective."""
        is_fresh, self.is_fresh = self.is_fresh, False
        if can_resume and not is_fresh:
            return True
        seed = shared(drawn() if self.given is None else self.given)
        if can_resume and seed == self.seed:
            return True
        self.seed, self.epoch = seed, 0 if is_fresh or self.given is None else self.epoch + 1
        return False
