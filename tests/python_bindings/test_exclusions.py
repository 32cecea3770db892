"""load_state_dict(exclude=). tests/endurance/test_random_exclusions.py has the random cases."""

import itertools
import re

import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, flat, on_ranks, plain, seated, through_json

each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
NUMBERS = list(range(40))


def names(*records, file=None, source=None):
    return [{"source": source, "file": file, "record": record} for record in records]


def resumed(pipe, steps, exclude, **options):
    """A new loader after `steps` steps of another, and those steps."""
    first = fl.DataLoader(pipe, tensors="numpy", **options)
    taken = plain(list(itertools.islice(first, steps)))
    loader = fl.DataLoader(pipe, tensors="numpy", **options)
    loader.load_state_dict(through_json(first.state_dict()), exclude=exclude)
    return loader, taken


def without(samples, excluded):
    return [x for x in samples if x not in excluded]


@each_source
@pytest.mark.parametrize("service", ["caller", "threads", "workers"])
def test_the_order_is_the_same_but_for_the_records_in_this_epoch_and_the_next(source, service):
    pipe = source(NUMBERS).shuffle(buffer_size=16).header(37).map_batches(list, 3).batch(4)
    plain_loader = fl.DataLoader(pipe)
    epochs = [flat(plain_loader) for _ in range(2)]
    excluded = [epochs[0][place] for place in (2, 8, 9, 14, 36)]
    loader, _ = resumed(pipe, 2, names(*excluded), reading_service=SERVICES[service]())
    with loader:
        assert flat(loader) == without(epochs[0][8:], excluded)
        assert loader.stats().dropped == 4
        later = fl.DataLoader(pipe)
        later.load_state_dict(through_json(loader.state_dict()))
    assert flat(later) == without(epochs[1], excluded)


@pytest.mark.parametrize(
    "build",
    [
        lambda p: p.shuffle(),
        lambda p: p.shuffle().header(30),
        lambda p: p.sample(50),
        lambda p: p.cycle(2).shuffle(),
    ],
)
@pytest.mark.parametrize("uneven", ["balance", "mask", "drop", "allow"])
def test_an_indexed_pipe_keeps_its_length_its_skips_and_ranks_that_do_not_communicate(
    build, uneven
):
    excluded = [0, 5, 6, 7, 20, 39]
    samples = build(fl.Range(40))
    loaders = [seated(samples.sharding_filter().batch(3), r, 2, uneven=uneven) for r in (0, 1, 0)]
    for loader in loaders:
        loader.load_state_dict(loader.state_dict(), exclude=names(*excluded))
    *ranks, jumper = loaders
    whole, history = fl.DataLoader(samples), []
    for _ in range(2):
        order = list(whole)
        lengths = [len(rank) for rank in ranks]
        before = sum(rank.stats().dropped for rank in ranks)
        steps = [list(rank) for rank in ranks]
        assert [len(own) for own in steps] == lengths
        history += plain(steps[0])
        if uneven == "mask":
            steps = [[itertools.compress(*step) for step in own] for own in steps]
        delivered = flat(flat(steps))
        assert len(delivered) + sum(rank.stats().dropped for rank in ranks) - before == len(order)
        assert sorted(delivered) == sorted(without(order, excluded)[: len(delivered)])
        assert len(without(order, excluded)) - len(delivered) <= (uneven == "drop")
    jumper.skip(len(history) - 2)
    assert plain(next(iter(jumper))) == history[-2]


@each_source
@pytest.mark.parametrize("service", ["caller", "workers"])
def test_an_earlier_batch_loses_only_the_member(source, service):
    pipe = source(NUMBERS[:12]).batch(2).in_memory_cache().batch(3)
    assert len(list(pipe)) == 2
    loader, _ = resumed(pipe, 0, names(1, 4, 5), reading_service=SERVICES[service]())
    with loader:
        assert flat(flat(loader)) == [0, 2, 3, 6, 7, 8, 9, 10, 11]
        assert loader.stats().dropped == 3
        assert flat(loader.origins())[-1:] == names(11)
    assert flat(flat(pipe)) == NUMBERS[:12]


@each_source
def test_a_pair_goes_whole_and_the_others_stay_paired(source):
    pipe = source(NUMBERS).map_batches(list, 3).zip(source(NUMBERS)).batch(4)
    loader, _ = resumed(pipe, 1, names(9))
    assert flat(loader) == [(x, x) for x in without(NUMBERS[4:], [9])]
    assert loader.stats().dropped == 1


def test_no_sample_changes_its_side_of_a_split():
    part = fl.Range(40).flatmap(lambda x: [x]).random_split([1, 1], 0, total_length=40)[0]
    loader, _ = resumed(part.batch(4), 0, names(0, 1, 2))
    assert flat(loader) == without(part, [0, 1, 2])


def tokens(batches):
    return [token for row in flat(plain(batches)) for token in row["tokens"] if token]


def test_a_half_delivered_document_loses_its_rest_and_later_rows_are_full():
    pipe = fl.IterableWrapper(range(1, 9)).map(lambda x: [x] * 10).pack(4).batch(1)
    loader, taken = resumed(pipe, 3, names(1, 5))
    assert tokens(taken) == [1] * 10 + [2] * 2
    rest = plain(list(loader))
    assert tokens(rest) == flat([x] * 10 for x in (3, 4, 5, 7, 8))
    assert all(all(row["tokens"]) for row in flat(rest)[:-1])
    assert loader.stats().dropped == 2


