"""Notices what a user sets in the loader's datapipe between epochs, as `set_epoch` does."""

from typing import Any

from feedline.torchdata._engine import graph
from feedline.torchdata._engine.memory import BOOKKEEPING
from feedline.torchdata._engine.sources import has_position


class Edits:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], Any] | None = None

    def since_last(self, root: Any) -> set[str]:
        """The names of the attributes that have been set to something else since the last call."""
        # A source with a position is run as it is, and changes its attributes itself.
        before, self._seen = (
            self._seen,
            {
                (number, name): value
                for number, node in enumerate(graph.nodes(root))
                for name, value in getattr(node, "__dict__", {}).items()
                if name not in BOOKKEEPING and not has_position(node)
            },
        )
        if before is None:
            return set()
        return {
            key[1] for key, x in self._seen.items() if key not in before or before[key] is not x
        }
