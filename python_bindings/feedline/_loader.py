"""The DataLoader."""

from __future__ import annotations

import atexit
import contextlib
import inspect
import numbers
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

from feedline import _arguments as check
from feedline import _collate_rules, _hooks, _native
from feedline._calls import call
from feedline._objects import has_torch
from feedline._pipe import Pipe
from feedline._ranks.gather import gather_through_host
from feedline._ranks.gloo_threads import await_gloo_threads
from feedline._recipe import Retired
from feedline._services import CurrentPipe, InProcessReadingService, ReadingService, checked_service
from feedline._sources import check_lengths
from feedline._stats import Stats
from feedline._torch_arguments import not_a_pipe, refusing_torch_arguments

if TYPE_CHECKING:
    import torch

#: The seconds that one step may take before the loader warns.
_PATIENCE = 120.0

_live_loaders: weakref.WeakSet[_native.Loader] = weakref.WeakSet()


@atexit.register
def _shut_down_all() -> None:
    """No thread of the engine or of gloo may ask for the GIL once the interpreter is finalising."""
    for loader in list(_live_loaders):
        loader.shutdown()
    _native.dispose_pending()
    _native.await_exit_guards()
    await_gloo_threads()


class _Sampler:
    """What trainers call `set_epoch` on."""

    def __init__(self, loader: _native.Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(check.count("epoch", epoch))


class DataLoader:
    """Runs a pipe, epoch after epoch, on any number of ranks.

    Args:
        pipe: What to run. With a `sharding_filter`, it is sharded whenever this process is one of
            several ranks.
        reading_service: Where the work runs. By default, on threads of this process.
        seed: With the epoch, it decides every random choice. It must be equal on all ranks.
        uneven: What happens when the ranks' shares differ. "balance" gives equal steps and every
            sample once. "mask" pads every batch to full size and yields `(batch, valid)`. "drop"
            stops all ranks when the first runs dry. "allow" lets step counts differ.
        prefetch: How many steps are made ahead, or more if that would leave threads idle.
        tensors: The library of the tensors that the engine makes. By default torch, if installed.
        pin_memory: Delivers tensors in pinned memory. Without CUDA, it warns and has no effect.
        device: "cuda" or "cuda:1" delivers tensors on that GPU, copied ahead of their step. The
            first means torch's current device, or else the local rank's.
        on_error: "skip" logs, counts and leaves out bad samples.
        max_errors: How many each rank may skip in an epoch: a count, a share of the samples read
            such as 0.001, or None for any number.
        timeout: The most seconds to wait for one step.
        memory_limit: The most bytes that the loader holds. By default, half of this rank's part of
            the machine's or the container's memory. Near the limit, the loader reads less far
            ahead. A buffer that does not fit, such as a shuffle's, is an error that names the
            stage.
    """

    batch_sampler = None

    #: Set it to False where a trainer calls `load_state_dict`, to pass `strict=False` to that call.
    strict_loading = True

    @refusing_torch_arguments
    def __init__(
        self,
        pipe: Pipe,
        *,
        reading_service: ReadingService | None = None,
        seed: int = 0,
        uneven: Literal["balance", "mask", "drop", "allow"] = "balance",
        prefetch: int = 2,
        tensors: Literal["torch", "numpy"] | None = None,
        pin_memory: bool = False,
        device: str | torch.device | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_errors: float | None = 100,
        timeout: float | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._current = CurrentPipe(_checked_pipe(pipe))
        self._retired = Retired()
        if reading_service is None:
            reading_service = InProcessReadingService()
        self._options: dict[str, Any] = {
            "seed": seed,
            "uneven": uneven,
            "prefetch": prefetch,
            "tensors": tensors,
            "pin_memory": pin_memory,
            "device": device,
            "on_error": on_error,
            "max_errors": max_errors,
            "timeout": timeout,
            "memory_limit": memory_limit,
        }
        self.reading_service = checked_service(reading_service)
        self._native = _native.Loader(
            pipe._native,
            reading_service._to_native(self._current),
            check.seed_bits(seed),
            _native.Uneven[check.choice("uneven", uneven, list(_native.Uneven.__members__))],
            check.integer("prefetch", prefetch),
            _wants_torch(tensors),
            bool(pin_memory),
            None if device is None else str(device),
            check.choice("on_error", on_error, ("raise", "skip")) == "skip",
            *_count_and_share(max_errors),
            check.optional_real("timeout", timeout),
            None if memory_limit is None else _bytes("memory_limit", memory_limit),
            _PATIENCE,
        )
        self.sampler = _Sampler(self._native)
        _live_loaders.add(self._native)

    def __iter__(self) -> Iterator[Any]:
        """An iterator. Its first step binds it to an epoch and invalidates older ones."""
        _collate_rules.refresh()
        self._retired.prune()
        check_lengths(self.pipe)
        return _hooks.iterate(self, self._native.iterate(self))

    def __len__(self) -> int:
        """This rank's exact steps in a whole epoch, or a TypeError."""
        steps = self._native.size()
        _hooks.measured(self, steps)
        return steps

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        usual = inspect.signature(DataLoader).parameters
        options = {name: x for name, x in self._options.items() if x != usual[name].default}
        service = self.reading_service
        if type(service) is not InProcessReadingService or service.num_threads is not None:
            options = {"reading_service": service, **options}
        rest = f", {call('', (), options)[1:]}" if options else ")"
        return f"{type(self).__name__}({self.pipe!r}{rest}"

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    @property
    def pipe(self) -> Pipe:
        """The pipe that it was made with, or last given by `set_pipe`."""
        return self._current.pipe

    @property
    def epoch(self) -> int:
        """The running epoch during a loop, and otherwise the one that the next loop will run."""
        return self._native.epoch()

    @property
    def dataset(self) -> NoReturn:
        """There is none. Accelerate asks for it to rebuild a loader that skips batches."""
        raise AttributeError(
            "a Feedline loader has no dataset: it runs its .pipe. To resume in Accelerate or in "
            "transformers, use Accelerator from feedline.integrations.accelerate, or pass the "
            "loader as train_dataset to Trainer from feedline.integrations.transformers."
        )

    @property
    def rank(self) -> int:
        """Which share of the data this process gets, from 0."""
        return self._native.rank()

    @property
    def world_size(self) -> int:
        """How many ranks, or model replicas, share the data."""
        return self._native.world_size()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. Naming the current one keeps a restored position."""
        self.sampler.set_epoch(epoch)

    def seed(self, seed: int) -> None:
        """Starts again at epoch 0 with another seed."""
        self._native.seed(check.seed_bits(seed))
        self._options["seed"] = seed

    def set_pipe(self, pipe: Pipe) -> None:
        """Goes on with another pipe, with the same threads, workers and connections.

        It starts with the next epoch, or at a restored position if that fits it.
        """
        self._native.set_pipe(_checked_pipe(pipe)._native)
        self._retired.add([self._current.pipe])
        self._current.pipe = pipe

    def skip(self, steps: int) -> None:
        """Moves on as if `steps` steps had been taken, into later epochs if need be."""
        self._native.skip(check.count("steps", steps))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last step delivered: small JSON data, equal on all ranks."""
        return cast("dict[str, Any]", self._native.state_dict())

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        strict: bool = True,
        exclude: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        """Continues from a state of any world size and batch size, with its seed.

        `strict=False` accepts named sources of a `mix` that were added, removed or reordered, and
        another `seq_len` for `pack`. It logs what differs. The other sources go on where they were.

        `exclude` takes records as `origins()` names them. They are left out from there on, in later
        epochs too, and later states keep the list.
        """
        self._native.load_state_dict(state, bool(strict and self.strict_loading), _records(exclude))
        self._options["seed"] = state["seed"]

    def origins(self) -> list[list[dict[str, Any]]]:
        """For each sample of this rank's running step, the records that it was made from.

        A record is `{"source": its name in a mix or None, "file": relative name or None, "record":
        its number there, from 0}`. A packed row has several.
        """
        return cast("list[list[dict[str, Any]]]", self._native.origins())

    def gather(self, outputs: Any) -> Any:
        """All ranks' outputs for the current step, in global order and without padding. Collective.

        A tensor, an array or a list holds one entry for each sample. Dicts and tuples of those
        nest. Tensors whose other dimensions differ between ranks come back as a list.
        """
        return gather_through_host(self._native.gather, outputs)

    def stats(self) -> Stats:
        """This rank's counts, each stage's time, and the bottleneck. It prints as a table."""
        return Stats._from_native(cast("dict[str, Any]", self._native.stats()))

    @contextlib.contextmanager
    def trace(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Writes the work behind the steps of the `with` block to a file that Perfetto opens.

        `{rank}` in the path stands for this rank, and is added if there are several.
        """
        self._native.start_trace(self._trace_file(path))
        try:
            yield
        finally:
            self._native.stop_trace()

    def _trace_file(self, path: str | os.PathLike[str]) -> bytes:
        name = os.fsdecode(path)
        if self.world_size > 1 and "{rank}" not in name:
            name = ".rank{rank}".join(os.path.splitext(name))  # noqa: PTH122
        return os.fsencode(name.replace("{rank}", str(self.rank)))

    def explain(self) -> str:
        """The plan in words: what is indexed, what was fused, and what runs where."""
        return self._native.explain()

    def shutdown(self) -> None:
        """Releases threads, processes and connections without waiting for any other rank."""
        self._native.shutdown()


DataLoader2 = DataLoader


def _checked_pipe(pipe: object) -> Pipe:
    if not isinstance(pipe, Pipe):
        raise TypeError(not_a_pipe(pipe))
    return pipe


def _records(exclude: Iterable[Mapping[str, Any]]) -> list[Any]:
    if isinstance(exclude, Mapping | str | bytes) or not isinstance(exclude, Iterable):
        raise TypeError(f"exclude takes a list of records, not a {type(exclude).__name__}")
    return [dict(record) if isinstance(record, Mapping) else record for record in exclude]


def _count_and_share(max_errors: float | None) -> tuple[int, float | None]:
    if max_errors is None:
        return sys.maxsize, None
    if isinstance(max_errors, numbers.Real) and not isinstance(max_errors, numbers.Integral):
        return 0, float(max_errors) or None
    return check.integer("max_errors", max_errors), None


def _bytes(name: str, size: float) -> int:
    """A size is often written as 2e9."""
    return check.integer(name, int(size) if isinstance(size, float) and 0 < size < 2**63 else size)


def _wants_torch(tensors: str | None) -> bool:
    if tensors is None:
        return has_torch()
    if check.choice("tensors", tensors, ("torch", "numpy")) == "torch" and not has_torch():
        raise ValueError('tensors="torch" needs PyTorch, which is not installed')
    return tensors == "torch"
