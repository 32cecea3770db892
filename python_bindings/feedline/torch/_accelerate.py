"""Notices when Accelerate builds PyTorch's loader from a loader's attributes.

It does so in two places. `prepare` divides the data itself, so it must see all of it.
`skip_first_batches`, with which Transformers resumes, does not, so it must see this rank's share.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from torch.utils import data

from feedline._errors import DistributedError

if TYPE_CHECKING:
    from feedline.torch._loader import DataLoader


class SeenByAccelerate:
    """A plain attribute for all other readers. Lightning looks for it in `vars(loader)`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __set__(self, loader: DataLoader[Any], value: Any) -> None:
        vars(loader)[self._name] = value

    def __get__(self, loader: DataLoader[Any] | None, owner: type | None = None) -> Any:
        if loader is None:
            return self
        if self._name not in vars(loader):
            raise AttributeError(self._name)
        caller = sys._getframe(1)
        is_accelerate = caller.f_globals.get("__name__") == "accelerate.data_loader"
        reader = caller.f_code.co_name if is_accelerate else None
        if reader == "prepare_data_loader":
            loader._epochs.is_replaced = True
            if loader._epochs.loaded is not None:
                loader._epochs.warn_if_replaced()
        if reader == "skip_first_batches" and loader.shard and loader._epochs.ranks.place[1] > 1:
            if loader.batch_sampler is None or isinstance(loader.dataset, data.IterableDataset):
                raise DistributedError(
                    "Accelerate's skip_first_batches would undo shard=True for this loader, and "
                    "give every rank all the data. Prepare the loader first, or resume it with "
                    "load_state_dict."
                )
            if self._name == "batch_sampler":
                # A loader that yields the indices of this rank's batches.
                sampling = {"batch_sampler": loader.batch_sampler, "generator": loader.generator}
                return self._owner(_Indices(), collate_fn=list, shard=True, **sampling)
        return vars(loader)[self._name]


class _Indices(data.Dataset[Any]):
    def __getitem__(self, index: Any) -> Any:
        return index
