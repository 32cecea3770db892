"""What the comparison with torchdata cannot show: faults, several processes, and left-out names."""

import fcntl
import io
import lzma
import pickle
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from torch.utils.data import DataLoader

from feedline.torchdata._operators import left_out
from feedline.torchdata.dataloader2.adapter import CacheTimeout
from feedline.torchdata.dataloader2.graph import set_graph_random_seed
from feedline.torchdata.dataloader2.random import SeedGenerator
from feedline.torchdata.datapipes import iter as datapipes
from feedline.torchdata.datapipes.iter import IterableWrapper
from feedline.torchdata.datapipes.utils import to_graph
from feedline.torchdata.stateful_dataloader import StatefulDataLoader
from support.loaders import flat
from support.torchdata.material import read, same

pytestmark = pytest.mark.filterwarnings("ignore:.*not supported by pickle")


def cache(path, make, **options):
    source = IterableWrapper([str(path)]).on_disk_cache(same, **options)
    return source.flatmap(make).end_caching(filepath_fn=same)


def test_of_several_readers_one_makes_the_file_and_leaves_nothing_else(tmp_path):
    made = []

    def make(path):
        made.append(path)
        time.sleep(0.1)
        return [(path, b"data")]

    with ThreadPoolExecutor(4) as threads:
        paths = flat(threads.map(lambda _: list(cache(tmp_path / "file", make)), range(4)))
    assert (len(made), paths) == (1, [str(tmp_path / "file")] * 4)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_folder_that_was_left_half_made_is_made_again(tmp_path):
    def make(folder, fails):
        yield f"{folder}/a", b"1"
        if fails:
            raise OSError("cut")
        yield f"{folder}/b", b"2"

    with pytest.raises(OSError, match="cut"):
        list(cache(tmp_path / "out", lambda x: make(x, True)))
    for fails in False, True:
        paths = list(cache(tmp_path / "out", lambda x, fails=fails: make(x, fails)))
        assert [Path(path).read_bytes() for path in paths] == [b"1", b"2"]


def test_a_file_that_fails_its_check_is_made_again(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    list(cache(path, lambda x: [(x, b"new")]))
    assert path.read_bytes() == b"old"
    list(cache(path, lambda x: [(x, b"new")], extra_check_fn=lambda _: False))
    assert path.read_bytes() == b"new"


def test_waiting_for_a_file_ends_at_the_adapters_timeout(tmp_path):
    with (tmp_path / "file.lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(TimeoutError, match="OnDiskCache Exception"):
            list(CacheTimeout(0.05)(cache(tmp_path / "file", same).map(same)))


@pytest.mark.parametrize(
    "step", [lambda x: x.sharding_filter(), lambda x: x.zip(IterableWrapper([]))]
)
def test_a_cache_refuses_what_needs_more_than_one_item(step):
    with pytest.raises(ValueError, match="one item at a time"):
        step(IterableWrapper([]).on_disk_cache(same)).end_caching()


def test_a_cut_record_is_an_error_that_names_the_file():
    records = IterableWrapper(["cut.tfrecord"]).open_files("b").load_from_tfrecord()
    with pytest.warns(UserWarning, match="cut.tfrecord"), pytest.raises(RuntimeError, match="ends"):
        list(records)


def test_only_the_ending_leaves_a_compressed_files_name():
    files = IterableWrapper([("box.xz", io.BytesIO(lzma.compress(b"a")))])
    assert list(files.load_from_xz().map(read)) == [("box", b"a")]


@pytest.mark.parametrize("name", [name for name in vars(left_out) if name in datapipes.__all__])
def test_a_left_out_datapipe_says_what_to_use(name):
    with pytest.raises(NotImplementedError, match=rf"no {name} \((\w+)\)\. Use ") as error:
        getattr(datapipes, name)(IterableWrapper([]))
    method = str(error.value).partition("(")[2].partition(")")[0]
    with pytest.raises(NotImplementedError, match=name):
        getattr(IterableWrapper([]), method)()


def test_pytorchs_workers_agree_on_a_new_order_in_each_epoch():
    lists = IterableWrapper(range(40)).batch(4).in_batch_shuffle().shuffled_flatmap()
    mixed = datapipes.SampleMultiplexer({lists: 1, IterableWrapper(range(40, 60)): 1})
    loader = DataLoader(mixed.sharding_filter().prefetch(2), None, num_workers=2)
    first, second = list(loader), list(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(60))


def test_a_stateful_loader_resumes_between_snapshots():
    first, second = (
        StatefulDataLoader(range(9), None, True, snapshot_every_n_steps=5) for _ in "ab"
    )
    running = iter(first)
    next(running)
    second.load_state_dict(first.state_dict())
    assert list(second) == list(running)


@pytest.mark.parametrize(("debug", "branches"), [(False, []), (True, ["ChildDataPipe"] * 2)])
def test_a_picture_of_the_graph_shows_branches_only_for_debugging(debug, branches):
    left, right = IterableWrapper([]).fork(2)
    picture = to_graph(left.zip(right.map(same)), debug=debug).source
    names = [*branches, "Forker", "IterableWrapper", "Mapper", "Zipper"]
    assert sorted(re.findall(r"label=(\w+)", picture)) == names
    assert picture.count("->") == 4 + len(branches)


def test_the_hub_reader_streams_by_default_or_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=lambda **x: [x]))
    rows = list(datapipes.HuggingFaceHubReader("owner/name", split="test"))
    assert rows == [{"path": "owner/name", "streaming": True, "split": "test"}]
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(ModuleNotFoundError, match="pip install datasets"):
        datapipes.HuggingFaceHubReader("owner/name")


def test_a_datapipe_pickles_while_its_thread_runs():
    datapipe = IterableWrapper(range(9)).prefetch(2)
    running = iter(datapipe)
    next(running)
    assert list(pickle.loads(pickle.dumps(datapipe))) == list(range(9))


def test_workers_share_the_seeds_before_the_shard_point_and_no_others():
    def orders(worker):
        early = IterableWrapper(range(30)).shuffle()
        late = early.sharding_filter().enumerate().shuffle()
        set_graph_random_seed(late, pickle.loads(pickle.dumps(SeedGenerator(3))).spawn(worker))
        return list(late)

    assert orders(0) == orders(0) != orders(1)
    assert sorted(orders(0)) == sorted(orders(1))
