"""Lets workers map the memory of the trainer's shared tensors, as after `share_memory_()`."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline._values.pickling import Reduction


@dataclass(frozen=True)
class Mapping:
    """A file that is mapped into this process."""

    addresses: range
    shared: bool
    offset: int
    inode: int
    name: str


class Mappings:
    """This process's mapped and open files, as they were when first asked for."""

    def at(self, address: int) -> Mapping | None:
        return next((mapping for mapping in self._all if address in mapping.addresses), None)

    def path_to(self, mapping: Mapping) -> Path | None:
        """A path by which a child can open the file, even if that has no name any more."""
        if not mapping.name.endswith(" (deleted)"):
            return Path(mapping.name)
        return self._descriptors.get((mapping.name, mapping.inode))

    @functools.cached_property
    def _all(self) -> list[Mapping]:
        found = []
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights, offset, _, inode, *name = os.fsdecode(line).split(maxsplit=5)
            if name and name[0].startswith("/"):
                addresses = range(*(int(end, 16) for end in span.split("-")))
                found.append(Mapping(addresses, "s" in rights, int(offset, 16), int(inode), *name))
        return found

    @functools.cached_property
    def _descriptors(self) -> dict[tuple[str, int], Path]:
        found = {}
        for path in Path("/proc/self/fd").resolve().iterdir():
            with contextlib.suppress(OSError):
                found[str(path.readlink()), path.stat().st_ino] = path
        return found


class SharedStorage:
    """Arrives as a torch storage over the same memory, for as long as `storage` is alive here."""

    def __init__(self, storage: Any, mapping: Mapping, path: Path | None) -> None:
        if path is None:
            raise OSError(f"the file of a shared tensor cannot be opened again: {mapping.name}")
        self.storage = storage
        offset = mapping.offset + storage.data_ptr() - mapping.addresses.start
        self._arguments = (path, mapping.inode, offset, storage.nbytes())

    def __reduce__(self) -> Reduction:
        return _share_again, self._arguments


#: In a worker: the files of the shared tensors that it has.
_files: list[Path] = []


def _share_again(path: Path, inode: int, offset: int, size: int) -> Any:
    import torch

    if path.stat().st_ino != inode:
        raise OSError(f"{path} is no longer the memory of the trainer's shared tensor")
    _files.append(path)
    whole: Any = torch.UntypedStorage.from_file(str(path), shared=True, nbytes=offset + size)
    return whole[offset:] if offset else whole


def make_lock_file() -> None:
    """For workers that inherit shared tensors, and so have no path to those."""
    _files[:] = [Path("/proc/self/fd", str(os.memfd_create("feedline-lock")))]


def forget_files() -> None:
    _files.clear()


@contextlib.contextmanager
def one_worker_at_a_time() -> Iterator[None]:
    """For code that all workers run at once, and that may update a shared tensor in place."""
    with contextlib.ExitStack() as stack:
        if _files:
            fcntl.flock(stack.enter_context(_files[0].open("rb")), fcntl.LOCK_EX)
        yield
