"""Keeps `feedline.torch.DataLoader` on Feedline's workers when Accelerate prepares it."""

from __future__ import annotations

from typing import Any, NoReturn

from accelerate.data_loader import DataLoaderShard
from torch.utils import data

from feedline.torch import DataLoader


class _WithoutState(DataLoader[Any]):
    """Accelerate saves the state before every batch, and misplaces it for those it dispatches."""

    @property
    def state_dict(self) -> NoReturn:
        raise AttributeError("state_dict")


def on_feedlines_workers(prepared: Any) -> Any:
    """Accelerate has divided the data, and has built PyTorch's loader to read this rank's share."""
    stock = getattr(prepared, "base_dataloader", None)
    if type(stock) is not data.DataLoader:
        return prepared
    is_stream = isinstance(stock.dataset, data.IterableDataset)
    if type(prepared) is DataLoaderShard and not is_stream:
        prepared.base_dataloader = DataLoader._in_place_of(stock)
        prepared._update_state_dict()
    else:
        prepared.base_dataloader = _WithoutState._in_place_of(stock)
    return prepared
