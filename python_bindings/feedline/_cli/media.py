"""Tells images, sounds and videos apart, in whichever field of a sample they lie."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from feedline import audio, video
from feedline._cli.datasets import format_by_name
from feedline._errors import DataError

_SOUND_MARKS = [(8, b"WAVE"), (8, b"AIF"), (4, b"ftypM4A"), (4, b"ftypM4B")]
_SOUND_STARTS = (b"fLaC", b"OggS", b"ID3", b"NIST_1A", b".snd", b"caff")
_CONTAINER_MARKS = [(4, b"ftyp"), (4, b"moov"), (0, b"\x1a\x45\xdf\xa3"), (8, b"AVI ")]
_STILL_BRANDS = (b"avif", b"avis", b"heic", b"heix", b"mif1")


def medium_of(field: str, value: object) -> str | None:
    """The `--format` of the file that `value` holds or names, if it is of one of the three media.

    Text counts as a path only in a field that is named for it, and only if the file is local.
    """
    if isinstance(value, dict):  # Hugging Face's {"bytes", "path"}
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str) and field in ("audio", "video"):
        is_medium = format_by_name(value) in ("audio", "video") and Path(value).is_file()
        return field if is_medium else None
    if not isinstance(value, bytes):
        return None
    if value.startswith((b"\xff\xd8\xff", b"\x89PNG")) or value.startswith(b"WEBP", 8):
        return "images"
    is_named_sound = field == "audio" or format_by_name(f".{field}") == "audio"
    if is_named_sound or value.startswith(_SOUND_STARTS) or _has(value, _SOUND_MARKS):
        return "audio"
    if _has(value, _CONTAINER_MARKS) and not value.startswith(_STILL_BRANDS, 8):
        return "audio" if not _reads(video.info, value) and _reads(audio.info, value) else "video"
    return "audio" if value.startswith(b"\xff") and _reads(audio.info, value) else None


def _has(data: bytes, marks: list[tuple[int, bytes]]) -> bool:
    return any(data.startswith(mark, place) for place, mark in marks)


def _reads(info: Callable[[bytes], Any], data: bytes) -> bool:
    try:
        info(data)
    except DataError:
        return False
    return True
