"""torchdata's DataLoader2 and its reading services, on Feedline's engine."""

import abc

from feedline.torchdata.dataloader2 import adapter, graph, random, utils  # noqa: F401
from feedline.torchdata.dataloader2._iterator import DataLoader2Iterator
from feedline.torchdata.dataloader2.dataloader2 import DataLoader2
from feedline.torchdata.dataloader2.reading_service import (
    CheckpointableReadingServiceInterface,
    DistributedReadingService,
    InProcessReadingService,
    MultiProcessingReadingService,
    PrototypeMultiProcessingReadingService,
    ReadingServiceInterface,
    SequentialReadingService,
)


class PauseIteration(StopIteration):
    """Ends a loop as any StopIteration does."""


class ShuffleSpec(abc.ABC):  # noqa: B024 - torchdata's is empty too
    """A base class for descriptions of a shuffle."""


__all__ = [
    "CheckpointableReadingServiceInterface",
    "DataLoader2",
    "DataLoader2Iterator",
    "DistributedReadingService",
    "InProcessReadingService",
    "MultiProcessingReadingService",
    "PauseIteration",
    "PrototypeMultiProcessingReadingService",
    "ReadingServiceInterface",
    "SequentialReadingService",
    "ShuffleSpec",
]
