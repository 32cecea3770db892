"""How jobs start and end, and the arguments of the distributed service."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import feedline as fl
from support.launchers import mpirun, needs_mpi, python, run, srun, torchrun

PIPE = "fl.Range(8).sharding_filter().batch(2)"
BUILD = Path(os.environ.get("FEEDLINE_BUILD", "build/dev"))


def program(*lines):
    return python(
        "-c", "\n".join(["import os, signal, sys, time", "import feedline as fl", *lines])
    )


def steps(service=""):
    service = f"fl.DistributedReadingService({service})"
    return f"list(fl.DataLoader({PIPE}, reading_service={service}, tensors='numpy'))"


def mpi_program(mode):
    if not (BUILD / "tests/mpi_program").exists():
        pytest.skip("needs FEEDLINE_BUILD to name a build with the C++ tests and MPI")
    return [str(BUILD / "tests/mpi_program"), mode]


@pytest.mark.parametrize("mode", ["nothing", "init", "group"])
def test_a_cpp_program_runs_under_mpirun_whatever_it_does_about_mpi(mode):
    statuses, output = run(mpirun(3, mpi_program(mode)))
    assert statuses == [0]
    ranks = [json.loads(line) for line in re.findall(r"steps (.*)", output)]
    assert [len(batches) for batches in ranks] == [6] * 3
    samples = sorted(sample for batches in ranks for batch in batches for sample in batch)
    assert samples == [number for number in range(100) if number % 3]


def test_a_rank_that_exits_with_a_failure_ends_the_mpi_job():
    assert run(mpirun(2, mpi_program("fail")), timeout=30)[0] == [3]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_pinning_by_mpirun_is_warned_about_once():
    command = program(steps(), steps())
    assert run(mpirun(1, command, bind_to="hwthread"))[1].count("--bind-to none") == 1
    assert "--bind-to none" not in run(mpirun(1, command))[1]


@needs_mpi
def test_mpi_never_quietly_gives_a_world_of_one():
    variables = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}
    assert "rank 1 of 2, but MPI sees it as rank 0 of 1" in run([(program(steps()), variables)])[1]


def test_the_wait_for_mpi_to_start_has_a_timeout():
    command = program("time.sleep(100 * int(os.environ['PMIX_RANK']))", steps("timeout=0.5"))
    statuses, output = run(mpirun(2, command), timeout=30)
    assert statuses != [0]
    assert "did not start this loader" in output


@pytest.mark.parametrize("launcher", ["mpirun", "store", "no store yet"])
def test_ctrl_c_ends_the_wait_for_other_ranks(launcher, tmp_path):
    command = program(
        f"done = {str(tmp_path / 'done')!r}",
        "while os.environ.get('PMIX_RANK') == '1' and not os.path.exists(done): time.sleep(0.05)",
        "import torch.distributed" if launcher == "store" else "",
        "signal.signal(signal.SIGALRM, signal.default_int_handler)",
        "start = time.monotonic(); signal.alarm(1)",
        f"try: {steps()}",
        "except KeyboardInterrupt: print('interrupted', time.monotonic() - start < 3, flush=True)",
        "open(done, 'w').close(); sys.exit(1)",
    )
    if launcher == "mpirun":
        job = mpirun(2, command)
    else:
        job = [srun(2, command, master=True)[0 if launcher == "store" else 1]]
    assert "interrupted True" in run(job, timeout=60)[1]


def test_a_missing_store_is_blamed_on_rank_0():
    job = srun(2, program(steps("timeout=0.2")), master=True)[1:]
    assert "DistributedError: rank 0 did not start" in run(job)[1]


def test_loaders_meet_again_after_torchrun_restarts_the_ranks():
    command = program(
        "first = os.environ['TORCHELASTIC_RESTART_COUNT'] == '0'",
        steps(),
        "if first and os.environ['RANK'] == '1': time.sleep(0.5); sys.exit(1)",
        f"print('second loader', {steps()}, flush=True)",
    )
    statuses, output = run(torchrun(2, command, "--max-restarts=1"))
    assert statuses == [0]
    assert output.count("second loader") == 2


def test_finding_ranks_loads_neither_torch_nor_mpi():
    command = program(
        steps(), "print('torch' in sys.modules, 'libmpi' in open('/proc/self/maps').read())"
    )
    assert run(srun(2, command, master=False)[:1]) == ([0], "False False\n")


def test_a_missing_mpi_module_is_explained(tmp_path):
    maps = Path("/proc/self/maps").read_text()
    shutil.copy(re.search(r"/.*libfeedline_reading_service\.so", maps)[0], tmp_path)
    variables = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    variables["LD_LIBRARY_PATH"] = str(tmp_path)
    assert "apt-get install libopenmpi-dev" in run([(program(steps()), variables)])[1]


def test_an_explicit_place_needs_no_launcher():
    def share(rank):
        service = fl.DistributedReadingService(rank=rank, world_size=2)
        return list(fl.DataLoader(fl.Range(8).sharding_filter().batch(2), reading_service=service))

    assert [share(0), share(1)] == [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"backend": "nccl"}, ValueError, "backend"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"rank": 0}, ValueError, "together"),
        ({"rank": 2, "world_size": 2}, ValueError, "below world_size"),
        ({"group": [0, 1]}, TypeError, "mpi4py communicator or a torch"),
        ({"group": -100}, ValueError, "not a member"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        fl.DistributedReadingService(**arguments)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_ranks_that_the_first_has_started_as_under_lightning_share_the_cores(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("""
import os, subprocess, sys
import feedline as fl

class Share(fl.ReadingService):
    def make_executor(self, cores):
        print("cores", cores, flush=True)

def report():
    list(fl.DataLoader(fl.Range(1), reading_service=Share(), tensors="numpy"))

if "LOCAL_RANK" in os.environ:
    report()
    sys.stdin.read()
else:
    report()
    os.environ["LOCAL_RANK"] = "0"
    variables = os.environ | {"LOCAL_RANK": "1"}
    with subprocess.Popen([sys.executable, __file__], env=variables, stdin=subprocess.PIPE):
        report()
""")
    alone, *shares = map(int, re.findall(r"cores (\d+)", run([(python(script), {})])[1]))
    assert shares == [(alone + 1) // 2] * 2
