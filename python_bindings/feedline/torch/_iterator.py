"""What `iter(loader)` returns."""

from __future__ import annotations

import time
import warnings
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch.utils.data import _utils
from torch.utils.data.dataloader import _BaseDataLoaderIter

from feedline._errors import warn
from feedline.torch._epochs import Epoch
from feedline.torch._parts import Parts
from feedline.torch._readers import Step

if TYPE_CHECKING:
    from feedline.torch._loader import DataLoader


class DataLoaderIterator(_BaseDataLoaderIter):
    """One epoch, or with persistent workers one after another. It owns the workers.

    Its base class gives `next` PyTorch's profiler range and its warning of a wrong length.
    """

    _epoch: Epoch | None = None

    def __init__(self, loader: DataLoader[Any]) -> None:
        # The base class's constructor would draw seeds and start the sampler.
        if loader.num_workers == 0 and loader.timeout != 0:
            raise AssertionError("a DataLoader without workers requires timeout == 0")
        if loader.num_workers > 0 and not loader.prefetch_factor:
            raise AssertionError("prefetch_factor must be greater than 0 with workers")
        self._dataset = loader.dataset
        self._dataset_kind = loader._dataset_kind
        self._index_sampler = loader._index_sampler
        self._sampler_iter = iter(())
        self._num_workers = loader.num_workers
        self._persistent_workers = loader.persistent_workers
        self._pin_memory = _can_pin(loader)
        self._profile_name = f"enumerate(DataLoader)#{type(self).__name__}.__next__"
        self._epochs = loader._epochs
        self._reset(loader)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        asked = time.perf_counter()
        self._IterableDataset_len_called = loader._IterableDataset_len_called
        self._num_yielded = 0
        self._parts = Parts(loader)
        self._steps = loader._count_own_steps()
        self._loaded = self._epochs.loaded
        self._peeked: list[Step | None] = []
        self._ended = True
        self._epoch = self._epochs.start(loader, self._epoch)
        self._ended = False
        self._left_at = time.perf_counter()
        self._epochs.tally.add_time(0.0, self._left_at - asked)

    def __len__(self) -> int:
        return super().__len__() if self._steps is None else self._steps

    def _next_data(self) -> Any:
        step = self._peeked.pop() if self._peeked else self._read()
        if self._loaded is not None and self._epochs.loaded is self._loaded:
            self._epochs.loaded = None
        if step is None or self._epoch is None:
            self._finish()
        if isinstance(step.made.error, StopIteration):
            warn(
                "the dataset or collate_fn has raised StopIteration, which ends the loop as if "
                "the epoch were over, as it does under PyTorch."
            )
        batch = _batch_of(step)
        position = self._epoch.position
        position.steps, position.place = position.steps + 1, step.place
        self._epochs.tally.add_step(step.made)
        return batch

    def _peek(self) -> Any:
        """The next batch, without moving the loader's position."""
        if not self._peeked:
            self._peeked.append(self._read())
        if (step := self._peeked[0]) is None:
            raise StopIteration
        return _batch_of(step)

    def _read(self) -> Step | None:
        if self._ended or self._epoch is None:
            return None
        asked = time.perf_counter()
        try:
            step = self._epoch.reader.next()
            if step is not None and step.made.error is None and self._pin_memory:
                pinned = _utils.pin_memory.pin_memory(step.made.batch)
                step = step._replace(made=step.made._replace(batch=pinned))
            return step
        finally:
            away, self._left_at = asked - self._left_at, time.perf_counter()
            self._epochs.tally.add_time(away, self._left_at - asked)

    def _finish(self) -> NoReturn:
        if not self._ended and self._epoch is not None:
            self._ended = True
            self._epochs.tally.dropped += self._epoch.reader.dropped
            if self._epoch.pool is not None:
                self._epochs.tally.queue_fill = self._epoch.pool.queue_fill()
            self._epoch.position.finish(self._parts.epochs())
            if not self._persistent_workers:
                self._shutdown_workers()
        raise StopIteration

    def _shutdown_workers(self) -> None:
        epoch, self._epoch = self._epoch, None
        if epoch is not None and epoch.pool is not None:
            epoch.pool.shutdown()


def _batch_of(step: Step) -> Any:
    if step.made.error is not None:
        raise step.made.error
    return step.made.batch


def _can_pin(loader: DataLoader[Any]) -> bool:
    if not loader.pin_memory:
        return False
    if loader.pin_memory_device:
        warnings.warn(
            "pin_memory_device is deprecated, and is ignored: the current accelerator is used.",
            stacklevel=2,
        )
    if not torch.accelerator.is_available():
        warnings.warn(
            "'pin_memory' argument is set as true but no accelerator is found, so it does nothing.",
            stacklevel=2,
        )
        return False
    return True
