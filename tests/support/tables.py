"""Arrow tables of every type, and exact comparison of what is read from them."""

import datetime
import decimal
import math

import numpy as np
import pyarrow as pa


def write_arrow(path, table, rows_per_batch=None, new=pa.ipc.new_stream, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows_per_batch)
    return path


def exact(value):
    """`value` in a form whose == also compares types, dtypes, the order of fields, and NaN."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, exact(value.tolist())
    if isinstance(value, dict):
        return [(key, exact(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exact(item) for item in value]
    return "nan" if isinstance(value, float) and math.isnan(value) else (type(value), value)


def every_type(rows, nulls, foreign=True):
    """With `nulls`, each column has a few. `foreign` adds types that only pyarrow can show."""
    day = datetime.datetime(2020, 1, 1)
    cells = {
        **{
            f"{sign}int{bits}": (f"{sign}int{bits}", int)
            for sign in ("", "u")
            for bits in (8, 16, 32, 64)
        },
        "bool": ("bool", lambda i: i % 3 == 0),
        "float32": ("float32", lambda i: i / 7),
        "float64": ("float64", lambda i: -i / 7),
        "null": ("null", lambda i: None),
        "string": ("string", lambda i: "é" * i),
        "large_string": ("large_string", str),
        "string_view": (pa.string_view(), lambda i: "ab" * i),
        "binary": ("binary", lambda i: bytes(range(200, 200 + i % 9))),
        "fixed_binary": (pa.binary(2), lambda i: bytes([i, 255])),
        "category": (pa.dictionary(pa.int8(), pa.string()), lambda i: "xyz"[i % 3]),
        "list": (pa.list_(pa.int32()), lambda i: [i, -i]),
        "flags": (pa.large_list(pa.bool_()), lambda i: [i % 2 == 0, True, False]),
        "vector": (pa.list_(pa.float32(), 3), lambda i: [i, 0.5, 1]),
        "matrix": (pa.list_(pa.list_(pa.int16())), lambda i: [[i, 1], [2, 3]]),
        "words": (pa.list_(pa.string()), lambda i: [str(i), ""]),
        "map": (pa.map_(pa.string(), pa.int8()), lambda i: [("k", i)]),
        "image": (
            pa.struct([("bytes", "binary"), ("path", "string"), ("width", "int16")]),
            lambda i: {"bytes": bytes([i]), "path": None, "width": i},
        ),
    }
    if foreign:
        cells |= {
            "timestamp": (pa.timestamp("us", "UTC"), lambda i: day + datetime.timedelta(i)),
            "date": ("date32", lambda i: day.date() + datetime.timedelta(i)),
            "durations": (pa.list_(pa.duration("ms")), lambda i: [datetime.timedelta(i)]),
            "decimal": (pa.decimal128(9, 2), lambda i: decimal.Decimal(i) / 4),
            "float16": ("float16", lambda i: np.float16(i / 4)),
            "uuid": (pa.uuid(), lambda i: bytes([i]) * 16),
            "list_view": (pa.list_view(pa.int8()), lambda i: [i]),
        }
    return pa.table(
        {
            name: pa.array(
                [None if nulls and (i + place) % 11 == 0 else make(i) for i in range(rows)], kind
            )
            for place, (name, (kind, make)) in enumerate(cells.items())
        }
    )
