"""Lets one rank of a job look up a source's remote files for all.

This is no collective, since any rank may build any source alone. The first rank to build it claims
a slot in torch's store and leaves its listing there. A listing only saves questions, so a rank that
finds none to use asks the servers itself.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import socket
import sys
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from feedline import _native
from feedline._ranks.torch_group import initialised_group

if TYPE_CHECKING:
    from torch.distributed import Store  # type: ignore[attr-defined]

#: Other schemes, such as memory://, may mean something else in each process.
_SCHEMES = (b"http://", b"https://", b"s3://", b"gs://", b"hf://")
_SERVERS = ("AWS_ENDPOINT", "AWS_PROFILE", "S3_ENDPOINT", "STORAGE_EMULATOR", "HF_ENDPOINT")
_LOOPBACK = (b"localhost", b"127.", b"[::1]")

#: An older listing may be from before the program changed the files.
_FRESH_SECONDS = 60
#: A rank that has not finished by then may have been killed.
_PATIENT_SECONDS = 300
_PIECE_BYTES = 4 << 20  # The store refuses larger values.

# No rank uses a slot twice, so a source that all ranks build again is listed again.
_slots: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_home = os.getpid()


def look_up_once(paths: Iterable[object], build: Callable[[], None]) -> bytes:
    """Calls `build`, which looks up `paths`, and returns what servers answered."""
    urls = [path for path in paths if isinstance(path, bytes) and path.startswith(_SCHEMES)]
    slot, saved = None, b""
    if urls and (store := _store()):
        # A store that fails is for the loader to report.
        with contextlib.suppress(RuntimeError):
            slot, saved = _find(store, _name_of(urls))
    answers = b""
    try:
        answers = _native.with_listing(saved, build)
        return answers
    finally:
        if slot:
            with contextlib.suppress(RuntimeError):
                slot.fill(answers)


def _store() -> Store | None:
    """A forked child must not use its parent's connection, and other threads may be a loader's."""
    data = sys.modules.get("torch.utils.data")
    is_child = os.getpid() != _home or getattr(data, "get_worker_info", bool)()
    if is_child or threading.current_thread() is not threading.main_thread():
        return None
    group = initialised_group()
    return group._store if group and group.size > 1 else None


def _collectives_so_far() -> int:
    """A rank may change files and then meet the others, so no listing from before that is used."""
    from torch.distributed import group

    try:
        return int(group.WORLD._get_sequence_number_for_group())  # type: ignore[union-attr]
    except (AttributeError, RuntimeError):  # Not every backend counts.
        return 0


def _name_of(urls: list[bytes]) -> str:
    servers = sorted(item for item in os.environ.items() if item[0].startswith(_SERVERS))
    question = repr((urls, servers, _collectives_so_far())).encode()
    if any(host in question for host in _LOOPBACK):
        question += socket.gethostname().encode()
    return hashlib.sha256(question).hexdigest()


def _find(store: Store, name: str) -> tuple[_Slot | None, bytes]:
    """A slot that this rank is to fill, or else another rank's listing, which may be empty."""
    while True:
        slot = _Slot(store, f"feedline/listing/{name}/{next(_slots[name])}")
        if slot.claim():
            return slot, b""
        if (saved := slot.wait()) is not None:
            return None, saved


class _Slot:
    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key
        self._claimed = 0.0

    def claim(self) -> bool:
        mine = f"{time.time()} {os.urandom(8).hex()}"
        first = self._store.compare_set(f"{self._key}/claim", "", mine).decode()
        self._claimed = float(first.split()[0])
        return first == mine

    def fill(self, answers: bytes) -> None:
        packed = zlib.compress(answers, 1)
        starts = range(0, len(packed), _PIECE_BYTES)
        for number, start in enumerate(starts):
            piece = packed[start : start + _PIECE_BYTES]
            self._store.set(f"{self._key}/{number}", piece)  # type: ignore[arg-type]
        self._store.set(self._key, f"{time.time()} {len(starts)}")

    def wait(self) -> bytes | None:
        """The listing, or None if it is too old or never comes."""
        # Another machine's clock may be ahead.
        deadline = min(self._claimed, time.time()) + _PATIENT_SECONDS
        pause = 0.01
        while not self._store.check([self._key]):
            if time.time() > deadline:
                return None
            time.sleep(pause := min(2 * pause, 1))
        filled, count = self._store.get(self._key).split()
        if time.time() - float(filled) > _FRESH_SECONDS:
            return None
        pieces = (self._store.get(f"{self._key}/{number}") for number in range(int(count)))
        return zlib.decompress(b"".join(pieces))
