"""Which ranks form one model replica under a trainer, and whether a loader agrees with that."""

from __future__ import annotations

import sys
import warnings
import weakref
from typing import Any, NamedTuple

from feedline import _hooks
from feedline._distributed import DistributedReadingService
from feedline._errors import DistributedError
from feedline._inspection import plan_of, rank_services
from feedline._loader import DataLoader


class Length(NamedTuple):
    steps: int
    world_size: int


# What `len(loader)` last returned. Programs size their schedules by it.
lengths: weakref.WeakKeyDictionary[DataLoader, Length] = weakref.WeakKeyDictionary()


class Known(_hooks.Hook):
    """Replicas that a trainer has named, for as long as the job keeps its size."""

    def __init__(self, replicas: list[int] | None) -> None:
        self._replicas = replicas

    def replicas(self) -> list[int] | None:
        if self._replicas is None or len(self._replicas) != job_size():
            return None
        return self._replicas


class MeshChecks(_hooks.Hook):
    """Notices what a loader did before a trainer's mesh gave it other ranks."""

    def measured(self, loader: DataLoader, steps: int) -> None:
        _warn_of_stale_length(loader)
        lengths[loader] = Length(steps, loader.world_size)

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        if _follows_mesh(loader):
            check_ranks(loader)
        return steps


def job_size() -> int:
    """The size of torch's default group, or 1 without one. It never imports torch."""
    dist: Any = sys.modules.get("torch.distributed")
    return dist.get_world_size() if getattr(dist, "is_initialized", bool)() else 1


def of_neighbours(size: int) -> list[int]:
    """Replicas of `size` consecutive ranks."""
    return [rank // size for rank in range(job_size())]


def of_mesh(mesh: Any, data_dimensions: tuple[str, ...]) -> list[int]:
    """Replicas that differ only along those dimensions of a torch `DeviceMesh`."""
    axes = [axis for axis, name in enumerate(mesh.mesh_dim_names) if name in data_dimensions]
    ranks = mesh.mesh.permute(*axes, *(axis for axis in range(mesh.ndim) if axis not in axes))
    rows = ranks.reshape(-1, ranks.shape[len(axes) :].numel()).tolist()
    replica_of = {rank: replica for replica, row in enumerate(rows) for rank in row}
    return [replica_of[rank] for rank in sorted(replica_of)]


def check_ranks(loader: DataLoader) -> None:
    """Refuses a loader that a trainer is about to run, if it divides its data in another way."""
    if job_size() == 1 or _names_its_ranks(loader):
        return
    replicas = _hooks.replicas() or of_neighbours(1)
    replica, size = replicas[sys.modules["torch.distributed"].get_rank()], max(replicas) + 1
    agrees = (loader.rank, loader.world_size) == (replica, size)
    if not agrees and plan_of(loader.pipe).sharded:
        raise DistributedError(
            f"this loader divides its data among {loader.world_size} ranks, but the trainer's "
            f"{len(replicas)} ranks form {size} model replicas, each of which needs one share. A "
            "loader's ranks are fixed at its first step, so do not iterate it before the trainer "
            "is set up: look at batches through a second loader. With MPI, pass the data-parallel "
            "ranks as DistributedReadingService(group=...)."
        )
    _warn_of_stale_length(loader)


def _names_its_ranks(loader: DataLoader) -> bool:
    return any(
        not isinstance(service, DistributedReadingService)
        or service.group is not None
        or service.rank is not None
        for service in rank_services(loader)
    )


def _follows_mesh(loader: DataLoader) -> bool:
    return job_size() > 1 and not _names_its_ranks(loader) and _hooks.replicas() is not None


def _warn_of_stale_length(loader: DataLoader) -> None:
    old = lengths.get(loader)
    if old is None or old.world_size == loader.world_size or not _follows_mesh(loader):
        return
    new = lengths[loader] = Length(loader._native.size(), loader.world_size)
    if new.steps != old.steps:
        warnings.warn(
            f"len(loader) was {old.steps} before the trainer made its device mesh, and is "
            f"{new.steps} with it, since the data is divided among {new.world_size} model "
            "replicas. If a schedule or a number of steps was computed from it, ask once the "
            "trainer is set up: after making the Accelerator, or in Lightning through "
            "trainer.estimated_stepping_batches.",
            stacklevel=2,
        )
