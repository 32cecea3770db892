"""Files that processes share, and that go when the last of them has."""

from __future__ import annotations

import os
import tempfile
import weakref
import zlib
from pathlib import Path

from feedline import _native
from feedline._values.pickling import Reduction

_NAME = "feedline-table"
#: A smaller file is not worth sharing with other ranks.
_SMALLEST_SHARED = 1 << 20
_PIECE_BYTES = 64 << 10


class UnnamedFile:
    """A file in memory, or else in the temporary folder. A pickle holds its contents."""

    def __init__(self, descriptor: int, in_memory: bool) -> None:
        self._descriptor = descriptor
        self._in_memory = in_memory
        self._held: _native.MachineFile | None = None
        # Handlers at exit may still run a pipe.
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def create(cls, in_memory: bool) -> UnnamedFile:
        if in_memory:
            return cls(os.memfd_create(_NAME), in_memory)
        with tempfile.TemporaryFile() as made:
            return cls(os.dup(made.fileno()), in_memory)

    @property
    def path(self) -> Path:
        return Path(f"/proc/self/fd/{self._descriptor}")

    def shared(self) -> UnnamedFile:
        """For a finished file: an equal one that all of this machine's processes can use."""
        if not self._in_memory or os.fstat(self._descriptor).st_size < _SMALLEST_SHARED:
            return self
        held = _native.MachineFile(_NAME, self._rough_key(), self._descriptor, self._equals)
        file = UnnamedFile(os.dup(held.descriptor), in_memory=True)
        file._held = held
        return file

    def _rough_key(self) -> str:
        size = os.fstat(self._descriptor).st_size
        starts = (0, size // 2, size - _PIECE_BYTES)
        sample = b"".join(os.pread(self._descriptor, _PIECE_BYTES, start) for start in starts)
        return f"{size}-{zlib.crc32(sample)}"

    def _equals(self, descriptor: int) -> bool:
        with self.path.open("rb") as mine, Path(f"/proc/self/fd/{descriptor}").open("rb") as theirs:
            while (piece := mine.read(_PIECE_BYTES)) == theirs.read(_PIECE_BYTES):
                if not piece:
                    return True
        return False

    def __reduce__(self) -> Reduction:
        return _restored, (self._in_memory, self.path.read_bytes())

    def by_reference(self) -> Reduction:
        """For a worker, which opens the same file."""
        return _open_again, (f"/proc/{os.getpid()}/fd/{self._descriptor}", self._in_memory)


def _restored(in_memory: bool, contents: bytes) -> UnnamedFile:
    file = UnnamedFile.create(in_memory)
    file.path.write_bytes(contents)
    return file.shared()


def _open_again(path: str, in_memory: bool) -> UnnamedFile:
    return UnnamedFile(os.open(path, os.O_RDONLY), in_memory)
