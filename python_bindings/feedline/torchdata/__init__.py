"""torchdata 0.9's DataPipes and DataLoader2. Write `feedline.torchdata` in place of `torchdata`."""

from feedline.torchdata import _paths, dataloader2, datapipes, stateful_dataloader
from feedline.torchdata.datapipes.utils import janitor

#: The release of torchdata that this module stands in for.
__version__ = "0.9.0"
__all__ = ["dataloader2", "datapipes", "janitor", "stateful_dataloader"]

_paths.install()
