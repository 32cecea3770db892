"""Accelerate's `Accelerator`, taught to prepare Feedline's loaders."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import accelerate
import torch

from feedline import _arguments as check
from feedline._hooks import DropIn
from feedline._inspection import plan_of
from feedline._loader import DataLoader
from feedline.integrations import _replicas, _schedules
from feedline.integrations._drop_in import on_feedlines_workers
from feedline.integrations._prepared import PreparedLoader

__all__ = ["Accelerator"]


class Accelerator(accelerate.Accelerator):
    """Takes the place of `accelerate.Accelerator`, and treats all other objects as that does.

    A prepared loader is not sharded again. Its batches are put on the device, `accumulate` steps
    the optimizer on its last batch, `gather_for_metrics` takes batches of unequal size, and
    `save_state` keeps its position. A `feedline.torch.DataLoader` is divided as PyTorch's is, and
    keeps its own workers.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lengths_before_prepare: dict[DataLoader, int] = {}

    def prepare(self, *args: Any, device_placement: Any = None) -> Any:
        """Prepares each argument, and passes Feedline's loaders to `prepare_data_loader`."""
        if self.deepspeed_plugin:
            _fill_batch_size(self.deepspeed_plugin, args)
        if device_placement is None or len(device_placement) == len(args):
            args = tuple(
                self.prepare_data_loader(item, places) if isinstance(item, DataLoader) else item
                for item, places in zip(args, device_placement or [None] * len(args), strict=True)
            )
        prepared = super().prepare(*args, device_placement=device_placement)
        self._check_schedules()
        return prepared

    def prepare_scheduler(self, scheduler: Any) -> Any:
        """Prepares a scheduler, and checks its length against the prepared loaders' steps."""
        prepared = super().prepare_scheduler(scheduler)
        self._check_schedules()
        return prepared

    def prepare_data_loader(
        self, data_loader: Any, device_placement: Any = None, slice_fn_for_dispatch: Any = None
    ) -> Any:
        """Wraps a Feedline loader, without sharding it again, and adds it to `save_state`.

        `slice_fn_for_dispatch` applies only to other loaders.
        """
        if isinstance(data_loader, PreparedLoader):
            return data_loader
        if not isinstance(data_loader, DataLoader):
            usual = super().prepare_data_loader(
                data_loader, device_placement, slice_fn_for_dispatch
            )
            return on_feedlines_workers(usual) if isinstance(data_loader, DropIn) else usual
        if not any(data_loader is other for other in self._custom_objects):
            self._adopt(data_loader)
        places = self.device_placement if device_placement is None else device_placement
        return PreparedLoader(data_loader, self, places)

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """Gathers all ranks' outputs for this step, with each sample once.

        In a loop over a Feedline loader, this calls the loader's `gather`. A scalar, such as a mean
        loss, comes back once for each rank.
        """
        active = self.gradient_state.active_dataloader
        if isinstance(active, PreparedLoader):
            return _gather(self, active.loader, input_data)
        return super().gather_for_metrics(input_data, use_gather_object)

    def skip_first_batches(self, dataloader: Any, num_batches: int = 0) -> Any:
        """A loader for the rest of this epoch, after its first `num_batches`.

        If `load_state` has restored a position, the loader goes on from there and skips no more.
        """
        if isinstance(dataloader, DataLoader):
            dataloader = PreparedLoader(dataloader, self, places=False)
        if not isinstance(dataloader, PreparedLoader):
            return super().skip_first_batches(dataloader, num_batches)
        return _RestOfEpoch(dataloader, check.count("num_batches", num_batches))

    def _adopt(self, loader: DataLoader) -> None:
        _replicas.check_ranks(loader)
        self.register_for_checkpointing(loader)
        if length := _replicas.lengths.pop(loader, None):
            self._lengths_before_prepare[loader] = length.steps
        self._check_schedules()
        config = self.parallelism_config
        if config and config.sp_size > 1 and config.sp_backend == "deepspeed":
            warnings.warn(
                "DeepSpeed's sequence parallelism takes a different batch from each rank and "
                "divides it along the sequence, which prepare does only for torch's loaders. "
                "Iterate accelerator.deepspeed_ulysses_dl_adapter(loader, model).",
                stacklevel=3,
            )

    def _check_schedules(self) -> None:
        early = self._lengths_before_prepare
        loaders = (item for item in self._custom_objects if isinstance(item, DataLoader))
        asked_again = any(loader in _replicas.lengths for loader in loaders)
        for scheduler in self._schedulers if early else ():
            if schedule := _schedules.watch(scheduler, list(early.values())):
                schedule.check_size(sized_before_prepare=not asked_again)


class _RestOfEpoch(PreparedLoader):
    def __init__(self, whole: PreparedLoader, skipped: int) -> None:
        vars(self).update(vars(whole))
        self._skipped = skipped

    def __len__(self) -> int:
        return max(len(self.loader) - self._skipped, 0)

    def __iter__(self) -> Iterator[Any]:
        if self.loader.state_dict()["samples"] == 0:
            self.loader.skip(self._skipped)
        elif self._skipped == 0:  # The state is from the last batch of the epoch before.
            self.loader.set_epoch(self.loader.epoch + 1)
        yield from super().__iter__()


def _fill_batch_size(plugin: Any, items: tuple[Any, ...]) -> None:
    """Replaces DeepSpeed's "auto", which Accelerate does only for PyTorch's loaders."""
    key = "train_micro_batch_size_per_gpu"
    ours = [item.pipe for item in items if isinstance(item, DataLoader | PreparedLoader)]
    if not ours or not plugin.is_auto(key):
        return
    sizes = [plan_of(pipe).batch_size for pipe in ours]
    sizes += [one.batch_size or 0 for one in items if isinstance(one, torch.utils.data.DataLoader)]
    if not all(sizes):
        raise ValueError(
            f"DeepSpeed's {key} is \"auto\", but a loader's batches have no fixed size. Give it a "
            "number in DeepSpeed's configuration."
        )
    plugin.deepspeed_config[key] = (min if plugin.is_train_batch_min else max)(sizes)


def _gather(accelerator: Accelerator, loader: DataLoader, outputs: Any) -> Any:
    """`loader.gather`, but for scalars such as a mean loss, which belong to no one sample."""
    if _is_scalar(outputs):
        return accelerator.gather(outputs)
    if type(outputs) is dict and any(map(_is_scalar, outputs.values())):
        return {key: _gather(accelerator, loader, value) for key, value in outputs.items()}
    if type(outputs) is tuple and any(map(_is_scalar, outputs)):
        return tuple(_gather(accelerator, loader, value) for value in outputs)
    return loader.gather(outputs)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim == 0
