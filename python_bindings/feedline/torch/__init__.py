"""PyTorch's `DataLoader` on Feedline's engine: `from feedline.torch import DataLoader`."""

from feedline.torch._loader import DataLoader

DataLoader.__module__ = __name__

__all__ = ["DataLoader"]
