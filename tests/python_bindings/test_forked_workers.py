"""Workers that are forks of the trainer."""

import dataclasses
import enum
import itertools
import multiprocessing
import os
import random
import re
import signal
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.loaders import SOURCES, plain, run_python

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:This process.*multi-threaded:DeprecationWarning"
)


def loader_of(pipe, workers=2, context="fork", timeout=60, **options):
    service = fl.MultiProcessingReadingService(workers, multiprocessing_context=context, **options)
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy", timeout=timeout)


def epoch_of(pipe, *args, **options):
    with loader_of(pipe, *args, **options) as loader:
        return plain(list(loader))


@pytest.mark.parametrize("source", SOURCES)
def test_the_output_is_that_of_spawned_workers_for_any_number(source):
    def noisy(index):
        return np.full(1000, index), random.random(), np.random.rand(), fl.rng().random()

    pipe = SOURCES[source](range(50)).shuffle().flatmap(lambda i: [i, -i]).map(noisy)
    pipe = pipe.batch(8).collate()
    expected = epoch_of(pipe, 1, None)
    assert epoch_of(pipe, 1) == expected
    assert epoch_of(pipe, 3) == expected


@pytest.mark.parametrize(
    ("context", "name"),
    [
        (None, None),
        ("spawn", "spawn"),
        ("forkserver", "forkserver"),
        (multiprocessing.get_context("spawn"), "spawn"),
        (multiprocessing.get_context("fork"), "fork"),
    ],
)
def test_only_fork_inherits_what_cannot_be_pickled(context, name):
    lock = threading.Lock()
    with loader_of(fl.Range(2).map(lambda _: lock.locked()), 1, context) as loader:
        assert loader.reading_service.multiprocessing_context == name
        if name == "fork":
            assert list(loader) == [False, False]
        else:
            with pytest.raises(fl.WorkerError, match='multiprocessing_context="fork" inherit'):
                list(loader)


def test_other_contexts_are_refused():
    with pytest.raises(ValueError, match="must be one of 'fork', 'spawn', 'forkserver'"):
        fl.MultiProcessingReadingService(multiprocessing_context="thread")
    with pytest.raises(TypeError, match="multiprocessing_context must be a start method"):
        fl.MultiProcessingReadingService(multiprocessing_context=True)


def test_each_worker_has_its_own_position_in_an_open_zip_file(tmp_path):
    members = [random.Random(i).randbytes(20_000) for i in range(300)]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for i, member in enumerate(members):
            archive.writestr(str(i), member)
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        (tmp_path / "all.zip").unlink()
        assert epoch_of(fl.Range(300).map(lambda i: archive.read(str(i))), 3) == members


def test_open_hdf5_and_lmdb_handles_work(tmp_path):
    import h5py
    import lmdb

    rows = np.random.default_rng(0).integers(0, 1000, (200, 50))
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("rows", data=rows, chunks=(4, 50), compression="gzip")
    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as transaction:
        for i in range(200):
            transaction.put(b"%d" % i, rows[i].tobytes())

    def read(index):
        with database.begin() as transaction:
            return file["rows"][index], transaction.get(b"%d" % index)

    with (
        h5py.File(tmp_path / "rows.h5") as file,
        lmdb.open(str(tmp_path / "db"), readonly=True, lock=False) as database,
    ):
        assert epoch_of(fl.Range(200).map(read), 3) == [(r.tolist(), r.tobytes()) for r in rows]


def test_reading_a_list_does_not_copy_it_into_the_worker():
    def private_megabytes(_):
        report = Path("/proc/self/smaps_rollup").read_text()
        return int(re.search(r"Private_Dirty: *(\d+)", report)[1]) / 1024

    # The list takes 40 MB. A shuffled tenth of it touches nearly every page.
    pipe = fl.IterableWrapper([f"{i:0200}" for i in range(160_000)]).shuffle().header(16_000)
    sizes = epoch_of(pipe.batch(500).map(private_megabytes), 1)
    assert sizes[-1] - sizes[0] < 12


