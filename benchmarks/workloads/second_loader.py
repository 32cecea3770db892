from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from workloads import dataset


def use_once(run: Callable[[Path], Iterator[float]], root: Path) -> None:
    """Takes one batch. The loader shuts down as its generator is freed."""
    next(run(root))


WORKLOAD = replace(
    dataset.WORKLOAD,
    description="the dataset workload, in default workers, after another loader has shut down",
    contenders=[
        replace(one, before=partial(use_once, one.run)) for one in dataset.WORKLOAD.contenders
    ],
    compares_costs=True,
)
