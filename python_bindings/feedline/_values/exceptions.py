"""Pickles an exception with its type, traceback and causes, whatever else it holds."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, TracebackType
from typing import Any

from feedline._values.pickling import dumps

#: A file, a function and a line.
Frame = tuple[str, str, int]

_LONGEST_CHAIN = 8


@dataclass
class Remains:
    """An exception in parts. Each is pickled by itself, so that one failure loses only that one."""

    whole: bytes | None
    text: str
    #: The exception's class and its bases, nearest first.
    kinds: list[bytes | None]
    name: str
    args: bytes | None
    fields: dict[str, bytes | None]
    frames: list[Frame]
    cause: Remains | None
    context: Remains | None

    @classmethod
    def of(cls, error: BaseException, depth: int = 0) -> Remains:
        def link(other: BaseException | None) -> Remains | None:
            return None if other is None or depth == _LONGEST_CHAIN else cls.of(other, depth + 1)

        return cls(
            whole=_dumps(error),
            text=_text(error),
            kinds=[_dumps(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException)],
            name=type(error).__name__,
            args=_dumps(error.args),
            fields={name: _dumps(value) for name, value in vars(error).items()},
            frames=[
                (frame.f_code.co_filename, frame.f_code.co_name, line or 0)
                for frame, line in traceback.walk_tb(error.__traceback__)
            ],
            cause=link(error.__cause__),
            context=link(None if error.__suppress_context__ else error.__context__),
        )

    def revive(self, loads: Callable[[bytes], Any]) -> BaseException:
        def load(data: bytes | None) -> Any:
            with contextlib.suppress(Exception):
                return None if data is None else loads(data)
            return None

        error = load(self.whole)
        # Unpickling calls the constructor with `args`, which many constructors misread.
        if not isinstance(error, BaseException) or _text(error) != self.text:
            error = self._assemble(load)
        error.__context__ = self.context.revive(loads) if self.context else None
        if self.cause:
            error.__cause__ = self.cause.revive(loads)
        return error.with_traceback(_traceback(self.frames))

    def _assemble(self, load: Callable[[bytes | None], Any]) -> BaseException:
        """Makes the exception without its constructor."""
        for data in self.kinds:
            with contextlib.suppress(Exception):
                kind = load(data)
                error: BaseException = kind.__new__(kind)
                own_kind = kind.__name__ == self.name
                error.args = (own_kind and load(self.args)) or (self.text,)
                vars(error).update({name: load(value) for name, value in self.fields.items()})
                if not own_kind:
                    error.args = (f"{self.name}: {self.text}",)
                return error
        return RuntimeError(f"{self.name}: {self.text}")


def _dumps(value: object) -> bytes | None:
    with contextlib.suppress(Exception):
        return dumps(value)
    return None


def _text(error: BaseException) -> str:
    with contextlib.suppress(Exception):
        return str(error)
    return ""


def _own_frame() -> Any:
    return sys._getframe()


def _traceback(frames: list[Frame]) -> TracebackType | None:
    """A traceback through stand-ins for frames of another process."""
    result = None
    for file, name, line in reversed(frames):
        code = _own_frame.__code__.replace(co_filename=file, co_name=name, co_firstlineno=line)
        result = TracebackType(result, FunctionType(code, {"sys": sys})(), -1, line)
    return result
