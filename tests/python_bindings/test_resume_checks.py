"""A resume reads some samples again. If they have changed, it is exact all the same, or refused."""

import contextlib
import itertools
import json
import random
from argparse import Namespace

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from support.loaders import Again, flat, on_ranks, plain, through_json

pytestmark = pytest.mark.filterwarnings("error")

N = 120


def run(pipe, world_size, state=None, steps=None):
    """All ranks' batches, and the state after them."""

    def rank(ranks):
        service = fl.SequentialReadingService(ranks, fl.InProcessReadingService(0))
        with fl.DataLoader(pipe, reading_service=service, tensors="numpy") as loader:
            if state:
                loader.load_state_dict(state)
            try:
                batches = list(itertools.islice(loader, steps))
            except (fl.StateError, fl.DistributedError) as error:
                return error
            if steps:
                loader.gather(batches[-1])  # No rank leaves while another still needs it.
            return batches, through_json(loader.state_dict())

    results = on_ranks(world_size, rank)
    errors = [result for result in results if isinstance(result, Exception)]
    for error in sorted(errors, key=lambda error: isinstance(error, fl.DistributedError)):
        raise error
    return [batch for batches, _ in results for batch in batches], results[0][1]


def leaves(value):
    if isinstance(value, dict):
        return [token - 1 for token in value["tokens"].tolist() if token]
    return flat(map(leaves, value)) if isinstance(value, list | tuple) else [value]


def even_pairs(samples):
    samples = iter(samples)
    while pair := list(itertools.islice(samples, 2)):
        yield pair


# Each holds samples that come after the filter, and delivers every one once.
HOLDERS = {
    "nothing": lambda p: p,
    "shuffle": lambda p: p.shuffle(buffer_size=16),
    "shuffle and map": lambda p: p.shuffle(buffer_size=16).map(int).filter(lambda _: True),
    "enumerate": lambda p: p.enumerate().filter(bool).map(lambda pair: pair[1]),
    "unbatch": lambda p: p.batch(7).unbatch(),
    "map_batches": lambda p: p.map_batches(reversed, 7),
    "groupby": lambda p: p.groupby(lambda x: x % 3, group_size=4, guaranteed_group_size=1),
    "bucketbatch": lambda p: p.bucketbatch(2, batch_num=4, sort_key=sorted),
    "max_token_bucketize": lambda p: p.max_token_bucketize(9, lambda x: x % 4, buffer_size=16),
    "pack": lambda p: p.map(lambda x: [x + 1]).pack(3).shuffle(buffer_size=4),
    "best fit": lambda p: p.map(lambda x: [x + 1]).pack(2, mode="best_fit", buffer_size=8),
    "compose": lambda p: p.compose(even_pairs),
    "mux_longest": lambda p: fl.Pipe.mux_longest(*p.demux(2, lambda x: x % 2)),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("lanes", "world_size"), [(1, 1), (3, 1), (4, 2)])
@pytest.mark.parametrize("shards_first", [False, True])
def test_a_filter_that_blocks_one_more_sample_is_exact_or_refused(
    holder, lanes, world_size, shards_first
):
    def pipe(blocked):
        source = fl.Range(N).sharding_filter(lanes=lanes) if shards_first else fl.Range(N)
        held = HOLDERS[holder](source.filter(lambda x: x != blocked))
        return (held if shards_first else held.sharding_filter(lanes=lanes)).batch(2)

    batches, state = run(pipe(None), world_size, steps=5)
    seen, exact = leaves(batches), 0
    for blocked in [*range(0, max(seen) + 4, 2), N - 1]:
        with contextlib.suppress(fl.StateError):
            rest = leaves(run(pipe(blocked), world_size, state)[0])
            assert sorted(seen + rest) == sorted({*range(N)} - {blocked} | {*seen}), blocked
            exact += 1
    assert exact > 0


def resumed(make, steps=5):
    first = fl.DataLoader(make(0), tensors="numpy")
    seen = flat(itertools.islice(first, steps))
    second = fl.DataLoader(make(1), tensors="numpy")
    second.load_state_dict(through_json(first.state_dict()))
    return plain(seen + flat(second))


def permuted(seed, count=40):
    return random.Random(seed).sample(range(count), count)


