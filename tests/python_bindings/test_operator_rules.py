"""What single operators promise beyond their row in support/operators.py, and what they refuse."""

import itertools
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, flat, plain, seated

N = 23
DATA = list(range(N))
WORDS = ["w" * (x * 7 % 9 + 1) for x in DATA]


def is_odd(x):
    return x % 2 == 1


def test_mix_follows_its_weights():
    pipes = {name: fl.IterableWrapper([name]).cycle() for name in "abc"}
    counts = Counter(fl.mix(pipes, {"c": 0.002, "b": 0.298, "a": 0.7}).header(50_000))
    assert abs(counts["a"] - 35_000) < 500
    assert 60 < counts["c"] < 140


def test_mix_can_stop_with_the_first_empty_source():
    mixed = list(fl.mix([fl.Range(5), fl.IterableWrapper(["x"]).cycle()], [1, 1], stop="first"))
    assert [x for x in mixed if x != "x"] == list(range(5))


def test_a_split_is_exact_and_the_same_in_every_epoch():
    train, valid = fl.Range(100).shuffle().random_split({"train": 0.8, "valid": 0.2}, seed=1)
    assert (len(train), len(valid)) == (80, 20)
    loader = fl.DataLoader(valid, seed=9)
    first, second = list(loader), list(loader)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(set(range(100)) - set(train))


@pytest.mark.parametrize("source", SOURCES)
def test_a_cache_runs_its_stages_once_and_changes_nothing(source):
    calls = []

    def load(x):
        calls.append(x)
        return np.full(2, x)

    def augment(array):
        array += fl.rng().integers(1000)
        return array

    def epochs(pipe):
        loader = fl.DataLoader(pipe.shuffle().map(augment).cycle(2), tensors="numpy")
        return [plain(list(loader)) for _ in range(3)]

    cached = epochs(SOURCES[source](DATA).map(load).in_memory_cache())
    assert set(calls) == set(DATA)
    assert len(calls) < 2 * N
    assert cached == epochs(SOURCES[source](DATA).map(load))


def test_a_cache_of_shuffled_files_runs_its_functions_once_and_changes_nothing(tmp_path):
    for file in range(6):
        (tmp_path / f"{file}.txt").write_text("".join(f"{file}{x}\n" for x in DATA))
    calls = []

    def epochs(cache):
        pipe = fl.TextLines(tmp_path).map(lambda line: calls.append(line) or int(line))
        pipe = cache(pipe.filter(is_odd)).shuffle(buffer_size=9)
        loader = fl.DataLoader(pipe, reading_service=SERVICES["caller"]())
        return [list(loader) for _ in range(3)]

    cached = epochs(fl.Pipe.in_memory_cache)
    assert len(calls) == 6 * N
    assert cached == epochs(lambda pipe: pipe)


def test_a_cache_after_the_batches_leaves_the_ranks_steps_alone():
    pipe = fl.Range(10).sharding_filter().batch(2).collate().enumerate()
    assert plain(list(seated(pipe.in_memory_cache(), 1, 2))) == plain(list(seated(pipe, 1, 2)))


def test_a_length_after_the_batches_counts_batches_and_is_checked():
    pipe = fl.Range(10).filter(bool).sharding_filter().batch(2)
    loader = fl.DataLoader(pipe.set_length(5), uneven="mask")
    assert len(loader) == len(pipe.set_length(5)) == 5
    assert [len(valid) for _, valid in loader] == [2] * 5
    for wrong in (pipe.set_length(4), fl.Range(9).batch(2).set_length(4)):
        with pytest.raises(fl.DataError, match=r"more than 8 samples|5 batches, not 4"):
            list(wrong)


def test_shuffle_reaches_the_files_through_stages_that_ignore_order(tmp_path):
    for file in range(20):
        (tmp_path / f"{file:02}.txt").write_text(f"{file}\n" * 5)
    pipe = fl.TextLines(tmp_path).set_length(100).concat(fl.Range(0)).map_batches(list, 2)
    loader = fl.DataLoader(pipe.shuffle(buffer_size=2))
    assert len({next(iter(loader)) for _ in range(10)}) > 2


def test_an_endless_cycle_outlasts_passes_that_are_empty_by_chance():
    pipe = fl.Range(2).filter(lambda _: fl.rng().random() < 0.3).cycle().header(200)
    assert len(list(pipe)) == 200
    ended = fl.Range(5).cycle().compose(lambda xs: itertools.islice(xs, 7)).header(100)
    assert len(list(ended)) == 7


@pytest.mark.parametrize(
    ("sample", "columns", "expected"),
    [
        ({"a": 7, "b": 2}, (("a", "b"), ("q", "a")), {"a": 1, "b": 2, "q": 3}),
        ((7, 2), ((0, 1), (1, 0)), (1, 3)),
        ([7, 2], ((0, 1), [-1, -1]), [7, 2, 3, 1]),
        ({"a": 7, "b": 2}, (("a", "b"), ("q",)), {"a": 7, "b": 2, "q": (3, 1)}),
    ],
)
def test_several_output_columns_take_an_item_each(sample, columns, expected):
    assert list(fl.IterableWrapper([sample]).map(divmod, *columns)) == [expected]


