"""load_state_dict(strict=False), sizes of map_batches that change, and mix(schedule=)."""

import itertools
import json
import logging
from collections import Counter

import pytest

import feedline as fl
from fixtures import cases
from support.courses import (
    SIZES,
    Course,
    everything,
    indexed,
    pipe_of,
    run,
    source_of,
    tokenize,
    tokens_in,
    tokens_of,
    write_files,
)
from support.loaders import SERVICES, flat, plain, seated, through_json

RECIPE = "shard map_batches pack"
FIRST = Course()
CHANGES = {
    "source 'math' was added": FIRST.but(names=("math", "web", "code")),
    "source 'web' was removed": FIRST.but(names=("code",)),
    "the sources are in another order": FIRST.but(names=("code", "web")),
    "the seq_len of pack was 8 and is 16": FIRST.but(seq_len=16),
}


def by_source(tokens, name):
    return [token for token in tokens if source_of(token) == name]


@pytest.mark.parametrize("steps", [3, None])
@pytest.mark.parametrize("change", CHANGES)
def test_a_strict_load_names_the_change_and_the_option_and_a_loose_one_logs_it(
    change, steps, caplog
):
    _, state = run(pipe_of(FIRST, RECIPE), steps=steps)
    pipe = pipe_of(CHANGES[change], RECIPE)
    with pytest.raises(fl.StateError, match=f"another pipe: {change}.*strict=False"):
        run(pipe, state, strict=True)
    with caplog.at_level(logging.INFO, "feedline"):
        run(pipe, state, 1)
    assert [record.message.partition(": ")[2] for record in caplog.records] == [change]


def test_a_loader_can_be_told_what_a_trainers_call_leaves_out():
    _, state = run(pipe_of(FIRST, RECIPE), steps=3)
    loader = fl.DataLoader(pipe_of(FIRST.but(seq_len=16), RECIPE))
    loader.strict_loading = False
    loader.load_state_dict(state)
    assert len(next(iter(loader))["tokens"]) == 16


@pytest.mark.parametrize("service", ["default", "workers"])
def test_a_source_keeps_its_order_wherever_it_stands_and_when_it_comes_back(service):
    def make(*names):
        return pipe_of(Course(names), RECIPE, lanes=1, sources=["sampled"])

    alone = tokens_in(run(make("web", "code"))[0])
    samples, state = run(make("web", "code"), steps=3)
    for names, steps in [(("math", "code"), 3), (("code", "math", "web"), None)]:
        more, state = run(make(*names), state, steps, service=SERVICES[service]())
        samples += more
    for name in ("web", "code"):
        assert by_source(tokens_in(samples), name) == by_source(alone, name)


def test_another_order_of_the_sources_changes_no_row():
    _, state = run(pipe_of(FIRST, RECIPE), steps=3)
    rest, _ = run(pipe_of(FIRST, RECIPE), state)
    assert plain(run(pipe_of(FIRST.but(names=("code", "web")), RECIPE), state)[0]) == plain(rest)


