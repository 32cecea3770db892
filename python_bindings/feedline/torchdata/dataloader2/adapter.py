"""Functions that DataLoader2 applies to its copy of the datapipe."""

import abc
from typing import Any

from torch.utils.data.graph_settings import apply_shuffle_settings

from feedline.torchdata._engine import graph
from feedline.torchdata._operators.disk_cache import EndOnDiskCacheHolderIterDataPipe

__all__ = ["Adapter", "CacheTimeout", "Shuffle"]


class Adapter(abc.ABC):
    """The base of adapters. Any function from a datapipe to a datapipe will do too."""

    @abc.abstractmethod
    def __call__(self, datapipe: Any) -> Any:
        """The same datapipe, changed in place, or a new one."""


class Shuffle(Adapter):
    """Turns all shuffles on or off, or for None does nothing. True adds one if there is none."""

    def __init__(self, enable: bool | None = True) -> None:
        self.enable = enable

    def __call__(self, datapipe: Any) -> Any:
        return apply_shuffle_settings(datapipe, self.enable)


class CacheTimeout(Adapter):
    """Sets the `timeout` of every `end_caching`, in seconds."""

    def __init__(self, timeout: float | None = None) -> None:
        if timeout is None:
            raise ValueError("timeout should be integer, got None")
        self.timeout = timeout

    def __call__(self, datapipe: Any) -> Any:
        for node in graph.nodes(datapipe):
            if isinstance(node, EndOnDiskCacheHolderIterDataPipe):
                node.set_timeout(self.timeout)
        return datapipe