REORDERED = {
    "iterable": lambda seed: fl.IterableWrapper(Again(permuted(seed))),
    "iterable in a shuffle": lambda seed: fl.IterableWrapper(Again(permuted(seed))).shuffle(),
    "dicts": lambda seed: fl.IterableWrapper(
        Again([{"set": "train", "x": np.ones(2), "id": str(i)} for i in permuted(seed)])
    ),
    "objects": lambda seed: fl.IterableWrapper(Again([Namespace(n=i) for i in permuted(seed)])),
    "messages": lambda seed: fl.IterableWrapper(
        Again([{"chat": [{"parts": [{"text": [f"q{i}"]}]}]} for i in permuted(seed)])
    ),
    "generator": lambda seed: fl.Range(1).flatmap(lambda _: iter(permuted(seed))),
    "generator in a shuffle": lambda seed: fl.Range(1).flatmap(lambda _: permuted(seed)).shuffle(),
    "compose": lambda seed: fl.Range(1).compose(lambda _: permuted(seed)),
    "sort_key": lambda seed: fl.Range(40).bucketbatch(
        1, sort_key=lambda bucket: sorted(bucket, key=permuted(seed).__getitem__)
    ),
    "key": lambda seed: fl.Range(200).groupby(lambda x: x % (4 + seed), group_size=5),
    "lengths": lambda seed: fl.Range(99).max_token_bucketize(4, lambda x: (x + seed) % 3 + 1),
    "tokenizer": lambda seed: fl.Range(9).map(lambda x: [x] * (9 + seed)).pack(4),
}


@pytest.mark.parametrize("case", REORDERED)
def test_another_order_is_refused_with_the_remedy(case):
    assert resumed(lambda _: REORDERED[case](0).batch(3))
    with pytest.raises(fl.StateError, match=r"lose some and repeat others.*set_epoch"):
        resumed(lambda seed: REORDERED[case](seed).batch(3))


def test_a_random_sampler_is_refused_unless_it_is_seeded_alike():
    def make(seed):
        generator = torch.Generator().manual_seed(seed)
        sampler = torch.utils.data.RandomSampler(range(40), generator=generator)
        return fl.IterableWrapper(sampler).batch(4)

    assert sorted(resumed(lambda _: make(0))) == list(range(40))
    with pytest.raises(fl.StateError, match="RandomSampler does not yield the items that it did"):
        resumed(make)


def noisy(seed):
    noise = random.Random(seed)
    return [(noise.random(), np.full(3, noise.random()), i, noise.randrange(2)) for i in range(99)]


@pytest.mark.parametrize("steps", [1, 2, 9])
@pytest.mark.parametrize("holder", ["nothing", "shuffle", "unbatch"])
def test_samples_that_are_only_augmented_differently_resume(holder, steps):
    def make(seed):
        return HOLDERS[holder](fl.IterableWrapper(Again(noisy(seed)))).batch(3)

    assert sorted(sample[2] for sample in resumed(make, steps)) == list(range(99))


def test_values_that_nothing_identifies_resume_with_one_warning():
    def make(seed):
        return fl.IterableWrapper(Again([item[1] for item in noisy(seed)])).shuffle().batch(4)

    with pytest.warns(UserWarning, match="harmless if") as said:
        assert len(resumed(make)) == 99
    assert len(said) == 1


