"""The callbacks that Lightning adds to each Trainer and Fabric, through Feedline's entry points.

They change nothing in a run that has no Feedline loader.
"""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline import _hooks
from feedline._errors import DistributedError
from feedline._loader import DataLoader
from feedline.integrations import _replicas
from feedline.integrations._lightning_loops import TESTED, Corrections

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_CONSEQUENCE = (
    "A resume may lose or repeat batches, and means that are logged with sync_dist may be inexact."
)


def lightning_callback() -> Any:
    return _callback("lightning.pytorch")


def pytorch_lightning_callback() -> Any:
    return _callback("pytorch_lightning")


def _callback(package: str) -> Any:
    """Each of the two packages accepts only callbacks that derive from its own class."""
    base = importlib.import_module(package).Callback
    return type("FeedlineCallback", (_TrainerCallback, base), {"package": package})()


class _TrainerCallback:
    package: str
    _run: _Run | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback, (self.package,)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end()
        # Lightning adds to the user's list of callbacks, which may have served another Trainer.
        if next(c for c in trainer.callbacks if isinstance(c, _TrainerCallback)) is self:
            self._run = _Run(trainer, sys.modules[self.package.partition(".")[0]].__version__)
            _hooks.install(self._run)

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if self._run and self._run.corrections:
            self._run.corrections.forget_early_loaders()

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        self.on_fit_start(trainer, pl_module)  # Some strategies learn of the checkpoint only now.

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._run and self._run.corrections:
            self._run.corrections.check_restored()

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end()

    def _end(self) -> None:
        if self._run:
            _hooks.remove(self._run)
            self._run = None


class FabricCallback:
    """Fabric's runs have no end, so its replicas hold until another Fabric sets a model up."""

    _installed: _StrategyReplicas | None = None

    def on_after_setup(self, fabric: Any, module: Any) -> None:
        if FabricCallback._installed:
            _hooks.remove(FabricCallback._installed)
        FabricCallback._installed = _StrategyReplicas(fabric.strategy)
        _hooks.install(FabricCallback._installed)


class _StrategyReplicas(_replicas.Known):
    """The replicas that a strategy would give a `DistributedSampler`. Making this is collective."""

    def __init__(self, strategy: Any) -> None:
        import torch.distributed as dist

        size = _replicas.job_size()
        place = getattr(strategy, "distributed_sampler_kwargs", None) if size > 1 else None
        self._count = min((place or {}).get("num_replicas", size), size)
        replicas = _replicas.of_neighbours(1)
        if place and self._count < size:
            dist.all_gather_object(replicas, place["rank"])
        super().__init__(replicas)

    def replicas(self) -> list[int] | None:
        found = super().replicas()
        if found and Counter(found) != dict.fromkeys(range(self._count), len(found) / self._count):
            raise DistributedError(
                f"the strategy's distributed_sampler_kwargs put the ranks in the replicas {found}, "
                f"which are not {self._count} of equal size. Pass the loader its data-parallel "
                "ranks as DistributedReadingService(group=...)."
            )
        return found


class _Run(_StrategyReplicas):
    """Follows the loaders of one call of a Trainer's `fit`, `validate`, `test` or `predict`."""

    def __init__(self, trainer: Any, version: str) -> None:
        super().__init__(trainer.strategy)
        self._trainer = trainer
        self._version = version
        self._warned = False
        tested = ".".join(version.split(".")[:2]) in TESTED
        self.corrections = Corrections(trainer) if tested else None

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        if self._was_given(loader):
            _replicas.check_ranks(loader)
            self._warn_if_untested()
        return self.corrections.follow(loader, steps) if self.corrections else steps

    def iterate_drop_in(self, loader: _hooks.DropIn, start: Callable[[], Any]) -> Any:
        if self._trainer.ckpt_path and self._was_given(loader):
            self._warn_if_untested()
        return self.corrections.follow_drop_in(loader, start) if self.corrections else start()

    def _was_given(self, loader: object) -> bool:
        trainer = self._trainer
        given = [trainer.train_dataloader, trainer.val_dataloaders, trainer.test_dataloaders]
        given.append(trainer.predict_dataloaders)
        return any(loader is other for other in _leaves(given))

    def _warn_if_untested(self) -> None:
        if not self.corrections and not self._warned:
            self._warned = True
            warnings.warn(
                f"Feedline is not tested with Lightning {self._version}, and leaves its loops "
                f"as they are. {_CONSEQUENCE} Install Lightning {TESTED[-1]}, or a Feedline "
                "that knows this release.",
                stacklevel=5,
            )


def _leaves(loaders: Any) -> Iterator[Any]:
    if isinstance(loaders, Mapping | list | tuple):
        for item in loaders.values() if isinstance(loaders, Mapping) else loaders:
            yield from _leaves(item)
    else:
        yield loaders


class MissingCallback(_hooks.Hook):
    """Lightning cannot find the callback of a package that was copied without its metadata."""

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        for package in _PACKAGES:
            if package in sys.modules:
                _check_entry_point(package)
        return steps


@functools.cache
def _check_entry_point(package: str) -> None:
    from importlib.metadata import entry_points

    if not entry_points(group=f"{package}.callbacks_factory", name="feedline"):
        warnings.warn(
            "Feedline was imported without its entry points, so Lightning's Trainer lacks its "
            f"callback. {_CONSEQUENCE} Install Feedline with pip or scripts/setup.",
            stacklevel=5,
        )
