"""Runs the text of a random pipe on a layout, and records what each rank saw."""

from dataclasses import dataclass, field
from functools import lru_cache

import feedline as fl
from endurance.random_pipes import user_code
from support.loaders import on_ranks, plain, through_json

EPOCHS = 2


@dataclass
class Epoch:
    """One rank's, from where its run began."""

    states: list
    """Before the first step, and after each."""
    steps: list = field(default_factory=list)
    dropped: int = 0
    skipped: int = 0


@dataclass
class Rank:
    epochs: dict = field(default_factory=dict)
    refusal: fl.Error | None = None


@lru_cache(1)
def _compiled(text):
    return compile(text, "<random pipe>", "exec")


def _loader(case, layout, folder, rank, ranks):
    names = {name: getattr(user_code, name) for name in user_code.__all__}
    names |= {"DATA": folder, "B": layout.batch_size, "W": layout.world, "rank": rank}
    exec(_compiled(case.text), names)
    if layout.workers:
        service = fl.MultiProcessingReadingService(layout.workers)
    else:
        service = fl.InProcessReadingService(layout.threads)
    return fl.DataLoader(
        names["p"],
        reading_service=fl.SequentialReadingService(ranks, service),
        seed=case.setting.seed,
        uneven=case.setting.uneven,
        prefetch=layout.prefetch,
        tensors="numpy",
        on_error="skip" if case.setting.skips else "raise",
        max_errors=10**6,
        **({"memory_limit": layout.memory_limit} if layout.memory_limit else {}),
    )


def _read_epochs(loader, epochs):
    dropped = skipped = 0
    for number in range(loader.epoch, EPOCHS):
        epoch = epochs[number] = Epoch([loader.state_dict()])
        for step in loader:
            epoch.steps.append(plain(step))
            epoch.states.append(loader.state_dict())
        stats = loader.stats()
        epoch.dropped, epoch.skipped = stats.dropped - dropped, stats.skipped - skipped
        dropped, skipped = stats.dropped, stats.skipped


def run(case, layout, folder, states):
    """What each rank saw from its state, if there are any, to the end of the last epoch."""

    def run_rank(ranks):
        seen = Rank()
        try:
            with _loader(case, layout, folder, ranks.rank, ranks) as loader:
                if states:
                    loader.load_state_dict(through_json(states[ranks.rank % len(states)]))
                _read_epochs(loader, seen.epochs)
        except (fl.UnevenError, fl.StateError, fl.DistributedError) as error:
            seen.refusal = error
        return seen

    return on_ranks(layout.world, run_rank)
