"""feedline.torchdata gives what torchdata 0.9 gives, which runs all cases in one other process."""

import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils.data import IterDataPipe, MapDataPipe

from support.prerequisites import missing
from support.torchdata import cases, outcomes
from support.web_server import WebServer

ORACLE = Path(sys.prefix, "oracle")
TESTS = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def url(sample_files):
    with WebServer() as server:
        for name in "a.csv", "a.tar":
            server.put(name, (sample_files / name).read_bytes())
        yield server.url


@pytest.fixture(scope="module")
def oracle(url, tmp_path_factory):
    if not (ORACLE / "torchdata").exists():
        missing("torchdata 0.9 is not installed: run scripts/setup --tests")
    folder = tmp_path_factory.mktemp("oracle")
    environment = os.environ | {"PYTHONPATH": f"{ORACLE}:{TESTS}"}
    command = [sys.executable, "-m", "support.torchdata.outcomes", folder, url]
    done = subprocess.run(command, env=environment, timeout=150, check=False)
    assert done.returncode == 0
    return pickle.loads((folder / "results").read_bytes())


@pytest.fixture(scope="module")
def names(url):
    return outcomes.names_of("feedline.torchdata", url)


@pytest.mark.parametrize("case", cases.PIPE_CASES + cases.RANDOM_PIPES)
def test_a_datapipe_has_the_same_length_items_errors_and_warnings(case, oracle, names):
    assert outcomes.of_pipe(case, names) == oracle[case]


@pytest.mark.parametrize("case", cases.PIPE_CASES + cases.RANDOM_PIPES)
def test_dataloader2_yields_those_items_in_each_epoch(case, oracle, names):
    assert outcomes.of_value(f"twice(DataLoader2({case}))", names)[0] == oracle[case]["items"][0]


@pytest.mark.parametrize(
    "case", [x for x in cases.PIPE_CASES if "F(" in x or "URL" in x][::2] + cases.RANDOM_PIPES[:20]
)
def test_so_it_does_with_workers(case, oracle, names):
    loader = f"DataLoader2({case}, reading_service=MultiProcessingReadingService(2))"
    assert outcomes.of_value(f"twice({loader})", names)[0] == oracle[case]["items"][0]


@pytest.mark.parametrize("case", cases.VALUE_CASES)
def test_an_expression_has_the_same_outcome(case, oracle, names):
    assert outcomes.of_value(case, names) == oracle[case]


def test_few_cases_fail_in_the_oracle_for_a_fault_of_their_own(oracle):
    results = [str(oracle[case]) for case in cases.PIPE_CASES + cases.VALUE_CASES]
    assert [x for x in results if "NameError" in x or "SyntaxError" in x] == []
    assert sum("raises" in str(oracle[case]["items"]) for case in cases.RANDOM_PIPES) < 10


def test_every_public_name_and_method_exists(oracle, names):
    for module, public in oracle["modules"].items():
        assert set(public) <= set(importlib.import_module(f"feedline.torchdata.{module}").__all__)
    iterable, map_style = map(set, oracle["methods"])
    assert iterable - set(IterDataPipe.functions) == {"memory_cell"}
    assert map_style <= set(MapDataPipe.functions)


def test_every_class_has_torchdatas_inner_path_and_arguments(oracle):
    ours, differing = outcomes.signatures("feedline.torchdata"), []
    for key, (module, name, arguments) in oracle["signatures"].items():
        if ours[key][0].endswith("left_out") or not module.startswith("torchdata"):
            continue
        has_path = hasattr(importlib.import_module(f"feedline.{module}"), name)
        if not has_path or ours[key][2] != arguments:
            differing.append((key[1], has_path, ours[key][2], arguments))
    assert [x for x in differing if x[0] not in ("DataLoader2Iterator", "OnlineReader")] == []