def test_a_worker_starts_at_the_trainers_position_and_leaves_it_there(tmp_path):
    (tmp_path / "digits").write_bytes(b"0123456789")
    with (tmp_path / "digits").open("rb", buffering=0) as file:
        file.seek(3)
        assert epoch_of(fl.Range(2).map(lambda _: file.read(2)), 1) == [b"34", b"56"]
        assert file.read(1) == b"3"


def test_values_queues_and_managers_of_multiprocessing_work():
    context = multiprocessing.get_context("fork")
    calls, offset, queue = context.Value("i", 0), context.Value("i", 0), context.Queue()
    # This starts the queue's thread in the trainer.
    queue.put(-1)
    with context.Manager() as manager:
        squares = manager.dict({i: i * i for i in range(100)})

        def read(index):
            with calls.get_lock():
                calls.value += 1
            queue.put(index)
            return squares[index] + offset.value

        assert squares[2] == 4
        with loader_of(fl.Range(100).map(read), 3) as loader:
            assert list(loader) == [i * i for i in range(100)]
            offset.value = 1
            assert list(loader) == [i * i + 1 for i in range(100)]
    assert calls.value == 200
    assert sorted(queue.get(timeout=30) for _ in range(201)) == sorted([-1, *[*range(100)] * 2])
    queue.close()
    queue.join_thread()


def test_a_replacement_has_the_objects_as_they_were_at_the_fork():
    setting = ["early"]
    with loader_of(fl.Range(3000).map(lambda i: (i, setting[0], os.getpid())), 1) as loader:
        samples = iter(loader)
        first = next(samples)
        setting[0] = "late"
        os.kill(first[2], signal.SIGKILL)
        rest = list(samples)
        assert [sample[:2] for sample in rest] == [(i, "early") for i in range(1, 3000)]
        assert rest[-1][2] != first[2]

        loader.set_pipe(loader.pipe)
        assert {sample[1] for sample in loader} == {"late"}


def test_the_death_of_the_workers_parent_is_an_error_that_set_pipe_mends():
    with loader_of(fl.Range(4).map(lambda _: os.getppid())) as loader:
        parent = max(loader)
        assert parent != os.getpid()
        os.kill(parent, signal.SIGKILL)
        with pytest.raises(fl.WorkerError, match=r"parent process has died.*Call set_pipe"):
            list(itertools.chain.from_iterable(itertools.repeat(loader)))
        loader.set_pipe(loader.pipe)
        assert parent not in list(loader)


def test_workers_outlive_the_thread_that_forked_them():
    with loader_of(fl.Range(4).map(lambda _: os.getppid()), max_restarts=0) as loader:
        with ThreadPoolExecutor(1) as thread:
            first = thread.submit(list, loader).result()
        for _ in range(20):
            assert list(loader) == first


def test_init_and_set_epoch_reach_the_inherited_dataset():
    class Dataset:
        epoch = handle = None

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.handle, self.epoch

        def set_epoch(self, epoch):
            self.epoch = epoch

    dataset = Dataset()
    pipe = fl.SequenceWrapper(dataset)
    with loader_of(pipe, worker_init_fn=lambda _: setattr(dataset, "handle", "open")) as loader:
        assert [list(loader), list(loader)] == [[("open", 0)] * 2, [("open", 1)] * 2]
    assert (dataset.handle, dataset.epoch) == (None, None)


def test_workers_take_turns_in_a_set_epoch_that_writes_to_a_shared_tensor():
    import torch

    class Dataset:
        epoch = None

        def __len__(self):
            return 6

        def __getitem__(self, index):
            return int(self.epoch)

        def set_epoch(self, epoch):
            missing = epoch - self.epoch
            time.sleep(0.05)
            self.epoch += missing

    dataset = Dataset()
    dataset.epoch = torch.tensor(0).share_memory_()
    with loader_of(fl.SequenceWrapper(dataset), 3) as loader:
        assert [list(loader), list(loader)] == [[0] * 6, [1] * 6]


