"""Files that processes share, and that go when the last of them has."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import tempfile
import time
import weakref
import zlib
from pathlib import Path

from feedline._values.pickling import Reduction

_NAME = "feedline-table"
#: A smaller file is not worth sharing with other ranks.
_SMALLEST_SHARED = 1 << 20
_PIECE_BYTES = 64 << 10
_ATTEMPTS = 10


class UnnamedFile:
    """A file in memory, or else in the temporary folder. A pickle holds its contents."""

    def __init__(self, descriptor: int, in_memory: bool) -> None:
        self._descriptor = descriptor
        self._in_memory = in_memory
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
        """For a finished file: an equal one that is in this machine's memory already, or itself.

        The first process to have one binds an abstract socket that is named after its contents.
        Nothing is sent there. It only tells the others that process's id, and needs no clean-up.
        """
        if not self._in_memory or os.fstat(self._descriptor).st_size < _SMALLEST_SHARED:
            return self
        address = f"\0{_NAME}-{os.getuid()}-{self._rough_key()}"
        with contextlib.suppress(OSError):
            for _ in range(_ATTEMPTS):
                with socket.socket(socket.AF_UNIX) as end:
                    end.setblocking(False)
                    if end.connect_ex(address) == 0:
                        return self._equal_one_behind(end) or self
                    with contextlib.suppress(OSError):
                        end.bind(address)
                        end.listen(socket.SOMAXCONN)
                        weakref.finalize(self, os.close, end.detach()).atexit = False
                        break
                time.sleep(0.01)  # Another process has bound it, and is about to listen.
        return self

    def _rough_key(self) -> str:
        size = os.fstat(self._descriptor).st_size
        starts = (0, size // 2, size - _PIECE_BYTES)
        sample = b"".join(os.pread(self._descriptor, _PIECE_BYTES, start) for start in starts)
        return f"{size}-{zlib.crc32(sample)}"

    def _equal_one_behind(self, end: socket.socket) -> UnnamedFile | None:
        peer = end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        process, user, _ = struct.unpack("iII", peer)
        if user != os.getuid():
            return None
        for link in Path(f"/proc/{process}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if str(link.readlink()).startswith(f"/memfd:{_NAME} "):
                    other = _open_again(str(link), in_memory=True)
                    if self._equals(other):
                        return other
        return None

    def _equals(self, other: UnnamedFile) -> bool:
        with self.path.open("rb") as mine, other.path.open("rb") as theirs:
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
