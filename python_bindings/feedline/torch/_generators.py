"""The random generators that samplers and datasets draw from, and their states."""

from __future__ import annotations

import base64
import ctypes
import hashlib
import json
import random
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

#: States by their generators' names. Each is bytes or JSON data, and so can be compared.
States = dict[str, Any]


class Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]

    def leap(self, salt: int = 0) -> None:
        """Goes to an unrelated state, which depends only on the present one and on `salt`."""
        self.seed(key_of(salt, self.get()))


def generator_of(source: object) -> Generator | None:
    """Access to the state of a generator of torch, NumPy or `random`. None for other objects."""
    if isinstance(source, torch.Generator):
        return Generator(
            lambda: source.get_state().numpy().tobytes(),
            lambda state: source.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
            source.manual_seed,
        )
    if isinstance(source, random.Random) and not isinstance(source, random.SystemRandom):
        return Generator(source.getstate, source.setstate, source.seed)
    if isinstance(source, np.random.RandomState):
        legacy = _LegacyState(source)
        return Generator(legacy.get, legacy.set, legacy.seed)
    if isinstance(source, np.random.Generator):
        bits = source.bit_generator
        return Generator(
            lambda: _plain(bits.state),
            lambda state: setattr(bits, "state", state),
            lambda key: setattr(bits, "state", type(bits)(key).state),
        )
    return None


class _LegacyState:
    """Of a `RandomState`, whose `get_state` takes longer than a small batch."""

    #: The Mersenne Twister's words and its position among them.
    _BYTES = 625 * 4

    def __init__(self, source: np.random.RandomState) -> None:
        self._source = source
        self._last: tuple[bytes | None, Any] = (None, None)

    def get(self) -> Any:
        bits, memory = self._source._bit_generator, None
        if type(bits) is np.random.MT19937:
            memory = ctypes.string_at(bits.ctypes.state_address, self._BYTES)
        seen, state = self._last
        # Taking a spare Gaussian number moves nothing in that memory.
        if memory is None or memory != seen or state["has_gauss"]:
            state = _plain(self._source.get_state(legacy=False))
            self._last = memory, state
        return state

    def set(self, state: Any) -> None:
        self._source.set_state(state)
        if state["has_gauss"]:
            self._last = None, None

    def seed(self, key: int) -> None:
        # torch takes the low 32 bits, and equal seeds would put the two in step.
        is_global = self._source is GLOBAL_OBJECTS["numpy"]
        (np.random if is_global else self._source).seed(key >> 31)


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(part) for name, part in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def generators_among(objects: Mapping[str, object]) -> dict[str, Generator]:
    """A generator that has several names keeps the first."""
    first = {id(source): name for name, source in reversed(list(objects.items()))}
    found = {name: generator_of(x) for name, x in objects.items() if first[id(x)] == name}
    return {name: generator for name, generator in found.items() if generator}


GLOBAL_OBJECTS: dict[str, object] = {
    "torch": torch.default_generator,
    "random": random.random.__self__,  # type: ignore[attr-defined]
    "numpy": np.random.random.__self__,  # type: ignore[attr-defined]
}
GLOBALS = generators_among(GLOBAL_OBJECTS)


def states_of(generators: Mapping[str, Generator]) -> States:
    return {name: generator.get() for name, generator in generators.items()}


def restore(generators: Mapping[str, Generator], states: States) -> None:
    for name in states.keys() & generators.keys():
        generators[name].set(states[name])


def encode(*groups: States) -> str:
    """Short text. States that are nearly alike take little more than one."""

    def planes(state: bytes) -> dict[str, list[str]]:
        # torch keeps 32 bits in every 8 bytes, and the zeros compress only when they are together.
        return {"planes": [state[first::8].hex() for first in range(8)]}

    text = json.dumps(groups, sort_keys=True, default=planes)
    return base64.b64encode(zlib.compress(text.encode())).decode()


def decode(text: str) -> list[States]:
    groups = json.loads(zlib.decompress(base64.b64decode(text)))
    return [{name: _revived(state) for name, state in group.items()} for group in groups]


def _revived(state: Any) -> Any:
    """The state of a `random.Random` is made of tuples. Those of NumPy are dicts."""
    if isinstance(state, dict) and "planes" in state:
        planes = list(map(bytes.fromhex, state["planes"]))
        whole = bytearray(sum(map(len, planes)))
        for first, plane in enumerate(planes):
            whole[first::8] = plane
        return bytes(whole)
    return tuple(map(_revived, state)) if isinstance(state, list) else state


def draw_seed(generator: torch.Generator | None) -> int:
    """The draw with which PyTorch's loader starts an epoch."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def key_of(*numbers: object) -> int:
    """A seed of 63 bits that depends on all of `numbers`."""
    return (
        int.from_bytes(hashlib.blake2b(repr(numbers).encode(), digest_size=8).digest(), "big") >> 1
    )


def seed_globals(key: int) -> None:
    for generator in GLOBALS.values():
        generator.seed(key)


@contextmanager
def globals_kept() -> Iterator[None]:
    """Whatever the block draws or seeds, the global generators are afterwards as before."""
    before = states_of(GLOBALS)
    try:
        yield
    finally:
        restore(GLOBALS, before)
