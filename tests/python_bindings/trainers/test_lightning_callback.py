"""The callback that Lightning finds through Feedline's entry points, in one process."""

import subprocess

import pytest

from support.launchers import python
from support.training import KINDS, launch

pytestmark = pytest.mark.timeout(600)  # One launch serves many tests.


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callback")
    found = launch("support.trainers.lightning_callback:on_one_rank", 1, folder, ("lightning",))
    return {name: result for name, [result] in found.items()}


def test_an_untested_release_is_warned_about_once_and_left_alone(runs):
    [warning], positions = runs["untested"]
    assert "not tested with Lightning 3.0.0" in warning
    assert positions[:2] == [4, 6]  # Lightning's own look ahead
    assert runs["tested"] == ([], [2, 4, 6, 8] * 2)


def test_an_untested_release_says_nothing_of_other_loaders(runs):
    assert runs["untested, other loader"] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_is_exact_after_asking_for_estimated_stepping_batches(runs, kind):
    whole, rest = runs["estimating", kind]
    assert rest == whole[2:]


def test_a_resume_that_lightning_keeps_from_the_loader_is_an_error(runs):
    assert "StateError: Lightning set the training loader up before" in runs["late"]


def test_a_hook_may_iterate_the_trainers_loader_itself(runs):
    assert runs["own loop"] == [2, 4, 6, 8]


def test_the_callback_pickles_and_may_be_in_a_list_that_trainers_share(runs):
    assert runs["shared list"] == [2, 4, 6, 8] * 2


def test_a_package_without_its_entry_points_warns_under_lightning():
    code = """
import importlib.metadata, sys, types
import feedline as fl
importlib.metadata.entry_points = lambda **_: ()
sys.modules["lightning.pytorch"] = types.ModuleType("lightning.pytorch")
for _ in range(2):
    list(fl.DataLoader(fl.Range(1), tensors="numpy"))
"""
    done = subprocess.run(python("-c", code), capture_output=True, text=True, check=True)
    assert done.stderr.count("without its entry points") == 1
