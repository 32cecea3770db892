"""The engine's errors, and how users' exceptions and the engine's messages cross over."""

import logging
import sys
import warnings
from pathlib import Path
from types import FrameType


class Error(Exception):
    """The base of Feedline's own errors. Bad arguments raise ValueError or TypeError instead."""


class DataError(Error):
    """A sample or a file is bad. The message names the file, member or line, stage and rank."""

    _skippable = True


class WorkerError(Error):
    """A worker died for good or could not start, or a step outlasted the loader's timeout."""


class DistributedError(Error):
    """Another rank died, failed, stalled or disagrees. The message names it."""


class StateError(Error):
    """A saved state cannot be honoured."""


class UnevenError(Error, ValueError):
    """The `uneven` policy cannot be met for this pipe and number of ranks."""


class StepTimeoutError(WorkerError, TimeoutError):
    """A step took longer than the loader's `timeout`."""


for _public in (Error, *Error.__subclasses__(), StepTimeoutError):
    _public.__module__ = "feedline"


def judge(error: BaseException) -> tuple[BaseException, str, bool]:
    """The exception to carry through the engine, its summary, and whether it may be skipped."""
    if isinstance(error, StopIteration):
        # Raised as it is, it would end the consumer's loop in silence.
        cause, error = error, RuntimeError("a function in the pipe raised StopIteration")
        error.__cause__ = cause
    try:
        summary = f"{type(error).__name__}: {error}"
    except Exception:
        summary = type(error).__name__
    about_the_sample = (isinstance(error, DataError) and error._skippable) or (
        isinstance(error, Exception) and not isinstance(error, Error | MemoryError)
    )
    return error, summary.encode(errors="backslashreplace").decode(), about_the_sample


def with_context(error: BaseException, context: str) -> BaseException:
    """Adds a note that names the sample and the stage, which tracebacks show from Python 3.11."""
    notes = vars(error).get("__notes__", [])
    note = f"Raised for {context}."
    if context and note not in notes:
        vars(error)["__notes__"] = [*notes, note]
    return error


def warn(message: str) -> None:
    """Warns at the nearest line of the user's code."""
    package = Path(__file__).parent
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def log(message: str) -> None:
    logging.getLogger("feedline").warning("%s", message)
