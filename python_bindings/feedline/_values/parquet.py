"""Decodes Parquet with pyarrow, for the engine's stream of files."""

import io
import re
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.parquet

from feedline import _native
from feedline._errors import DataError

_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 1024

if tuple(map(int, re.findall(r"\d+", pyarrow.__version__)[:3])) < (14, 0, 1):
    raise ImportError(
        f"pyarrow {pyarrow.__version__} runs code that a Parquet file brings along "
        "(CVE-2023-47248). Install 14.0.1 or later."
    )


class Source(io.RawIOBase):
    """A file for pyarrow whose bytes the engine reads, so that it may be remote."""

    def __init__(self, file: _native.ParquetBytes) -> None:
        self._file = file
        self._offset = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._offset = offset + (0, self._offset, self._file.size())[whence]
        return self._offset

    def read(self, size: int = -1, /) -> Any:
        left = max(self._file.size() - self._offset, 0)
        size = left if size < 0 else min(size, left)
        self._offset += size
        return self._file.read_at(self._offset - size, size)


def batches(file: _native.ParquetBytes, columns: list[str] | None, start: int) -> Iterator[Any]:
    """Lists of the rows from number `start` on. Earlier row groups are not read."""
    try:
        table = pyarrow.parquet.ParquetFile(
            Source(file),
            buffer_size=_BATCH_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        names = table.schema_arrow.names
        if missing := [name for name in columns or () if name not in names]:
            raise DataError(f"the file has no column {missing[0]!r}; its columns are {names}")
        for number in range(table.num_row_groups):
            rows = table.metadata.row_group(number).num_rows
            if start < rows:
                yield from _group_batches(table, number, columns, start)
            start = max(start - rows, 0)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"pyarrow cannot read the file: {str(error).strip()}") from error


def _group_batches(table: Any, number: int, columns: list[str] | None, start: int) -> Iterator[Any]:
    group = table.metadata.row_group(number)
    size = min(_BATCH_ROWS, 1 + _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1))
    seen = 0
    # pyarrow's own threads would call back for bytes, out of reach of the loader's shutdown.
    for batch in table.iter_batches(size, [number], columns, use_threads=False):
        wanted = batch.slice(min(max(start - seen, 0), len(batch)))
        seen += len(batch)
        yield (wanted.select(columns) if columns else wanted).to_pylist()
    if seen != group.num_rows:
        raise DataError(f"row group {number} has {seen} of its {group.num_rows} rows")
