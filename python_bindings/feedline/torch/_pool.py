"""The engine's worker processes, as something that answers requests in order."""

from __future__ import annotations

import collections
import functools
import multiprocessing
import re
from collections.abc import Iterator
from typing import Any

import torch

from feedline._errors import StepTimeoutError, WorkerError, warn
from feedline._iterables import IterableWrapper
from feedline._workers import BareWorkers
from feedline.torch._shares import Alone, on_this_thread, steps_of
from feedline.torch._worker import Answer, Worker

#: What is sent to a worker, and what the trainer keeps until the answer comes.
Errand = tuple[dict[str, Any], Any]


class WorkerDiedError(WorkerError, RuntimeError):
    """PyTorch's users catch a RuntimeError."""


class TimedOutError(StepTimeoutError, RuntimeError):
    """PyTorch's users catch a RuntimeError."""


class _Requests:
    """The source of the workers' pipe."""

    def __init__(self) -> None:
        self.coming: Iterator[Errand] = iter(())
        self.unanswered: collections.deque[Errand] = collections.deque()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # The answer to an empty request shows that the workers have started.
        yield {}
        yield from [message for message, _ in self.unanswered]
        for errand in self.coming:
            self.unanswered.append(errand)
            yield errand[0]


class Pool:
    def __init__(self, loader: torch.utils.data.DataLoader[Any], worker: Worker) -> None:
        self._requests = _Requests()
        self._steps: Iterator[Any] | None = None
        self._failure: Exception | None = None
        self._timeout = loader.timeout
        self._make_loader = functools.partial(
            on_this_thread,
            IterableWrapper(self._requests).map(worker),
            Alone(),
            # The engine sends more only when it is asked for a step.
            prefetch=(loader.prefetch_factor or 1) * loader.num_workers + 1,
            timeout=loader.timeout or None,
            pin_memory=loader.pin_memory and torch.cuda.is_available(),
        )
        self._make_service = functools.partial(
            BareWorkers, loader.num_workers, worker_init_fn=worker.start
        )
        context = loader.multiprocessing_context or multiprocessing.get_start_method(True) or "fork"
        self._loader = self._make_loader(self._make_service(multiprocessing_context=context))

    def begin(self, requests: Iterator[Errand]) -> None:
        """Gives up the earlier requests, and sets the workers to these."""
        self._steps = None
        self._requests.coming = requests
        self._requests.unanswered.clear()
        try:
            self._steps = self._start()
        except Exception as error:  # PyTorch raises these at the first batch.
            self._failure = error

    def next(self) -> tuple[Answer, Any] | None:
        """The oldest request's answer and what was kept with it. None if there are no more.

        After a timeout or Ctrl-C, another call sends the unanswered requests again.
        """
        steps, self._steps = self._steps, None
        failure, self._failure = self._failure, None
        try:
            if failure:
                raise failure
            steps = steps or self._start()
            answer = next(steps, None)
        except StepTimeoutError as error:
            message = f"DataLoader timed out after {self._timeout} seconds: {error}"
            raise TimedOutError(message) from None
        except WorkerError as error:
            start = "DataLoader worker exited unexpectedly: " * ("max_restarts" in str(error))
            raise WorkerDiedError(f"{start}{error}") from error
        finally:
            del failure
        self._steps = steps
        return answer and (Answer(*answer), self._requests.unanswered.popleft()[1])

    def queue_fill(self) -> float:
        return self._loader.stats().queue_fill

    def shutdown(self) -> None:
        self._steps = None
        self._loader.shutdown()

    def _start(self) -> Iterator[Any]:
        steps = steps_of(self._loader)
        try:
            next(steps)
        except WorkerError as error:
            # PyTorch's spawned workers can be sent these, and the engine's cannot.
            if not re.search("through inheritance|pickle 'mmap", reason := str(error.__cause__)):
                raise
            warn(
                "the DataLoader's workers are forked and not spawned, since the dataset holds a "
                f"shared value, queue or lock of multiprocessing: {reason}"
            )
            self._loader = self._make_loader(self._make_service(multiprocessing_context="fork"))
            return self._start()
        return steps
