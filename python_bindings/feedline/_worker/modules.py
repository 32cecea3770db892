"""Lets a worker import whatever the trainer has imported, however the trainer came by it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType


def loaded_files() -> dict[str, str]:
    """The file of each module in this process."""
    files = {}
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for an attribute would load it.
        if issubclass(type(module), ModuleType):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                files[name] = file
    return files


class LoadedModuleFinder:
    """Finds the modules that the trainer loaded by their path, as test runners and plug-ins do."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._files:
            return spec_from_file_location(name, self._files[name])
        if any(known.startswith(f"{name}.") for known in self._files):
            return ModuleSpec(name, None, is_package=True)
        return None
