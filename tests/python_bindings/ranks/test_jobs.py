"""Real jobs. What their ranks do is in support/rank_scenarios.py."""

import json
import math
from contextlib import nullcontext

import pytest

from support.launchers import mpirun, python, run, separate_networks, srun, torchrun
from support.rank_scenarios import BATCH, KEPT, write_files

SCENARIOS = ["default_service", "balanced", "two_loaders", "gathered", "large_gather", "all_break"]
SCENARIOS += ["one_breaks", "other_seed", "other_pipe", "other_data", "other_epoch", "one_raises"]
LATE = ["one_stalls", "one_never_starts"]
SLOW = ["waiting_cost", *LATE]


def with_relays(launcher):
    """So few ranks would otherwise send everything straight to each other."""
    variables = {"FEEDLINE_DIRECT_RANKS": "2"}
    return lambda *job: [(command, own | variables) for command, own in launcher(*job)]


# The launcher, the ranks, what they set up before the first loader, and further scenarios.
JOBS = {
    "mpirun-2": (mpirun, 2, "nothing", ["with_workers", "mpi_collectives", *SLOW]),
    "mpirun-3-one-thread": (mpirun, 3, "mpi4py-single", ["mpi_collectives", "sockets", *SLOW]),
    "mpirun-5": (with_relays(mpirun), 5, "mpi4py-multiple", ["mpi_collectives", "groups", *LATE]),
    "torchrun-2": (torchrun, 2, "nothing", ["with_workers", "late_process_group"]),
    "torchrun-3": (torchrun, 3, "torch", ["ddp", "join", *SLOW]),
    "torchrun-5": (with_relays(torchrun), 5, "torch", ["ddp", "sockets", "groups", *LATE]),
    "srun-2": (lambda *job: srun(*job, master=True), 2, "nothing", ["late_process_group"]),
    "networks-3": (separate_networks, 3, "nothing", ["one_dies"]),
}


class Job:
    def __init__(self, folder, launcher, size, setup, scenarios):
        self.folder, self.size = folder, size
        write_files(folder)
        job = launcher(size, python("-m", "support.rank_scenarios", folder, setup, *scenarios))
        with nullcontext(job) if isinstance(job, list) else job as processes:
            self.statuses, self.output = run(processes)

    def outcome(self, scenario, rank):
        return json.loads((self.folder / f"{scenario}.{rank}.json").read_text())

    def values(self, scenario):
        outcomes = [self.outcome(scenario, rank) for rank in range(self.size)]
        assert [outcome["error"] for outcome in outcomes if "error" in outcome] == []
        return [outcome["value"] for outcome in outcomes]

    def bystanders(self, scenario):
        return [self.outcome(scenario, rank) for rank in range(self.size) if rank != 1]


@pytest.fixture(scope="module")
def finished_jobs():
    return {}


@pytest.fixture
def job(request, finished_jobs, tmp_path_factory):
    if request.param not in finished_jobs:
        launcher, size, setup, more = JOBS[request.param]
        folder = tmp_path_factory.mktemp(request.param)
        finished_jobs[request.param] = Job(folder, launcher, size, setup, SCENARIOS + more)
    return finished_jobs[request.param]


def jobs_with(scenario):
    names = [name for name, (*_, more) in JOBS.items() if scenario in SCENARIOS + more]
    return pytest.mark.parametrize("job", names, indirect=True)


def samples_of(ranks):
    return sorted(sample for batches in ranks for batch in batches for sample in batch)


def assert_balanced(ranks, samples):
    assert samples_of(ranks) == list(samples)
    assert {len(batches) for batches in ranks} == {math.ceil(len(samples) / (len(ranks) * BATCH))}


def assert_blames_rank_1(outcomes, cause):
    for outcome in outcomes:
        assert outcome["error"].startswith("DistributedError")
        assert "rank 1" in outcome["error"]
        assert cause in outcome["error"]
        assert outcome["seconds"] < 30


@jobs_with("default_service")
def test_a_loader_finds_its_ranks_by_itself_and_the_job_ends_cleanly(job):
    first, second = zip(*job.values("default_service"), strict=True)
    assert_balanced(first, range(103))
    assert_balanced(second, range(103))
    assert first != second
    assert job.statuses in ([0], [0, 0], [0, -9, 0])


@jobs_with("balanced")
def test_a_filtered_stream_gives_equal_steps_and_equal_states(job):
    ranks = job.values("balanced")
    assert_balanced([[batch for batch, _ in steps] for steps in ranks], KEPT)
    states = [[state for _, state in steps] for steps in ranks]
    assert states == [states[0]] * job.size


