"""Starts the jobs of a check, and has their results judged."""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from feedline._cli.check import causes, verdicts
from feedline._cli.check.rank import Pass, Reading, Report, run_rank
from feedline._cli.check.verdicts import Verdict, common_steps
from feedline._cli.check.watchdog import stuck_ranks
from feedline._cli.errors import UsageError, one_line
from feedline._ranks.launch import launch

CHECKS = ("runs", "exactly once", "equal steps", "repeatable", "epochs differ", "resumes")


class _Stopped(Exception):
    """A job hung, died or raised, so that there is nothing to compare."""

    def __init__(self, detail: str, cause: str | None) -> None:
        self.verdict = Verdict("failed", detail, cause)


def _column(ranks: list[Report], number: int) -> list[Reading]:
    return [rank.readings[number] for rank in ranks]


def _default_backend() -> Literal["torch", "mpi"]:
    if importlib.util.find_spec("torch"):
        return "torch"
    if shutil.which("mpirun"):
        return "mpi"
    raise UsageError("check starts its ranks with PyTorch or with Open MPI; install one of them")


class Trial:
    """Each job has new processes, as a restarted training job has."""

    def __init__(self, arguments: argparse.Namespace, announce: Callable[[str], None]) -> None:
        self._arguments = arguments
        self._announce = announce
        self._size: int = arguments.ranks
        self._backend = arguments.backend or _default_backend()
        self._verdicts = dict.fromkeys(CHECKS, Verdict("skipped", "an earlier fault is in the way"))
        self._blamed: str | None = None

    def run(self) -> dict[str, Verdict]:
        running = "runs"
        try:
            ranks = self._first_jobs()
            self._verdicts["runs"] = Verdict("passed", "no error and no hang")
            if self._verdicts["repeatable"].status == "passed":
                running = "exactly once"
                self._exactly_once(ranks)
                running = "resumes"
                self._resume(ranks)
        except _Stopped as stop:
            self._verdicts[running] = stop.verdict
        return self._verdicts

    def _note(self, check: str, verdict: Verdict, cause: str) -> None:
        if verdict.status == "failed":
            verdict.cause = verdict.cause or cause
        self._verdicts[check] = verdict

    def _first_jobs(self) -> list[Report]:
        passes = [Pass(0), Pass(1, same_loader=True), Pass(0, by_sample=True)]
        ranks = self._job("reading two epochs", self._size, passes, probing=True)
        first = _column(ranks, 0)
        most = max(len(reading.steps) for reading in first) + 1
        again = self._job(
            "repeating an epoch", self._size, [Pass(0, most_steps=most)], probing=True
        )
        self._blamed = causes.faulty_stage(ranks, again)
        self._stop_at_errors(ranks)
        self._stop_at_errors(again)
        if not any(reading.steps for reading in first):
            raise _Stopped(
                "epoch 0 is empty",
                "the source is empty, a filter keeps nothing, or drop_last drops all there is.",
            )

        second, samples = _column(ranks, 1), _column(ranks, 2)
        uneven = self._blamed or causes.unequal_steps(ranks[0])
        self._note("equal steps", verdicts.equal_steps(first, second), uneven)
        repeated = verdicts.same_steps(first, _column(again, 0), 0, "in new processes")
        self._note("repeatable", repeated, self._blamed or causes.IMPURE)
        differing = verdicts.differing_epochs(
            first, second, samples, "shuffle" in ranks[0].operators
        )
        if self._arguments.same_epochs and differing.cause is None:
            differing = Verdict("skipped", "--same-epochs was given")
        self._note("epochs differ", differing, causes.same_epochs(ranks[0]))
        return ranks

    def _exactly_once(self, ranks: list[Report]) -> None:
        samples = _column(ranks, 2)
        # With the job's lanes, one rank reads the same samples and augments them alike.
        plan = Pass(by_sample=True, lanes=self._size, patience=2 * self._size)
        plan.most_steps *= 2 * self._size
        if not all(reading.whole for reading in samples):
            plan.most_steps = common_steps(samples) * self._size
        alone = self._job("reading on one rank", 1, [plan])
        self._stop_at_errors(alone)
        unsharded = causes.not_sharded(ranks)
        # Buckets grow with the global batch, so one rank alone has them in another order.
        bucketed = "bucketbatch" in ranks[0].operators
        one_order = unsharded is None and ranks[0].uneven != "allow" and not bucketed
        verdict = verdicts.exactly_once(samples, alone[0].readings[0], one_order)
        self._note("exactly once", verdict, self._blamed or unsharded or causes.IMPURE)

    def _resume(self, ranks: list[Report]) -> None:
        """In epoch 1, which shows up a source that counts epochs by itself."""
        before = _column(ranks, 1)
        steps = common_steps(before)
        if steps == 0:
            self._verdicts["resumes"] = Verdict("skipped", "a rank takes no step in epoch 1")
            return
        start = max(step for step in before[0].states if step <= max(2 * steps // 3, 1))
        most = max(len(reading.steps) for reading in before) - start + 1
        plan = Pass(1, states=[reading.states[start] for reading in before], most_steps=most)
        after = self._job("resuming", self._size, [plan])
        cause = self._blamed or causes.bad_resume(ranks[0])
        self._stop_at_errors(after, cause)
        when = f"after resuming at step {start:,}"
        verdict = verdicts.same_steps(before, _column(after, 0), start, when)
        if replayed := after[0].readings[0].replayed:
            verdict = Verdict("failed", f"{when}, {replayed}")
        self._note("resumes", verdict, cause)

    def _job(
        self, doing: str, size: int, passes: list[Pass], probing: bool = False
    ) -> list[Report]:
        self._announce(doing)
        with tempfile.TemporaryDirectory(prefix="feedline-check-") as folder:
            arguments = (self._arguments, passes, probing, Path(folder))
            try:
                return launch(run_rank, size, arguments, backend=self._backend)
            except UsageError:
                raise
            except Exception as error:
                raise self._stop_for(error, stuck_ranks(Path(folder))) from error

    def _stop_for(self, error: Exception, stuck: dict[int, str | None]) -> _Stopped:
        if not stuck:
            return _Stopped(one_line(error), "the pipe's code crashes or exits, or memory ran out.")
        detail = f"a rank made no progress for {self._arguments.timeout:g} s"
        if isinstance(error, TimeoutError):
            detail = str(error)
        places = [f"rank {rank} is stuck in {place}" for rank, place in stuck.items() if place]
        where = places[0] if places else "a stage waits for something that never comes"
        return _Stopped(f"hang: {detail}", f"{where}. If it is only slow, raise --timeout.")

    def _stop_at_errors(self, ranks: list[Report], cause: str | None = None) -> None:
        """Raises for the earliest error that does not merely say that another rank failed."""
        errors = [
            (number, reading.error_type == "DistributedError", len(reading.steps), rank)
            for rank, report in enumerate(ranks)
            for number, reading in enumerate(report.readings)
            if reading.error is not None
        ]
        if errors:
            number, between_ranks, step, rank = min(errors)
            reading = ranks[rank].readings[number]
            if between_ranks:
                cause = self._blamed or (
                    "the ranks build different loaders. Give all the same seed and the same pipe."
                )
            elif reading.error_type == "UnevenError":
                cause = causes.CANNOT_BALANCE
            raise _Stopped(
                f"rank {rank}, epoch {reading.epoch}, step {step}: {reading.error}", cause
            )
