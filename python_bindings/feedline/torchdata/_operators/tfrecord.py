"""Reads Examples and SequenceExamples from streams of TFRecords.

`feedline.TFRecord` is faster, but reads only Examples, and only from paths.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from feedline.torchdata._operators.archives import unpacking
from feedline.torchdata._operators.base import NominalLength, Source, functional

_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_BYTES_LIST, _FLOAT_LIST = 1, 2
_CONTEXT = 1


def _records(stream: Any) -> Iterator[memoryview]:
    while header := stream.read(_HEADER.size):
        length = _HEADER.unpack(header)[0] if len(header) == _HEADER.size else -1
        record = stream.read(length + _CHECKSUM_BYTES) if length >= 0 else b""
        if len(record) != length + _CHECKSUM_BYTES:
            raise RuntimeError("the stream ends inside a record")
        yield memoryview(record)[:length]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each field of a protocol buffer, as its number and its bytes."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 == _VARINT:
            size = _varint(message, at)[1] - at
        elif tag & 7 == _DELIMITED:
            size, at = _varint(message, at)
        else:
            size = _FIXED_BYTES.get(tag & 7, len(message))
        if at + size > len(message):
            raise RuntimeError("a record is not an Example")
        yield tag >> 3, message[at : at + size]
        at += size


def _feature(message: memoryview) -> Any:
    """A list of bytes, or a tensor of float32 or int64."""
    kind, values = next(_fields(message), (_BYTES_LIST, message))
    parts = [bytes(part) for _, part in _fields(values)]
    if kind == _BYTES_LIST:
        return parts
    packed = memoryview(b"".join(parts))
    if kind == _FLOAT_LIST:
        return torch.from_numpy(np.frombuffer(packed, "<f4").copy())
    numbers, at = [], 0
    while at < len(packed):
        number, at = _varint(packed, at)
        numbers.append(number)
    return torch.from_numpy(np.array(numbers, np.uint64).view(np.int64))


def _shaped(values: Any, spec: Any) -> Any:
    shape, dtype = spec or (None, None)
    is_steps = isinstance(values, list) and any(isinstance(x, torch.Tensor) for x in values[:1])
    if is_steps and (shape is not None or dtype is not None):
        values = torch.stack(values)
    if isinstance(values, torch.Tensor):
        values = values if shape is None else values.reshape(shape)
        return values if dtype is None else values.to(dtype)
    if shape is None:
        return values
    try:
        return np.array(values, object).reshape(shape).tolist()
    except ValueError as error:
        raise RuntimeError(f"Cannot reshape {len(values)} values into shape {shape}") from error


@functional("load_from_tfrecord")
class TFRecordLoaderIterDataPipe(NominalLength):
    """Yields a dict for each record of each `(path, stream)`.

    `spec` names the features to keep, each with None or `(shape, dtype)`. A feature list of a
    SequenceExample becomes a list, or one tensor if it has a shape or a dtype.
    """

    def __init__(
        self, datapipe: Source, spec: dict[str, Any] | None = None, length: int = -1
    ) -> None:
        super().__init__(datapipe, length)
        self.spec = spec

    def _example(self, record: memoryview) -> dict[str, Any]:
        example = {}
        for part, features in _fields(record):
            for _, entry in _fields(features):
                fields = dict(_fields(entry))
                name, value = str(fields.get(1, b""), "utf-8"), fields.get(2, entry[:0])
                if self.spec is not None and name not in self.spec:
                    continue
                if name in example:
                    raise RuntimeError(f"a record has the feature {name!r} twice")
                spec = (self.spec or {}).get(name)
                if part == _CONTEXT:
                    example[name] = _shaped(_feature(value), spec)
                else:
                    example[name] = _shaped([_feature(x) for _, x in _fields(value)], spec)
        if missing := sorted(set(self.spec or ()) - set(example)):
            raise RuntimeError(f"Example is missing some required keys: {missing}")
        return example

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            with unpacking("tfrecord", item):
                yield from map(self._example, _records(item[1]))
