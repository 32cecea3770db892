"""The service that shares each epoch among ranks."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Literal

from feedline import _arguments as check
from feedline import _native
from feedline._objects import is_a
from feedline._ranks.torch_group import TorchGroup, given_group
from feedline._services import CurrentPipe, ReadingService

_NOT_A_MEMBER = -100  # what torch's new_group returns to the other ranks


class DistributedReadingService(ReadingService):
    """Shares each epoch among the processes that torchrun, mpirun or srun started.

    A loader finds its ranks without it; name it to change one of these.

    Args:
        timeout: How many seconds to wait for another rank.
        backend: "mpi", "torch", or "auto" for whichever the job offers.
        group: The ranks that share an epoch, if not all: an mpi4py communicator or a torch group.
        rank: With `world_size`, this process's place. No other rank is contacted then.
        world_size: How many ranks share an epoch.
    """

    def __init__(
        self,
        timeout: float | timedelta = 1800,
        *,
        backend: Literal["auto", "mpi", "torch"] = "auto",
        group: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        self.timeout = check.real("timeout", timeout)
        self.backend = check.choice("backend", backend, ("auto", "mpi", "torch"))
        self.group = group
        self.rank = check.optional_integer("rank", rank)
        self.world_size = check.optional_integer("world_size", world_size)
        self._make_native()  # Checks the arguments now. Keeping it would keep this from pickling.

    def _to_native(self, pipe: CurrentPipe) -> _native.Service:
        return self._make_native()

    def _make_native(self) -> _native.Service:
        group = None if self.group is None else _members(self.group)
        kind = "torch" if isinstance(group, TorchGroup) else "mpi"
        if group is not None and self.backend not in ("auto", kind):
            raise ValueError(f"backend is {self.backend!r}, but the group belongs to {kind!r}")
        return _native.distributed_service(
            self.timeout, self.backend, group, self.rank, self.world_size
        )


def _members(group: Any) -> TorchGroup | int:
    """A torch group, or the handle of an MPI communicator. It imports neither library."""
    if is_a(group, "mpi4py.MPI", "Comm"):
        return int(group.py2f())
    if is_a(group, "torch.distributed", "ProcessGroup"):
        return given_group(group)
    if isinstance(group, int) and group == _NOT_A_MEMBER:
        raise ValueError("this rank is not a member of the group, so it cannot make this loader")
    raise TypeError(
        f"group must be an mpi4py communicator or a torch process group, got {type(group).__name__}"
    )
