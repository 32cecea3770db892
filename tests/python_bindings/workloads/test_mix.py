"""mix: its shares, its counts, and weights that change at a resume."""

import itertools
import json
import random
from collections import Counter

import pytest

import feedline as fl
from support.loaders import SERVICES, flat, on_ranks, through_json

SIZES = {"web": 150, "code": 90, "books": 60}
EVERYTHING = sorted((name, i) for name, size in SIZES.items() for i in range(size))


def source(name, size):
    return fl.Range(size).map(lambda i: (name, i))


def finite(weights):
    pipes = {name: source(name, size).shuffle() for name, size in SIZES.items()}
    return fl.mix(pipes, dict(zip(SIZES, weights, strict=True)))


def endless(weights):
    return fl.mix({name: source(name, 10**9) for name in weights}, weights)


def names_in(batches):
    return Counter(name for name, _ in flat(batches))


def test_a_weight_of_one_in_a_thousand_holds_in_every_stretch():
    names = [name for name, _ in endless({"a": 0.999, "b": 0.001}).header(40_960)]
    for start in range(0, len(names), 4096):
        assert 4 <= names[start : start + 4096].count("b") <= 6


@pytest.mark.parametrize("service", SERVICES)
def test_stats_count_what_was_delivered_from_each_source(service):
    pipe = endless({"a": 3, "b": 1, "c": 0}).filter(lambda x: x[1] % 3 > 0).shuffle(buffer_size=50)
    with fl.DataLoader(pipe.batch(8), reading_service=SERVICES[service]()) as loader:
        seen = names_in(itertools.islice(loader, 30))
        assert loader.stats().sources == {**seen, "c": 0}


def test_stats_count_draws_where_samples_are_joined_but_not_those_of_a_resume():
    pipe = finite([1, 1, 1]).map(lambda x: [x[1], 0, 0]).sharding_filter().pack(8).batch(2)
    first = fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(0))
    list(first)
    assert first.stats().sources == SIZES

    list(itertools.islice(first, 40))
    second = fl.DataLoader(pipe)
    second.load_state_dict(first.state_dict())
    list(second)
    assert sum(second.stats().sources.values()) <= 300 - 40 * 16 // 3


def test_sorting_in_buckets_does_not_blur_the_counts():
    loader = fl.DataLoader(finite([1, 1, 1]).bucketbatch(10, sort_key=sorted))
    list(loader)
    assert loader.stats().sources == SIZES


def test_a_function_of_batches_does_not_blur_the_counts():
    loader = fl.DataLoader(finite([1, 1, 1]).map_batches(list, 64).batch(10))
    list(loader)
    assert loader.stats().sources == SIZES


def test_unnamed_sources_go_by_their_place_and_ranks_add_up():
    pipe = fl.mix([fl.Range(30), fl.Range(11)], [1, 1]).sharding_filter().batch(4)

    def run(service):
        loader = fl.DataLoader(pipe, reading_service=service)
        list(loader)
        return Counter(loader.stats().sources)

    assert sum(on_ranks(3, run), Counter()) == {"0": 30, "1": 11}


