"""What the ranks of a DataLoader2 tell each other, over Feedline's own connections."""

from collections.abc import Iterator
from typing import Any

from feedline._errors import DistributedError
from feedline.torch._shares import Ranks

_END = object()


class Peers(Ranks):
    @property
    def world_size(self) -> int:
        return self.place[1]

    def each(self, value: Any) -> list[Any]:
        """Every rank's value. Collective."""
        if (values := self.gather(value)) is None:
            raise DistributedError(
                "these ranks cannot communicate, so they can agree on neither a seed nor their "
                "steps. Call torch.distributed.init_process_group first, or start them with "
                "torchrun or mpirun."
            )
        return values

    def in_step(self, items: Iterator[Any]) -> Iterator[Any]:
        """The items, for as long as every rank has one."""
        while True:
            item = next(items, _END)
            if not all(self.each(item is not _END)):
                return
            yield item

    def shutdown(self) -> None:
        self._loader.shutdown()
