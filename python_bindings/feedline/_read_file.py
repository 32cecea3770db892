"""The native function that reads a sample's file."""

from __future__ import annotations

import os
import pathlib
from typing import TYPE_CHECKING, Any, cast

from feedline import _file_arguments as parse
from feedline import _native
from feedline._calls import shown
from feedline._native import MAX_RECORD_BYTES
from feedline._storage.listing import look_up_once

if TYPE_CHECKING:
    from feedline._file_arguments import Path


class ReadFile:
    """A native function from a path to its file's bytes, as in `.map(ReadFile("train"), "path")`.

    A file that is missing or cannot be read is a DataError, and so is a path that leaves the root,
    also through a symbolic link.

    Args:
        root: What paths are relative to: a folder, a zip, a folder inside a zip, or a URL. Without
            one, they may be any paths or URLs.
        max_record_bytes: A larger file is a DataError.
    """

    def __init__(self, root: Path = "", *, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        self._limit = parse.limit(max_record_bytes)
        self._listing = look_up_once([os.fsencode(root)], lambda: self._build(root))
        self.root = os.fsdecode(root)
        # A worker may have another working folder.
        is_relative = self.root and "://" not in self.root and not self.root.startswith(("/", "~/"))
        self._found_at = str(pathlib.Path.cwd() / self.root) if is_relative else self.root

    def _build(self, root: Path) -> None:
        self._built = _native.file_reader([os.fsencode(root)], self._limit)

    @property
    def _function(self) -> _native.Function | None:
        """What a pipe runs instead of calling this object, unless a subclass changed the call."""
        return self._built if type(self).__call__ is ReadFile.__call__ else None

    def __call__(self, path: Path) -> bytes:
        """Reads one file."""
        return cast("bytes", _native.call_directly(self._built, path))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({shown(self.root)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _native.with_listing(state.get("_listing", b""), lambda: self._build(self._found_at))
