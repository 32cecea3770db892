"""The two kinds of datapipes. Their base classes are PyTorch's own, as torchdata's are."""

from torch.utils.data import DataChunk, functional_datapipe

from feedline.torchdata.datapipes import iter, map, utils

__all__ = ["DataChunk", "functional_datapipe", "iter", "map", "utils"]
