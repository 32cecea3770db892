"""Names the likely cause of a fault, from what the ranks found out about the pipe's stages."""

from __future__ import annotations

from feedline._cli.check.probes import differ
from feedline._cli.check.rank import Report

IMPURE = (
    "a function or a source gives a sample that depends on the process, the rank, the time or "
    "earlier calls. Keep functions pure, and draw random numbers from fl.rng()."
)
CANNOT_BALANCE = (
    "the loader can even out the steps only by a batch() after sharding_filter(), and with a "
    "sample for each rank. Move batch() there, or choose another uneven= policy."
)


def faulty_stage(ranks: list[Report], again: list[Report]) -> str | None:
    """The first stage that is no function of its input, and how. `again` is a second job."""
    drawn: set[str] = set()
    for number, probe in enumerate(ranks[0].probes):
        here = [rank.probes[number] for rank in ranks if number < len(rank.probes)]
        later = again[0].probes[number : number + 1]
        generators, drawn = probe.generators - drawn, drawn | probe.generators
        if generators and (probe.in_rank or not ranks[0].has_workers):
            remedy = "Use fl.rng(), or worker processes, which seed it for each sample."
            if probe.in_rank:
                remedy = "Leave the order to shuffle(), and draw from fl.rng() in a map."
            names = " and ".join(sorted(generators))
            return f"{probe.stage} draws from the global generator of {names}. {remedy}"
        if any(differ(each.first, each.second) for each in here):
            return (
                f"{probe.stage} gives other results when it runs again on the same input. It keeps "
                "state between calls, changes its data in place, reads the clock or has a "
                "generator of its own. Keep it pure, and draw random numbers from fl.rng()."
            )
        if any(map(probe.differs_from, later)):
            return (
                f"{probe.stage} differs from one process to the next. Look for an unseeded "
                "shuffle, the order of a set, hash() or a process id where it is made. Sort the "
                "data, and leave the order to shuffle()."
            )
        if any(map(probe.differs_from, here)):
            if not ranks[0].sharded:
                return (
                    f"{probe.stage} depends on the rank, so the pipe shards by itself. Give every "
                    "rank the same pipe, with sharding_filter(), which also evens out the steps."
                )
            return (
                f"{probe.stage} depends on the rank. If it takes the rank's share, the data is "
                "sharded twice. Give every rank the same pipe, and leave that to sharding_filter()."
            )
    return None


def not_sharded(ranks: list[Report]) -> str | None:
    """Why each rank would get all the data."""
    if not ranks[0].sharded:
        return "the pipe has no sharding_filter(). Add one, after shuffle() and before batch()."
    for number, rank in enumerate(ranks):
        if rank.place != (number, len(ranks)):
            return (
                f"the loader of rank {number} takes itself for rank {rank.place[0]} of "
                f"{rank.place[1]}. Leave rank and world_size out of its reading service."
            )
    return None


def unequal_steps(rank: Report) -> str:
    if rank.uneven == "allow":
        return 'uneven="allow" lets the counts differ, and DDP then hangs. Leave it at "balance".'
    return "no batch() follows sharding_filter(), so the loader cannot even out the steps. Add one."


def same_epochs(rank: Report) -> str:
    if "shuffle" in rank.operators:
        return "shuffle() has no effect: its buffer is too small, or a later stage sorts."
    return "the pipe has no shuffle(). Add one, or pass --same-epochs if it is for validation."


def bad_resume(rank: Report) -> str:
    if not rank.stateful:
        return IMPURE
    return (
        f"{' or '.join(rank.stateful)} does not go on from where it was. Its state_dict() must "
        "hold its whole position, updated before each yield, and load_state_dict() must restore "
        "it. Without the two, every pass must yield the same items."
    )
