"""What the rank of test_lightning_callback.py runs."""

import pickle
import warnings
from unittest import mock

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import feedline as fl
from support.training import KINDS, error_of

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def numbers(kind="stream"):
    pipe = fl.Range(8).filter(lambda _: True) if kind == "stream" else fl.Range(8)
    return fl.DataLoader(pipe.batch(2).collate())


def position(loader):
    return loader.state_dict()["samples"] if isinstance(loader, fl.DataLoader) else None


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.batches, self.positions = [], []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def training_step(self, batch):
        self.batches.append(batch.tolist())
        self.positions.append(position(self.trainer.train_dataloader))
        return self.weight.sum()


class Estimating(Model):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches == 8
        return super().configure_optimizers()


class EstimatingLate(Model):
    def on_fit_start(self):
        assert self.trainer.estimated_stepping_batches == 8


class Looping(Model):
    def on_train_end(self):
        loader = self.trainer.train_dataloader
        self.positions = [position(loader) for _ in loader]


def trainer(**options):
    options = {"max_epochs": 2, "max_steps": 8, "enable_checkpointing": False} | options
    return lightning.Trainer(accelerator="cpu", devices=1, **options, **QUIET)


def fit(model, loader, resume=None, **options):
    trainer(**options).fit(model, loader, ckpt_path=resume)
    return model


def under_release(version, loader):
    with (
        mock.patch.object(lightning, "__version__", version),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Feedline")
        positions = fit(Model(), loader).positions
    return [str(warning.message) for warning in caught], positions


def on_one_rank(folder):
    runs = {
        "tested": under_release(lightning.__version__, numbers()),
        "untested": under_release("3.0.0", numbers()),
        "untested, other loader": under_release("3.0.0", torch.utils.data.DataLoader(range(8)))[0],
        "own loop": fit(Looping(), numbers()).positions,
    }
    for kind in KINDS:
        saver = ModelCheckpoint(folder / kind, "{step}", every_n_train_steps=2, save_top_k=-1)
        whole = fit(Estimating(), numbers(kind), callbacks=[saver], enable_checkpointing=True)
        rest = fit(Estimating(), numbers(kind), folder / kind / "step=2.ckpt")
        runs["estimating", kind] = whole.batches, rest.batches
    runs["late"] = error_of(fit, EstimatingLate(), numbers(), folder / "stream" / "step=2.ckpt")
    callbacks = pickle.loads(pickle.dumps(trainer().callbacks))
    runs["shared list"] = fit(Model(), numbers(), callbacks=callbacks).positions
    return runs
