"""Files that a rank's workers share with it, and that go when the last of them has."""

from __future__ import annotations

import os
import tempfile
import weakref
from pathlib import Path

from feedline._values.pickling import Reduction


class UnnamedFile:
    """A file in memory, or else in the temporary folder. A pickle holds its contents."""

    def __init__(self, descriptor: int, in_memory: bool) -> None:
        self._descriptor = descriptor
        self._in_memory = in_memory
        # Handlers at exit may still run a pipe.
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def create(cls, in_memory: bool, contents: bytes = b"") -> UnnamedFile:
        if in_memory:
            file = cls(os.memfd_create("feedline-table"), in_memory)
        else:
            with tempfile.TemporaryFile() as made:
                file = cls(os.dup(made.fileno()), in_memory)
        file.path.write_bytes(contents)
        return file

    @property
    def path(self) -> Path:
        return Path(f"/proc/self/fd/{self._descriptor}")

    def __reduce__(self) -> Reduction:
        return UnnamedFile.create, (self._in_memory, self.path.read_bytes())

    def by_reference(self) -> Reduction:
        """For a worker, which opens the same file."""
        return _open_again, (f"/proc/{os.getpid()}/fd/{self._descriptor}", self._in_memory)


def _open_again(path: str, in_memory: bool) -> UnnamedFile:
    return UnnamedFile(os.open(path, os.O_RDONLY), in_memory)