@pytest.mark.parametrize(("result", "found"), [((1, 2, 3), "tuple of 3"), ("ab", "str")])
def test_a_result_that_does_not_fit_the_output_columns_is_an_error(result, found):
    with pytest.raises(fl.DataError, match=f"list of 2, but it returned {found}"):
        list(fl.IterableWrapper([{"a": 1}]).map(lambda _: result, "a", ("b", "c")))


def test_only_the_last_function_of_a_compose_is_spread():
    halves = fl.vision.Compose([abs, str, tuple])
    pipe = fl.IterableWrapper([{"a": -12}]).map(halves, "a", ("b", "c"))
    assert list(pipe) == [{"a": -12, "b": "1", "c": "2"}]


def test_views_are_spread_over_columns():
    views = fl.vision.Views([fl.vision.CenterCrop(2), fl.vision.CenterCrop(4)])
    rows = fl.IterableWrapper([{"image": np.full((1, 6, 6), n, "u1")} for n in range(3)])
    (batch,) = rows.map(views, "image", ("image", "large")).batch(3).collate()
    assert batch["image"].tolist() == [[[[n] * 2] * 2] for n in range(3)]
    assert batch["large"].tolist() == [[[[n] * 4] * 4] for n in range(3)]


def test_labels_are_read_after_a_map_that_spreads_over_their_column():
    rows = fl.IterableWrapper([{"n": n, "label": 0} for n in range(4)])
    pipe = rows.map(lambda n: divmod(n, 2), "n", ("half", "label")).select_classes([1])
    assert [row["n"] for row in pipe] == [1, 3]


def test_groupby_restores_with_more_groups_than_a_position_lists():
    pipe = fl.Range(900).groupby(lambda x: x * 7 % 300, group_size=3)
    loader = fl.DataLoader(pipe)
    steps = [(group, loader.state_dict()) for group in loader]
    for position in (0, 150, 290):
        assert len(str(steps[position][1])) < 2000
        loader.load_state_dict(steps[position][1])
        assert list(loader) == [group for group, _ in steps[position + 1 :]]


def test_token_batches_keep_their_budget_and_count_what_is_too_long():
    loader = fl.DataLoader(fl.IterableWrapper(WORDS).max_token_bucketize(8, include_padding=True))
    batches = list(loader)
    assert all(len(batch) * max(map(len, batch)) <= 8 for batch in batches)
    assert loader.stats().dropped == WORDS.count("w" * 9) == N - len(flat(batches))


def test_an_endless_generator_is_streamed():
    pipe = fl.Range(2).flatmap(itertools.count).header(300)
    assert list(fl.DataLoader(pipe)) == list(range(300))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda p: p.batch(0), ValueError, "batch_size must be at least 1"),
        (lambda p: p.batch(2.5), TypeError, "batch_size must be an int"),
        (lambda p: p.map(3), TypeError, "callable"),
        (lambda p: p.map(abs, "a", ()), ValueError, "output_col names no column"),
        (lambda p: p.map(abs, "a", ("b", "b")), ValueError, "twice"),
        (lambda p: p.map(abs, "a", ("b", 1.5)), TypeError, "output_col"),
        (lambda p: p.batch_by(abs, 0), ValueError, "batch_size"),
        (lambda p: p.map(abs, output_col="x"), ValueError, "input_col"),
        (lambda p: p.shuffle(buffer_size=0), ValueError, "buffer_size"),
        (lambda p: p.sharding_filter().sharding_filter(), ValueError, "already"),
        (lambda p: p.sharding_filter().zip(p), ValueError, "sharded with unsharded"),
        (lambda p: fl.Pipe.zip(*p.sharding_filter().filter(bool).fork(2)), ValueError, "zip"),
        (lambda p: p.shuffle().in_memory_cache(), ValueError, "shuffle"),
        (lambda p: p.concat([1]), TypeError, "Pipe"),
        (lambda p: fl.mix([p, p], [1, -1]), ValueError, "negative"),
        (lambda p: fl.mix({"a": p}, {"b": 1}), ValueError, "named"),
        (lambda p: p.shuffle().batch(2).random_split([1, 1], 0), ValueError, "Split before"),
        (lambda p: len(p.cycle()), TypeError, "endless"),
        (lambda p: p[10], IndexError, "10"),
        (lambda p: list(p.filter(bool).set_length(10)), fl.DataError, "9 samples"),
        (lambda p: list(p.filter(bool).set_length(3)), fl.DataError, "more samples"),
        (lambda p: list(p.map(lambda x: fl.rng()).in_memory_cache()), fl.Error, "freeze"),
        (lambda p: list(p.filter(str)), ValueError, "True or False"),
        (lambda p: list(p.map(abs, "x")), fl.DataError, "no column 'x'"),
    ],
)
def test_misuse_is_named(build, error, message):
    with pytest.raises(error, match=message):
        build(fl.Range(10))
