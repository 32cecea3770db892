"""What the ranks of torch_loader/test_ranks.py run. Each result is the indices that a rank saw."""

import itertools
import logging
import warnings

import accelerate
import lightning
import torch
import torch.distributed as dist
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils import data

from feedline.integrations import accelerate as our_accelerate
from feedline.integrations import transformers as our_transformers
from feedline.torch import DataLoader
from support.torch_datasets import Numbers, Stream, seed_all
from support.training import error_of

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
warnings.simplefilter("ignore")

COUNT = 23
LOADERS = {
    "pytorch": data.DataLoader,
    "drop-in": DataLoader,
    "shard": lambda *args, **kwargs: DataLoader(*args, **kwargs, shard=True),
}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def lists(batches):
    return [batch.tolist() for batch in batches]


def with_own_seeds(stream, workers):
    """Two epochs, the states after two steps, and the rest that each gives."""

    def make():
        dataset, options = (Stream(COUNT, int), {}) if stream else (range(COUNT), {"shuffle": True})
        return DataLoader(dataset, 3, num_workers=workers, shard=True, **options)

    seed_all(dist.get_rank())
    loader = make()
    batches = iter(loader)
    first = lists(itertools.islice(batches, 2))
    state = loader.state_dict()
    epochs = [first + lists(batches), lists(loader)]
    seed_all(7)
    loader = make()
    loader.load_state_dict(state)
    return epochs, state, [lists(loader), lists(loader)]


class OwnShare(data.IterableDataset):
    def __iter__(self):
        return iter(range(dist.get_rank(), 40, 2))


def warnings_of(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args)
    return [str(warning.message) for warning in caught]


def with_own_data():
    """What `shard=True` says of data that differs between the ranks, and of data that does not."""
    own = list(range(dist.get_rank(), 40, 2))
    whole = data.TensorDataset(torch.arange(40))
    whole.rank = dist.get_rank()
    return {
        "own subset": error_of(list, DataLoader(data.Subset(whole, own), 2, shard=True)),
        "own values": [
            warnings_of(list, DataLoader(dataset, 2, shard=True))
            for dataset in (own, data.TensorDataset(torch.tensor(own)), whole)
        ],
    }


def with_single_samples():
    even = DataLoader(Stream(6, int), batch_size=None, shard=True)
    return sorted(even), error_of(list, DataLoader(InOrder(), shard=True))


def with_a_replaced_loader():
    loader = DataLoader(range(COUNT), 4)
    list(accelerate.Accelerator(cpu=True).prepare(loader))
    return warnings_of(loader.state_dict)


def fit(make, folder=None, resume=None, in_hook=False, **options):
    seen = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch, _):
            seen.append(batch.tolist())
            return self.weight.sum() * torch.rand(())

        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters())

        def train_dataloader(self):
            return make()

    saving = options.pop("saving", {})
    savers = [ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)] if folder else []
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=2,
        callbacks=savers,
        enable_checkpointing=bool(savers),
        **{"max_epochs": 2, **options, **QUIET},
    )
    seed_all(5 if resume else 0)
    trainer.fit(Model(), None if in_hook else make(), ckpt_path=resume)
    dist.barrier()
    return seen


RESUMED = {
    "drop-in": lambda: DataLoader(range(COUNT), 4, shuffle=True, num_workers=1),
    "shard": lambda: DataLoader(range(COUNT), 4, shuffle=True, shard=True),
    "stream": lambda: DataLoader(InOrder(), 4, shard=True),
}


class InOrder(data.IterableDataset):
    def __iter__(self):
        return iter(range(COUNT))


def resumed_fits(folder, make):
    """The whole run, and the rest after each of several checkpoints, by its step."""
    whole = fit(make, folder / "steps", max_epochs=3, saving={"every_n_train_steps": 1})
    fit(make, folder / "ends", max_epochs=3)
    names = [("steps", 2), ("steps", 3), ("steps", 4), ("ends", 3)]
    paths = [(step, folder / name / f"step={step}.ckpt") for name, step in names]
    return whole, [(step, fit(make, resume=path, max_epochs=3)) for step, path in paths]


