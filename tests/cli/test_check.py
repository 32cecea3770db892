"""`feedline check` passes sound pipes, and names what is wrong with faulty ones."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import datasets
from support.command import feedline, write_module

# MPI's ranks start sooner, as they import no torch.
BACKEND = "mpi" if shutil.which("mpirun") else "torch"

PRELUDE = """
RANK = int(os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK", 0))
SIZE = int(os.environ.get("WORLD_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE", 1))
numbers = fl.Range(103).shuffle().sharding_filter()

def loader(pipe, **options):
    return fl.DataLoader(pipe, tensors="numpy", **options)

def jitter(x):
    return x + np.random.rand()

def count_calls(x, calls=[]):
    calls.append(x)
    return x, len(calls)

def hang(x):
    if x == 7:
        time.sleep(3600)
    return x

class Forgetful:
    def __iter__(self):
        yield from range(103)
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass

class OwnShare:
    def __iter__(self):
        yield from range(RANK, 104, SIZE)
"""

SOUND = {
    "duplicates in the data, a filter and drop_last": """pipe = loader(fl.Range(300)
        .map(lambda x: x % 7).filter(lambda x: x != 3).shuffle(buffer_size=50).sharding_filter()
        .map(lambda x: [x, fl.rng().integers(2)]).batch(8, drop_last=True).collate())""",
    "an endless stream": """pipe = fl.Range(50).filter(lambda x: True).shuffle().cycle()
pipe = pipe.sharding_filter().map(lambda x: x + fl.rng().random()).batch(64)""",
    "global generators in workers, and a mask": """pipe = loader(numbers.map(jitter).batch(8),
        reading_service=fl.MultiProcessingReadingService(1), uneven="mask")""",
}

# The code, the first check that fails, and patterns of the counter-example and of the cause.
FAULTY = {
    "no shard point": (
        "pipe = fl.Range(103).shuffle().batch(8)",
        (
            "exactly once",
            r"duplicate: \d+ comes on rank 0 in step 0 and again on rank 1",
            "no shar",
        ),
    ),
    "no shard point in a huge pipe": (
        "pipe = fl.Range(10**15).shuffle().batch(64)",
        ("exactly once", "duplicate", "no sharding_filter"),
    ),
    "sharded twice": (
        "pipe = fl.IterableWrapper(OwnShare()).shuffle().sharding_filter().batch(8)",
        ("runs", "OwnShare yields different items", r"\(OwnShare\) depends on the"),
    ),
    "a list for each rank": (
        "pipe = fl.IterableWrapper(list(range(RANK, 103, SIZE))).sharding_filter().batch(8)",
        ("runs", "rank 0, epoch 0, step 0", "IterableWrapper depends on the rank"),
    ),
    "an unseeded shuffle": (
        "order = random.sample(range(103), 103)\n"
        "pipe = fl.SequenceWrapper(order).sharding_filter().batch(8)",
        ("repeatable", "step 0 of rank 0 was", r"SequenceWrapper\(list\) differs from one process"),
    ),
    "a seeded global generator": (
        "np.random.seed(1)\npipe = numbers.map(jitter).batch(8)",
        ("exactly once", "but not when one rank", r"map\(jitter\) draws .* of numpy.random"),
    ),
    "an impure map": (
        "pipe = numbers.map(count_calls).batch(8)",
        ("exactly once", "but not when one rank", r"map\(count_calls\) gives other results"),
    ),
    "no shuffle": (
        "pipe = fl.Range(103).sharding_filter().batch(8)",
        ("epochs differ", r"from \[0, 2, 4,", "no shuffle"),
    ),
    "unequal steps": (
        "pipe = loader(fl.Range(17).shuffle().sharding_filter().batch(8), uneven='allow')",
        ("equal steps", "rank 1 takes 1 step and rank 0 takes 2", 'uneven="allow"'),
    ),
    "batches before the shard point": (
        "pipe = fl.Range(36).shuffle().batch(4).sharding_filter()",
        ("runs", "9 elements", r"Move batch\(\)"),
    ),
    "a source that does not resume": (
        "pipe = fl.IterableWrapper(Forgetful()).shuffle(buffer_size=8).sharding_filter().batch(8)",
        ("resumes", "after resuming at step 3", r"\(Forgetful\) does not go on"),
    ),
    "a hang": (
        "pipe = numbers.map(hang).batch(8)",
        ("runs", "hang: ", r"rank \d is stuck in hang \(user.py, line \d+\)"),
    ),
    "an exception": (
        "pipe = numbers.map(lambda x: 1 // (x - 7)).batch(8)",
        ("runs", r"ZeroDivisionError.*user.py, line \d+", None),
    ),
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory, request):
    """The checks mostly wait for processes to start, so a few run at once."""

    def check(name, folder):
        write_module(folder, PRELUDE + (SOUND.get(name) or FAULTY[name][0]))
        options = [
            "--backend",
            BACKEND,
            "--seconds",
            0.3 if re.search("endless|huge", name) else 60,
        ]
        options += ["--timeout", 5] if name == "a hang" else []
        result = feedline("check", "user:pipe", "-n", 2, "--json", *options, cwd=folder)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)["checks"]

    items = [item for item in request.session.items if "checked" in item.fixturenames]
    names = [item.callspec.params["name"] for item in items]
    with ThreadPoolExecutor(3) as pool:
        yield {name: pool.submit(check, name, tmp_path_factory.mktemp("check")) for name in names}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_pipe_passes(checked, name):
    status, checks = checked[name].result()
    doubtful = [check["name"] for check in checks if check["status"] != "passed"]
    assert (status, doubtful) == (0, ["equal steps"] if "endless" in name else []), checks


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_pipe_fails_with_a_counter_example_and_its_cause(checked, name):
    status, checks = checked[name].result()
    assert status == 1, checks
    first = next(check for check in checks if check["status"] == "failed")
    check, example, cause = FAULTY[name][1]
    assert first["name"] == check, checks
    assert re.search(example, first["detail"])
    assert re.search(cause, first["cause"]) if cause else first["cause"] is None


def test_a_dataset_passes_on_torchs_ranks(tmp_path):
    datasets.write_shards(tmp_path / "shards", "train", 21)
    result = feedline("check", "shards", "--batch-size", 4, "--seconds", 60, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"ok +exactly once +21 samples\n +ok +equal steps +3 steps", result.stdout)
    assert result.stdout.count("  ok  ") == 6


def test_a_target_that_cannot_be_loaded_is_no_verdict(tmp_path):
    result = feedline("check", "nowhere:pipe", "--backend", BACKEND, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "feedline: error: ModuleNotFoundError: No module named 'nowhere'\n"
