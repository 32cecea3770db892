"""`feedline bench` and `fl.benchmark` count what was delivered, and find the slow stage."""

import json
import os
import pty
import subprocess
import time

import pytest

import feedline as fl
from support import datasets, files, images, launchers
from support.command import command_line, output_of, write_module

MODULE = """
    def quick(n):
        return n
    def slow(n):
        time.sleep(0.002)
        return n
    slow.__name__ = "[/slow]\\x1b[2J"
    pipe = fl.Range(40).shuffle().sharding_filter().map(quick).map(slow).batch(4)
    stream = fl.Range(999).filter(lambda n: n % 3 > 0).sharding_filter().map(slow).batch(4)
"""


def slow(n):
    time.sleep(0.002)
    return n


def test_benchmark_runs_through_epochs_and_leaves_the_loader_where_it_was():
    loader = fl.DataLoader(fl.Range(8).shuffle().map(slow).batch(4), seed=3)
    loader.skip(1)
    state = loader.state_dict()
    result = fl.benchmark(loader, seconds=0.5)
    assert loader.state_dict() == state
    assert len(list(loader)) == 1
    assert result.samples == result.stats.samples - 4 > 0
    assert result.samples_per_second == result.samples / result.seconds
    assert result.samples_per_second == pytest.approx(4 * result.steps_per_second)
    assert result.seconds >= 0.5
    assert result.first_batch_seconds >= 4 * 0.002
    assert "slow" in result.bottleneck
    assert json.loads(json.dumps(result.to_dict()))["bottleneck"] == result.bottleneck
    assert dict(result) == result.to_dict()
    assert "samples/s" in str(result)


def test_benchmark_ends_with_a_generator_and_refuses_an_empty_pipe():
    assert fl.benchmark(fl.IterableWrapper(n for n in range(20)).batch(4), 600).samples == 16
    with pytest.raises(ValueError, match="yields no batch"):
        fl.benchmark(fl.Range(0))
    with pytest.raises(ValueError, match="seconds must be positive"):
        fl.benchmark(fl.Range(1), seconds=0)


def test_on_a_terminal_there_is_progress_and_then_the_stages(tmp_path):
    write_module(tmp_path, MODULE)
    ours, theirs = pty.openpty()
    command = command_line("bench", "user:pipe", "--seconds", 1, "--trace", "trace.json")
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    table = subprocess.check_output(
        command, cwd=tmp_path, stderr=theirs, env=environment, text=True
    )
    assert b"waiting for the first batch" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert all(word in table for word in ("samples/s", "First batch", "Memory", "quick"))
    assert r"[/slow]\x1b[2J" in table.partition("Bottleneck: ")[2]
    assert "\x1b" not in table
    assert json.loads((tmp_path / "trace.json").read_text())


def test_a_sweep_reports_each_setting_and_counts_the_workers_memory(tmp_path):
    options = ["--seconds", 0.3, "--threads", "1", "--workers", "3", "--json"]
    write_module(tmp_path, MODULE)
    result = json.loads(output_of("bench", "user:pipe", *options, cwd=tmp_path))
    threads, workers = result["sweep"]
    assert (threads["threads"], workers["workers"]) == (1, 3)
    assert workers["memory_bytes"] > threads["memory_bytes"] > 10**6
    assert result["samples_per_second"] == max(x["samples_per_second"] for x in result["sweep"])


@pytest.mark.parametrize("name", ["pipe", "stream"])
def test_the_ranks_of_mpirun_are_added_up(tmp_path, name):
    target = f"{write_module(tmp_path, MODULE)}/user.py:{name}"
    [(command, _)] = launchers.mpirun(2, command_line("bench", target, "--seconds", 0.5, "--json"))
    result = json.loads(subprocess.check_output(command))
    assert result["world_size"] == 2
    assert result["samples"] > result["stats"]["samples"]
    assert result["stages"][0]["samples"] > result["stats"]["stages"][0]["samples"]


def test_a_datasets_images_are_decoded_unless_that_is_declined(tmp_path):
    datasets.write_shards(tmp_path, "train", 4)
    assert "Decode" in output_of("bench", ".", "--seconds", 0.1, cwd=tmp_path)
    assert "Decode" not in output_of("bench", ".", "--seconds", 0.1, "--no-decode", cwd=tmp_path)


@pytest.mark.parametrize("first_png", [1, 200])
def test_shards_of_mixed_extensions_are_all_decoded(tmp_path, first_png):
    png = images.encode(images.to_pillow(images.noise(8, 8)), "PNG")
    members = [(f"{n}.jpg", datasets.jpeg(0)) for n in range(first_png)]
    members += [(f"p{n}.png", png) for n in range(50)]
    files.write(tmp_path / "a.tgz", files.COMPRESSORS["gzip"](files.tar(members)))
    result = json.loads(output_of("bench", ".", "--seconds", 0.1, "--json", cwd=tmp_path))
    (decode,) = [stage for stage in result["stages"] if "Decode" in stage["name"]]
    assert decode["samples"] >= result["stats"]["samples"] > 0
    assert "each sample's first JPEG, PNG or WebP is decoded" in result["images"]


def test_bench_says_which_fields_it_decodes_or_that_there_are_none(tmp_path):
    pair = [("0.left.jfif", datasets.jpeg(0)), ("0.right.jfif", datasets.jpeg(1))]
    files.write(tmp_path / "pairs.tar", files.tar(pair))
    files.write(tmp_path / "other.tar", files.tar([("0.gif", b"GIF89a")]))
    for name, words in [("pairs", "left.jfif, right.jfif: decoded"), ("other", "none decoded")]:
        assert words in output_of("bench", f"{name}.tar", "--seconds", 0.1, cwd=tmp_path)


class SlowToStart:
    started = False

    def __call__(self, n):
        if not self.started:
            self.started = True
            time.sleep(1.5)
        return n


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stages_start_up_is_billed_to_the_first_batch_alone(workers):
    pipe = fl.Range(10**6).map(SlowToStart()).map(slow).batch(4)
    service = fl.MultiProcessingReadingService(workers) if workers else None
    result = fl.benchmark(fl.DataLoader(pipe, reading_service=service), seconds=0.7)
    assert result.first_batch_seconds >= 1.5
    assert result.bottleneck == "slow"
    assert "Bottleneck: slow" in str(result)
    assert result.stages[1].busy_seconds < 1.5 <= result.stats.stages[1].busy_seconds
