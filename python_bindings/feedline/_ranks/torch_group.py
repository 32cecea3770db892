"""Finds ranks through torch.distributed, and lets them exchange addresses in its store."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import itertools
import os
import socket
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from feedline import _hooks
from feedline._errors import DistributedError

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup, Store  # type: ignore[attr-defined]

_WORLD = "world"
_STORE_TIMEOUT = timedelta(seconds=60)

# The nth attempt to connect a group meets the nth on each other member.
_attempts: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

# The engine's connections for each group, which all its loaders share, and whom they were made for.
_connections: dict[str, tuple[object, object]] = {}


class TorchGroup:
    """What the engine needs of a group. Without a store, it uses the launcher's."""

    def __init__(self, rank: int, size: int, name: str = _WORLD, store: Store | None = None):
        self.rank = rank
        self.size = size
        self._name = name
        self._store = store

    def open(self, timeout: float) -> StoreRendezvous:
        prefix = f"feedline/{self._name}/{next(_attempts[self._name])}"
        store = _launchers_store(self.rank, timeout) if self._store is None else self._store
        return StoreRendezvous(store, prefix, self.rank)

    def keep(self, connections: object) -> None:
        _connections[self._name] = (self._identity(), connections)

    def connections(self) -> object:
        """What `keep` was given, or None."""
        identity, connections = _connections.get(self._name, (None, None))
        return connections if identity == self._identity() else None

    def _identity(self) -> object:
        """A process group that is initialised again has a new store, and may have new members."""
        store = None if self._store is None else weakref.ref(self._store)
        return os.getpid(), self.rank, self.size, store


class StoreRendezvous:
    """The keys in the store through which a group connects.

    They do not include torchrun's restart count, in which machines may differ. They are removed
    after use, and the engine sees through any that a killed run has left.
    """

    def __init__(self, store: Store, prefix: str, rank: int) -> None:
        self._store = store
        self._prefix = prefix
        self._rank = rank

    def post(self, card: str) -> None:
        with _explaining_failure():
            self._store.set(f"{self._prefix}/{self._rank}", card)

    def find(self, rank: int) -> str | None:
        key = f"{self._prefix}/{rank}"
        with _explaining_failure():
            return self._store.get(key).decode() if self._store.check([key]) else None

    def clear(self) -> None:
        with suppress(RuntimeError):  # Not every store can delete.
            self._store.delete_key(f"{self._prefix}/{self._rank}")


def initialised_group() -> TorchGroup | None:
    """The default process group, if there is one with a store. It never imports torch.

    If several ranks form each model replica, the group has only one rank of each replica.
    """
    dist = sys.modules.get("torch.distributed")
    # While another thread is importing the module, its names may be missing.
    if not getattr(dist, "is_initialized", bool)():
        return None
    from torch.distributed import distributed_c10d as c10d

    if c10d.get_backend() == "mpi":
        return None
    rank, store = c10d.get_rank(), c10d._get_default_store()
    replicas = _hooks.replicas()
    if replicas is None:
        return TorchGroup(rank, c10d.get_world_size(), _WORLD, store)
    place_in_replica = replicas[:rank].count(replicas[rank])
    ranks_of = defaultdict(list)
    for other, replica in enumerate(replicas):
        ranks_of[replica].append(other)
    # Connections are kept by name, so the name must differ whenever the members do.
    members = [ranks_of[replica][place_in_replica] for replica in range(len(ranks_of))]
    name = hashlib.sha256(repr(members).encode()).hexdigest()[:16]
    return TorchGroup(replicas[rank], len(members), name, store)


def launched_group(rank: int, size: int) -> TorchGroup | None:
    has_address = os.environ.get("MASTER_ADDR") and os.environ.get("MASTER_PORT")
    return TorchGroup(rank, size) if has_address and importlib.util.find_spec("torch") else None


def given_group(group: ProcessGroup) -> TorchGroup:
    from torch.distributed import distributed_c10d as c10d

    members = c10d.get_process_group_ranks(group)
    name = f"{group.group_name}:{members[0]}-{members[-1]}:{len(members)}"
    if group is c10d.GroupMember.WORLD:
        name = _WORLD
    return TorchGroup(group.rank(), group.size(), name, c10d._get_default_store())


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DistributedError(
            f"torch.distributed's store, which rank 0 or its launcher hosts, has failed: {error}"
        ) from error


def _launchers_store(rank: int, timeout: float) -> Store:
    host, port = os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]
    if not port.isdigit() or int(port) > 65535:
        raise DistributedError(f"MASTER_PORT={port} is not a port number")
    hosting = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    if not hosting:
        _wait_for_server(host, int(port), timeout)
    with _explaining_failure():
        return _tcp_store(host, int(port), hosting)


@functools.cache
def _tcp_store(host: str, port: int, hosting: bool) -> Store:
    """Kept for good, and multi-tenant, so that a later init_process_group shares the server."""
    from torch.distributed import TCPStore  # type: ignore[attr-defined]

    return TCPStore(
        host, port, None, hosting, _STORE_TIMEOUT, wait_for_workers=False, multi_tenant=True
    )


def _wait_for_server(host: str, port: int, timeout: float) -> None:
    """TCPStore would wait too, but deaf to Ctrl-C and without saying for whom."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            socket.create_connection((host, port), timeout=min(timeout, 5)).close()
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise DistributedError(
                    f"rank 0 did not start this loader within the timeout of {timeout:g} s: "
                    f"nothing answers at MASTER_ADDR={host} and MASTER_PORT={port} ({error})."
                ) from None
        time.sleep(0.05)
