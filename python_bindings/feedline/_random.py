"""Each sample's own random numbers, and the global ones that stages should not need."""

from __future__ import annotations

import random
import sys
from typing import TYPE_CHECKING, Any, cast

from feedline import _native

if TYPE_CHECKING:
    import numpy as np


def rng() -> np.random.Generator:
    """Inside a pipe's function: the sample's own NumPy generator.

    Its numbers depend on the seed, the epoch, the stage and the sample's occurrence alone, so they
    are the same under every reading service. Further calls for the same sample return the same
    generator. Anywhere else it raises `Error`.
    """
    return cast("np.random.Generator", _native.sample_rng())


def make_generator(high: int, low: int) -> np.random.Generator:
    from numpy.random import PCG64, Generator

    return Generator(PCG64(high << 64 | low))


def global_states() -> dict[str, object]:
    """The state of the global generator of each library that is loaded. None of them moves."""
    states: dict[str, object] = {"random": random.getstate()}
    # NumPy loads its `random` at the first use, which would be too late to compare.
    if legacy := getattr(sys.modules.get("numpy"), "random", None):
        states["numpy.random"] = _comparable(legacy.get_state(legacy=False))
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        import ctypes

        state = generator.get_state()
        states["torch"] = ctypes.string_at(state.data_ptr(), state.numel())
    return states


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return [_comparable(part) for part in state.values()]
    return state.tobytes() if hasattr(state, "tobytes") else state


def moved_since(states: dict[str, object]) -> str:
    """The names of the libraries whose generators are not as in `states`."""
    now = global_states()
    return " and ".join(name for name in states if now.get(name) != states[name])
