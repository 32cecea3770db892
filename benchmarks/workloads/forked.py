from dataclasses import replace
from functools import partial

from workloads import dataset
from workloads._datasets import with_feedline

OURS, PEER = dataset.WORKLOAD.contenders

WORKLOAD = replace(
    dataset.WORKLOAD,
    description="the dataset workload, in workers that are forks of the trainer",
    contenders=[
        replace(OURS, run=partial(dataset.run, partial(with_feedline, context="fork"))),
        PEER,
    ],
    compares_costs=True,
)
