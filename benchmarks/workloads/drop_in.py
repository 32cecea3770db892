import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from harness import CORES, Contender
from workloads import dataset
from workloads._datasets import BATCH


def load(module: str, photos: Any) -> Iterator[Any]:
    """The same program for both, but for the import."""
    loader = importlib.import_module(module).DataLoader(
        photos, batch_size=BATCH, shuffle=True, num_workers=CORES
    )
    while True:
        yield from loader


WORKLOAD = replace(
    dataset.WORKLOAD,
    description="the dataset workload, with feedline.torch.DataLoader in place of PyTorch's",
    contenders=[
        Contender(
            name,
            partial(dataset.run, partial(load, module)),
            imports=(module.partition(".")[0], module, *dataset.IMPORTS),
            warmup=dataset.WARMUP,
        )
        for name, module in [("Feedline", "feedline.torch"), ("DataLoader", "torch.utils.data")]
    ],
    compares_costs=True,
)
