"""What the ranks of test_meshes.py run: 4 ranks that form 2 model replicas, or 1."""

import warnings
from contextlib import contextmanager
from unittest import mock

import accelerate
import lightning
import torch
import transformers
from accelerate.state import AcceleratorState
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

import feedline as fl
from feedline.integrations.accelerate import Accelerator
from feedline.integrations.transformers import Trainer
from support.training import KINDS, error_of

SAMPLES = 22
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def numbers(kind="indexed", service=None):
    pipe = fl.Range(SAMPLES).shuffle().sharding_filter()
    pipe = pipe.filter(lambda _: True) if kind == "stream" else pipe
    pipe = pipe.map(lambda number: {"input_ids": torch.tensor([number] * 2), "labels": number})
    return fl.DataLoader(pipe.batch(3).collate(), reading_service=service)


def ids(batch):
    return batch["input_ids"][:, 0].tolist()


def used_early():
    loader = numbers()
    next(iter(loader))
    return loader


@contextmanager
def noting(messages):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    messages += [str(warning.message) for warning in caught if "feedline" in warning.filename]


@contextmanager
def meshes_on_cpu():
    """Accelerate builds its mesh on any device, but then refuses it for CPUs."""
    with mock.patch.object(accelerate.ParallelismConfig, "_validate_accelerator"):
        try:
            yield
        finally:
            AcceleratorState._reset_state()


def with_accelerate(folder, kind, **sizes):
    loader, resumed = numbers(kind), numbers(kind)
    run = {"batches": [], "gathered": []}
    with meshes_on_cpu():
        config = accelerate.ParallelismConfig(**sizes)
        accelerator = Accelerator(cpu=True, parallelism_config=config)
        for batch in accelerator.prepare(loader):
            run["batches"].append(ids(batch))
            run["gathered"] += accelerator.gather_for_metrics(batch["labels"]).tolist()
            if len(run["batches"]) == 2:
                accelerator.save_state(str(folder))
        accelerator.wait_for_everyone()
        accelerator = Accelerator(cpu=True, parallelism_config=config)
        resumed = accelerator.prepare(resumed)
        accelerator.load_state(str(folder))
        run["rest"] = list(map(ids, resumed))
    return run


def around_accelerate():
    early, measured = used_early(), numbers()
    found = {"lengths": [len(measured)], "warnings": []}
    with meshes_on_cpu(), noting(found["warnings"]):
        config = accelerate.ParallelismConfig(dp_replicate_size=2, tp_size=2)
        plain = accelerate.Accelerator(cpu=True, parallelism_config=config)
        found["batches"] = list(map(ids, plain.prepare(measured)))
        found["lengths"].append(len(measured))
        found["errors"] = [error_of(Accelerator(cpu=True).prepare, early), error_of(iter, early)]
        everyone = fl.DistributedReadingService(group=torch.distributed.group.WORLD)
        found["own group"] = len(list(Accelerator(cpu=True).prepare(numbers(service=everyone))))
    return found


def with_transformers(folder, kind):
    """A model that is loaded with a tensor-parallel plan, and sharded over the other dimension."""
    if torch.distributed.get_rank() == 0:
        sizes = {"vocab_size": 32, "hidden_size": 8, "intermediate_size": 8}
        config = transformers.LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
    torch.distributed.barrier()

    def tokens():
        pipe = numbers(kind).pipe
        return fl.DataLoader(pipe.map(lambda batch: batch | {"labels": batch["input_ids"]}))

    loaders, seen = (tokens(), tokens()), []
    plan = transformers.distributed.DistributedConfig(tp_size=2, fsdp_size=2)
    model = transformers.LlamaForCausalLM.from_pretrained(folder, distributed_config=plan)
    model.register_forward_pre_hook(lambda *call: seen.append(ids(call[2])), with_kwargs=True)
    options = {"max_steps": 4, "save_strategy": "no", "disable_tqdm": True, "max_grad_norm": 0}
    with meshes_on_cpu():
        arguments = transformers.TrainingArguments(str(folder), use_cpu=True, **options)
        trainer = Trainer(model, arguments, train_dataset=loaders[0])
        trainer.train()
        return {
            "batches": seen[:],
            "gathered": trainer.predict(loaders[1]).label_ids[:, 0].tolist(),
        }


