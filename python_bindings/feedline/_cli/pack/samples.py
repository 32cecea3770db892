"""Decides which files of a folder form which samples, and what their members are called."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from feedline._cli.datasets import COMPRESSORS, FORMATS
from feedline._cli.errors import UsageError

_IMAGES, _VIDEOS, _SOUNDS = (set(FORMATS[name].split()) for name in ("images", "video", "audio"))
_SYNONYMS = {"jpeg": "jpg", "jpe": "jpg", "jfif": "jpg"}
# A dot would end the key, and readers pass over names that start with two underscores.
_UNSAFE = re.compile(r"[.%\x00-\x1f\x7f\udc80-\udcff]|^_(?=_)")


@dataclass
class Sample:
    key: str
    files: dict[str, str]
    """The relative path of each field's file."""
    label: int | None = None


@dataclass
class Contents:
    samples: list[Sample]
    classes: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """The files that belong to no sample."""


def find_contents(folder: Path) -> Contents:
    """Every file below `folder`, as part of a sample or as one of the others."""
    paths = sorted(_walk(folder, "", ()), key=os.fsencode)
    samples = _group([path for path in paths if not _is_hidden(path)])
    images = [sample for sample in samples if _IMAGES & sample.files.keys()]
    if 2 * len(images) >= len(samples):
        samples = images
    contents = Contents(samples)

    classified = [sample for sample in samples if "/" in sample.key]
    if classified and 2 * len(classified) >= len(samples):
        names = (entry.name for entry in folder.iterdir() if entry.is_dir())
        contents = Contents(classified, sorted(filter(_is_shown, names), key=os.fsencode))
        labels = {name: label for label, name in enumerate(contents.classes)}
        for sample in classified:
            if "cls" not in sample.files:
                sample.label = labels[next(iter(sample.files.values())).partition("/")[0]]

    used = {path for sample in contents.samples for path in sample.files.values()}
    contents.others = [path for path in paths if path not in used]
    return contents


def _walk(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Follows symbolic links, except back to a folder that it is in."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file():
            yield prefix + entry.name
        else:
            kind = "a link to no file" if entry.is_symlink() else "not a regular file"
            raise UsageError(f"{entry.path} is {kind}, so it cannot be packed")


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _is_hidden(path: str) -> bool:
    return not all(map(_is_shown, path.split("/")))


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{os.fsencode(match[0])[0]:02X}", text)


def _split(path: str) -> tuple[str, str]:
    """The stem and the field: "a.b.JPEG" gives "a.b" and "jpg", "a.txt.gz" "a" and "txt.gz"."""
    folder, slash, name = path.rpartition("/")
    parts = name.split(".")
    if len(parts) == 1 or not parts[-1]:
        return path, "bin"
    kept = 2 if len(parts) > 2 and parts[-2] and parts[-1].lower() in COMPRESSORS else 1
    extension = ".".join(_escape(part).lower() for part in parts[-kept:])
    return folder + slash + ".".join(parts[:-kept]), _SYNONYMS.get(extension, extension)


def _attachments(paths: list[str]) -> dict[str, tuple[str, str]]:
    """The stem and field of files like "a.seg.png", where most files like "a.jpg" have one."""
    parts = {path: _split(path) for path in paths}
    stems = {stem for stem, _ in parts.values()}
    found = {}
    for path, (stem, name) in parts.items():
        base, _, role = stem.rpartition(".")
        if base in stems and role.isidentifier() and stem not in parts:
            found[path] = base, f"{role.lower()}.{name}"
    bases = {stem for path, (stem, _) in parts.items() if path not in found and stem not in parts}
    counts = Counter(name for _, name in found.values())
    return {path: part for path, part in found.items() if 2 * counts[part[1]] > len(bases)}


def _group(paths: list[str]) -> list[Sample]:
    """Files with one stem form a sample, but each image has its own, with all that is no image."""
    attached = _attachments(paths)
    images = {path for path in paths if _split(path)[1] in _IMAGES and path not in attached}
    media = images | {path for path in paths if _split(path)[1] in _VIDEOS | _SOUNDS}
    stems: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in paths:
        stem, name = attached.get(path) or _split(path)
        if stem in media and path not in images:  # as with "a.jpg.json"
            stem = _split(stem)[0]
        stems[stem].append((name, path))

    samples = []
    for stem, files in stems.items():
        shared: dict[str, str] = {}
        clashing = []
        for name, path in files:
            if path not in images and shared.setdefault(name.removesuffix(".gz"), path) != path:
                clashing.append({name: path})
        fields = {name: path for name, path in files if path in shared.values()}
        groups = [{name: path, **fields} for name, path in files if path in images] or [fields]
        # No escaped stem has "%n" in it, so these keys are free.
        for number, group in enumerate(groups + clashing):
            samples.append(Sample(_escape(stem) + (f"%n{number + 1}" if number else ""), group))
    return samples
