"""Hugging Face's `Trainer`, taught to take Feedline's loaders in place of datasets."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer_pt_utils import find_batch_size
from transformers.trainer_utils import get_last_checkpoint, has_length

from feedline import _hooks
from feedline._errors import StateError
from feedline._loader import DataLoader
from feedline.integrations import _replicas
from feedline.integrations._drop_in import on_feedlines_workers
from feedline.integrations._prepared import PreparedLoader

__all__ = ["Trainer"]

_STATE_FILE = "feedline_state.json"

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(
        f"transformers {transformers.__version__} cannot leave a resume to the loader. "
        "feedline.integrations.transformers is tested with 5.27."
    )


class _Batches(PreparedLoader):
    counts_epochs = False  # whether the Trainer's epoch numbers are to be ignored

    def set_epoch(self, epoch: int) -> None:
        if not self.counts_epochs:
            self.loader.set_epoch(epoch)

    def _placed(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"Trainer needs batches that are dicts of tensors, got a {type(batch).__name__}. "
                "End the pipe with batch(n).collate(), or with collate(data_collator), and do "
                'not pass uneven="mask" to the loader.'
            )
        return batch  # The Trainer moves it to the device.


class _Evaluation:
    """Gathers for the Trainer's loop, which takes every batch to have the configured size."""

    def __init__(self, trainer: transformers.Trainer, loader: DataLoader) -> None:
        self.samples = 0
        self._trainer = trainer
        self._loader = loader
        self._losses: Any = None  # the step's, one for each sample, until the loop asks for them

    def note(self, inputs: Any, loss: Any) -> None:
        size = find_batch_size(inputs)
        self.samples += len(self._loader.gather([None] * size))
        if loss is not None and self._holds_a_share(inputs):
            loss = self._trainer.accelerator.reduce(loss, "mean")
        self._losses = None if loss is None else loss.repeat(size)

    def gather(self, outputs: Any) -> Any:
        """In each step the loop asks first for the loss, which it has repeated too often."""
        losses, self._losses = self._losses, None
        return self._loader.gather(outputs if losses is None else losses)

    def _holds_a_share(self, inputs: Any) -> bool:
        """Whether a loss is scaled by all ranks' tokens, so that only their mean is a mean loss."""
        trainer = self._trainer
        counts_tokens = trainer.model_accepts_loss_kwargs or trainer.compute_loss_func is not None
        return counts_tokens and trainer.args.average_tokens_across_devices and "labels" in inputs


