"""Accelerate, and the Trainer of transformers."""

import os
import subprocess

import pytest

import feedline as fl
from support.launchers import python
from support.training import KINDS, assert_exact, assert_resumed, labelled, launch

pytestmark = pytest.mark.timeout(600)  # One launch serves all tests.

NUMBERS = list(range(50))
each_kind = pytest.mark.parametrize("kind", KINDS)
each_trainer = pytest.mark.parametrize("trainer", ["accelerate", "transformers"])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, needs = tmp_path_factory.mktemp("hugging_face"), ("accelerate", "transformers")
    return launch("support.trainers.on_hugging_face:on_three_ranks", 3, folder, needs)


def test_prepare_fills_in_the_batch_size_that_deepspeed_leaves_to_the_loader(monkeypatch):
    accelerate = pytest.importorskip("accelerate")
    from feedline.integrations.accelerate import Accelerator

    def size_for(*pipes, **settings):
        key = "train_micro_batch_size_per_gpu"
        accelerator = Accelerator(cpu=True)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", dict(os.environ))  # The plugin writes to it.
            plugin = accelerate.DeepSpeedPlugin({key: "auto", "zero_optimization": {}}, **settings)
            patch.setattr(Accelerator, "deepspeed_plugin", plugin)
            accelerator.prepare(*map(fl.DataLoader, pipes))
        return plugin.deepspeed_config[key]

    pipes = [fl.Range(50).batch(size).collate() for size in (8, 4)]
    assert size_for(*pipes) == 4
    assert size_for(*pipes, is_train_batch_min=False) == 8
    with pytest.raises(ValueError, match="no fixed size"):
        size_for(fl.Range(50).max_token_bucketize(9, len_fn=lambda _: 1))


def test_no_trainer_is_imported_with_feedline():
    code = "import sys, feedline; list(feedline.DataLoader(feedline.Range(1))); print(*sys.modules)"
    modules = subprocess.check_output(python("-c", code), text=True).split()
    assert "feedline" in modules
    trainers = {"accelerate", "lightning", "transformers"}
    assert [name for name in modules if trainers & set(name.split("."))] == []


@each_kind
@each_trainer
def test_every_sample_counts_once_and_the_metrics_are_those_of_one_process(runs, trainer, kind):
    assert_exact(runs[trainer, kind, 0])


@pytest.mark.parametrize("steps", [4, 10, 14])
@each_kind
@each_trainer
def test_a_checkpoint_resumes_exactly(runs, trainer, kind, steps):
    assert_resumed(runs[trainer, kind, 0], runs[trainer, kind, steps], steps)


@each_kind
def test_accumulation_ends_with_the_epoch_and_gathering_leaves_out_padding(runs, kind):
    for synced, gathered, scalars in runs["accumulate and gather", kind]:
        assert synced == [False, False, True, False, True] * 2
        assert gathered == NUMBERS * 2
        assert scalars == [3] * 10


@each_kind
def test_skip_first_batches_skips_once_whether_or_not_a_state_was_loaded(runs, kind):
    for whole, rests in runs["skip", kind]:
        assert rests == [whole[2:], whole[2:], whole]


def test_an_error_comes_after_the_steps_before_it_although_the_loader_looks_ahead(runs):
    seen, error = runs["error"][0]
    assert seen == [0, 1]
    assert error.startswith("ZeroDivisionError")


@each_kind
def test_the_plain_accelerator_passes_a_loader_through_and_can_checkpoint_it(runs, kind):
    for whole, rest, skipping in runs["plain accelerator", kind]:
        assert (whole, rest) == (NUMBERS, NUMBERS[24:])
        assert "feedline.integrations.accelerate" in skipping


def test_a_loop_that_would_gather_unequal_batches_with_the_plain_accelerator_is_warned(runs):
    for [unequal], equal in runs["warnings"]:
        assert "loader.gather" in unequal
        assert equal == []


@pytest.mark.parametrize("batches", [6, 10, 13])
@each_kind
def test_trainer_resumes_exactly_where_accumulation_does_not_divide_an_epoch(runs, kind, batches):
    assert len(runs["accumulating", kind, 0][0].trained) == 26
    assert_resumed(runs["accumulating", kind, 0], runs["accumulating", kind, batches], batches)


@each_kind
def test_predictions_hold_each_sample_and_metrics_by_batch_learn_of_the_last(runs, kind):
    expected = [point["labels"] for point in labelled("VALIDATION")]
    for labels, count in runs["predict", kind]:
        assert labels == expected or (kind == "stream" and sorted(labels) == sorted(expected))
        assert count == len(expected)


def test_a_loss_that_is_scaled_by_all_ranks_tokens_is_that_of_one_process(runs):
    for found, expected in runs["language model"]:
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("plain resume", "feedline.integrations.transformers"),
        ("plain evaluation", "feedline.integrations.transformers"),
        ("foreign checkpoint", "holds no loader's state"),
        ("other batch size", "had 4 optimizer steps and now has 7"),
        ("mask", "dicts of tensors, got a tuple"),
    ],
)
def test_what_trainer_cannot_do_exactly_is_an_error_on_every_rank(runs, case, message):
    for errors in runs["refusals"]:
        assert message in errors[case]


each_schedule = pytest.mark.parametrize("schedule", ["linear", "cosine", "one cycle", "own"])


@each_schedule
@pytest.mark.parametrize("way", ["before", "before, accumulating"])
def test_a_schedule_that_is_sized_before_prepare_is_warned_about_at_once(runs, way, schedule):
    for ways in runs["schedules"]:
        assert ways[way, schedule][0] == ["prepare"]


@each_schedule
@pytest.mark.parametrize("way", ["before, 3 epochs", "before, plain"])
def test_a_short_schedule_that_prepare_cannot_see_is_warned_about_once(runs, way, schedule):
    for ways in runs["schedules"]:
        assert len(ways[way, schedule][0]) == 1


@each_schedule
@pytest.mark.parametrize(
    "way", ["after", "after, accumulating", "after, plain", "split", "unlinked"]
)
def test_a_schedule_that_spans_the_run_is_left_in_peace(runs, way, schedule):
    for ways in runs["schedules"]:
        times, part = ways[way, schedule]
        assert times == []
        assert part == 1


@each_schedule
def test_a_schedule_that_was_multiplied_before_prepare_still_spans_the_run(runs, schedule):
    for ways in runs["schedules"]:
        times, part = ways["multiplied before", schedule]
        assert part == 1
        assert times == (["prepare"] if schedule == "own" else [])  # Its end cannot be read.
