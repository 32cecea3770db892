"""Makes a loader of the command line's TARGET."""

from __future__ import annotations

import argparse
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from feedline._cli.datasets import open_dataset
from feedline._cli.errors import UsageError, one_line
from feedline._loader import DataLoader
from feedline._pipe import Pipe

_CODE = re.compile(r"(?P<module>[\w-]+(\.[\w-]+)*|.+\.py):(?P<name>[\w.]+)", re.DOTALL)


def load(
    arguments: argparse.Namespace, prepare: Callable[[Pipe, Pipe], Pipe] = lambda pipe, _: pipe
) -> DataLoader:
    """The target's loader. For a dataset, it batches `prepare(this rank's samples, source)`."""
    target: str = arguments.target
    try:
        if (code := _CODE.fullmatch(target)) and not os.path.lexists(target):
            return _from_code(code["module"], code["name"])
        if target.endswith(".py"):
            raise UsageError(f"name the pipe, the loader or the function too: {target}:NAME")
        source = open_dataset(
            target, arguments.format, arguments.dtype, arguments.seq_len, arguments.field
        )
        samples = prepare(source.shuffle().sharding_filter(), source)
        return DataLoader(samples.batch(arguments.batch_size))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(one_line(error)) from error


def _from_code(module: str, name: str) -> DataLoader:
    # A script that parses arguments as it is imported must not get this command's.
    sys.argv[:] = [module]
    try:
        found = _look_up(_import(module), name)
        if callable(found) and not isinstance(found, Pipe | DataLoader):
            found = found()
    except SystemExit as exit:
        raise UsageError(f"{module} exited with {exit.code!r} while it was loaded") from exit
    if isinstance(found, Pipe):
        return DataLoader(found)
    if isinstance(found, DataLoader):
        return found
    kind = f"{type(found).__module__}.{type(found).__name__}".removeprefix("builtins.")
    raise UsageError(
        f"{module}:{name} gives a {kind}, not a Feedline pipe or loader. SequenceWrapper makes a "
        "pipe of a map-style dataset, and IterableWrapper of any iterable."
    )


def _import(module: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    if not module.endswith(".py"):
        return importlib.import_module(module)
    file = Path(module).absolute()
    if not file.is_file():
        raise UsageError(f"there is no file {module}")
    sys.path.insert(0, str(file.parent))
    # Under its own name if possible, by which worker processes import it.
    taken = file.stem in sys.modules or "." in file.stem
    name = "_feedline_target" if taken else file.stem
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _look_up(module: ModuleType, name: str) -> Any:
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            pipes = [key for key, x in vars(module).items() if isinstance(x, Pipe | DataLoader)]
            hint = f"; its pipes and loaders are {', '.join(pipes)}" if pipes else ""
            raise UsageError(f"the module {module.__name__} has no {name}{hint}")
        found = getattr(found, part)
    return found
