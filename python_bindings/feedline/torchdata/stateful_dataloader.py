"""torchdata's StatefulDataLoader, whose work `feedline.torch.DataLoader` does."""

from typing import Any

from feedline.torch import DataLoader

__all__ = ["StatefulDataLoader"]


class StatefulDataLoader(DataLoader[Any]):
    """`feedline.torch.DataLoader`. A state is exact at every step, so the interval is unused."""

    def __init__(self, *args: Any, snapshot_every_n_steps: int | None = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.snapshot_every_n_steps = snapshot_every_n_steps
