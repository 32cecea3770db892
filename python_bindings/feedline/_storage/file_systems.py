"""Files of the schemes that fsspec knows.

No call keeps a file open, so any may be repeated, and run on any thread or in a forked child.
"""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from feedline._errors import DataError

#: A path, a size, a version, and whether it is a folder.
Entry = tuple[bytes, int | None, str, bool]
Info = dict[str, Any]

#: What file systems call the fields that change with a file's contents, the most telling first.
_VERSIONS = (
    *("etag", "generation", "sha256", "sha", "md5", "md5hash", "blob_id"),
    *("mtime", "lastmodified", "last_modified", "modificationtime", "modified", "modify"),
    *("updated", "created"),
)

#: The classes that have served a path, by scheme.
used: dict[str, type] = {}


class UnknownSchemeError(Exception):
    """No installed library serves the path."""


def check(url: str) -> None:
    schemes, _, rest = url.partition("://")
    advice = (
        f"cannot read {schemes}:// paths: give a local path, or an http://, https://, s3://, gs:// "
        "or hf:// URL"
    )
    try:
        import fsspec
    except ImportError:
        raise UnknownSchemeError(f"{advice}. For other schemes, install fsspec") from None
    if "::" in rest and "://" in rest:
        raise UnknownSchemeError(
            f"cannot read a chain of URLs that starts with {schemes}:// and a path. Only a wrapper "
            "without a path may come first, as in simplecache::sftp://host/data"
        )
    for scheme in schemes.split("::"):
        try:
            used[scheme] = fsspec.get_filesystem_class(scheme)
        except (ImportError, ValueError) as error:
            raise UnknownSchemeError(f"{advice}. fsspec says: {error}") from None


@contextlib.contextmanager
def _opened(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and its own form of the path."""
    check(url)
    import fsspec

    system, path = fsspec.core.url_to_fs(url)
    system.invalidate_cache()
    try:
        yield system, path
    except (FileNotFoundError, NotADirectoryError, DataError):
        raise
    except Exception:
        system.clear_instance_cache()  # Its connection may be broken.
        raise


def _versions(info: Info) -> dict[str, str]:
    """Listings and look-ups may give the same field in different forms."""
    fields = {str(name).lower(): value for name, value in info.items() if value is not None}
    return {name: _as_text(fields[name]) for name in _VERSIONS if name in fields}


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        value = value.timestamp()
    return str(float(value) if isinstance(value, int) else value).strip('"')


def _entry(path: str, info: Info) -> Entry:
    version = next((f"{name}={value}" for name, value in _versions(info).items()), "")
    size = None if info.get("size") is None else int(info["size"])
    return os.fsencode(path), size, version, info["type"] == "directory"


def stat(url: str) -> Entry | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _opened(url) as (system, path):
        return _entry("", system.info(path))
    return None


def entries(url: str, recursive: bool) -> list[Entry]:
    """Walks by itself, because fsspec's `find` passes over a folder that it fails to list."""
    found = []
    with _opened(url) as (system, root):
        folders = [(root, "")]
        while folders:
            folder, prefix = folders.pop()
            for info in system.ls(folder, detail=True):
                if info["name"].strip("/") == folder.strip("/"):
                    continue
                relative = prefix + info["name"].rstrip("/").rpartition("/")[2]
                if info.get("islink") or info["type"] == "link":
                    info = system.info(info["name"]) | {"name": info["name"]}
                if recursive and info["type"] == "directory":
                    folders.append((info["name"], f"{relative}/"))
                else:
                    found.append(_entry(relative, info))
    return found


def read(
    url: str, size: int | None, version: str, begin: int, end: int
) -> tuple[bytes, int | None, str]:
    """The bytes, and the size and version of their file, which is looked up if it has neither."""
    try:
        with _opened(url) as (system, path):
            if size is None and not version:
                _, size, version, is_folder = _entry("", system.info(path))
                if is_folder:
                    raise DataError("the path names a folder, not a file")
            end = end if size is None else min(end, size)
            data = bytes(system.cat_file(path, start=begin, end=end)) if begin < end else b""
            system.invalidate_cache()
            info = system.info(path)
    except (FileNotFoundError, NotADirectoryError):
        raise DataError("the file is not there") from None
    field, _, value = version.partition("=")
    if _entry("", info)[1] != size or _versions(info).get(field, value) != value:
        raise DataError("the file has changed on the server since the pipe was built")
    if size is not None and len(data) < end - begin:
        raise ConnectionError("the reply ended early")
    return data, size, version


class Setup:
    """Pickles as a scheme's class and options, which the program may have set while it ran."""

    def __init__(self, scheme: str) -> None:
        self._scheme = scheme

    def __reduce__(self) -> tuple[Any, ...]:
        import fsspec

        return _set_up, (self._scheme, used[self._scheme], fsspec.config.conf.get(self._scheme, {}))


def _set_up(scheme: str, implementation: type, options: dict[str, Any]) -> None:
    import fsspec

    fsspec.register_implementation(scheme, implementation, clobber=True)
    fsspec.config.conf[scheme] = options
