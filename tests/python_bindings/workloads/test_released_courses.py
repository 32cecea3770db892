"""Changing course from a state of version 1."""

import itertools
import json
from collections import Counter

import pytest

import feedline as fl
from fixtures import cases
from support.courses import (
    SIZES,
    everything,
    indexed,
    run,
    tokenize,
    tokens_in,
)
from support.loaders import flat, plain, through_json


def released(case):
    lines = (cases.FOLDER / "states-1.jsonl").read_text().splitlines()
    return next(saved for saved in map(json.loads, lines) if saved["case"] == case)


def resumed(pipe, state, strict=False):
    loader = fl.DataLoader(pipe, tensors="numpy")
    loader.load_state_dict(state, strict=strict)
    return loader


def test_a_released_state_gains_a_source_and_later_loses_one():
    saved = released("mix")
    pipes = {
        "c": fl.Range(30).shuffle().map(lambda n: n + 100),
        "b": fl.Range(5).shuffle(),
        "a": cases.numbers(9),
    }
    pipe = fl.mix(pipes, {"a": 2, "b": 1, "c": 1})
    with pytest.raises(fl.StateError, match=r"'c' was added.*strict=False"):
        resumed(pipe, saved["state"], strict=True)
    loader = resumed(pipe, saved["state"])
    samples = list(itertools.islice(loader, 8))
    del pipes["c"]
    samples += resumed(fl.mix(pipes, {"a": 1, "b": 1}), through_json(loader.state_dict()))
    assert sorted(x for x in samples if x < 100) == sorted(saved["rest"])
    assert max(samples) >= 100
    with pytest.raises(fl.StateError, match=r"(?s)version 1.*pipe as it was"):
        resumed(fl.mix({"a": pipes["a"]}, {"a": 1}), saved["state"])


@pytest.mark.parametrize(
    ("case", "options"),
    [("pack", {"eos": 0}), ("pack best_fit", {"mode": "best_fit", "buffer_size": 2})],
)
def test_a_released_state_takes_another_seq_len(case, options):
    def tokens(rows):
        pairs = flat(zip(row["tokens"], row["segments"], strict=True) for row in rows)
        return Counter(token for token, segment in pairs if segment)

    saved = released(case)
    rows = plain(list(resumed(cases.documents().header(9).pack(7, **options), saved["state"])))
    assert {len(row["tokens"]) for row in rows} == {7}
    assert tokens(rows) == tokens(saved["rest"])


def as_released(state):
    """A state of one mix, with only what version 1 had."""

    def stripped(position):
        if not isinstance(position, list):
            return position
        tagged = (["=drawn"], ["@"])
        return [stripped(x) for x in position if not (isinstance(x, list) and x[:1] in tagged)]

    details = json.loads(state["details"])
    weights = [x[0] for _, x in details["parts"][0][3] if isinstance(x, list)]
    details = {
        "positions": [stripped(lane[:3]) for lane in details["positions"]],
        "weights": weights,
    }
    return state | {"version": 1, "details": json.dumps(details)}


@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_a_released_state_whose_texts_are_cut_short_changes_course(mode):
    def make(names, seq_len):
        pipes = {name: indexed(name) for name in names}
        for _ in range(9):
            pipes = {name: pipe.shuffle() for name, pipe in pipes.items()}
        lanes = fl.mix(pipes, dict.fromkeys(names, 1)).sharding_filter(lanes=2)
        return lanes.map_batches(tokenize, 4).pack(seq_len, mode=mode, buffer_size=2, pad_value=-1)

    samples, state = run(make(["web", "code", "books"], 8), steps=2, world=2)
    assert "pack" not in state["pipe"]
    state = as_released(state)
    for names, seq_len, steps in [
        (["code", "math", "web", "books"], 12, 24),
        (["code", "math"], 6, 2),
        (list(SIZES), 8, None),
    ]:
        more, state = run(make(names, seq_len), state, steps)
        samples += more
    assert sorted(tokens_in(samples)) == everything(SIZES)


def test_a_released_state_finds_its_place_among_the_batches_of_an_indexed_pipe():
    state = run(fl.Range(30).map_batches(list, 4), steps=1)[1]
    position = ["+", 0, [1, ["+", 0, ["+", 1, 2]]]]  # one item into batch 3
    details = json.dumps({"positions": [[0, 13, position]]})
    state |= {"version": 1, "samples": 13, "batches": 13, "details": details}
    for size in (4, 7):
        assert list(resumed(fl.Range(30).map_batches(list, size), state, True)) == list(
            range(13, 30)
        )
