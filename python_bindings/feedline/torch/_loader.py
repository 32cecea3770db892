"""The drop-in DataLoader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from torch.utils import data

from feedline import _hooks
from feedline._objects import length_of
from feedline._stats import Stats
from feedline.torch._accelerate import SeenByAccelerate
from feedline.torch._epochs import Epochs
from feedline.torch._iterator import DataLoaderIterator
from feedline.torch._parts import Parts

T_co = TypeVar("T_co", covariant=True)


class DataLoader(data.DataLoader[T_co], _hooks.DropIn):
    """`torch.utils.data.DataLoader`, of which it is a subclass, on Feedline's workers.

    It takes PyTorch's arguments, and given a sampler it yields PyTorch's batches. It can be resumed
    exactly, replaces a worker that is killed, and gives the same batches of a map-style dataset
    with any `num_workers`, random augmentation included.

    Args:
        shard: Divides each epoch among the job's ranks, in place of a `DistributedSampler`: every
            sample once, in equal steps, in the order that rank 0 draws. All ranks must then start
            each epoch. Data that a `DistributedSampler` divides is not divided again.
    """

    dataset: Any = SeenByAccelerate()
    batch_sampler: Any = SeenByAccelerate()

    def __init__(
        self,
        dataset: data.Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: data.Sampler[Any] | Iterable[Any] | None = None,
        batch_sampler: data.Sampler[list[Any]] | Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        shard: bool = False,
    ) -> None:
        if not isinstance(shard, bool):
            raise TypeError(f"shard must be True or False, got {shard!r}")
        self.shard = shard
        self._was_given_sampler = sampler is not None or batch_sampler is not None
        self._epochs = Epochs()
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )

    def __iter__(self) -> Any:
        return _hooks.iterate_drop_in(self, super().__iter__)

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        whole = super().__len__()
        own = self._count_own_steps()
        return whole if own is None else own

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no workers and no running epoch. It keeps a state that was just loaded."""
        return {**vars(self), "_iterator": None, "_epochs": Epochs(self._epochs.loaded)}

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the latest iterator delivered, as JSON data.

        With `shard=True` it is equal on all ranks. Otherwise it is this rank's own.
        """
        return self._epochs.state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop the rest of the state's epoch, or the epoch after one that had ended.

        It also restores the generators that later epochs are drawn from, which without a
        `generator` is torch's global one.
        """
        self._epochs.load(self, state)

    def stats(self) -> Stats:
        """This rank's counts over all epochs, and where the time went. It prints as a table."""
        return self._epochs.tally.to_stats(type(self.dataset).__name__, self.num_workers)

    @classmethod
    def _in_place_of(cls, original: data.DataLoader[Any]) -> DataLoader[Any]:
        """A loader with the attributes of one of PyTorch's."""
        loader = cls.__new__(cls)
        vars(loader).update(vars(original), shard=False, _was_given_sampler=True, _epochs=Epochs())
        return loader

    def _get_iterator(self) -> DataLoaderIterator:
        self.check_worker_number_rationality()
        return DataLoaderIterator(self)

    def _end_loaded_epoch(self) -> None:
        self._epochs.end_loaded_epoch()

    def _count_own_steps(self) -> int | None:
        """None unless the loader divides an epoch of known length among ranks."""
        if not self.shard:
            return None
        parts = Parts(self)
        layout = self._epochs.layout(self, parts)
        if layout.place is None or layout.place[1] == 1:
            return None
        count = length_of(self.dataset if parts.is_stream else layout.sampler)
        return None if count is None else layout.count_steps(count)
