"""Tensor and context parallelism: the data is divided among a trainer's model replicas."""

import pytest

from support.training import KINDS, launch

pytestmark = pytest.mark.timeout(900)  # One launch serves all tests.

NUMBERS = list(range(22))
PAIRS = [0, 0, 1, 1]
# Each rank's replica, in the runs that also gather and resume.
REPLICAS = {
    "tensor": PAIRS,
    "context": PAIRS,
    "one replica": [0, 0, 0, 0],
    "four replicas": [0, 1, 2, 3],
    "lightning": PAIRS,
    "interleaved": [0, 1, 0, 1],
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    needs = ("accelerate", "lightning", "transformers")
    folder = tmp_path_factory.mktemp("meshes")
    return launch("support.trainers.on_meshes:on_four_ranks", 4, folder, needs)


def assert_divided(ranks, replicas):
    shares = {replica: run["batches"] for replica, run in zip(replicas, ranks, strict=True)}
    assert [run["batches"] for run in ranks] == [shares[replica] for replica in replicas]
    assert len(set(map(len, shares.values()))) == 1
    assert sorted(n for share in shares.values() for batch in share for n in batch) == NUMBERS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", REPLICAS)
def test_a_replicas_ranks_share_their_batches_and_gather_and_resume_exactly(runs, name, kind):
    assert_divided(runs[name, kind], REPLICAS[name])
    for run in runs[name, kind]:
        assert sorted(run["gathered"]) == NUMBERS
        assert run["rest"] == run["batches"][2:]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_a_tensor_parallel_plan_trains_and_predicts_on_each_sample_once(runs, kind):
    assert_divided(runs["transformers", kind], PAIRS)
    for run in runs["transformers", kind]:
        assert sorted(run["gathered"]) == NUMBERS


@pytest.mark.parametrize("name", ["plain accelerator", "fabric"])
def test_a_loader_that_the_trainer_never_sees_follows_the_mesh_too(runs, name):
    assert_divided(runs[name, "indexed"], PAIRS)


def test_the_trainer_follows_tensor_parallelism_of_which_accelerate_knows_nothing(runs):
    assert_divided(runs["model alone", "indexed"], PAIRS)


def test_a_length_from_before_the_mesh_is_warned_about_once(runs):
    for run in runs["plain accelerator", "indexed"]:
        assert run["lengths"] == [2, 4]
        [warning] = run["warnings"]
        assert "was 2 before the trainer made its device mesh, and is 4" in warning


def test_a_loader_that_started_before_the_mesh_is_refused(runs):
    errors = [error for run in runs["plain accelerator", "indexed"] for error in run["errors"]]
    for error in errors + runs["used early"]:
        assert error.startswith("DistributedError: this loader divides its data among 4 ranks")


def test_a_group_that_the_user_names_wins_over_the_mesh(runs):
    assert [run["own group"] for run in runs["plain accelerator", "indexed"]] == [2] * 4


def test_a_lightning_mesh_ends_with_its_run_even_if_that_fails(runs):
    assert runs["afterwards"] == [4] * 4
