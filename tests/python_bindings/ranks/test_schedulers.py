"""Jobs under a real Slurm on this machine, and under torchrun's elastic agents."""

import os
import pty
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import resumable_job
from support.launchers import python, run, torchrun
from support.prerequisites import missing
from support.resumable_job import delivered
from support.web_server import free_port

JOB = python(resumable_job.__file__)
KEPT = list(filter(resumable_job.is_kept, range(resumable_job.COUNT)))


@pytest.fixture(scope="module")
def cluster():
    if not shutil.which("srun"):
        missing("needs Slurm, which scripts/setup --slurm installs")
    script = Path(__file__).parents[3] / "scripts/with-slurm"
    command = [script, "sh", "-c", 'echo "$SLURM_CONF"; read _']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        configuration = holder.stdout.readline().decode().strip()
        assert configuration
        yield configuration


@pytest.fixture
def slurm(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster)
    monkeypatch.chdir(tmp_path)


def master():
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}


def sbatch(tasks, script, *options):
    Path("job.sh").write_text(f"#!/bin/sh\n{script}\n")
    return ["sbatch", f"--ntasks={tasks}", "--output=/dev/null", *options, "job.sh"]


def wait_until(done):
    deadline = time.monotonic() + 100
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def assert_every_sample_once(*world_sizes):
    found = delivered(".")
    assert sorted(found) == sorted(world_sizes)
    assert sorted(sample for samples in found.values() for sample in samples) == KEPT


def test_srun_divides_the_data_among_its_tasks(slurm):
    assert run([(["srun", "-n3", *JOB], master())])[0] == [0]
    assert_every_sample_once(3)


def test_torchrun_under_srun_divides_it_among_its_own_ranks(slurm):
    [(command, _)] = torchrun(2, JOB)
    assert run([(["srun", "-n1", "--cpus-per-task=2", *command], {})])[0] == [0]
    assert_every_sample_once(2)


def test_a_batch_script_of_several_tasks_reads_all_the_data(slurm):
    subprocess.run(sbatch(4, shlex.join(JOB)), check=True)
    wait_until(lambda: len(delivered(".").get(1, ())) >= len(KEPT))
    assert_every_sample_once(1)


def test_a_command_in_the_shell_of_srun_pty_reads_all_the_data(slurm):
    terminal, other_end = pty.openpty()
    command = ["srun", "-n4", "--pty", "bash", "--norc", "+o", "history"]
    with (
        os.fdopen(terminal, "wb", 0) as keyboard,
        os.fdopen(other_end) as screen,
        subprocess.Popen(command, stdin=screen, stdout=screen) as shell,
    ):
        keyboard.write(f"{shlex.join(JOB)} 2>said; exit\n".encode())
        assert shell.wait(100) == 0
    assert_every_sample_once(1)
    assert "srun --overlap" in Path("said").read_text()


def test_a_job_that_is_signalled_saves_and_goes_on_with_another_number_of_tasks(slurm):
    submit = sbatch(2, shlex.join(["srun", *JOB, "wait"]), "--parsable")
    job = subprocess.check_output(submit, env=os.environ | master(), text=True).strip()
    wait_until(Path("waiting").exists)
    subprocess.run(["scancel", "--signal=USR1", job], check=True)
    assert run([(["srun", "-n3", f"--dependency=afterok:{job}", *JOB], master())])[0] == [0]
    assert_every_sample_once(2, 3)


def test_an_elastic_restart_goes_on_with_an_agent_that_has_joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Otherwise the first agent does not tell one that joins where the ranks' store is.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    options = ["--nnodes=1:2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1", "--rdzv-id=job"]
    options += [f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--max-restarts=1", "--no-python"]

    def agent(ranks, is_host):
        own = [f"--nproc-per-node={ranks}", f"--rdzv-conf=last_call_timeout=1,is_host={is_host}"]
        return [(python("-m", "torch.distributed.run", *options, *own, *JOB, "stay"), {})]

    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, agent(2, True), 200)
        wait_until(resumable_job.STATE.exists)
        assert run(agent(1, False))[0] == first.result()[0] == [0]
    assert_every_sample_once(2, 3)
