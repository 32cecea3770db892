"""`feedline show` says where a step came from, for any rank and from a saved state."""

import json
import sys
import types

import pytest
import torch

import feedline as fl
from feedline._cli.arguments import make_parser
from feedline._cli.errors import UsageError
from feedline._cli.show import command
from support.command import output_of
from support.loaders import on_ranks

PIPES = {
    "indexed": fl.Range(40).shuffle().sharding_filter().batch(2),
    "stream": fl.Range(60).sharding_filter(lanes=3).filter(lambda x: x % 3 or x < 9).batch(2),
}


@pytest.fixture
def shown(monkeypatch):
    """Runs the command in this process, and gives each rank's origins."""

    def run(pipe, *options):
        printed = []
        monkeypatch.setitem(sys.modules, "user", types.SimpleNamespace(pipe=pipe))
        monkeypatch.setattr(sys, "argv", [])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(command.terminal, "print_json", printed.append)
        line = ["show", "user:pipe", "--json", *map(str, options)]
        assert command.run(make_parser().parse_args(line)) == 0
        return {each["rank"]: each["origins"] for each in printed[0]}

    return run


@pytest.mark.parametrize("pipe", PIPES.values(), ids=PIPES)
def test_it_gives_what_each_rank_of_the_job_got(shown, tmp_path, pipe):
    def train(service):
        loader = fl.DataLoader(pipe, reading_service=service)
        return [(loader.origins(), loader.state_dict()) for _ in range(2) for _ in loader]

    ranks = on_ranks(3, train)
    last = len(ranks[0]) // 2 - 1

    def step(number):
        return {rank: steps[number][0] for rank, steps in enumerate(ranks)}

    assert shown(pipe, "--world-size", 3, "--step", 4) == step(4)
    assert shown(pipe, "--world-size", 3, "--rank", 2, "--epoch", 1) == {2: step(last + 1)[2]}
    (tmp_path / "state.json").write_text(json.dumps(ranks[0][1][1]))
    torch.save({"model": torch.ones(2), "data": [ranks[0][last][1]]}, tmp_path / "all.pt")
    for file, steps, expected in [("state.json", 3, 5), ("all.pt", 0, last + 1)]:
        options = ["--world-size", 3, "--state", tmp_path / file, "--step", steps]
        assert shown(pipe, *options) == step(expected)
    with pytest.raises(UsageError, match="has no step"):
        shown(pipe, "--world-size", 3, "--step", last + 1)


def test_wrong_ranks_and_states_are_named(shown, tmp_path):
    (tmp_path / "none.json").write_text("{}")
    (tmp_path / "other.json").write_text(json.dumps(fl.DataLoader(fl.Range(2)).state_dict()))
    for options, message in [
        (["--rank", 1], "needs a --world-size"),
        (["--state", tmp_path / "missing"], "cannot read"),
        (["--state", tmp_path / "none.json"], "holds 0 states"),
        (["--state", tmp_path / "other.json", "--world-size", 2], "does not fit"),
    ]:
        with pytest.raises(UsageError, match=message):
            shown(PIPES["stream"], *options)


def test_the_table_has_a_row_for_each_sample_and_file(tmp_path):
    (tmp_path / "a.txt").write_text("ab\n" * 3)
    (tmp_path / "b.txt").write_text("abc\n" * 2)
    code = "import feedline as fl\npipe = fl.TextLines('*.txt').map(str.encode).pack(9).batch(2)"
    (tmp_path / "user.py").write_text(code)
    rows = [line.split() for line in output_of("show", "user:pipe", cwd=tmp_path).splitlines()]
    for row in ("# file records", "0 a.txt 0-2", "0 b.txt 0", "1 b.txt 1"):
        assert row.split() in rows