@pytest.mark.parametrize("bad", range(40, 52))
def test_a_run_that_failed_goes_on_with_skipping(bad):
    pipe = fl.Range(99).filter(bool).sharding_filter(lanes=3).map(lambda x: x + 0 // (x != bad))
    first, seen = fl.DataLoader(pipe.batch(4)), []
    with pytest.raises(ZeroDivisionError):
        seen.extend(itertools.chain.from_iterable(first))
    second = fl.DataLoader(pipe.batch(4), on_error="skip")
    second.load_state_dict(first.state_dict())
    assert sorted([*seen, bad, *flat(second)]) == list(range(1, 99))


def test_maps_may_still_change():
    def make(seed):
        pipe = fl.IterableWrapper(Again(range(99)))
        pipe = (pipe.map(float) if seed else pipe).bucketbatch(2, batch_num=9, sort_key=sorted)
        return pipe.unbatch().shuffle(buffer_size=9).sharding_filter(lanes=2).batch(3)

    assert sorted(resumed(make)) == list(range(99))


class Buffered:
    """Like a shuffled Hugging Face stream: its state omits its buffer, and stays loaded."""

    def __init__(self, wrap, seed=0):
        self.wrap, self.seed = wrap, seed
        self.start = self.read = 0

    def __iter__(self):
        order, buffer = random.Random(self.seed), []
        for number in range(self.start, 300):
            self.read = number + 1
            buffer.append(number)
            if len(buffer) > 20:
                yield self.wrap(buffer.pop(order.randrange(20)))
        yield from map(self.wrap, buffer)

    def state_dict(self):
        return {"read": self.read}

    def load_state_dict(self, state):
        self.start = state["read"]


def padded(number):
    return {"input_ids": [101, number, 102] + [0] * 125, "mask": [1] * 3 + [0] * 125}


def prompted(number):
    return np.array([7] * 300 + [number] + [0] * 1747)


def drawn(number):
    return Image.new("I", (9, 9), number)


@pytest.mark.parametrize("wrap", [int, float, padded, prompted, drawn])
@pytest.mark.parametrize("steps", [9, 29])
def test_a_state_that_omits_a_buffer_is_replayed_instead(wrap, steps):
    with pytest.warns(UserWarning, match="leaves out a shuffle buffer"):
        samples = resumed(lambda _: fl.IterableWrapper(Buffered(wrap)).batch(10), steps)
    assert samples == plain(list(Buffered(wrap)))


def test_it_is_refused_if_the_replay_differs_too():
    with (
        pytest.warns(UserWarning, match="reads its first 90 items again"),
        pytest.raises(fl.StateError, match="Buffered does not yield"),
    ):
        resumed(lambda seed: fl.IterableWrapper(Buffered(int, seed)).batch(10), 9)


class Sticky(Buffered):
    def __iter__(self):
        for self.read in range(self.start + 1, 301):  # noqa: B020
            yield self.read


def test_an_object_that_keeps_a_loaded_state_starts_the_next_epoch_afresh():
    first = fl.DataLoader(fl.IterableWrapper(Sticky(int)).batch(10))
    seen = flat(itertools.islice(first, 9))
    second = fl.DataLoader(fl.IterableWrapper(Sticky(int)).batch(10))
    second.load_state_dict(first.state_dict())
    assert seen + flat(second) == flat(second) == list(range(1, 301))


class Holding:
    """Breaks the rule that an operator with a state holds no samples."""

    def __call__(self, samples):
        held = []
        for sample in samples:
            held.append(sample)
            if len(held) > 3:
                yield held.pop(0)
        yield from held

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_an_operator_whose_state_omits_what_it_holds_is_refused():
    with pytest.raises(fl.StateError, match="stage Holding reads some samples again"):
        resumed(lambda _: fl.Range(99).compose(Holding()).batch(8))


@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_sources_are_counted_after_a_resume(mode):
    def loader():
        sources = {name: fl.Range(300).map(lambda _: [1] * 5) for name in "ab"}
        pipe = fl.mix(sources, {"a": 1, "b": 1}).shuffle().pack(8, mode=mode)
        return fl.DataLoader(pipe.batch(4))

    first, second = loader(), loader()
    next(iter(first))
    second.load_state_dict(first.state_dict())
    list(second)
    assert second.stats().sources == {"a": 300, "b": 300}


def test_a_first_state_of_version_1_resumes_bucketbatch_only_on_its_own_layout():
    def loader(size):
        pipe = fl.Range(500).sharding_filter(lanes=12)
        return fl.DataLoader(pipe.bucketbatch(size, batch_num=4, sort_key=sorted))

    first = loader(32)
    steps = iter(first)
    next(steps)
    state = first.state_dict()
    # Version 1 had no position for a lane that was still in its first window.
    lanes = json.loads(state["details"])["positions"]
    lanes = [[lane, taken, ["+", taken, None] if mark[1] else mark] for lane, taken, mark in lanes]
    state |= {"version": 1, "details": json.dumps({"positions": lanes})}
    same = loader(32)
    same.load_state_dict(state)
    assert list(same) == list(steps)
    with pytest.raises(fl.StateError, match="same world size and batch size"):
        loader(16).load_state_dict(state)
