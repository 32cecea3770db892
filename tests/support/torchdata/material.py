"""The files and functions that the cases use. It imports neither Feedline nor torchdata."""

import asyncio
import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import random
import struct
import tarfile
import zipfile
from pathlib import Path

import torch
from torch.utils.data import IterDataPipe, MapDataPipe, functional_datapipe

TEXT = b'id,name\r\n1,one\n\n2,"two\nlines"\n\r3,caf\xc3\xa9 \n4,\xff'


def tar_of(members, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, kind in ("d", tarfile.DIRTYPE), ("link", tarfile.SYMTYPE):
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, "d"
            archive.addfile(info)
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def _field(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def _record(number):
    """A SequenceExample. Its checksums are zero, since neither reader looks at them."""
    features = {
        b"floats": _field(2, _field(1, struct.pack("<4f", number, 0.5, -1, 2))),
        b"ints": _field(3, _field(1, b"\xac\x02" + b"\xff" * 9 + b"\x01")),
        b"texts": _field(1, _field(1, b"a") + _field(1, b"bc")),
        b"one": _field(1, _field(1, b"x")),
    }
    context = b"".join(_field(1, _field(1, k) + _field(2, x)) for k, x in features.items())
    steps = b"".join(_field(1, _field(3, _field(1, bytes([i, number])))) for i in range(3))
    message = _field(1, context) + _field(2, _field(1, _field(1, b"steps") + _field(2, steps)))
    return struct.pack("<QI", len(message), 0) + message + bytes(4)


def write_files(folder):
    members = {"./d/a.txt": b"first", "d/a.cls": b"1", "b.seg.txt": b"second", "README": b"none"}
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for name, content in {"d/": b"", **members}.items():
            archive.writestr(name, content)
    files = {
        "a.csv": TEXT,
        "b.csv": b"id;name\n7;seven\n",
        "empty.csv": b"",
        "a.json": json.dumps({"x": [1.5, None]}).encode(),
        "lines.gz": gzip.compress(TEXT),
        "lines.xz": lzma.compress(TEXT),
        "lines.bz2": bz2.compress(TEXT),
        "a.tar": tar_of(members),
        "a.tar.gz": tar_of(members, "w:gz"),
        "a.tar.xz": tar_of(members, "w:xz"),
        "a.zip": zipped.getvalue(),
        "a.tfrecord": _record(1) + _record(2),
        "cut.tfrecord": _record(1)[:-9],
    }
    for shard in range(3):
        names = [f"{shard}-{i}.{kind}" for i in range(4 + shard) for kind in ("txt", "cls")]
        files[f"shard-{shard}.tar"] = tar_of({name: name.encode() for name in names})
    for name, content in files.items():
        Path(folder, name).write_bytes(content)


def same(x):
    return x


def first(x):
    return x[0]


def add(x, y):
    return x + y


def weight(x):
    if isinstance(x, dict):
        return weight(list(x.values()))
    return sum(map(weight, x)) + 1 if isinstance(x, list | tuple) else x or 0


def spread(x):
    return [x] * (weight(x) % 3)


def read(pair):
    return pair[0], pair[1].read()


def read_fields(sample):
    return {key: x if key == "__key__" else x.read() for key, x in sample.items()}


def reopened(path):
    return path, Path(path).open("rb")


def cached(path):
    return f"cache/{Path(path).name}"


def md5(path):
    return hashlib.md5(Path(path).read_bytes()).hexdigest()


def listing(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


async def later(*numbers):
    await asyncio.sleep(0.001 * (numbers[0] % 3))
    return sum(numbers) * 10


def words(seed, count=60):
    generator = random.Random(seed)
    return [f"{'x' * generator.randrange(9)}{i % 10}" for i in range(count)]


def seeded(datapipe, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.utils.data.graph_settings.apply_random_seed(datapipe, generator)


def twice(datapipe):
    return [*iter(datapipe)], [*iter(datapipe)]


def same_twice(datapipe):
    once, again = twice(datapipe)
    return once == again


def part_way(datapipe, count):
    """A pass that is left early, and then a whole one."""
    items = iter(datapipe)
    return [next(items) for _ in range(count)], [*iter(datapipe)]


def in_folder(folder):
    Path(folder).mkdir()
    os.chdir(folder)
    write_files(".")


class Numbers(IterDataPipe):
    """It has no length."""

    def __init__(self, count=5):
        self.count = count

    def __iter__(self):
        yield from range(self.count)


class Squares(MapDataPipe):
    def __init__(self, count):
        self.count = count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        return index * index

    def __len__(self):
        return self.count


@functional_datapipe("in_pairs")
class InPairs(IterDataPipe):
    """Holds an item back in an attribute, as users' own datapipes do."""

    def __init__(self, source):
        self.source = source
        self.held = []

    def reset(self):
        self.held = []

    def __iter__(self):
        for item in self.source:
            self.held.append(item)
            if len(self.held) == 2:
                yield self.held.pop()
                yield self.held.pop()
        yield from self.held


class ShareOfTotal(IterDataPipe):
    """Asks its input's length, and reads it twice."""

    def __init__(self, source):
        self.source = source

    def __iter__(self):
        total = sum(iter(self.source))
        for item in self.source:
            yield item, total, len(self.source)