def with_more_data(folder):
    """The second epoch, after a checkpoint of the first one's end."""
    fit(lambda: DataLoader(range(COUNT), 4), folder, max_epochs=1)
    return fit(lambda: DataLoader(range(40), 4), resume=folder / "step=3.ckpt")


def with_fabric(kind):
    fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=2)
    fabric.launch()
    return lists(fabric.setup_dataloaders(kind(range(COUNT), 4, shuffle=True)))


def with_accelerate(accelerator, kind, stream):
    seed_all(0)
    dataset, options = (InOrder(), {}) if stream else (range(COUNT), {"shuffle": True})
    loader = accelerator(cpu=True).prepare(kind(dataset, 4, num_workers=1, **options))
    return lists(loader), hasattr(loader, "stats") and loader.stats().steps


def resumed_under_accelerate():
    def prepared(seed):
        seed_all(seed)
        return our_accelerate.Accelerator(cpu=True).prepare(DataLoader(range(COUNT), 2, True))

    loader, whole, states = prepared(0), [], []
    for batch in loader:
        whole.append(batch.tolist())
        states.append(loader.state_dict())
    loader = prepared(1)
    loader.load_state_dict(states[1])
    return whole, lists(loader)


def with_transformers(folder, base, kind, how, resume=None):
    seen = []

    class Model(torch.nn.Linear):
        def forward(self, x):
            seen.append(x.tolist())
            return {"loss": self.weight.sum() + self.bias.sum()}

    class Trainer(base):
        def get_train_dataloader(self):
            if how == "given":
                return super().get_train_dataloader()
            return self.accelerator.prepare(loader) if how == "prepared" else loader

    loader = kind(Numbers(COUNT, lambda index: {"x": index}), 4)
    arguments = transformers.TrainingArguments(
        str(folder), num_train_epochs=1, use_cpu=True, save_steps=1, report_to=[], disable_tqdm=True
    )
    dataset = loader if how == "given" else loader.dataset
    Trainer(Model(1, 1), arguments, train_dataset=dataset).train(resume)
    dist.barrier()
    return seen


def on_two_ranks(folder):
    runs = {}
    for stream, workers in itertools.product((False, True), (0, 2)):
        runs["own seeds", stream, workers] = with_own_seeds(stream, workers)
    own_indices = DataLoader(range(40), 2, sampler=range(dist.get_rank(), 40, 2), shard=True)
    runs["own sampler"] = error_of(list, own_indices)
    runs["own stream"] = error_of(list, DataLoader(OwnShare(), 2, shard=True))
    runs |= with_own_data()
    runs["single samples"] = with_single_samples()

    accelerators = {"plain": accelerate.Accelerator, "ours": our_accelerate.Accelerator}
    trainers = {"plain": transformers.Trainer, "ours": our_transformers.Trainer}
    for name, kind in LOADERS.items():
        for in_hook in (False, True):
            runs["lightning", in_hook, name] = fit(
                lambda kind=kind: kind(range(COUNT), 4, shuffle=True), in_hook=in_hook
            )
        runs["fabric", name] = with_fabric(kind)
    for name, make in RESUMED.items():
        runs["lightning resumes", name] = resumed_fits(folder / name, make)
    runs["more data"] = with_more_data(folder / "more")
    for (name, kind), whose in itertools.product(LOADERS.items(), ("plain", "ours")):
        for stream in (False, True):
            result = with_accelerate(accelerators[whose], kind, stream)
            runs["accelerate", whose, stream, name] = result
        runs["transformers", whose, name] = with_transformers(
            folder / "any", trainers[whose], kind, "prepared"
        )
    runs["replaced"] = with_a_replaced_loader()
    runs["accelerate resumes"] = resumed_under_accelerate()
    shard, saved = LOADERS["shard"], folder / "unprepared"
    runs["given"] = with_transformers(folder / "any", trainers["ours"], shard, "given")
    runs["unprepared"] = [
        with_transformers(saved, transformers.Trainer, shard, "as it is", resume)
        for resume in (None, str(saved / "checkpoint-1"))
    ]
    return runs