@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_the_rows_after_a_change_are_the_same_on_every_world_size(mode):
    def make(course):
        return pipe_of(course, "shard shuffle map_batches pack", mode, 6, ["endless"])

    _, state = run(make(FIRST), steps=5, world=2, batch=3)
    pipe = make(Course(("math", "code"), seq_len=16))
    runs = []
    for world in (1, 2, 3):
        before, saved = run(pipe, state, 2, world=world, batch=6 // world)
        after, _ = run(pipe, saved, 4, world=world, batch=6 // world, strict=True)
        rows = [row["tokens"].tolist() for row in before + after]
        runs.append([sorted(rows[step : step + 6]) for step in range(0, 36, 6)])
    assert runs[0] == runs[1] == runs[2]


def test_the_next_epoch_is_that_of_the_new_pipe():
    _, state = run(pipe_of(FIRST, RECIPE), steps=3)
    pipe = pipe_of(Course(("math", "code")), RECIPE)
    changed, fresh = fl.DataLoader(pipe), fl.DataLoader(pipe)
    changed.load_state_dict(state, strict=False)
    list(changed)
    fresh.set_epoch(1)
    assert plain(list(changed)) == plain(list(fresh))


def test_a_source_that_is_added_on_the_last_step_comes_in_full():
    pipe = pipe_of(FIRST, "shard shuffle map pack")
    steps = -(-len(run(pipe)[0]) // 2)
    samples, state = run(pipe, steps=steps)
    more, _ = run(pipe_of(Course(tuple(SIZES)), "shard shuffle map pack"), state, world=2)
    assert sorted(tokens_in(samples + more)) == everything(SIZES)


def test_ranks_that_do_not_communicate_change_course_each_by_itself():
    tokens = []
    for rank in range(2):
        first = seated(pipe_of(FIRST, RECIPE, lanes=4), rank, 2, uneven="allow")
        tokens += tokens_in(itertools.islice(first, 5))
        second = seated(
            pipe_of(Course(("math", "code"), 16), RECIPE, lanes=4), rank, 2, uneven="allow"
        )
        second.load_state_dict(first.state_dict(), strict=False)
        tokens += tokens_in(second)
    assert sorted(set(tokens) - set(everything(["web"]))) == everything(["code", "math"])
    assert len(set(tokens)) == len(tokens)


@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_excluded_records_stay_out_while_their_source_leaves_and_comes_back(mode):
    def make(course):
        return pipe_of(course, "shard shuffle map_batches pack", mode)

    samples, state = run(make(FIRST), steps=2)
    seen = {token // 100 for token in tokens_in(samples)}
    unseen = [(name, i) for name in FIRST.names for i in range(0, 40, 3)]
    unseen = [x for x in unseen if not seen & {token // 100 for token in tokens_of(x)}]
    loader = fl.DataLoader(make(FIRST).batch(2))
    loader.load_state_dict(
        state, exclude=[{"source": x, "file": None, "record": i} for x, i in unseen]
    )
    state = loader.state_dict()
    for course, steps in [
        (FIRST, 3),
        (Course(("code",), 16), 2),
        (Course(("web", "code"), 5), None),
    ]:
        more, state = run(make(course), state, steps, world=2)
        samples += more
    assert sorted(tokens_in(samples) + flat(tokenize(unseen))) == everything(FIRST.names)


def test_the_state_does_not_grow_with_the_number_of_changes():
    state, sizes = None, []
    for turn in range(24):
        course = Course(("web", "code") if turn % 2 else ("math", "code"), seq_len=8 + turn % 3)
        _, state = run(pipe_of(course, RECIPE, "best_fit", sources=["endless"]), state, 12)
        sizes.append(len(json.dumps(state)))
    assert max(sizes[12:]) < 1.25 * max(sizes[:6]) < 4000


def test_a_source_whose_files_have_changed_is_refused(tmp_path):
    write_files(tmp_path)
    _, state = run(pipe_of(FIRST, RECIPE, sources=["files"], folder=tmp_path), steps=2)
    _, without = run(
        pipe_of(Course(("web",)), RECIPE, sources=["files"], folder=tmp_path), state, 1
    )
    (tmp_path / "code" / "9.jsonl").write_text('["code", 99]\n')
    for saved in (state, without):
        with pytest.raises(fl.StateError, match=r"(?s)files have changed.*'code'.*another name"):
            run(pipe_of(FIRST, RECIPE, sources=["files"], folder=tmp_path), saved)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: pipe_of(FIRST, RECIPE, sources=["batched"]), "another pipe for source 'web'"),
        (lambda: pipe_of(FIRST, RECIPE, "best_fit"), "another pipe"),
        (lambda: pipe_of(FIRST, "shard shuffle map_batches pack"), "another pipe"),
        (lambda: pipe_of(FIRST, RECIPE, lanes=2), "3 lanes"),
    ],
)
def test_other_changes_are_refused_even_without_strict(other, words):
    _, state = run(pipe_of(FIRST, RECIPE), steps=2)
    with pytest.raises(fl.StateError, match=words):
        run(other(), state)


def test_sources_without_names_cannot_come_and_go():
    _, state = run(fl.mix([fl.Range(9), fl.Range(9)], [1, 1]), steps=2)
    with pytest.raises(fl.StateError, match="another pipe"):
        run(fl.mix([fl.Range(9)] * 3, [1, 1, 1]), state)


def test_behind_a_flatmap_a_source_can_be_removed_once_it_has_had_no_weight():
    def make(**weights):
        mixed = fl.mix({name: indexed(name).shuffle() for name in weights}, weights)
        return mixed.flatmap(tokens_of).shuffle(buffer_size=16)

    tokens, state = run(make(web=1, code=1), steps=5)
    with pytest.raises(fl.StateError, match=r"'web' was removed.*weight of 0"):
        run(make(code=1), state)
    for weights, steps in [
        ({"web": 0, "code": 1}, 30),
        ({"code": 1}, 9),
        ({"code": 1, "web": 1}, None),
    ]:
        more, state = run(make(**weights), state, steps)
        tokens += more
    assert sorted(tokens) == everything(["web", "code"])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda documents: tokenize(documents)[::-1], "another order"),
        (lambda documents: [flat(tokenize(documents))], "'web' was removed"),
    ],
)
def test_a_function_that_hides_which_documents_were_delivered_is_noticed(function, words):
    def make(*names):
        mixed = fl.mix({name: indexed(name) for name in names}, dict.fromkeys(names, 1))
        return mixed.map_batches(function, 6).pack(8)

    _, state = run(make("web", "code"), steps=1)
    with pytest.raises(fl.StateError, match=words):
        run(make("code"), state)


def test_a_source_cannot_join_a_mix_that_has_ended_before_a_stage_that_counts():
    def make(*names):
        mixed = fl.mix({name: indexed(name) for name in names}, dict.fromkeys(names, 1))
        return mixed.shuffle().header(1000)

    _, state = run(make("web"), steps=1)
    with pytest.raises(fl.StateError, match="had come to its end"):
        run(make("web", "code"), state)


