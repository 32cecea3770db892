"""mix(schedule=)."""

import pytest

import feedline as fl
from support.courses import (
    run,
)


def scheduled():
    pipes = {name: fl.Range(10**6).map(lambda i, name=name: (name, i)) for name in "abc"}
    later = {100: {"a": 0, "b": 1, "c": 0}, 41: {"a": 1, "b": 0, "c": 1}}
    return fl.mix(pipes, {"a": 1, "b": 0, "c": 0}, schedule=later)


@pytest.mark.parametrize("lanes", [1, 6])
def test_a_schedule_counts_the_draws_of_all_lanes(lanes):
    names = [name for name, _ in run(scheduled().sharding_filter(lanes=lanes), steps=80)[0]]
    assert [set(names[:41]), set(names[41:100]), set(names[100:])] == [{"a"}, {"a", "c"}, {"b"}]


def test_a_schedule_is_exact_across_resumes_and_world_sizes():
    pipe = scheduled().sharding_filter(lanes=6).shuffle(buffer_size=4)
    whole, _ = run(pipe, steps=24, batch=6)
    samples, state = [], None
    for world in (2, 3, 1, 6):
        more, state = run(pipe, state, 6, world=world, batch=6 // world, strict=True)
        samples += more
    assert all(sorted(samples[n : n + 6]) == sorted(whole[n : n + 6]) for n in range(0, 144, 6))


def test_a_schedule_may_be_added_at_a_resume_and_keeps_its_count_over_a_change_of_sources():
    def make(names, **options):
        pipes = {name: fl.Range(10**6).map(lambda _, name=name: name) for name in names}
        return fl.mix(pipes, {name: float(name != "z") for name in names}, **options)

    def finale(names):
        return {60: {name: float(name == "z") for name in names}}

    names, state = run(make("abz").sharding_filter(lanes=2), steps=5, world=2)
    more, state = run(
        make("abz", schedule=finale("abz")).sharding_filter(), state, 3, world=2, strict=True
    )
    names += more + run(make("az", schedule=finale("az")).sharding_filter(), state, 30)[0]
    assert "z" not in names[:60]
    assert set(names[60:]) == {"z"}


def test_a_schedule_that_turns_a_finite_source_off_has_no_length():
    pipes = [fl.Range(9), fl.Range(5)]
    assert len(fl.mix(pipes, [1, 1], schedule={4: [1, 9]})) == 14
    assert list(fl.mix(pipes, [1, 0], schedule={0: [0, 1]})) == list(range(5))
    with pytest.raises(TypeError):
        len(fl.mix(pipes, [1, 1], schedule={4: [1, 0]}))


@pytest.mark.parametrize(
    ("schedule", "error", "words"),
    [
        ({-1: {"a": 1}}, ValueError, "schedule"),
        ({1.5: {"a": 1}}, TypeError, "schedule"),
        ({5: {"b": 1}}, ValueError, "named"),
        ({5: {"a": 0}}, ValueError, "above 0"),
        ({5: [1]}, TypeError, "both be"),
        ([(5, {"a": 1})], TypeError, "schedule must be a dict"),
    ],
)
def test_a_wrong_schedule_is_refused(schedule, error, words):
    with pytest.raises(error, match=words):
        fl.mix({"a": fl.Range(3)}, {"a": 1}, schedule=schedule)
