"""Every operator against a plain model, restored at every position, also on other layouts."""

from typing import NamedTuple

import pytest

import feedline as fl
from support.loaders import SERVICES, SOURCES, flat, on_ranks, plain, through_json
from support.operators import BATCHERS, CASES, LONG_CASES

every_case = pytest.mark.parametrize(
    ("name", "source"), [(name, source) for name, case in CASES.items() for source in case.sources]
)


def loader_of(pipe, service):
    return fl.DataLoader(pipe, reading_service=SERVICES[service](), seed=3, tensors="numpy")


@pytest.mark.parametrize("service", SERVICES)
@every_case
def test_matches_its_model_and_restores_at_every_position(name, source, service):
    case = CASES[name]
    reference = plain(list(loader_of(case.build(SOURCES[source]), "caller")))
    assert case.view(reference) == case.expected

    with loader_of(case.build(SOURCES[source]), service) as loader:
        states, output = [loader.state_dict()], []
        for step in loader:
            output.append(plain(step))
            states.append(loader.state_dict())
        assert output == reference
        for position, state in enumerate(states):
            loader.load_state_dict(through_json(state))
            assert plain(list(loader)) == reference[position:], f"restored at {position}"


@every_case
def test_a_chain_of_resumes_in_new_loaders_gives_the_same_steps(name, source):
    reference = plain(list(loader_of(CASES[name].build(SOURCES[source]), "caller")))
    state = None
    for expected in reference:
        loader = loader_of(CASES[name].build(SOURCES[source]), "caller")
        if state:
            loader.load_state_dict(state)
        assert plain(next(iter(loader))) == expected
        state = through_json(loader.state_dict())


@every_case
def test_a_pipe_describes_seed_0_and_epoch_0(name, source):
    pipe = CASES[name].build(SOURCES[source])
    output = plain(list(fl.DataLoader(pipe, tensors="numpy")))
    assert plain(list(pipe)) == output
    try:
        assert len(pipe) == len(output)
        assert [plain(pipe[i]) for i in range(len(output))] == output
    except TypeError as error:
        reason = str(error)
    else:
        return
    assert "length" in reason or "stream" in reason


class Layout(NamedTuple):
    world: int
    batch_size: int


def epochs_from(states, build, layout):
    """For each state, the steps that follow it, as all ranks' samples and the state after them."""

    def run(rank):
        service = fl.SequentialReadingService(rank, SERVICES["caller"]())
        epochs = []
        with fl.DataLoader(
            build(layout.batch_size), reading_service=service, tensors="numpy"
        ) as loader:
            for state in states:
                if state:
                    loader.load_state_dict(through_json(state))
                epochs.append([(batch, loader.state_dict()) for batch in loader])
        return epochs

    def joined(step):
        batches, states = zip(*step, strict=True)
        assert states.count(states[0]) == layout.world
        return flat(batches), states[0]

    by_state = zip(*on_ranks(layout.world, run), strict=True)
    return [[joined(step) for step in zip(*ranks, strict=True)] for ranks in by_state]


def check_resumes(build, first, others):
    """Resumes `first` on each other layout after each step, and returns its epoch's samples."""
    [steps] = epochs_from([None], build, first)
    rests = [sorted(flat(samples for samples, _ in steps[k + 1 :])) for k in range(len(steps))]
    for layout in others:
        # Fewer samples than ranks cannot be balanced.
        places = [k for k, rest in enumerate(rests) if not 0 < len(rest) < layout.world]
        epochs = epochs_from([steps[k][1] for k in places], build, layout)
        for k, epoch in zip(places, epochs, strict=True):
            rest = sorted(flat(samples for samples, _ in epoch))
            assert rest == rests[k], f"saved on {first} after step {k + 1}, resumed on {layout}"
            assert len(epoch) == -(-len(rest) // (layout.world * layout.batch_size))
    return flat(samples for samples, _ in steps)


def as_text(sample):
    return repr(plain(sample))


def every_case_but(*names, on_streams=()):
    """Without "settings", whose fullsync drops other samples on each layout."""
    cases = [
        (name, source)
        for name, case in CASES.items()
        for source in case.sources
        if name not in ("settings", *names) and (source == "indexed" or name not in on_streams)
    ]
    return pytest.mark.parametrize(("name", "source"), cases)


SHARDED_ALREADY = ("sharding_filter", "lanes")


@every_case_but()
def test_resumes_on_other_layouts_at_every_position_before_the_shard_point(name, source):
    pipe = LONG_CASES[name].build(SOURCES[source])
    if name not in SHARDED_ALREADY:
        pipe = pipe.sharding_filter(lanes=3)
    check_resumes(pipe.map(as_text).batch, Layout(2, 3), [Layout(1, 7), Layout(2, 2)])


@every_case_but(*SHARDED_ALREADY, on_streams=("zip", "fork"))
def test_resumes_on_other_layouts_at_every_position_after_the_shard_point(name, source):
    pipe = LONG_CASES[name].build(lambda items: SOURCES[source](items).sharding_filter(lanes=3))
    check_resumes(pipe.map(as_text).batch, Layout(2, 3), [Layout(1, 7), Layout(3, 4)])


@pytest.mark.parametrize(
    ("lanes", "first"),
    [(None, Layout(3, 2)), (1, Layout(1, 4)), (4, Layout(2, 4)), (5, Layout(3, 3))],
)
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("batcher", BATCHERS)
def test_a_stage_that_sets_the_batch_size_resumes_with_another(batcher, source, lanes, first):
    numbers = [x * 37 % 101 for x in range(101)]

    def build(size):
        return BATCHERS[batcher](SOURCES[source](numbers).sharding_filter(lanes=lanes), size)

    others = [Layout(1, 7), Layout(2, 3), Layout(4, first.batch_size)]
    assert sorted(check_resumes(build, first, others)) == sorted(numbers)