class Sharded(torch.nn.Module):
    """Only the model knows of its tensor parallelism, so that Accelerate makes no mesh."""

    _tp_size = 2

    def __init__(self):
        super().__init__()
        self.batches = []

    def forward(self, input_ids, labels):
        self.batches.append(labels.tolist())
        return {"loss": torch.zeros(()), "logits": input_ids}


def without_a_mesh(folder):
    model = Sharded()
    Trainer(model, transformers.TrainingArguments(str(folder), use_cpu=True)).evaluate(numbers())
    return {"batches": model.batches}


class Recorder(lightning.LightningModule):
    def __init__(self, loader):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)
        self.loader, self.batches, self.gathered = loader, [], []

    def configure_model(self):
        if self.device_mesh is not None:
            parallelize_module(self.layer, self.device_mesh["tensor_parallel"], ColwiseParallel())

    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches == 4
        return torch.optim.Adam(self.parameters())

    def training_step(self, batch):
        self.batches.append(ids(batch))
        self.gathered += self.loader.gather(batch["labels"]).tolist()
        return self.layer(batch["input_ids"].float()).sum()


class Interleaved(DDPStrategy):
    """A strategy without a mesh, whose replicas are the even ranks and the odd ones."""

    @property
    def distributed_sampler_kwargs(self):
        return {"num_replicas": 2, "rank": self.global_rank % 2}


def model_parallel():
    return ModelParallelStrategy(2, 2, save_distributed_checkpoint=False)


def fit(folder, strategy, loader, resume=None):
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=2, save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=4,
        strategy=strategy(),
        max_epochs=1,
        max_steps=4,
        callbacks=[saver],
        **QUIET,
    )
    model = Recorder(loader)
    trainer.fit(model, loader, ckpt_path=resume)
    return model


def with_lightning(folder, kind, strategy):
    whole = fit(folder, strategy, numbers(kind))
    rest = fit(folder / "rest", strategy, numbers(kind), folder / "step=2.ckpt")
    return {"batches": whole.batches, "gathered": whole.gathered, "rest": rest.batches}


def with_fabric():
    loader = numbers()
    strategy = lightning.fabric.strategies.ModelParallelStrategy(lambda model, _: model, 2, 2)
    fabric = lightning.Fabric(accelerator="cpu", devices=4, strategy=strategy)
    fabric.launch()
    fabric.setup(torch.nn.Linear(1, 1))
    return {"batches": list(map(ids, loader))}


def on_four_ranks(folder):
    runs = {}
    for kind in KINDS:
        for name, sizes in {
            "tensor": {"dp_replicate_size": 2, "tp_size": 2},
            "context": {"dp_shard_size": 2, "cp_size": 2},
            "one replica": {"tp_size": 4},
            "four replicas": {"dp_replicate_size": 2, "dp_shard_size": 2},
        }.items():
            runs[name, kind] = with_accelerate(folder / name / kind, kind, **sizes)
        runs["transformers", kind] = with_transformers(folder / "model" / kind, kind)
        for name, strategy in {"lightning": model_parallel, "interleaved": Interleaved}.items():
            runs[name, kind] = with_lightning(folder / name / kind, kind, strategy)
    runs["plain accelerator", "indexed"] = around_accelerate()
    runs["model alone", "indexed"] = without_a_mesh(folder)
    runs["used early"] = error_of(fit, folder / "early", model_parallel, used_early())
    runs["afterwards"] = numbers().world_size
    runs["fabric", "indexed"] = with_fabric()
    return runs
