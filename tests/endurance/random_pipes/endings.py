"""The stages that make a random pipe's steps, and what each of their batches must be like."""

from collections.abc import Callable
from typing import NamedTuple

from endurance.random_pipes.model import Model
from endurance.random_pipes.operators import bucketbatch_call, groupby_call, length_of, token_call


class Ending(NamedTuple):
    text: str
    model: Model
    sized: bool
    """Whether a batch has B samples. Otherwise each element is a step, whatever it holds."""
    drop_last: bool = False
    samples_in: Callable = list
    is_sound: Callable = lambda batch: True


def _batch(model, random, setting):
    drop_last = random.random() < 0.15
    text = f"p.batch(B, {drop_last})" + random.choice(["", "", ".collate()", ".map(tuple)"])
    return Ending(text, model.stream() if setting.skips else model, True, drop_last)


def _bucketbatch(model, random, setting):
    drop_last = random.random() < 0.15
    text = bucketbatch_call(random, "B", drop_last) + random.choice(["", "", ".collate()"])
    return Ending(text, model.stream().shuffled(), True, drop_last)


def _groupby(model, random, setting):
    keep_key = random.random() < 0.4
    text, keys, largest = groupby_call(random, keep_key)

    def samples_in(batch):
        return batch[1] if keep_key else batch

    def is_sound(batch):
        members = samples_in(batch)
        key = batch[0] if keep_key else int(members[0]) % keys
        return len(members) <= largest and {int(x) % keys for x in members} == {key}

    text += "" if keep_key else random.choice(["", ".collate()", ".map(tuple)"])
    return Ending(text, model.stream().unordered(), False, False, samples_in, is_sound)


def _batch_by(model, random, setting):
    keys, size = random.randint(1, 5), random.randint(2, 4)

    def is_sound(batch):
        return len(batch) <= size and len({int(x) % keys for x in batch}) == 1

    text = f"p.batch_by(lambda x: int(x) % {keys}, {size})" + random.choice(["", ".collate()"])
    return Ending(text, model.stream().unordered(), False, is_sound=is_sound)


def _max_token_bucketize(model, random, setting):
    text, budget, model = token_call(model, random)
    text += random.choice(["", ".collate()", ".map(tuple)"])
    return Ending(text, model, False, is_sound=lambda batch: sum(map(length_of, batch)) <= budget)


def _single_samples(model, random, setting):
    if setting.uneven == "balance":
        return None
    return Ending("p", model.stream() if setting.skips else model, False, samples_in=lambda x: [x])


#: With their weights. Each gives None where it does not fit the setting.
ENDINGS = {
    _batch: 8,
    _bucketbatch: 4,
    _groupby: 2,
    _batch_by: 2,
    _max_token_bucketize: 2,
    _single_samples: 1,
}
