"""Workers' hooks, and reading services that users write."""

import itertools
import os

import pytest

from feedline.torchdata.dataloader2 import (
    CheckpointableReadingServiceInterface,
    DataLoader2,
    InProcessReadingService,
    MultiProcessingReadingService,
    ReadingServiceInterface,
    SequentialReadingService,
)
from support.torchdata.sharded import COUNT, keep, numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*not supported by pickle")


def test_with_a_hook_own_stages_run_in_workers_and_resume_on_another_number_of_them():
    datapipe = numbers().shuffle().sharding_filter().in_pairs().map(lambda x: (x, os.getpid()))
    loader = DataLoader2(datapipe, None, MultiProcessingReadingService(2, worker_init_fn=keep))
    running = iter(loader)
    head = list(itertools.islice(running, 9))
    service = MultiProcessingReadingService(3, worker_init_fn=keep)
    rest = list(DataLoader2.from_state(loader.state_dict(), service))
    assert [x for x, _ in rest] == [x for x, _ in running]
    samples, processes = zip(*head, *rest, strict=True)
    assert sorted(samples) == list(range(COUNT))
    assert os.getpid() not in processes


def test_a_hook_makes_one_copy_of_a_source_that_must_run_once():
    service = MultiProcessingReadingService(2, worker_reset_fn=keep)
    loader = DataLoader2(numbers().sharding_round_robin_dispatch(), None, service)
    with pytest.warns(UserWarning, match="only one worker runs it"), loader:
        assert list(loader) == list(range(COUNT))


def test_copies_without_a_shard_point_get_a_warning():
    loader = DataLoader2(numbers(), None, MultiProcessingReadingService(2, worker_init_fn=keep))
    with pytest.warns(UserWarning, match="every sample comes 2 times"), loader:
        assert len(list(loader)) == 2 * COUNT


class Doubling(ReadingServiceInterface):
    def __init__(self):
        self.calls = []

    def initialize(self, datapipe):
        self.calls.append("initialize")
        return datapipe.map(lambda x: 2 * x)

    def initialize_iteration(self, seed_generator, iter_reset_fn=None):
        self.calls.append("begin")

    def finalize_iteration(self):
        self.calls.append("end")

    def finalize(self):
        self.calls.append("finalize")


@pytest.mark.parametrize("others", [[], [InProcessReadingService()]])
def test_a_users_service_is_called_in_order_and_its_datapipe_resumes(others):
    service = SequentialReadingService(Doubling(), *others)
    with DataLoader2(numbers().shuffle(), reading_service=service) as loader:
        running = iter(loader)
        head = next(running)
        rest = list(DataLoader2.from_state(loader.state_dict(), service))
        assert rest == list(running)
    assert sorted([head, *rest]) == list(range(0, 2 * COUNT, 2))
    calls = loader.reading_service.reading_services[0].calls
    assert calls == ["initialize", "begin", "end", "finalize"]
    assert service.reading_services[0].calls == []


class Counting(CheckpointableReadingServiceInterface):
    taken = 0

    def initialize(self, datapipe):
        self.items = iter(datapipe)
        return self

    def __iter__(self):
        return self

    def __next__(self):
        self.taken += 1
        return next(self.items)

    def checkpoint(self):
        return bytes([self.taken])

    def restore(self, datapipe, serialized_state):
        return self.initialize(itertools.islice(datapipe, serialized_state[0], None))


def test_a_users_checkpoint_is_at_the_last_item_delivered():
    loader = DataLoader2(numbers(), reading_service=Counting())
    running = iter(loader)
    assert (next(running), next(running), running.taken) == (0, 1, 2)
    assert list(DataLoader2.from_state(loader.state_dict(), Counting())) == list(range(2, COUNT))
    with pytest.raises(TypeError, match="non-checkpointable"):
        iter(DataLoader2.from_state(loader.state_dict(), Doubling()))