def rows_as_samples(rows):
    tokens = [token for row in rows for token in row["tokens"].tolist() if token >= 0]
    return [(list(SIZES)[token // 1000], token % 1000) for token in tokens]


def as_tokens(sample):
    return [list(SIZES).index(sample[0]) * 1000 + sample[1]] * 3


#: What may follow a mix, how its elements become samples again, and how often each then occurs.
TAILS = {
    "nothing": (lambda p: p, list, 1),
    "filter": (lambda p: p.filter(bool).map(tuple), list, 1),
    "shuffle": (lambda p: p.filter(bool).shuffle(buffer_size=16).filter(bool), list, 1),
    "flatmap": (lambda p: p.flatmap(lambda x: [x] * 3), list, 3),
    "map_batches": (lambda p: p.map_batches(list, 7).shuffle(buffer_size=5), list, 1),
    "unbatch": (lambda p: p.batch(5).unbatch(), list, 1),
    "groupby": (
        lambda p: p.groupby(lambda x: x[0], group_size=4, guaranteed_group_size=1),
        flat,
        1,
    ),
    "bucketbatch": (lambda p: p.bucketbatch(3, batch_num=4).filter(bool), flat, 1),
    "max_token_bucketize": (lambda p: p.max_token_bucketize(6, buffer_size=9), flat, 1),
    "compose": (lambda p: p.filter(bool).compose(lambda xs: (x for x in xs)), list, 1),
    "cycle": (lambda p: p.cycle(3).shuffle(buffer_size=64), list, 3),
    "concat": (lambda p: p.map(as_tokens).pack(7, pad_value=-1), rows_as_samples, 3),
    "best_fit": (
        lambda p: p.map(as_tokens).pack(7, mode="best_fit", pad_value=-1, buffer_size=4),
        rows_as_samples,
        3,
    ),
}


@pytest.mark.parametrize(("lanes", "shards_last"), [(1, False), (3, False), (2, True)])
@pytest.mark.parametrize("tail", TAILS)
def test_weights_change_at_every_resume_and_each_sample_still_comes_once(tail, lanes, shards_last):
    follow, as_samples, times = TAILS[tail]
    chance = random.Random(f"{tail} {lanes}")
    state, delivered = None, []
    while state is None or state["epoch"] == 0:
        weights = [chance.choice([0.05, 1, 7]) for _ in SIZES]
        if shards_last:
            pipe = follow(finite(weights)).sharding_filter(lanes=lanes).batch(2)
        else:
            pipe = follow(finite(weights).sharding_filter(lanes=lanes)).batch(2)
        steps = chance.choice([0, 1, 1, 2, 5, 11])

        def run(service, pipe=pipe, state=state, steps=steps):
            loader = fl.DataLoader(pipe, reading_service=service, uneven="mask", tensors="numpy")
            if state:
                loader.load_state_dict(state)
            taken = [batch[: valid.sum()] for batch, valid in itertools.islice(loader, steps)]
            return flat(taken), through_json(loader.state_dict())

        results = on_ranks(chance.choice([1, 2, 3]), run)
        state = results[0][1]
        assert all(other == state for _, other in results)
        delivered += flat(taken for taken, _ in results)
    assert sorted(as_samples(delivered)) == sorted(EVERYTHING * times)


@pytest.mark.parametrize("service", SERVICES)
def test_new_weights_apply_at_once_and_under_every_service(service):
    def loader_of(weights, service):
        pipe = endless(weights).filter(bool).sharding_filter(lanes=2).batch(10)
        return fl.DataLoader(pipe, reading_service=SERVICES[service]())

    first = loader_of({"a": 1, "b": 1, "c": 0}, "default")
    before = flat(itertools.islice(first, 50))
    runs = []
    for name in (service, "caller"):
        with loader_of({"a": 0, "b": 1, "c": 3}, name) as second:
            second.load_state_dict(through_json(first.state_dict()))
            runs.append(list(itertools.islice(second, 205)))
    assert runs[0] == runs[1]
    counts = names_in(runs[0])
    assert counts["a"] == 0
    assert abs(counts["b"] - 512) < 30
    assert len(set(before + flat(runs[0]))) == 500 + 2050


def test_the_state_does_not_grow_with_the_number_of_changes():
    state, sizes = None, []
    for change in range(30):
        pipe = endless({"a": 1, "b": change + 1}).shuffle(buffer_size=20).batch(10)
        loader = fl.DataLoader(pipe)
        if state:
            loader.load_state_dict(state)
        list(itertools.islice(loader, 10))
        state = loader.state_dict()
        sizes.append(len(json.dumps(state)))
    assert sizes[-1] < sizes[2] + 40


def test_lanes_that_share_one_mix_take_up_new_weights_after_what_they_have_read():
    def loader_of(weights, **options):
        pipe = endless(weights).map_batches(list, 5).sharding_filter(lanes=2).batch(10)
        return fl.DataLoader(pipe, **options)

    first = loader_of({"a": 1, "b": 0})
    next(iter(first))
    second = loader_of({"a": 0, "b": 1})
    second.load_state_dict(first.state_dict())
    assert names_in(itertools.islice(second, 50, 60)) == {"b": 100}

    seat = {
        "reading_service": fl.DistributedReadingService(rank=0, world_size=2),
        "uneven": "allow",
    }
    alone = loader_of({"a": 1, "b": 0}, **seat)
    next(iter(alone))
    with pytest.raises(fl.StateError, match=r"weights of mix have changed.*old weights"):
        loader_of({"a": 0, "b": 1}, **seat).load_state_dict(alone.state_dict())


def test_ranks_with_other_weights_are_told_so():
    weights = iter([[1, 1, 1], [1, 1, 2]])

    def run(service):
        pipe = finite(next(weights)).sharding_filter().batch(4)
        with pytest.raises(fl.DistributedError, match="another pipe"):
            list(fl.DataLoader(pipe, reading_service=service))

    on_ranks(2, run)