@jobs_with("with_workers")
def test_ranks_may_have_worker_processes(job):
    assert job.values("with_workers") == [[b for b, _ in steps] for steps in job.values("balanced")]


@jobs_with("two_loaders")
def test_two_loaders_run_at_once(job):
    ranks = job.values("two_loaders")
    assert_balanced([[first for first, _ in steps] for steps in ranks], KEPT)
    assert_balanced([[second for _, second in steps] for steps in ranks], range(len(KEPT)))


@jobs_with("gathered")
def test_gather_gives_every_rank_all_outputs_without_padding(job):
    ranks = job.values("gathered")
    assert ranks == [ranks[0]] * job.size
    assert sorted(ranks[0]) == [[number, [number] * (number % 3)] for number in KEPT]
    assert job.values("large_gather") == [[[rank] for rank in range(job.size)]] * job.size


@jobs_with("all_break")
def test_a_break_hangs_nobody(job):
    assert_balanced(job.values("all_break"), KEPT)
    assert len(job.outcome("one_breaks", 1)["value"]) == 2
    assert_blames_rank_1(job.bystanders("one_breaks"), "")


@jobs_with("other_seed")
def test_a_rank_that_disagrees_is_named_with_the_cause(job):
    for cause in ["seed", "pipe", "data", "epoch"]:
        assert_blames_rank_1(job.bystanders(f"other_{cause}"), cause)


@jobs_with("one_raises")
def test_a_rank_that_raises_is_named_with_its_error(job):
    assert job.outcome("one_raises", 1)["error"].startswith("KeyError")
    assert_blames_rank_1(job.bystanders("one_raises"), "no such key")


@jobs_with("one_stalls")
def test_a_rank_that_stalls_or_never_starts_is_named_at_the_timeout(job):
    assert_blames_rank_1(job.bystanders("one_stalls"), "timeout")
    assert_blames_rank_1(job.bystanders("one_never_starts"), "timeout")


@jobs_with("one_dies")
def test_a_rank_that_dies_is_named_long_before_the_timeout(job):
    assert_blames_rank_1(job.bystanders("one_dies"), "died")


@jobs_with("waiting_cost")
def test_waiting_spins_no_core(job):
    assert max(job.values("waiting_cost")) < 0.25


@jobs_with("sockets")
def test_loaders_share_their_connections(job):
    assert job.values("sockets") == [0] * job.size


@jobs_with("groups")
def test_equal_places_in_different_groups_get_equal_batches(job):
    ranks = job.values("groups")
    assert_balanced(ranks[:2], KEPT)
    assert ranks[2:] == [*ranks[:2], None]


@jobs_with("mpi_collectives")
def test_the_programs_own_mpi_collectives_are_not_crossed(job):
    assert job.values("mpi_collectives") == [len(KEPT)] * job.size


@jobs_with("ddp")
def test_ddp_with_an_extra_all_reduce_finishes_a_filtered_epoch(job):
    assert job.values("ddp") == [len(KEPT)] * job.size


@jobs_with("late_process_group")
def test_a_process_group_can_be_initialised_after_the_first_loader(job):
    assert job.values("late_process_group") == [len(KEPT)] * job.size


@jobs_with("join")
def test_allow_works_with_join(job):
    ranks = job.values("join")
    assert samples_of(ranks) == KEPT
    assert len({len(batches) for batches in ranks}) > 1


def test_srun_without_a_way_to_talk_still_shards(tmp_path):
    scenarios = ["default_service", "allowed", "balanced"]
    job = Job(tmp_path, lambda *job: srun(*job, master=False), 3, "nothing", scenarios)
    assert_balanced([first for first, _ in job.values("default_service")], range(103))
    assert samples_of(job.values("allowed")) == KEPT
    assert "allow" in job.outcome("balanced", 0)["error"]


def test_twelve_lanes_killed_on_four_ranks_resume_on_three(tmp_path):
    (tmp_path / "even.lines").write_text("".join(f"{number}\n" for number in range(360)))
    killed = Job(tmp_path, mpirun, 4, "nothing", ["twelve_lanes", "killed"])
    assert killed.statuses != [0]
    unbroken = killed.values("twelve_lanes")[0]
    assert len(unbroken) == 30
    assert Job(tmp_path, mpirun, 3, "nothing", ["resumed"]).values("resumed") == [unbroken[9:]] * 3
