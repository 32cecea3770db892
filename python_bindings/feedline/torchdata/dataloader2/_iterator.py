"""The iterator of a DataLoader2."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from feedline._errors import UnevenError
from feedline.torchdata._engine.runs import DirectRun

if TYPE_CHECKING:
    from feedline.torchdata.dataloader2.dataloader2 import DataLoader2

T_co = TypeVar("T_co", covariant=True)


class DataLoader2Iterator(Iterator[T_co]):
    """One epoch of a `DataLoader2`. A newer iterator makes it invalid."""

    def __init__(self, dataloader: "DataLoader2[T_co]", steps: Iterator[T_co]) -> None:
        self.dataloader = dataloader
        self._steps = steps
        self._ticket = dataloader._ticket = object()
        self._limit: int | None = None
        self._count = 0

    def __next__(self) -> T_co:
        loader = self.dataloader
        if loader._ticket is not self._ticket:
            raise RuntimeError(
                "This iterator has been invalidated because another iterator has been created from "
                "the same DataLoader2, or because that was shut down."
            )
        if loader._is_paused or (self._limit is not None and self._count >= self._limit):
            raise StopIteration
        loader._loaded, loader._is_untouched = None, False
        try:
            if not loader._is_running:
                raise StopIteration
            item = next(self._steps)
        except StopIteration:
            loader._finish_epoch()
            raise
        except UnevenError as error:
            reason = str(error).partition(". Pass ")[0].replace('uneven="balance"', "DataLoader2")
            remedy = "pass drop_last=True to batch(), or end the datapipe with fullsync()"
            raise UnevenError(f"{reason}. To drop those, {remedy}.") from None
        self._count += 1
        return item

    def limit(self, num_batches: int | None) -> None:
        """Ends the loop after so many more items, until `resume()`. None removes the limit."""
        self._limit, self._count = num_batches, 0

    def resume(self) -> None:
        """Lets the next loop over this iterator go on where the limit stopped the last."""
        self.dataloader._resume()
        self._count = 0

    def _pause(self) -> None:
        self.dataloader._pause()

    def __getattr__(self, name: str) -> Any:
        """A user's reading service may return an iterator with further methods."""
        run = None if name.startswith("__") or name == "dataloader" else self.dataloader._run
        if not isinstance(run, DirectRun):
            raise AttributeError(f"'DataLoader2Iterator' object has no attribute {name!r}")
        return getattr(run.items, name)
