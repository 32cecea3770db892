"""Writes the token files of Megatron-LM and llm.c."""

import struct
from itertools import accumulate

import numpy as np

from support.files import write

CODES = {
    "uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5,
    "float64": 6, "float32": 7, "uint16": 8, "uint32": 9, "uint64": 10,
}  # fmt: skip


def megatron(documents, dtype, code=None):
    """The .bin and the .idx of documents that are lists of sequences."""
    sequences = [np.array(tokens, dtype) for document in documents for tokens in document]
    marks = [0, *accumulate(map(len, documents))]
    starts = [0, *accumulate(tokens.nbytes for tokens in sequences)][:-1]
    index = b"MMIDIDX\0\0"
    index += struct.pack("<QBQQ", 1, code or CODES[dtype], len(sequences), len(marks))
    index += np.array([*map(len, sequences)], "<i4").tobytes()
    index += np.array(starts + marks, "<i8").tobytes()
    return b"".join(tokens.tobytes() for tokens in sequences), index


def write_megatron(prefix, documents, dtype="uint16", code=None):
    for extension, data in zip((".bin", ".idx"), megatron(documents, dtype, code), strict=True):
        write(prefix.with_name(prefix.name + extension), data)
    return prefix


def llmc(tokens, dtype):
    header = np.zeros(256, "<i4")
    header[:3] = *{"uint16": (20240520, 1), "uint32": (20240801, 7)}[dtype], len(tokens)
    return header.tobytes() + np.array(tokens, dtype).tobytes()
