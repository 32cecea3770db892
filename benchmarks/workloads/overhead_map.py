from functools import partial

from harness import Contender, Workload
from workloads._feedline import settings_of
from workloads._numbers import NODES, with_feedline, with_nodes, with_plain_loop

OURS = Contender("Feedline", partial(with_feedline, fn=lambda x: x + 1), imports=["feedline"])

WORKLOAD = Workload(
    "a range, shuffled, sharded and mapped by a Python lambda, in batches of 256",
    unit="items",
    contenders=[
        OURS,
        Contender("torchdata.nodes", partial(with_nodes, fn=lambda x: x + 1), "peers", NODES),
        Contender(
            "A plain loop",
            partial(with_plain_loop, fn=lambda x: x + 1),
            imports=["numpy"],
            is_limit=True,
        ),
    ],
    variants=settings_of(OURS),
)
