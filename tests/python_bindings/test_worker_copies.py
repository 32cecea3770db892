"""What reaches the workers' copies of a dataset after they have started."""

import itertools
import os
import random
import signal
import warnings

import numpy as np
import pytest

import feedline as fl
from support.loaders import run_python

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def loader_of(pipe, workers=2):
    service = fl.MultiProcessingReadingService(workers)
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy")


def first_of(loader):
    return set(itertools.islice(loader, 30))


class Dated:
    epoch = -1

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.epoch

    def __iter__(self):
        return iter([self.epoch] * 3)

    def set_epoch(self, epoch):
        self.epoch = epoch


class Wrapper:
    def __init__(self, base):
        self.base = base
        self.scale = 1
        self.file = None
        self.unused = 0

    def __len__(self):
        return len(self.base)

    def __getitem__(self, index):
        self.file = self.file or object()
        return self.base[index] * self.scale


def test_workers_get_the_loaders_epoch_however_it_was_reached():
    data = Dated()
    pipe = fl.SequenceWrapper(Wrapper(data))
    with loader_of(pipe) as loader:
        assert [set(loader) for _ in range(2)] == [{0}, {1}]
        state = loader.state_dict()
        loader.set_epoch(7)
        assert set(loader) == {7}
        loader.skip(13)
        assert list(loader) == [9] * 11
        loader.load_state_dict(state)
        assert set(loader) == {2}
        loader.set_epoch(2)
        loader.set_pipe(pipe.header(5))
        assert list(loader) == [2] * 5
    assert data.epoch == -1


def test_a_replacement_gets_the_epoch_too():
    pipe = fl.SequenceWrapper(Dated()).cycle(50).map(lambda epoch: (epoch, os.getpid()))
    with loader_of(pipe, 1) as loader:
        loader.set_epoch(3)
        ((_, pid),) = set(loader)
        os.kill(pid, signal.SIGKILL)
        loader.set_epoch(3)
        ((epoch, other),) = set(loader)
    assert (epoch, other != pid) == (3, True)


def test_datasets_that_a_flatmap_runs_get_the_epoch():
    held = Dated()
    pipe = fl.Range(2).flatmap(lambda _: held) + fl.IterableWrapper([Dated()]).flatmap()
    with loader_of(pipe) as loader:
        assert [list(loader) for _ in range(2)] == [[0] * 9, [1] * 9]


def test_without_workers_the_users_own_object_is_left_alone():
    assert set(fl.DataLoader(fl.SequenceWrapper(Dated()))) == {-1}


def test_an_outer_set_epoch_answers_for_its_parts_and_may_shuffle():
    class Outer(Wrapper):
        def set_epoch(self, epoch):
            self.base.set_epoch(epoch + 100)
            self.scale = random.random()

        def __getitem__(self, index):
            return self.base[index], self.scale

    with loader_of(fl.SequenceWrapper(Outer(Dated()))) as loader:
        (first,), (second,) = set(loader), set(loader)
    assert (first[0], second[0]) == (100, 101)
    assert first[1] != second[1]


def test_a_set_epoch_that_fails_or_changes_the_length_is_an_error():
    class Growing(Dated):
        def __len__(self):
            return 12 + (self.epoch > 0)

        def set_epoch(self, epoch):
            self.epoch = [0, 1][epoch]

    with loader_of(fl.SequenceWrapper(Growing()), 1) as loader:
        list(loader)
        with pytest.raises(fl.DataError, match="from 12 to 13 items"):
            list(loader)
        loader.set_epoch(2)
        with pytest.raises(IndexError) as caught:
            list(loader)
    assert "set_epoch(2) in worker 0" in caught.value.__notes__[0]


def test_another_epoch_in_the_trainer_draws_one_warning():
    data = Dated()
    with loader_of(fl.SequenceWrapper(data).cycle(), 1) as loader:
        for epoch in range(3):
            data.set_epoch(epoch)
            assert first_of(loader) == {epoch}
        data.set_epoch(20)
        with pytest.warns(UserWarning, match=r"Dated was given epoch 20 .* set_epoch\(3\)"):
            assert first_of(loader) == {3}
        data.set_epoch(21)
        assert first_of(loader) == {4}


def test_a_change_that_the_workers_miss_draws_one_warning_and_set_pipe_delivers_it():
    data = Wrapper([1, 1])
    with loader_of(fl.SequenceWrapper(data).cycle(), 1) as loader:
        first_of(loader)
        data.unused = data[0]
        first_of(loader)
        data.scale = 2
        with pytest.warns(UserWarning, match=r"Wrapper\.scale has changed from 1 to 2 .*set_pipe"):
            first_of(loader)
        data.scale = 3
        assert first_of(loader) == {1}
        loader.set_pipe(loader.pipe)
        assert first_of(loader) == {3}


def test_a_variable_that_a_function_captured_is_watched_too():
    level = 0
    with loader_of(fl.Range(2).map(lambda _: level).cycle(), 1) as loader:
        first_of(loader)
        level = 1
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            first_of(loader)
    assert ["level has changed from 0 to 1" in str(x.message) for x in said] == [True]


def test_torchs_wrappers_get_the_epoch_and_shared_tensors_stay_shared():
    torch = pytest.importorskip("torch")
    from torch.utils.data import ConcatDataset, Subset

    class Added(Dated):
        """Keeps its epoch as Hugging Face's streams do."""

        def __init__(self):
            self.epoch = torch.tensor(0).share_memory_()

        def __getitem__(self, index):
            return int(self.epoch)

        def set_epoch(self, epoch):
            self.epoch += epoch - self.epoch

    table = torch.zeros(3, 4).share_memory_()
    column, array, private = table[:, 1], table.numpy()[2], torch.zeros(1)
    weight = torch.nn.Parameter(torch.zeros(1).share_memory_())
    leaf = torch.zeros(1).share_memory_().requires_grad_()

    def look(epoch):
        table[0, 0] = private[0] = 9
        return epoch, column[2].item(), array[1].item(), weight.item(), leaf.item()

    data = ConcatDataset([Subset(Dated(), [3, 4]), Added()])
    with loader_of(fl.SequenceWrapper(data).map(look).cycle()) as loader:
        for epoch in range(3):
            table[2, 1] = weight.data[0] = leaf.data[0] = epoch
            assert first_of(loader) == {(epoch,) * 5}
    assert (table[0, 0], private[0]) == (9, 0)


def test_tensors_that_torch_shares_by_name_stay_shared():
    pytest.importorskip("torch")
    done = run_python(
        """
        import torch, feedline as fl
        torch.multiprocessing.set_sharing_strategy("file_system")
        level = torch.zeros(2).share_memory_()
        pipe = fl.Range(2).map(lambda i: level[i].item()).cycle().batch(2)
        loader = fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1))
        assert next(iter(loader)) == [0, 0]
        level += torch.tensor([1, 2])
        assert next(iter(loader)) == [1, 2]
        """,
        timeout=170,
    )
    assert done.returncode == 0, done.stderr


def test_a_view_that_a_dataset_holds_keeps_its_order_of_dimensions():
    view = np.arange(240).reshape(10, 2, 3, 4)[:2].transpose(0, 3, 1, 2)
    with loader_of(fl.Range(1).map(lambda _: (view.strides, view.tolist())), 1) as loader:
        assert list(loader) == [(view.strides, view.tolist())]
