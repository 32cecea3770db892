"""A loader as Accelerate, and so Hugging Face's Trainer, expects a prepared one to be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from accelerate import Accelerator
from accelerate.utils import send_to_device

from feedline._loader import DataLoader


class PreparedLoader:
    """Puts batches on the device and tells Accelerate of the last one. The rest is the loader's."""

    remainder = 0  # No sample is repeated, so Accelerate has nothing to cut from what it gathers.

    def __init__(self, loader: DataLoader, accelerator: Accelerator, places: bool) -> None:
        self.loader = loader
        self.end_of_dataloader = False
        self._gradient_state = accelerator.gradient_state
        self._device = accelerator.device if places else None
        self._non_blocking = accelerator.non_blocking

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)

    @property
    def strict_loading(self) -> bool:
        return self.loader.strict_loading

    @strict_loading.setter
    def strict_loading(self, strict: bool) -> None:
        self.loader.strict_loading = strict

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> PreparedLoader:
        return self

    def __exit__(self, *_: object) -> None:
        self.loader.shutdown()

    def __iter__(self) -> Iterator[Any]:
        steps: Any = iter(self.loader)
        self.end_of_dataloader = False
        self._gradient_state._add_dataloader(self)
        try:
            for batch in steps:
                failure = None
                try:
                    steps._peek()
                except StopIteration:
                    self.end_of_dataloader = True
                except Exception as error:  # It belongs to the next step.
                    failure = error
                yield self._placed(batch)
                if failure:
                    raise failure
        finally:
            self._gradient_state._remove_dataloader(self)

    def _placed(self, batch: Any) -> Any:
        if self._device is None:
            return batch
        return send_to_device(batch, self._device, non_blocking=self._non_blocking)
