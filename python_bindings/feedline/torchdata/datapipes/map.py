"""Map-style datapipes: PyTorch's own, and those that torchdata 0.9 adds."""

from torch.utils.data import MapDataPipe
from torch.utils.data.datapipes.map import (
    Batcher,
    Concater,
    Mapper,
    SequenceWrapper,
    Shuffler,
    Zipper,
)

from feedline.torchdata._operators import map_style

InMemoryCacheHolder = map_style.InMemoryCacheHolderMapDataPipe
IterToMapConverter = map_style.IterToMapConverterMapDataPipe
UnZipper = map_style.UnZipperMapDataPipe

__all__ = [
    "Batcher",
    "Concater",
    "InMemoryCacheHolder",
    "IterToMapConverter",
    "MapDataPipe",
    "Mapper",
    "SequenceWrapper",
    "Shuffler",
    "UnZipper",
    "Zipper",
]
