"""A pipe and its functions as bytes for the workers."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import sys
import traceback
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from feedline._arguments import name_of
from feedline._errors import WorkerError
from feedline._file_sources import FileSource
from feedline._pipe import Pipe
from feedline._recipe import RankLocal, left_behind, stages, values
from feedline._storage import file_systems
from feedline._values.pickling import Pickler
from feedline._values.unnamed_file import UnnamedFile
from feedline._worker.arrays import ArrayReducer
from feedline._worker.hooks import Setup
from feedline._worker.modules import LoadedModuleFinder, loaded_files

#: The classes, functions and modules in a pickle, by address.
Code = dict[int, object]

_LENGTH_BYTES = 8
_CODE = (type, FunctionType, ModuleType)


class _Pickler(Pickler):
    may_refer_to_inherited = False

    def __init__(
        self, file: io.BytesIO, arrays: ArrayReducer | None = None, code: Code | None = None
    ) -> None:
        super().__init__(file)
        self._arrays = arrays or ArrayReducer()
        self._code = {} if code is None else code

    def reducer_override(self, value: Any) -> Any:
        code = value if issubclass(type(value), _CODE) else type(value)
        self._code[id(code)] = code
        if type(value) is RankLocal:
            return RankLocal, (left_behind,)
        if type(value) is UnnamedFile:
            return value.by_reference()
        if isinstance(value, FileSource):
            return object.__new__, (type(value),), value.__getstate__(), None, None, _find_again
        return self._arrays.reduce(value) or super().reducer_override(value)


def _find_again(source: FileSource, state: dict[str, Any]) -> None:
    with contextlib.ExitStack() as stack:
        # A folder that has gone matters only to relative paths, which then say so.
        with contextlib.suppress(OSError):
            stack.callback(os.chdir, Path.cwd())
            os.chdir(state["_working_folder"])
        source.__setstate__(state)


def pack(
    pipe: Pipe, setup: Setup, arrays: ArrayReducer | None = None, code: Code | None = None
) -> bytes:
    """Fills in `code`. Raises WorkerError, naming the part that cannot be sent."""
    surroundings = pickle.dumps((sys.argv, loaded_files()))
    file = io.BytesIO()
    file.write(len(surroundings).to_bytes(_LENGTH_BYTES, "little") + surroundings)
    schemes = list(filter(_travels, map(file_systems.Setup, list(file_systems.used))))
    try:
        # With each stage after its inputs, a long pipe does not make pickle recurse.
        _Pickler(file, arrays, code).dump((schemes, stages(pipe), setup))
    except Exception as error:
        parts = [(f"{stage._name}()", x) for stage in stages(pipe) for x in values(stage)]
        parts.append(("worker_init_fn", setup.worker_init_fn))
        culprit = next((f"{name_of(x)} in {op}" for op, x in parts if not _travels(x)), "the pipe")
        raise WorkerError(
            f"{culprit} cannot be sent to the workers: {error}. Have each worker make that object "
            "itself, at its first use or in worker_init_fn, or use InProcessReadingService. "
            'Workers with multiprocessing_context="fork" inherit it instead.'
        ) from error
    return file.getvalue()


def _travels(value: object) -> bool:
    try:
        _Pickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True


def unpack(packed: memoryview) -> tuple[Pipe, Setup]:
    """In a worker: takes on the trainer's surroundings, and makes the pipe again."""
    end = _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES], "little")
    sys.argv, files = pickle.loads(packed[_LENGTH_BYTES:end])
    others = [finder for finder in sys.meta_path if not isinstance(finder, LoadedModuleFinder)]
    sys.meta_path[:] = [*others, LoadedModuleFinder(files)]
    try:
        _, (*_, pipe), setup = pickle.loads(packed[end:])
    except Exception as error:
        summary = traceback.format_exception_only(error)[-1].strip()
        raise WorkerError(f"a worker could not make the pipe again: {summary}") from error
    return pipe, setup
