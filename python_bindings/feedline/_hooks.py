"""The points at which code that knows a trainer can follow loaders, which know none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline._loader import DataLoader


class DropIn:
    """The base of `feedline.torch.DataLoader`, for code that must not import torch."""

    def _end_loaded_epoch(self) -> None:
        """Makes the next loop a new epoch, whatever is left of the one in a loaded state."""
        raise NotImplementedError


class Hook:
    """Follows all loaders of this process while it is installed. Override what applies."""

    def replicas(self) -> list[int] | None:
        """For each rank of torch's default group, the number of the model replica that it is in.

        The ranks of one replica get the same batches. None leaves the answer to older hooks.
        """
        return None

    def measured(self, loader: DataLoader, steps: int) -> None:
        """`len(loader)` is about to return `steps`."""

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        """What `iter(loader)` returns in place of the iterator `steps`."""
        return steps

    def iterate_drop_in(self, loader: DropIn, start: Callable[[], Any]) -> Any:
        """What `iter(loader)` returns in place of the iterator `start()`."""
        return start()


_hooks: list[Hook] = []  # the newest first


def install(hook: Hook) -> None:
    _hooks.insert(0, hook)


def remove(hook: Hook) -> None:
    _hooks.remove(hook)


@contextmanager
def installed(hook: Hook) -> Iterator[None]:
    install(hook)
    try:
        yield
    finally:
        remove(hook)


def replicas() -> list[int] | None:
    """The newest hook's answer, or None if each rank is a replica of its own."""
    for hook in tuple(_hooks):
        if (found := hook.replicas()) is not None:
            return None if found == list(range(len(found))) else found
    return None


def measured(loader: DataLoader, steps: int) -> None:
    for hook in tuple(_hooks):
        hook.measured(loader, steps)


def iterate(loader: DataLoader, steps: Iterator[Any]) -> Iterator[Any]:
    for hook in tuple(_hooks):
        steps = hook.iterate(loader, steps)
    return steps


def iterate_drop_in(loader: DropIn, start: Callable[[], Any]) -> Any:
    for hook in tuple(_hooks):
        start = partial(hook.iterate_drop_in, loader, start)
    return start()