@pytest.mark.parametrize("seq_len", [5, 16])
@pytest.mark.parametrize("mode", ["concat", "best_fit"])
@pytest.mark.parametrize("after", ["", "shuffle", "shard"])
def test_seq_len_changes_without_a_mix_and_columns_stay_beside_their_tokens(mode, after, seq_len):
    def make(length):
        pipe = indexed("web").map(tokens_of).map(lambda t: {"ids": t, "labels": [x + 1 for x in t]})
        pipe = pipe if after == "shard" else pipe.sharding_filter(lanes=3)
        rows = pipe.pack(
            length, input_col="ids", mode=mode, buffer_size=4, pad_value=-1, columns={"labels": 0}
        )
        rows = rows.shuffle(buffer_size=6) if after == "shuffle" else rows
        return rows.sharding_filter(lanes=3) if after == "shard" else rows

    before, state = run(make(8), steps=2, world=2)
    rest, _ = run(make(seq_len), state, world=3)
    assert sorted(tokens_in(before + rest)) == everything(["web"])
    assert all(len(row["tokens"]) == seq_len for row in rest)
    assert all((row["labels"] == row["tokens"] + 1).all() for row in rest)
    if mode == "concat" and after != "shuffle":
        assert sum(row["segments"][-1] == 0 for row in rest) <= 3


def test_rows_that_a_map_has_changed_and_a_shuffle_holds_are_refused():
    def make(length):
        return indexed("web").map(tokens_of).pack(length).map(dict).shuffle(buffer_size=9)

    _, state = run(make(8), steps=1)
    with pytest.raises(fl.StateError, match=r"stage pack has changed.*stage dict"):
        run(make(16), state)


def test_a_nested_mix_gains_a_source_and_leaves_with_its_own_weights():
    def make(inner, outer):
        def mixed(pipes):
            return fl.mix(pipes, {name: len(name) for name in pipes})

        pipes = {
            "prose": mixed({name: indexed(name).shuffle() for name in inner}).shuffle(buffer_size=4)
        }
        pipes["code"] = indexed("code").shuffle()
        return mixed({name: pipes[name] for name in outer}).map(tokens_of).pack(8, pad_value=-1)

    samples, state = [], None
    for inner, outer, steps in [
        (["web"], ["prose", "code"], 3),
        (["books", "web"], ["code", "prose"], 1),
        (["web"], ["code"], 3),
        (["math", "web", "books"], ["code", "prose"], None),
    ]:
        more, state = run(make(inner, outer), state, steps)
        samples += more
    assert sorted(tokens_in(samples)) == everything(SIZES)


def test_a_source_joins_a_nested_mix_that_has_ended_or_is_refused():
    def make(*names):
        inner = fl.mix({name: indexed(name) for name in names}, dict.fromkeys(names, 1))
        outer = fl.mix({"inner": inner, "web": indexed("web")}, {"inner": 9, "web": 1})
        return outer.sharding_filter(lanes=2)

    samples, state = run(make("math").map(tokens_of), steps=25)
    assert set(everything(["math"])) < set(tokens_in(samples))
    samples += run(make("math", "books").map(tokens_of), state, world=2)[0]
    assert sorted(tokens_in(samples)) == everything(["web", "math", "books"])

    tokens, state = run(make("math").flatmap(tokens_of), steps=200)
    rest, _ = run(make("math").flatmap(tokens_of), state)
    assert sorted(tokens + rest) == everything(["web", "math"])
    with pytest.raises(fl.StateError, match="had come to its end"):
        run(make("math", "books").flatmap(tokens_of), state)


@pytest.mark.parametrize("stages", [RECIPE, "map_batches shuffle pack shard"])
@pytest.mark.parametrize("size", [2, 9])
def test_a_function_that_is_one_to_one_may_get_batches_of_another_size(stages, size):
    _, state = run(pipe_of(FIRST, stages), steps=3, world=2)
    rest, _ = run(pipe_of(FIRST, stages), state)
    assert plain(run(pipe_of(FIRST.but(group=size), stages), state, strict=True)[0]) == plain(rest)


def test_the_function_gets_the_new_size():
    sizes = []

    def make(size):
        return fl.Range(200).map_batches(lambda xs: sizes.append(len(xs)) or xs, size)

    first, state = run(make(50), steps=3)
    sizes.clear()
    assert first + run(make(10), state, strict=True)[0] == list(range(200))
    assert Counter(sizes).most_common(1)[0][0] == 10


@pytest.mark.parametrize("function", [reversed, lambda xs: [xs]])
def test_another_size_for_any_other_function_needs_the_option(function):
    first, state = run(fl.Range(40).map_batches(function, 6), steps=1)
    pipe = fl.Range(40).map_batches(function, 4)
    with pytest.raises(fl.StateError, match=r"depends on its batch.*strict=False"):
        run(pipe, state, strict=True)
    items = first + run(pipe, state)[0]
    assert sorted(items if function is reversed else flat(items)) == list(range(40))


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
