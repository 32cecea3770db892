"""Seeds a worker's global generators before each call of a user's function."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

Seed = Callable[[int], object]

#: How to seed each library. All are Mersenne Twisters, which equal seeds would put in step.
_LIBRARIES: dict[str, Callable[[ModuleType], Seed]] = {
    "random": lambda module: module.seed,
    "numpy.random": lambda module: lambda key: module.seed((key >> 32, key & 0xFFFF_FFFF, 1)),
    # torch.manual_seed would also visit every kind of device, at many times the cost.
    "torch": lambda module: module.default_generator.manual_seed,
}


class Seeder:
    """Called with a sample's 64-bit key.

    It imports no library itself. As an import hook, it seeds each one as soon as that is loaded,
    even in the middle of a call.
    """

    def __init__(self) -> None:
        self._key = 0
        self._searching = False
        loaded = {name: sys.modules.get(name) for name in _LIBRARIES}
        self._seeds = {name: _LIBRARIES[name](module) for name, module in loaded.items() if module}
        sys.meta_path.insert(0, self)

    def __call__(self, key: int) -> None:
        self._key = key
        for seed in self._seeds.values():
            seed(key)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LIBRARIES or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = partial(self._load, spec.loader.exec_module)  # type: ignore[method-assign]
        return spec

    def _load(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        # Only a worker's first sample does the import, so the import must draw nothing.
        state = random.getstate()
        execute(module)
        random.setstate(state)
        if (name := module.__name__) in _LIBRARIES:
            self._seeds = {**self._seeds, name: _LIBRARIES[name](module)}
            self._seeds[name](self._key)
