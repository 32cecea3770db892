"""load_state_dict(strict=False), and sizes of map_batches that change."""

import itertools
import json
import logging
from collections import Counter

import pytest

import feedline as fl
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
from support.loaders import SERVICES, flat, plain, seated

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
