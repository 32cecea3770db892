"""Works out which installed libraries a worker will import, so that the zygote can do it once.

The user's own modules are left to each loader's fork server, which imports them afresh.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from feedline._worker.modules import loaded_files
from feedline._worker.user_objects import names_in

#: Loaded even if only a function's body imports them. Others may be imported late on purpose.
_HARMLESS = {"numpy": "numpy", "torch": "torch", "PIL": "PIL.Image"}


def libraries_of(pickled: Iterable[Any]) -> list[str]:
    """For the classes, functions and modules in a pickle. In the order that they were loaded."""
    files = loaded_files()
    pickled = list(pickled)
    left = [_module_of(value) for value in pickled]
    for value in pickled:
        if not _is_installed(files.get(_module_of(value), "")) or _is_ours(_module_of(value)):
            left += [_HARMLESS[name] for name in _HARMLESS.keys() & _names_in(value)]
    found = set()
    while left:
        name = left.pop()
        if name in found or name not in files or name == "__main__" or _is_ours(name):
            continue
        found.add(name)
        if not _is_installed(files[name]) and name.partition(".")[0] not in sys.stdlib_module_names:
            left += _imported_by(name)
    return [name for name, file in files.items() if name in found and _is_installed(file)]


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "feedline"


def _module_of(value: Any) -> str:
    if issubclass(type(value), ModuleType):
        name = object.__getattribute__(value, "__dict__").get("__name__")
    else:
        is_code = issubclass(type(value), type | FunctionType)
        name = getattr(value if is_code else type(value), "__module__", None)
    return name if isinstance(name, str) else ""


def _names_in(value: Any) -> set[str]:
    parts = vars(value).values() if issubclass(type(value), type) else [value]
    return set().union(*(names_in(part.__code__) for part in parts if type(part) is FunctionType))


def _imported_by(module: str) -> Iterator[str]:
    yield module.rpartition(".")[0]
    for value in list(object.__getattribute__(sys.modules[module], "__dict__").values()):
        if issubclass(type(value), ModuleType | type | FunctionType):
            name = _module_of(value)
            # A package holds each of its submodules, whoever imported that.
            if not (issubclass(type(value), ModuleType) and name.startswith(f"{module}.")):
                yield name
