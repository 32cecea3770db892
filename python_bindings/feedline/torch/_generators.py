"""The random generators that samplers and datasets draw from, and their states."""

from __future__ import annotations

import base64
import hashlib
import json
import random
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline._worker.seeds import seeders

#: States by their generators' names. Each is bytes or JSON data, and so can be compared.
States = dict[str, Any]


class Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]


def generator_of(source: object) -> Generator | None:
    """Access to the state of a generator of torch, NumPy or `random`. None for other objects."""
    if isinstance(source, torch.Generator):
        return Generator(
            lambda: source.get_state().numpy().tobytes(),
            lambda state: source.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
        )
    if isinstance(source, random.Random) and not isinstance(source, random.SystemRandom):
        return Generator(source.getstate, source.setstate)
    if isinstance(source, np.random.RandomState):
        return Generator(lambda: _plain(source.get_state(legacy=False)), source.set_state)
    if isinstance(source, np.random.Generator):
        bits = source.bit_generator
        return Generator(lambda: _plain(bits.state), lambda state: setattr(bits, "state", state))
    return None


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

    return base64.b64encode(zlib.compress(json.dumps(groups, default=planes).encode())).decode()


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


_SEEDERS = tuple(seeders().values())


def seed_globals(key: int) -> None:
    for seed in _SEEDERS:
        seed(key)


@contextmanager
def globals_kept() -> Iterator[None]:
    """Whatever the block draws or seeds, the global generators are afterwards as before."""
    before = states_of(GLOBALS)
    try:
        yield
    finally:
        restore(GLOBALS, before)


class OwnDraws:
    """Makes what a sampler or a stream draws in an epoch depend only on where it began to draw.

    Its code runs in `with` blocks of this. As long as nothing else uses a generator between those,
    they change nothing. Once something does, such as dropout, the blocks go on with their own copy.
    So a resume can repeat the draws from `starts`, without repeating the training between them.
    """

    def __init__(self, generators: Mapping[str, Generator], given: States) -> None:
        """The blocks begin at the `given` states, and elsewhere at the generators' own."""
        self.generators = dict(generators)
        #: For each generator that the blocks have moved, its state before that.
        self.starts: States = {}
        self._own: States = {name: given[name] for name in given.keys() & generators.keys()}
        self._watched = dict(generators)
        self._outer: States = {}
        self._left: States = {}

    def __enter__(self) -> None:
        self._outer = states_of(self._watched)
        for name, state in self._outer.items():
            if self._own.get(name, state) != state:
                self._watched[name].set(self._own[name])

    def __exit__(self, *_: object) -> None:
        for name, outer in self._outer.items():
            generator = self._watched[name]
            before, after = self._own.get(name, outer), generator.get()
            if before != after:
                self.starts.setdefault(name, before)
                self._own[name] = after
            if before == outer:
                self._left[name] = after
            else:
                generator.set(outer)
                self._left[name] = outer

    def watch_only_own_generators(self) -> None:
        """Saves time with code that is known to draw no more from the global ones."""
        self._watched = {name: x for name, x in self._watched.items() if name not in GLOBALS}

    def undisturbed(self) -> States:
        """Where the blocks have got to with the generators that nothing else has used since."""
        now = states_of(self.generators)
        return {name: x for name, x in self._own.items() if now[name] == self._left.get(name)}
