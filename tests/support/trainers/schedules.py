"""Ways to size a learning-rate schedule under Accelerate. test_hugging_face.py runs them."""

import math
import warnings

import accelerate
import torch
import transformers
from torch.optim import lr_scheduler

import feedline as fl
from feedline.integrations.accelerate import Accelerator

SCHEDULES = {
    "linear": lambda o, steps: transformers.get_linear_schedule_with_warmup(o, 0, steps),
    "cosine": lr_scheduler.CosineAnnealingLR,
    "one cycle": lambda o, steps: lr_scheduler.OneCycleLR(o, 1.0, total_steps=steps),
    "own": lambda o, steps: lr_scheduler.LambdaLR(o, lambda step: max(1 - step / steps, 0)),
}


def train(sizing, schedule="linear", epochs=2, accumulated=1, plain=False, **options):
    """When each warning came, and which part of the schedule the run went through."""
    kind = accelerate.Accelerator if plain else Accelerator
    accelerator = kind(cpu=True, gradient_accumulation_steps=accumulated, **options)
    loader = fl.DataLoader(fl.Range(60).sharding_filter().batch(2).collate())
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1.0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", ".*multiply its steps by accelerator.num_processes")
        if sizing == "after prepare":
            len(loader)  # as for a log message
            loader = accelerator.prepare(loader)
        steps = math.ceil(len(loader) / accumulated) * epochs
        steps *= 1 if sizing == "before prepare" else accelerator.num_processes
        scheduler = SCHEDULES[schedule](optimizer, steps)
        loader, optimizer, scheduler = accelerator.prepare(loader, optimizer, scheduler)
        times = ["prepare"] * len(caught)
        for _ in range(epochs):
            for _ in loader:
                with accelerator.accumulate():
                    optimizer.step()
                    scheduler.step()
        times += ["training"] * (len(caught) - len(times))
    return times, scheduler.scheduler.last_epoch / steps


def all_ways():
    """On 3 ranks, a schedule of 3 epochs is as long as one of 1 epoch that has been multiplied."""
    split = accelerate.DataLoaderConfiguration(split_batches=True)
    runs = {}
    for name in SCHEDULES:
        runs["before", name] = train("before prepare", name)
        runs["before, 3 epochs", name] = train("before prepare", name, epochs=3)
        runs["before, accumulating", name] = train("before prepare", name, accumulated=3)
        runs["before, plain", name] = train("before prepare", name, plain=True)
        runs["after", name] = train("after prepare", name)
        runs["after, accumulating", name] = train("after prepare", name, accumulated=3)
        runs["after, plain", name] = train("after prepare", name, plain=True)
        runs["multiplied before", name] = train("multiplied before prepare", name)
        runs["split", name] = train("before prepare", name, dataloader_config=split)
        runs["unlinked", name] = train("before prepare", name, step_scheduler_with_optimizer=False)
    return runs