class Trainer(transformers.Trainer):
    """Takes the place of `transformers.Trainer`, and treats all other datasets as that does.

    Pass loaders as `train_dataset` and `eval_dataset`, or to `evaluate` and `predict`. Evaluation
    counts every sample once, and checkpoints hold the training loader's position. To use another
    trainer, derive from both: `class Mine(Trainer, Seq2SeqTrainer)`.
    """

    _resumed_from: str | None = None
    _before_update: tuple[int, dict[str, Any]] | None = None  # a global step and the loader's state

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Trains. With `resume_from_checkpoint`, the loader resumes at its saved position too."""
        folder = resume_from_checkpoint
        if folder is True:
            folder = get_last_checkpoint(self.args.output_dir)
        self._resumed_from = None if self.args.ignore_data_skip else folder or None
        self._before_update = None
        with self._model_replicas():
            return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Any:
        """The loader that was passed as `train_dataset`, at the position to resume from."""
        loader: Any = self.train_dataset
        if isinstance(loader, _hooks.DropIn):
            return on_feedlines_workers(self.accelerator.prepare(loader))
        if not isinstance(loader, DataLoader):
            return super().get_train_dataloader()
        _replicas.check_ranks(loader)
        batches = _Batches(loader, self.accelerator, places=False)
        if folder := self._resumed_from:
            self._restore(loader, Path(folder) / _STATE_FILE)
            # Without a length, the Trainer takes all steps so far for a part of epoch 0.
            batches.counts_epochs = not has_length(loader)
        return batches

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Returns a Feedline loader as it is, since its restored state has skipped the batches."""
        if isinstance(dataloader, _Batches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        """The batches of one optimizer step. A checkpoint before that step will repeat them."""
        loader: Any = self.train_dataset
        if isinstance(loader, DataLoader):
            # A checkpoint on SIGTERM may come between these batches and their optimizer step.
            self._before_update = (self.state.global_step, loader.state_dict())
        return super().get_batch_samples(*args, **kwargs)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """The loader that is given, or is named, or was passed as the trainer's `eval_dataset`."""
        loader: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(loader, str) and isinstance(self.eval_dataset, dict):
            loader = self.eval_dataset[loader]
        if isinstance(loader, DataLoader | _hooks.DropIn):
            return self.get_test_dataloader(loader)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Returns a Feedline loader as it is, for `predict`."""
        if isinstance(test_dataset, DataLoader):
            return test_dataset
        if isinstance(test_dataset, _hooks.DropIn):
            return on_feedlines_workers(self.accelerator.prepare(test_dataset))
        return super().get_test_dataloader(test_dataset)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """Evaluates on epoch 0 of a Feedline loader, and counts each sample once."""
        if not isinstance(dataloader, DataLoader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        dataloader.set_epoch(0)  # Every evaluation makes the same random choices.
        evaluation = _Evaluation(self, dataloader)
        usual_step, own = self.prediction_step, dict(self.__dict__)

        def step(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            outputs = usual_step(model, inputs, *args, **kwargs)
            evaluation.note(inputs, outputs[0])
            return outputs

        # Set on the instance, `step` also sees what a subclass's own prediction_step returns.
        stand_ins = {"prediction_step": step, "gather_function": evaluation.gather}
        self.__dict__.update(stand_ins)
        try:
            batches = _Batches(dataloader, self.accelerator, places=False)
            with self._model_replicas():
                _replicas.check_ranks(dataloader)
                output = super().evaluation_loop(batches, *args, **kwargs)
        finally:
            del self.__dict__["prediction_step"]
            self.__dict__.update({name: own[name] for name in stand_ins if name in own})
        return output._replace(num_samples=evaluation.samples)

    def _model_replicas(self) -> AbstractContextManager[None]:
        """For tensor parallelism that only the model or DeepSpeed's configuration knows of."""
        size = self.get_tp_size()
        if size <= 1 or _hooks.replicas() is not None:
            return nullcontext()
        return _hooks.installed(_replicas.Known(_replicas.of_neighbours(size)))

    def _updates_per_epoch(self, loader: DataLoader) -> int | None:
        if not has_length(loader):
            return None
        return math.ceil(len(loader) / int(self.args.gradient_accumulation_steps))

    def _save_rng_state(self, output_dir: str) -> None:
        """The one step of saving that knows the folder and comes before it counts as complete."""
        super()._save_rng_state(output_dir)
        loader: Any = self.train_dataset
        if isinstance(loader, DataLoader) and self.args.should_save:
            step, state = self._before_update or (None, None)
            saved = {
                "loader": state if step == self.state.global_step else loader.state_dict(),
                "updates_per_epoch": self._updates_per_epoch(loader),
            }
            (Path(output_dir) / _STATE_FILE).write_text(json.dumps(saved))

    def _restore(self, loader: DataLoader, path: Path) -> None:
        remedy = "Pass ignore_data_skip=True to resume without the loader's position."
        try:
            saved = json.loads(path.read_text())
            state, updates = saved["loader"], saved["updates_per_epoch"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StateError(f"{path} holds no loader's state: {error!r}. {remedy}") from error
        loader.load_state_dict(state)
        if updates != self._updates_per_epoch(loader):
            raise StateError(
                f"an epoch had {updates} optimizer steps and now has "
                f"{self._updates_per_epoch(loader)}, but Trainer finds its place by counting them. "
                f"Keep ranks x batch size x gradient_accumulation_steps as it was. {remedy}"
            )
