"""sample: what it draws, and what it refuses."""

import itertools
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.loaders import SERVICES, flat, seated


def assert_follows(draws, chances):
    """Each count is within five standard deviations, which is 0 for a chance of 0."""
    counts = Counter(draws)
    assert counts.keys() <= chances.keys()
    for drawn, chance in chances.items():
        mean = counts.total() * chance
        assert abs(counts[drawn] - mean) <= 5 * (mean * (1 - chance)) ** 0.5, drawn


@pytest.mark.parametrize("scale", [1, 1e-320, 2e307])
def test_draws_follow_the_weights_at_any_scale(scale):
    weights = [0, 1, 2, 0, 7, 0]
    pipe = fl.Range(6).sample(10_000, weights=[weight * scale for weight in weights])
    assert_follows(pipe, {x: weight / 10 for x, weight in enumerate(weights)})


def test_without_weights_all_samples_are_equally_likely():
    assert_follows(fl.Range(5).sample(5000), dict.fromkeys(range(5), 0.2))
    assert sorted(fl.Range(300).sample(replacement=False)) == list(range(300))
    assert len(set(fl.Range(10**15).sample(50, replacement=False))) == 50


def test_without_replacement_each_draw_follows_the_weights_that_are_left():
    weights = [1, 2, 0, 3, 4, 10]
    pairs = fl.Range(6).sample(2, weights=weights, replacement=False).cycle(6000).batch(2)
    chances = {
        (a, b): weights[a] / 20 * weights[b] / (20 - weights[a])
        for a, b in itertools.permutations(range(6), 2)
    }
    assert_follows(map(tuple, pairs), chances)


def test_shuffled_passes_without_replacement_each_hold_every_sample():
    pipe = fl.Range(50).sample(weights=range(1, 51), replacement=False).cycle(7).shuffle()
    assert sorted(pipe) == sorted(list(range(50)) * 7)


@pytest.mark.parametrize("before", [lambda p: p, lambda p: p.shuffle()])
def test_balanced_makes_classes_equally_likely(before):
    rows = fl.IterableWrapper([{"n": n, "kind": "rare" if n < 2 else "usual"} for n in range(10)])
    pipe = before(rows).sample(5000, weights="balanced", label_col="kind")
    assert_follows((row["n"] for row in pipe), {n: 1 / 4 if n < 2 else 1 / 16 for n in range(10)})


@pytest.mark.parametrize("replacement", [True, False])
def test_each_epoch_draws_anew_and_the_same_on_any_number_of_ranks(replacement):
    pipe = fl.Range(99).sample(48, weights=range(99), replacement=replacement).sharding_filter()

    def epochs(world):
        ranks = [seated(pipe.batch(12 // world), rank, world) for rank in range(world)]
        return [[sorted(flat(step)) for step in zip(*ranks, strict=True)] for _ in range(2)]

    first, second = epochs(1)
    assert first != second
    assert epochs(3) == [first, second]


def test_a_sample_that_is_drawn_again_is_augmented_afresh():
    def noise(_):
        return fl.rng().random()

    assert len(set(fl.Range(1).map(noise).sample(20))) == 20
    assert len(set(fl.Range(1).sample(20).map(noise))) == 20


def test_a_resume_far_into_an_epoch_reads_only_the_rest():
    pipe = fl.Range(3).sample(10**15, weights=[1, 2, 3])
    loader = fl.DataLoader(pipe)
    loader.skip(10**15 - 5)
    assert list(itertools.islice(loader, 9)) == [pipe[i] for i in range(-5, 0)]


def test_a_state_is_tied_to_the_weights():
    state = fl.DataLoader(fl.Range(3).sample(weights=[1, 2, 3])).state_dict()
    fl.DataLoader(fl.Range(3).sample(weights=[2, 4, 6])).load_state_dict(state)
    with pytest.raises(fl.StateError, match="other data"):
        fl.DataLoader(fl.Range(3).sample(weights=[3, 2, 1])).load_state_dict(state)


def test_all_kinds_of_sequence_draw_alike_and_are_copied():
    torch = pytest.importorskip("torch")
    weights = np.array([1.0, 0, 3])
    pipe = fl.Range(3).sample(30, weights=weights)
    expected = list(pipe)
    others = [(1, 0, 3), iter([1, 0, 3]), weights.astype("u1"), np.array([3, 0, 1], "f4")[::-1]]
    others += [torch.tensor(weights, requires_grad=True), torch.tensor(weights).bfloat16()]
    for other in others:
        assert list(fl.Range(3).sample(30, weights=other)) == expected
    weights[1] = 100
    with fl.DataLoader(pipe.map(abs), reading_service=SERVICES["workers"]()) as loader:
        assert list(loader) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1, 2]}, "2 weights for 3 samples"),
        ({"weights": [1, -2, 3]}, r"weights\[1\] is -2"),
        ({"weights": [1, 2, float("nan")]}, r"weights\[2\] is nan"),
        ({"weights": [float("inf"), 1, 1]}, "finite"),
        ({"weights": [0, 0, 0]}, "above 0"),
        ({"weights": [[1], [2], [3]]}, r"shape \(3, 1\)"),
        ({"weights": ["1", "2", "3"]}, "a number for each sample"),
        ({"weights": [1, None, 3]}, "a number for each sample"),
        ({"weights": {0: 1, 1: 1, 2: 1}}, "got dict"),
        ({"weights": "equal"}, '"balanced"'),
        ({"weights": [1, 0, 1], "replacement": False}, "3 samples .* the 2 whose weight"),
        ({"count": 4, "replacement": False}, "4 samples .* the 3 that the pipe has"),
        ({"count": -1}, "count must be at least 0"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        fl.Range(3).sample(**options)


def test_pipes_that_cannot_be_drawn_from_are_refused():
    with pytest.raises(ValueError, match="Call sample with weights first"):
        fl.Range(3).shuffle().sample(weights=[1, 2, 3])
    with pytest.raises(ValueError, match="endless"):
        fl.Range(3).cycle().sample(5)
    with pytest.raises(ValueError, match="empty"):
        fl.Range(0).sample(1)
    assert list(fl.Range(0).sample()) == []
