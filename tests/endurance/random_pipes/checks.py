"""Holds one epoch of a run to the model, and to the manual's rules for steps."""

from itertools import zip_longest

from support.loaders import flat


def _samples_of(case, layout, step):
    """Those of one rank's step, without padding."""
    batch, valid = step if case.setting.uneven == "mask" else (step, None)
    samples = list(case.ending.samples_in(batch))
    assert samples, "a step is empty"
    assert case.ending.is_sound(batch), f"the batch {batch} breaks its operator's rule"
    if not case.ending.sized:
        return samples if valid in (None, [True]) else []
    full = valid is not None or case.ending.drop_last
    assert len(samples) == layout.batch_size if full else len(samples) <= layout.batch_size
    return samples if valid is None else [x for x, real in zip(samples, valid, strict=True) if real]


def batches_of(case, layout, epochs):
    """For each step, the samples of each rank. `epochs` has each rank's record of one epoch."""
    by_rank = [[_samples_of(case, layout, step) for step in epoch.steps] for epoch in epochs]
    return list(zip_longest(*by_rank, fillvalue=[]))


def loses_samples(case):
    return case.setting.uneven == "drop" or case.ending.drop_last


def check_ranks_agree(case, epochs):
    counts = [len(epoch.steps) for epoch in epochs]
    assert case.setting.uneven == "allow" or len(set(counts)) == 1, f"unequal steps: {counts}"
    if not case.own_states:
        for step, states in enumerate(zip(*(epoch.states for epoch in epochs), strict=False)):
            assert states.count(states[0]) == len(states), f"unequal states after {step}: {states}"


def check_step_sizes(case, layout, steps):
    if not case.ending.sized or case.setting.uneven not in ("balance", "mask"):
        return
    sizes, full = [len(flat(step)) for step in steps], layout.world * layout.batch_size
    assert len(sizes) == -(-sum(sizes) // full), f"too many steps: {sizes}"
    assert set(sizes[:-2]) <= {full}, f"a short step before the last two: {sizes}"


def check_samples(case, before, steps):
    """`before` is what earlier runs have delivered of this epoch."""
    model = case.ending.model
    numbers = [int(x) for x in before + flat(flat(steps))]
    surplus = model.surplus_in(numbers)
    missing = [] if loses_samples(case) else model.missing_in(numbers)
    assert not surplus + missing, f"repeated or foreign: {surplus}, lost: {missing}"
    least = 0 if loses_samples(case) else model.least
    assert least <= len(numbers) <= model.most, f"{len(numbers)} of {least} to {model.most} samples"
    if model.ordered and not (case.ending.drop_last and case.setting.uneven == "allow"):
        position = len(before)
        for step in map(flat, steps):
            due = model.possible[position : position + len(step)]
            assert sorted(map(int, step)) == sorted(due), f"the step {step} should hold {due}"
            position += len(step)


def check_counts(case, layout, before, steps, epochs):
    model = case.ending.model
    dropped, skipped = sum(e.dropped for e in epochs), sum(e.skipped for e in epochs)

    def is_known(count):
        """Which run counts what a stage left out near a cut is the engine's choice."""
        return count == 0 or (count is not None and not before)

    if is_known(model.skipped) and not (model.skipped and loses_samples(case)):
        assert skipped == model.skipped, f"stats() has {skipped} skipped, not {model.skipped}"
    if not is_known(model.dropped):
        return
    at_the_end = dropped - model.dropped
    if not loses_samples(case):
        assert at_the_end == 0, f"stats() has {dropped} dropped, not {model.dropped}"
    elif case.ending.sized:
        total = len(before) + len(flat(flat(steps))) + at_the_end
        assert model.least <= total <= model.most, (
            f"stats() has {dropped} dropped, which makes {total} of {model.least} to {model.most}"
        )
        if model.indexed or case.setting.uneven in ("balance", "mask"):
            assert at_the_end < layout.world * layout.batch_size, "a whole step was dropped"


def can_be_balanced(case, layout, steps):
    """Whether the samples of these steps, taken under "mask", can give all ranks equal steps."""
    batches = [batch for batch in flat(steps) if batch]
    samples, world = len(flat(batches)), layout.world
    if not case.ending.sized:
        return samples >= -(-len(batches) // world) * world
    if case.ending.drop_last or samples % world == 0:
        return True
    return samples > world and layout.batch_size > 1
