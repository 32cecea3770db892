"""Corrects what Lightning's loops do to a loader. Lightning has no public means for any of it.

Everything that reads or sets a private attribute of Lightning is here, and is used only with the
releases in `TESTED`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from feedline._errors import StateError
from feedline._hooks import DropIn
from feedline._loader import DataLoader
from feedline._objects import length_of

if TYPE_CHECKING:
    from feedline import _native

TESTED = ("2.6",)


class Corrections:
    """For one call of a Trainer's `fit`, `validate`, `test` or `predict`."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._progress_mended = False

    def forget_early_loaders(self) -> None:
        """Lightning restores no loader that `estimated_stepping_batches` has set up already."""
        if self._trainer.ckpt_path and self._trains_on_feedline():
            self._trainer.fit_loop._combined_loader = None

    def check_restored(self) -> None:
        loop = self._trainer.fit_loop
        missed = loop.is_resuming and loop._combined_loader_states_to_load
        in_epoch = loop.restarted_mid_epoch
        if missed and in_epoch and self._trains_on_feedline():
            raise StateError(
                "Lightning set the training loader up before it read the checkpoint, and so has "
                "not restored the loader's position. Ask for trainer.estimated_stepping_batches "
                "in configure_optimizers, not in on_fit_start."
            )

    def _trains_on_feedline(self) -> bool:
        combined = self._trainer.fit_loop._combined_loader
        loaders = () if combined is None else combined.flattened
        return any(isinstance(loader, DataLoader | DropIn) for loader in loaders)

    def follow(self, loader: DataLoader, steps: _native.Iterator) -> Iterator[Any]:
        """What to iterate in place of `steps`, for a loader that the Trainer has been given."""
        if not self._runs(loader):
            return steps
        self._mend()
        return _Steps(loader, steps, self._trainer)

    def follow_drop_in(self, loader: DropIn, start: Callable[[], Any]) -> Any:
        """The same for a loader that starts its epoch in `iter`, which `start` calls."""
        if not self._runs(loader):
            return start()
        if self._mend():
            _prepare_resume(loader, self._trainer.fit_loop)
        # With a length, Lightning reads no batch ahead.
        is_sized = None not in map(length_of, _running_loaders(self._trainer).flattened)
        return start() if is_sized else _Steps(loader, start(), self._trainer)

    def _runs(self, loader: object) -> bool:
        combined = _running_loaders(self._trainer)
        return combined is not None and any(loader is other for other in combined.flattened)

    def _mend(self) -> bool:
        """Returns whether a fit is taking up its training data at a checkpoint."""
        trainer, loop = self._trainer, self._trainer._active_loop
        if trainer.world_size > 1 and not trainer.predicting:
            _average_sizes_exactly(trainer._results)
        resumes: bool = loop is trainer.fit_loop and loop.is_resuming
        if resumes and not self._progress_mended:
            self._progress_mended = True
            _mend_progress(loop, knows_last_batch=_sees_last_batch(trainer))
        return resumes


def _prepare_resume(loader: Any, loop: Any) -> None:
    """Lightning never asks for the end of an epoch, and names the epoch only after `iter`."""
    batches, epochs = loop.epoch_loop.batch_progress, loop.epoch_progress.current
    goes_on = epochs.processed < epochs.ready and not loop.restarted_on_epoch_start
    if batches.is_last_batch or not goes_on:
        loader._end_loaded_epoch()
        for sampler in (loader.sampler, getattr(loader.batch_sampler, "sampler", None)):
            if callable(getattr(sampler, "set_epoch", None)):
                sampler.set_epoch(epochs.processed)  # type: ignore[union-attr]


class _Steps(Iterator[Any]):
    """Without a length, Lightning asks for a batch just before it runs the one before.

    The loader takes a step only then, so that its state and `gather` belong to the running step.
    """

    def __init__(self, loader: DataLoader | DropIn, steps: Any, trainer: Any) -> None:
        self._loader = loader
        self._steps = steps
        self._trainer = trainer  # until the first step
        self._read_ahead = False
        self._peeked = False

    def __next__(self) -> Any:
        if self._trainer is not None:
            self._start()
        if not self._read_ahead:
            return next(self._steps)
        if self._peeked:
            self._peeked = False
            next(self._steps)
        batch = self._steps._peek()
        self._peeked = True
        return batch

    def _start(self) -> None:
        trainer, self._trainer = self._trainer, None
        combined = _running_loaders(trainer)
        running = None if combined is None else combined._iterator
        if running is None or not any(self is other for other in running.iterators):
            return  # The user's own code iterates the loader, as in a hook.
        if trainer.training and isinstance(self._loader, DataLoader):
            # A batch that is read ahead comes before Lightning's own call of set_epoch.
            self._loader.set_epoch(trainer.fit_loop.epoch_progress.current.processed)
        self._read_ahead = _sees_last_batch(trainer) and length_of(running) is None


def _running_loaders(trainer: Any) -> Any:
    """The `CombinedLoader` of the loop that is running, or None."""
    loop = trainer._active_loop
    return None if loop is None else loop._combined_loader


def _sees_last_batch(trainer: Any) -> bool:
    """Whether Lightning fetches the batches. It does not for a step that takes the iterator."""
    stage = "training" if trainer.training else trainer.state.stage.dataloader_prefix
    step = getattr(trainer.lightning_module, f"{'validation' if stage == 'val' else stage}_step")
    return "dataloader_iter" not in inspect.signature(step).parameters


def _average_sizes_exactly(results: Any) -> None:
    """`sync_dist` averages the ranks' sample counts, and rounds that down if they are integers."""
    results._extract_batch_size = partial(
        _size_as_float, type(results)._extract_batch_size, results
    )


def _size_as_float(extract: Any, *arguments: Any) -> Any:
    size = extract(*arguments)
    return float(size) if isinstance(size, int) else size


def _mend_progress(loop: Any, knows_last_batch: bool) -> None:
    """Makes the restored counters say where the data stands: inside an epoch, or between two."""
    loop.update_restart_stage()
    batches, epochs = loop.epoch_loop.batch_progress, loop.epoch_progress
    counted_as_over = epochs.current.processed == epochs.current.ready
    if not batches.is_last_batch:
        if counted_as_over and knows_last_batch and batches.current.completed > 0:
            _reopen_epoch(loop)
    elif loop.restarted_on_epoch_start:
        loop.epoch_loop.restarting = False
    elif counted_as_over or loop.epoch_loop.restarted_on_train_batch_end:
        _close_epoch(loop)


def _reopen_epoch(loop: Any) -> None:
    """A fit that `max_steps` or `should_stop` ends counts its epoch as over, losing the rest."""
    for counts in (loop.epoch_progress.total, loop.epoch_progress.current):
        counts.processed = counts.completed = counts.ready - 1
    loop.restarting = True
    loop._load_combined_loader_states()


def _close_epoch(loop: Any) -> None:
    """From an epoch's last batch or its end, Lightning starts the next with stale counters.

    It then cuts that epoch short or miscounts its batches, and takes later checkpoints in mid-epoch
    for ones at an epoch's end, from which it restores no loader.
    """
    if loop.epoch_loop.restarted_on_train_batch_end:
        loop.epoch_loop.batch_progress.increment_completed()
        loop.epoch_loop._batches_that_stepped += 1
    for counts in (loop.epoch_progress.total, loop.epoch_progress.current):
        counts.processed = counts.completed = counts.ready
    loop.restarting = False
    loop.epoch_loop.restarting = False  # With max_steps, the line above is ignored.
