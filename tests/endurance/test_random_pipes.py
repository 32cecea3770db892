"""Random pipes of every source and operator, resumed on other layouts, against a plain model.

FEEDLINE_PIPE_SEEDS names the seeds, as in "0-9999" or "17".
"""

import logging
import os
import traceback
import warnings
from random import Random

import pytest

import feedline as fl
from endurance.random_pipes.chain import Chain
from endurance.random_pipes.draws import draw_case
from endurance.random_pipes.operators import JOINS, OPERATORS
from endurance.random_pipes.sources import SOURCES, write_datasets

USUAL_SEEDS = "0-599"
SEEDS_IN_A_TEST = 100

_first, _, _last = os.environ.get("FEEDLINE_PIPE_SEEDS", USUAL_SEEDS).partition("-")
SEEDS = range(int(_first), int(_last or _first) + 1)
GROUPS = [SEEDS[i : i + SEEDS_IN_A_TEST] for i in range(0, len(SEEDS), SEEDS_IN_A_TEST)]
ROWS = {*SOURCES, *OPERATORS, *JOINS, "sharding_filter"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_datasets(folder := tmp_path_factory.mktemp("datasets"))
    return folder


def run_without_warnings(chain):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chain.run()
    for warning in caught:
        without_cuda = "pin_memory" in chain.case.rows and "CUDA" in str(warning.message)
        assert without_cuda, f"an unexpected warning: {warning.message}"


def report(seed, chain, error):
    return "\n".join(
        [
            f"FEEDLINE_PIPE_SEEDS={seed} fails: {''.join(traceback.format_exception_only(error))}",
            "from endurance.random_pipes.user_code import *",
            f"DATA = Path('{chain.folder}')",
            chain.case.text,
            "",
            str(chain.case.setting),
            *chain.story,
            *traceback.format_tb(error.__traceback__, limit=-2),
        ]
    )


@pytest.mark.parametrize("seeds", GROUPS, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_chains_of_resumes_deliver_the_models_samples(seeds, folder, caplog):
    caplog.set_level(logging.ERROR, "feedline")
    failures, jobs, refusals = [], 0, 0
    for seed in seeds:
        random = Random(seed)
        chain = Chain(draw_case(random), random, folder)
        try:
            run_without_warnings(chain)
        except Exception as error:
            failures.append(report(seed, chain, error))
        jobs, refusals = jobs + chain.jobs, refusals + chain.refusals
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    assert refusals <= 4 + jobs // 10, "so many jobs were refused that the seeds show little"


def test_every_source_and_operator_has_a_row():
    public = {name: getattr(fl, name) for name in fl.__all__}
    sources = {
        n for n, kind in public.items() if isinstance(kind, type) and issubclass(kind, fl.Pipe)
    }
    operators = {name for name in dir(fl.Pipe) if not name.startswith("_")}
    assert {row.split()[0] for row in ROWS} == (sources - {"Pipe"}) | operators | {"mix"}


def test_the_usual_seeds_draw_every_row():
    last = int(USUAL_SEEDS.partition("-")[2])
    drawn = set().union(*(draw_case(Random(seed)).rows for seed in range(last + 1)))
    assert ROWS - drawn == set()
