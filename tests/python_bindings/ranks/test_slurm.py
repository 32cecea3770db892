"""Processes that have the variables of a Slurm job's task 0, whether or not they are that task.

The variables and the process trees are those of Slurm 22.05.
"""

import os
import shlex
import shutil
import subprocess

import pytest

from support.launchers import python

STEP = {
    "SLURM_JOB_ID": "9",
    "SLURM_STEP_ID": "0",
    "SLURM_PROCID": "0",
    "SLURM_NTASKS": "8",
    "SLURM_STEP_NUM_TASKS": "8",
    "SLURM_STEP_TASKS_PER_NODE": "1(x8)",
    "SLURM_GTIDS": "0",
}
PTY = STEP | {"SLURM_PTY_PORT": "40000"}
PROGRAM = """
import feedline as fl
indexed = fl.Range(80).sharding_filter()
for pipe, uneven in [(indexed, "balance"), (indexed.filter(lambda _: True), "allow")]:
    loader = fl.DataLoader(pipe.batch(5), uneven=uneven, tensors="numpy")
    print("samples", sum(map(len, loader)))
"""
TRAIN = shlex.join(python("-c", PROGRAM))
ALL, SHARE = "samples 80\nsamples 80\n", "samples 10\nsamples 10\n"


@pytest.fixture
def task(tmp_path):
    """Runs a script as the child of a shell that has the name of Slurm's daemon."""
    daemon = tmp_path / "slurmstepd"
    daemon.symlink_to(shutil.which("sh"))

    def run(script, variables, *, terminal=False, interactive=False, name="run.sh"):
        (tmp_path / name).write_text(f"export SLURM_TASK_PID=$$\n{script}\nexit\n")
        shell = f"bash --norc {'-i' if interactive else ''} {name}"
        master, slave = os.openpty()
        with os.fdopen(master), os.fdopen(slave) as stdin:
            return subprocess.run(
                [daemon, "-c", f"setsid {'--ctty' if terminal else ''} $TASK; exit"],
                cwd=tmp_path,
                env=os.environ | variables | {"TASK": shell, "HISTFILE": ""},
                stdin=stdin if terminal else subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )

    return run


@pytest.mark.parametrize("command", [TRAIN, f"nohup {TRAIN} & wait", f"setsid --wait {TRAIN}"])
def test_a_command_in_the_shell_of_srun_pty_reads_all_the_data(task, command):
    done = task(f"set -m\n{command}", PTY, terminal=True, interactive=True)
    assert done.stdout == ALL
    assert done.stderr.count("srun --overlap") == 1


@pytest.mark.parametrize("command", [TRAIN, f"exec {TRAIN}", f"timeout 100 {TRAIN}"])
def test_a_task_of_an_srun_in_that_shell_reads_its_share(task, command):
    done = task(command, PTY)
    assert (done.stdout, done.stderr) == (SHARE, "")


def test_a_program_that_srun_pty_starts_itself_reads_its_share_and_says_so(task):
    done = task(f"exec {TRAIN}", PTY, terminal=True)
    assert done.stdout == SHARE
    assert done.stderr.count("only the share of task 0 of 8") == 1


@pytest.mark.parametrize("variables", [STEP, PTY], ids=["by a task", "in the shell"])
def test_a_batch_script_reads_all_the_data_wherever_it_was_submitted(task, variables):
    done = task(TRAIN, variables, name="./slurm_script")
    assert (done.stdout, done.stderr) == (ALL, "")


def test_where_the_task_cannot_be_seen_as_in_a_container_the_doubt_is_an_error(task):
    done = task(f"SLURM_TASK_PID=2147483647 {TRAIN}", PTY)
    assert done.stdout == ""
    assert "DistributedError: Slurm's variables make this process task 0 of 8" in done.stderr


def test_copying_the_place_of_a_batch_script_to_torchs_variables_is_warned_about(task):
    variables = {name: value for name, value in STEP.items() if "STEP" not in name}
    done = task(f"RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS {TRAIN}", variables)
    assert done.stderr.count("srun did not start it") == 1
