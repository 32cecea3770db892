"""Writes the kinds of file that the sources read, with libraries other than the product's."""

import bz2
import gzip
import io
import json
import lzma
import os
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import zstandard

from support.prerequisites import missing

COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": bz2.compress,
}


def public(relative: str) -> Path:
    """A file or folder of the public test data."""
    root = os.environ.get("FEEDLINE_TEST_DATA")
    if not root:
        missing("FEEDLINE_TEST_DATA does not name the folder of public test files")
    return Path(root, relative)


def write(path: Path, contents: bytes | str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def json_lines(values: Iterable[Any]) -> bytes:
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def tar(members: Iterable[tuple[str, bytes] | tarfile.TarInfo], **options: Any) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", **options) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return out.getvalue()


def zipped(
    members: Iterable[tuple[str | zipfile.ZipInfo, bytes]], method: int = zipfile.ZIP_DEFLATED
) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return out.getvalue()


def tar_entry(name: str, kind: bytes, link: str = "") -> tarfile.TarInfo:
    """A member that has no data: a folder or a link."""
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, link
    return info


def _checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord_header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + _checksum(length)


def tfrecords(messages: Iterable[bytes]) -> bytes:
    return b"".join(tfrecord_header(len(data)) + data + _checksum(data) for data in messages)


def example(number: int) -> bytes:
    """An Example whose feature "n" is `number`, which must be below 128, and is not packed."""

    def field(tag: int, data: bytes) -> bytes:
        return bytes([tag << 3 | 2, len(data)]) + data

    return field(1, field(1, field(1, b"n") + field(2, field(3, bytes([8, number])))))