def test_a_function_of_many_samples_no_longer_gets_the_record():
    pipe = fl.Range(12).map_batches(lambda xs: [sum(xs)], 4).batch(1)
    loader, _ = resumed(pipe, 1, names(5))
    assert flat(loader) == [4 + 6 + 7, 38]


def test_what_was_already_made_of_several_records_is_kept_with_a_warning():
    pipe = fl.Range(12).map_batches(lambda xs: [sum(xs)] * 3, 4).batch(1)
    loader, _ = resumed(pipe, 1, names(1))
    with pytest.warns(UserWarning, match="together with other records"):
        assert flat(loader) == [6, 6, 22, 22, 22, 38, 38, 38]


def fail_at_7(x):
    if x == 7:
        raise fl.DataError("bad")
    return x


@each_source
def test_a_record_that_fails_can_be_excluded(source):
    pipe = source(NUMBERS).sharding_filter(lanes=2).map(fail_at_7).shuffle(buffer_size=2).batch(2)
    loader, taken = resumed(pipe, 0, names(7))
    for _ in range(19):
        taken.append(next(iter(loader)))
        loader.load_state_dict(loader.state_dict())
    assert sorted(flat(taken + list(loader))) == without(NUMBERS, [7])


def test_a_stream_with_a_length_subtracts_the_records():
    pipe = SOURCES["stream"](NUMBERS).set_length(40).shuffle().batch(4)
    loader, _ = resumed(pipe, 3, names(*range(5)))
    assert len(loader) == 9
    list(loader)
    assert len(list(loader)) == 9


def test_the_list_belongs_to_the_state_and_outlasts_a_new_seed_or_pipe():
    loader = fl.DataLoader(fl.Range(4).batch(4))
    start = loader.state_dict()
    loader.load_state_dict(start, exclude=iter(names(1, 1)))
    loader.load_state_dict(loader.state_dict(), exclude=names(2, 1))
    loader.seed(5)
    loader.set_pipe(fl.Range(4).map(str).batch(4))
    assert list(loader) == [["0", "3"]]
    with pytest.warns(UserWarning, match="2 excluded records"):
        loader.set_pipe(fl.Range(3).batch(4))
    assert list(loader) == [[0, 1, 2]]
    loader.set_pipe(fl.Range(4).batch(4))
    loader.load_state_dict(start, exclude=names(0))
    loader.load_state_dict(start)
    assert list(loader) == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (names(0, source="web", file="a.txt"), "is a list"),
        (3, "is no dict"),
        ({"source": "web", "file": "a.txt"}, "has no 'record'"),
        ({"source": "web", "line": 1}, "has the key 'line'"),
        *[(names(x, source="count")[0], "no int from 0") for x in (-1, 1.0, True, "1")],
        (names(0, source="books")[0], "must be 'count' or 'web'"),
        (names(0, source="web", file="b.txt")[0], "no such file. Its first is 'a.txt'"),
        (names(2, source="web", file="a.txt")[0], "a.txt has 2 records"),
        (names(5, source="count")[0], "has 5 records"),
        (names(0, source="count", file="a.txt")[0], "has no files"),
    ],
)
def test_what_names_no_record_is_refused_and_changes_nothing(tmp_path, record, message):
    (tmp_path / "a.txt").write_text("x\n\ny\n")
    sources = {"web": fl.TextLines(tmp_path / "a.txt"), "count": fl.Range(5)}
    loader = fl.DataLoader(fl.mix(sources, {"web": 1, "count": 1}))
    with pytest.raises(ValueError, match=re.escape(message)):
        loader.load_state_dict(loader.state_dict(), exclude=[*names(1, source="count"), record])
    assert len(list(loader)) == 7


def test_the_list_follows_a_source_by_name_through_changes_of_a_mix():
    starts = {"a": 100, "b": 200, "c": 300}
    state, seen = None, []
    for order, exclude in [("ab", []), ("ab", [20, 39]), ("ca", []), ("bca", [38])]:
        sources = {
            name: SOURCES["stream"](range(starts[name], starts[name] + 40)).shuffle(buffer_size=10)
            for name in order
        }
        pipe = fl.mix(sources, dict.fromkeys(order, 1)).sharding_filter(lanes=2)
        loader = fl.DataLoader(pipe.map_batches(list, 3).batch(4))
        if state:
            loader.load_state_dict(state, strict=False, exclude=names(*exclude, source="b"))
        seen += flat(itertools.islice(loader, None if order == "bca" else 2))
        state = through_json(loader.state_dict())
    everything = flat(range(start, start + 40) for start in starts.values())
    assert sorted(seen) == sorted(flat(loader)) == without(everything, [220, 238, 239])


def test_one_dict_in_place_of_a_list_is_refused():
    loader = fl.DataLoader(fl.Range(3))
    with pytest.raises(TypeError, match="a list of records"):
        loader.load_state_dict(loader.state_dict(), exclude=names(1)[0])


def test_ranks_must_exclude_the_same_records():
    def run(service):
        loader = fl.DataLoader(fl.Range(8).sharding_filter().batch(2), reading_service=service)
        loader.load_state_dict(loader.state_dict(), exclude=names(service.rank))
        with pytest.raises(fl.DistributedError, match="list of excluded records"):
            list(loader)

    on_ranks(2, run)
