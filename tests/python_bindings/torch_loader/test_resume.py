"""A state gives the exact rest, or an error."""

import io
import itertools
import json
import random

import pytest
import torch
from torch.utils import data

import feedline as fl
from feedline.torch import DataLoader
from feedline.torch._generators import encode
from support.torch_datasets import (
    SAMPLINGS,
    Numbers,
    Stream,
    augmented,
    draws,
    epoch,
    plain,
    seed_all,
    through_json,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def train(loader, epochs, saves=None):
    """Draws between the steps, as dropout does. None stands for the end of an epoch."""
    seen = []
    for _ in range(epochs):
        for batch in itertools.chain(loader, [None]):
            seen.append(plain(batch))
            if saves is not None:
                saves.append(through_json(loader.state_dict()))
            draws()
    return seen


def assert_resumes(make, make_again=None, every=1):
    seed_all(1)
    states = []
    whole = train(make(), 3, states)
    for done in range(1, whole.index(None) + 4, every):
        seed_all(99)
        loader = (make_again or make)()
        loader.load_state_dict(states[done - 1])
        assert loader.state_dict() == states[done - 1]
        if whole[done - 1] is None:
            draws()
            assert train(loader, 2) == whole[done:], done
            continue
        draws()
        again = []
        assert train(loader, whole[done:].count(None), again) == whole[done:], done
        loader = (make_again or make)()
        loader.load_state_dict(again[0])
        draws()
        assert train(loader, 1) == whole[done + 1 : whole.index(None, done + 1) + 1], done


@pytest.mark.parametrize("name", SAMPLINGS)
def test_every_sampler_resumes_exactly_at_every_step_and_in_later_epochs(name):
    assert_resumes(lambda: DataLoader(augmented(18), **SAMPLINGS[name](18)))


@pytest.mark.parametrize("name", ["shuffle", "replacement", "lazy random", "buckets"])
def test_a_state_of_workers_resumes_also_with_another_number_of_them(name):
    def make(workers):
        return lambda: DataLoader(augmented(18), **SAMPLINGS[name](18), num_workers=workers)

    assert_resumes(make(2), make({"shuffle": 0, "lazy random": 2}.get(name, 3)), every=4)


def test_an_iterable_dataset_without_workers_resumes_in_later_epochs_too():
    assert_resumes(lambda: DataLoader(Stream(14, int), 3))
    whole = DataLoader(Stream(14), 3)
    batches = iter(whole)
    next(batches)
    state = whole.state_dict()
    rest = [epoch(batches), epoch(whole)]
    loader = DataLoader(Stream(14), 3)
    loader.load_state_dict(state)
    assert [epoch(loader), epoch(loader)] == rest


@pytest.mark.parametrize("workers", [0, 2])
def test_an_iterable_dataset_resumes_exactly_with_its_random_numbers(workers):
    def collate(samples):
        return data.default_collate(samples), torch.rand(1)

    def make():
        return DataLoader(Stream(20), 3, num_workers=workers, collate_fn=collate)

    states = []
    loader = make()
    whole = train(loader, 1, states)
    for done in range(1, len(whole), 1 + workers):
        seed_all(done)
        loader = make()
        loader.load_state_dict(states[done - 1])
        assert train(loader, 1) == whole[done:]


@pytest.mark.parametrize("stream", [False, True])
def test_persistent_workers_resume_in_a_later_epoch(stream):
    def make():
        dataset, sampling = (
            (Stream(12), {}) if stream else (augmented(12), SAMPLINGS["weighted"](12))
        )
        return DataLoader(dataset, **sampling, num_workers=2, persistent_workers=True)

    states = []
    whole = train(make(), 3, states)
    done = whole.index(None) + 2
    loader = make()
    next(iter(loader))
    loader.load_state_dict(states[done - 1])
    draws()
    assert train(loader, 2) == whole[done:]


def test_without_workers_a_datasets_own_generator_resumes():
    def make():
        dataset = Numbers(12, lambda _: dataset.rng.random())
        dataset.rng = random.Random(0)
        return DataLoader(data.Subset(dataset, range(9)), 2, shuffle=True)

    assert_resumes(make)


class Positioned(data.IterableDataset):
    def __init__(self):
        self.position, self.reads = 0, 0

    def __iter__(self):
        while self.position < 500:
            self.position, self.reads = self.position + 1, self.reads + 1
            yield self.position, float(self.reads)
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataset_with_a_state_of_its_own_is_not_read_from_its_start(workers):
    loader = DataLoader(Positioned(), 10, num_workers=workers)
    list(itertools.islice(loader, 40))
    resumed = DataLoader(Positioned(), 10, num_workers=workers)
    resumed.load_state_dict(through_json(loader.state_dict()))

    positions, reads = map(torch.cat, zip(*resumed, strict=True))
    assert positions.tolist() == list(range(401, 501))
    assert reads.max() < 200
    assert len(list(resumed)) == 50


class LikeHuggingFace(data.IterableDataset):
    """Its state omits its shuffle, stays loaded, and has another shape before it has begun."""

    def __init__(self, fails):
        self._starting_state_dict, self._state, self.fails = None, {"shards": [0, 0]}, fails

    def __iter__(self):
        [start] = self._starting_state_dict["shards"] if self._starting_state_dict else [0]
        if start and self.fails:
            raise IndexError("it cannot load its own state")
        rng = random.Random(0)
        for first in range(start, 200, 10):
            self._state = {"shards": [first + 10]}
            yield from rng.sample(range(first, first + 10), 10)

    def state_dict(self):
        return self._state

    def load_state_dict(self, state):
        self._starting_state_dict = state


@pytest.mark.parametrize(("workers", "fails"), [(0, False), (1, False), (1, True)])
def test_a_stream_whose_state_is_incomplete_is_read_again_from_its_start(workers, fails):
    whole = epoch(DataLoader(LikeHuggingFace(fails), 4))
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    loader = DataLoader(LikeHuggingFace(fails), 4, **options)
    loader.load_state_dict(state_after(DataLoader(LikeHuggingFace(fails), 4, **options), 17))
    with pytest.warns(UserWarning, match="does not lead back"):
        assert epoch(loader) == whole[17:]
    assert epoch(loader) == whole


class Resumable(data.Sampler):
    """Its state says how far it has got, or else what decides its next order."""

    def __init__(self, by_position):
        self.by_position, self.start, self.yielded, self.calls = by_position, 0, 0, 0

    def __iter__(self):
        self.calls += not self.by_position
        self.yielded, self.start = self.start, 0
        for index in random.Random(self.calls).sample(range(12), 12)[self.yielded :]:
            self.yielded += 1
            yield index

    def state_dict(self):
        return {"start": self.yielded} if self.by_position else {"calls": self.calls}

    def load_state_dict(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("by_position", [False, True])
def test_a_sampler_with_a_state_of_its_own_resumes_in_a_later_epoch(by_position):
    states = []
    whole = train(DataLoader(range(12), 4, sampler=Resumable(by_position)), 2, states)
    loader = DataLoader(range(12), 4, sampler=Resumable(by_position))
    loader.load_state_dict(states[4])
    assert train(loader, 1) == whole[5:]
    loader = DataLoader(range(12), 4, sampler=Resumable(by_position))
    loader.load_state_dict(states[3])
    assert train(loader, 1) == whole[4:]


class Reseeding(data.IterableDataset):
    """Every pass has the next seed."""

    def __init__(self):
        self._seed = 7

    def __iter__(self):
        self._seed += 1
        return iter(random.Random(self._seed).sample(range(12), 12))


class ShufflingInPlace(data.Sampler):
    def __init__(self):
        self.order = list(range(12))

    def __iter__(self):
        random.Random(0).shuffle(self.order)
        return iter(self.order)

    def state_dict(self):
        return {"order": self.order}

    def load_state_dict(self, state):
        self.order = state["order"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(Reseeding(), 4),
        lambda: DataLoader(range(12), 4, sampler=Reseeding()),
        lambda: DataLoader(range(12), 4, sampler=ShufflingInPlace()),
    ],
)
def test_an_order_that_depends_on_the_earlier_epochs_resumes(make):
    assert_resumes(make)


@pytest.mark.parametrize("name", ["counting", "reseeding"])
def test_an_iterator_that_is_never_read_does_not_disturb_a_resume(name):
    def make():
        sampler = SAMPLINGS["counting"](12)["sampler"] if name == "counting" else Reseeding()
        return DataLoader(range(12), 4, sampler=sampler, num_workers=1)

    states = []
    whole = train(make(), 3, states)
    loader = make()
    loader.load_state_dict(states[4])
    iter(loader)
    assert train(loader, 2) == whole[5:]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataset_whose_state_is_not_json_runs_until_a_state_is_asked_for(workers):
    class Odd(Positioned):
        def state_dict(self):
            return {"position": self.position, "lock": object()}

    loader = DataLoader(Odd(), 20, num_workers=workers)
    assert len(list(itertools.islice(loader, 20))) == 20
    with pytest.raises(fl.StateError, match="JSON"):
        loader.state_dict()


def state_after(loader, steps):
    list(itertools.islice(loader, steps))
    return through_json(loader.state_dict())


def test_another_batch_size_gives_the_remaining_samples_in_their_order():
    torch.manual_seed(0)
    whole = torch.cat(list(DataLoader(range(30), 4, shuffle=True)))
    torch.manual_seed(0)
    loader = DataLoader(range(30), 7, shuffle=True)
    loader.load_state_dict(state_after(DataLoader(range(30), 4, shuffle=True), 3))
    assert torch.cat(list(loader)).tolist() == whole[12:].tolist()


def test_a_state_is_small_and_torch_loads_it_without_unpickling_code():
    state = state_after(DataLoader(range(100_000), 1000, shuffle=True), 50)
    assert len(json.dumps(state)) < 5000
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    assert torch.load(file, weights_only=True) == state
    assert state.keys() == DataLoader(Stream(3)).state_dict().keys()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoint_takes_the_loader_itself(tmp_path):
    from torch.distributed import checkpoint

    loader, resumed = (DataLoader(range(20), 2, shuffle=True) for _ in range(2))
    batches = iter(loader)
    next(batches)
    checkpoint.save({"loader": loader}, checkpoint_id=tmp_path)
    rest = epoch(batches)
    checkpoint.load({"loader": resumed}, checkpoint_id=tmp_path)
    assert epoch(resumed) == rest


def test_the_samplers_epoch_is_restored_and_another_one_is_refused():
    def make():
        return DataLoader(range(12), 2, sampler=data.DistributedSampler(range(12), 1, 0))

    loader = make()
    loader.sampler.set_epoch(4)
    whole, inside, at_end = epoch(loader), state_after(loader, 2), state_after(loader, 6)
    loader = make()
    loader.load_state_dict(inside)
    assert epoch(loader) == whole[2:]
    loader.load_state_dict(inside)
    loader.sampler.set_epoch(5)
    with pytest.raises(fl.StateError, match=r"inside epoch 4 .* set_epoch\(5\)"):
        iter(loader)
    loader.load_state_dict(at_end)
    loader.sampler.set_epoch(6)
    assert len(epoch(loader)) == 6


class Unseeded(data.IterableDataset):
    def __iter__(self):
        return iter(random.SystemRandom().sample(range(200), 200))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("as_sampler", [False, True])
def test_an_order_that_cannot_be_drawn_again_is_an_error(as_sampler, workers):
    def make():
        dataset, sampler = (range(200), Unseeded()) if as_sampler else (Unseeded(), None)
        return DataLoader(dataset, 10, sampler=sampler, num_workers=workers)

    loader = make()
    loader.load_state_dict(state_after(make(), 6))
    with pytest.raises(fl.StateError, match="Unseeded does not yield the"):
        next(iter(loader))


@pytest.mark.parametrize(
    ("saver", "loader", "message"),
    [
        (DataLoader(range(9)), DataLoader(range(10)), "length of the dataset was 9. Now it is 10"),
        (DataLoader(range(9)), DataLoader(Stream(9)), "was map-style"),
        (DataLoader(range(9)), DataLoader(range(9), shard=True), "shard was False"),
        (DataLoader(Stream(9)), DataLoader(Stream(9), num_workers=1), "num_workers was 0"),
    ],
)
def test_a_state_of_another_loader_is_refused(saver, loader, message):
    with pytest.raises(fl.StateError, match=message):
        loader.load_state_dict(state_after(saver, 2))


@pytest.mark.parametrize(("drop_last", "steps"), [(False, 3), (True, 2)])
def test_a_state_of_an_epochs_last_step_may_be_loaded_with_other_data(drop_last, steps):
    saver, loader = DataLoader(range(9), 4, drop_last=drop_last), DataLoader(range(20), 4)
    with pytest.raises(fl.StateError):
        loader.load_state_dict(state_after(saver, steps - 1))
    loader.load_state_dict(state_after(saver, steps) | {"_iterator_finished": True})
    assert len(list(loader)) == 5


def test_a_state_does_not_depend_on_the_order_of_a_set():
    assert encode({"torch": b"1", "random": 2}) == encode({"random": 2, "torch": b"1"})


def test_a_damaged_state_is_refused():
    loader = DataLoader(range(9), shuffle=True)
    state = state_after(loader, 2)
    native = fl.DataLoader(fl.Range(9)).state_dict()
    for wrong in (native, None, state | {"drop_in_version": 2}, state | {"details": "{}"}):
        with pytest.raises(fl.StateError):
            loader.load_state_dict(wrong)