def test_classes_that_cannot_be_imported_stay_the_trainers_own():
    lock = threading.Lock()

    class Colour(enum.Enum):
        RED = 1

    @dataclasses.dataclass
    class Sent:
        colour: Colour

    @dataclasses.dataclass
    class Returned:
        colour: Colour

        def needs_what_does_not_pickle(self):
            return lock

    class OddError(Exception):
        def needs_what_does_not_pickle(self):
            return lock

    def answer(sample):
        if type(sample) is not Sent or sample.colour is not Colour.RED:
            raise OddError
        return Returned(sample.colour)

    assert epoch_of(SOURCES["stream"]([Sent(Colour.RED)]).map(answer)) == [Returned(Colour.RED)]
    with pytest.raises(OddError):
        epoch_of(fl.Range(1).map(answer))


@pytest.fixture
def hazards(tmp_path):
    lock = threading.Lock()
    one, other = socket.socketpair()
    with lock, one, other, (tmp_path / "f").open("w+b") as file, ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield {"lock is held": lock, "connection": one, "one position": file, "Threads": pool}


@pytest.mark.parametrize("words", ["lock is held", "connection", "one position", "Threads"])
def test_an_object_that_does_not_survive_a_fork_is_named(hazards, words):
    handle = hazards[words]
    with pytest.warns(UserWarning, match=rf"\.handle is not safe with .*{words}"):
        epoch_of(fl.Range(1).map(lambda _: handle is None), 1)


def test_the_timeout_says_that_a_forked_worker_may_wait_for_a_lock():
    with pytest.raises(fl.StepTimeoutError, match="or a lock that one held"):
        epoch_of(fl.Range(1).map(lambda _: signal.pause()), 1, timeout=0.5)


def test_a_worker_runs_nothing_that_belongs_to_the_trainer(tmp_path):
    done = run_python(f"""
        import atexit, gc, os, signal, warnings
        import feedline as fl

        warnings.simplefilter("ignore", DeprecationWarning)
        os.environ["OMPI_COMM_WORLD_LOCAL_RANK"] = "0"
        atexit.register(print, "exit handler")
        signal.signal(signal.SIGUSR1, lambda *_: print("signal handler"))
        print("buffered")
        log = open({str(tmp_path / "log")!r}, "w")
        log.write("once")

        class Garbage:
            def __del__(self):
                print("finaliser")

        def work(_):
            gc.collect()
            for number in (signal.SIGUSR1, signal.SIGINT):
                os.kill(os.getpid(), number)
                os.kill(os.getppid(), number)
            os.system('echo "[$OMPI_COMM_WORLD_LOCAL_RANK] $OMP_NUM_THREADS"')
            print("worker", end=" ")

        gc.disable()
        cycle = Garbage()
        cycle.cycle = cycle
        del cycle
        service = fl.MultiProcessingReadingService(
            2, multiprocessing_context="fork", max_restarts=0
        )
        with fl.DataLoader(fl.Range(1).map(work), reading_service=service) as loader:
            list(loader)
        log.close()
        gc.collect()
    """)
    assert (done.stdout, done.stderr) == ("buffered\n[] 1\nworker finaliser\nexit handler\n", "")
    assert (tmp_path / "log").read_text() == "once"


def test_thread_pools_that_the_trainer_has_used_do_not_hang_a_worker():
    import torch

    def count(_):
        inner = fl.DataLoader(fl.Range(100).batch(10), tensors="numpy")
        return int(torch.ones(500_000).add(1).sum()) + len(list(inner))

    threads = torch.get_num_threads()
    expected = count(0)
    assert epoch_of(fl.Range(2).map(count)) == [expected] * 2
    assert torch.get_num_threads() == threads
