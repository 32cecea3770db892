"""The benchmark harness, on made-up results and on a workload that needs no data and no peer."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
BENCHMARKS = ROOT / "benchmarks"
sys.path.append(str(BENCHMARKS))

from harness import page, processes, results, trial  # noqa: E402

X = "\N{MULTIPLICATION SIGN}"
PAGE = "Before.\n" + "".join(
    f"<!-- figures: {name} -->\nstale\n<!-- end -->\n" for name in ("machine", "fast", "slow")
)


def harness(*arguments):
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    return subprocess.run(command, cwd=BENCHMARKS, text=True, capture_output=True, check=False)


def comparison(name, machine="2 cores", **rates):
    def row(kind):
        rounds = [results.Result(x, 0.25, 2**21, {kind: "1.0"}, x, "it") for x in rates[kind]]
        return results.Row(f"the {kind}", kind, rounds)

    return results.Comparison(name, "rows", machine, 1.5, list(map(row, rates)))


def test_another_build_takes_its_turn_and_a_partial_run_saves_nothing(tmp_path):
    other = tmp_path / "python"
    other.write_text(f'#!/bin/sh\necho "$4" >> {tmp_path}/ran\nexec {sys.executable} "$@"\n')
    other.chmod(0o755)
    options = ["--only=plain", "--rounds=1", "--seconds=0.4", f"--results={tmp_path}"]
    done = harness("overhead_map", *options, "--against", other)
    assert done.returncode == 0, done.stderr
    names = [line.split("|")[1].strip() for line in done.stdout.splitlines() if line[:2] == "| "]
    names = [name for name in names if name.strip("-")]
    assert names == ["Feedline", "A plain loop", "Against the other build", "Feedline"]
    assert (tmp_path / "ran").read_text() == "Feedline\n"
    assert "Feedline saturates at" in done.stdout
    assert not results.saved(tmp_path)


def test_a_contender_that_fails_is_named():
    done = harness("overhead_map", "--only=^$", "--seconds=0.01", "--against=/bin/false")
    assert done.returncode == 1
    assert "Feedline failed on overhead_map" in done.stderr


def test_saved_results_become_the_pages_tables_and_chart(tmp_path):
    results.save(comparison("fast", ours=[40, 90, 60], peer=[10, 30, 30], limit=[99] * 3), tmp_path)
    (tmp_path / "page.md").write_text(PAGE)
    done = harness("--results", tmp_path, "--page", tmp_path / "page.md")
    assert (done.returncode, done.stderr) == (0, "The page has no figures for slow.\n")

    text = " ".join((tmp_path / "page.md").read_text().split())
    assert text.startswith("Before.")
    assert "stale" not in text
    assert "from 2 cores. Versions: limit 1.0, ours 1.0, peer 1.0." in text
    # The ratio is the median of the rounds' own, not that of the medians.
    assert f"| the peer | 30.0 (10.0 to 30.0) | 3.00{X} (2.00 to 4.00) | 250 ms | 2 MiB |" in text
    assert "3 rounds of 1.5 s. Feedline saturates at 60.0 cores (40.0 to 90.0), on it." in text
    shapes = ElementTree.parse(tmp_path / "page.svg").getroot()
    assert f"3.00{X} the peer" in [shape.text for shape in shapes]
    assert [shape.get("class") for shape in shapes if shape.get("height") == "14"] == ["ahead"]


@pytest.mark.parametrize(
    ("name", "machine", "words"),
    [("slow", "8 cores", "slow ran on 8 cores"), ("new", "2 cores", "no <!-- figures: new -->")],
)
def test_the_page_refuses_a_second_machine_and_loses_no_workload(tmp_path, name, machine, words):
    (tmp_path / "page.md").write_text(PAGE)
    both = {"fast": comparison("fast", ours=[1]), name: comparison(name, machine, ours=[1])}
    with pytest.raises(ValueError, match=words):
        page.write_page(tmp_path / "page.md", both)
    assert (tmp_path / "page.md").read_text() == PAGE


def test_the_manual_has_one_place_for_each_workloads_figures():
    names = [path.stem for path in BENCHMARKS.glob("workloads/[a-z]*.py")]
    places = page.BLOCK.findall((ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8"))
    assert sorted(places) == sorted([*names, "machine"])


@pytest.mark.parametrize(
    ("stock", "burst", "count"), [(0, 1, 999), (0, 7, 999), (50, 4, 999), (0, 1, 2), (0, 1, 5)]
)
def test_the_rate_leaves_out_what_was_read_ahead_and_counts_whole_bursts(
    monkeypatch, stock, burst, count
):
    """After its stock, the loader makes a batch a second, and delivers them in bursts."""
    now = 0

    def batches():
        nonlocal now
        yield from [1] * stock
        for _ in range(count):
            now += burst
            yield from [1] * burst

    monkeypatch.setattr(trial.time, "perf_counter", lambda: now)
    assert trial.steady_rate(batches(), 20) == 1


def test_saturation_is_all_processor_time_over_the_busiest_serial_threads(monkeypatch):
    readings = [
        {1: ("trainer", 50), 2: ("feeder", 9), 3: (None, 9)},
        {1: ("trainer", 52), 2: ("feeder", 11), 3: (None, 20)},
        {1: ("trainer", 53), 4: ("feeder", 2), 3: (None, 26)},  # with a new feeder
    ]
    monkeypatch.setattr(processes, "_threads", iter(readings).__next__)
    times = processes.ThreadTimes()
    assert times.saturation() is None
    times.update()
    times.update()
    assert times.saturation() == ((3 + 4 + 17) / 4, "feeder")
