"""Decodes the row groups of Parquet files with pyarrow, which does so without the GIL."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.parquet
from pyarrow import types

from feedline import _native
from feedline._values import arrow
from feedline._values.partitions import partitions

_FIRST_BATCH_ROWS = 1024
_MOST_BATCH_ROWS = 8192


class Decoder:
    """What one source's files have in common. Any number of threads may call `batches`."""

    def __init__(self, files: list[str], paths: list[str], columns: list[str] | None) -> None:
        self._files = files
        self._columns = columns
        self._partitions = partitions(files, paths, columns)
        #: Set by the first file that is admitted, for the columns that are read.
        self._expected: Any = None
        self._only_numbers = False
        #: For each schema that was admitted, whether its files have just those columns, in order.
        self._as_expected: dict[bytes, bool] = {}
        self._whole_files: set[int] = set()

    def admit(self, place: int, empty_file: bytes) -> None:
        """Raises DataError unless this file, which has the schema of `empty_file`, fits in."""
        if empty_file not in self._as_expected:
            with arrow.reading():
                schema = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(empty_file)).schema_arrow
            if self._expected is None:
                self._expect(schema, self._files[place])
            self._expected.admit(schema, self._files[place])
            self._as_expected[empty_file] = schema.names == self._expected.names
        if self._as_expected[empty_file]:
            self._whole_files.add(place)

    def _expect(self, schema: Any, file: str) -> None:
        """A column that is in the files takes the place of a partition with its name."""
        names = set(schema.names)
        folders = {key: values for key, values in self._partitions.items() if key not in names}
        if self._columns is not None:
            stored = [name for name in self._columns if name not in folders]
            schema = arrow.chosen(schema, stored) if stored else pyarrow.schema([])
        self._expected = arrow.Schemas(
            arrow.chosen(schema, None), file, exact=self._columns is None
        )
        self._only_numbers = len(schema) > 0 and all(
            types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
            for kind in schema.types
        )
        self._partitions = folders

    def fits_at_once(self, group: _native.ParquetRowGroup, rows: int) -> bool:
        """Whether all the rows surely take no more room than reading them in pieces would.

        Each page is then decoded while it is in the processor's cache, and none is kept.
        """
        if self._only_numbers:
            return 8 * len(self._expected.names) * rows <= group.working_size()
        return rows <= _FIRST_BATCH_ROWS and group.unpacked_size() <= group.working_size()

    def batches(
        self, place: int, group: _native.ParquetRowGroup, rows: int, skip: int
    ) -> Iterator[Any]:
        """The record batches of one row group of an admitted file, less `skip` rows."""
        stored = None if place in self._whole_files else self._expected.names
        constants = {key: _scalar(values[place]) for key, values in self._partitions.items()}
        order = self._columns or [*self._expected.names, *constants]
        with arrow.reading():
            for batch in _decode(group, stored, self.fits_at_once(group, rows)):
                if skip >= len(batch):
                    skip -= len(batch)
                    continue
                if skip:
                    batch, skip = batch.slice(skip), 0
                if constants:
                    added = [pyarrow.repeat(value, len(batch)) for value in constants.values()]
                    names = [*batch.schema.names, *constants]
                    batch = pyarrow.RecordBatch.from_arrays([*batch.columns, *added], names)
                yield batch if stored is None and not constants else batch.select(order)


def _scalar(value: str | int | None) -> Any:
    return pyarrow.scalar(value, pyarrow.int32() if isinstance(value, int) else None)


def _decode(
    group: _native.ParquetRowGroup, columns: list[str] | None, whole: bool
) -> Iterator[Any]:
    """The batches' sizes follow from the data alone, so damage always costs the same rows."""
    options = {"pre_buffer": False, "page_checksum_verification": True}
    if group.is_small():
        source = pyarrow.BufferReader(group.read_at(0, group.size()))
        file = pyarrow.parquet.ParquetFile(source, **options)
    else:
        metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(group.footer()))
        file = pyarrow.parquet.ParquetFile(
            _Source(group), metadata=metadata, buffer_size=group.READ_BYTES, **options
        )
    # Pages may hold a value once for many rows, so only a batch shows how large rows are.
    rows = file.metadata.num_rows
    first = rows if whole else _rows_in_batch(rows, group.unpacked_size(), _FIRST_BATCH_ROWS)
    # pyarrow's own threads would be out of reach of the loader's shutdown.
    for batch in file.iter_batches(first, [0], columns, use_threads=False):
        size = _rows_in_batch(len(batch), batch.get_total_buffer_size(), _MOST_BATCH_ROWS)
        file.reader.set_batch_size(size)
        yield batch


def _rows_in_batch(rows: int, size: int, most: int) -> int:
    """How many rows make a batch, if `rows` of them have `size` bytes."""
    return min(most, 1 + _native.ParquetRowGroup.BATCH_BYTES * rows // max(size, 1))


class _Source(io.RawIOBase):
    """A file for pyarrow whose bytes the engine reads."""

    def __init__(self, group: _native.ParquetRowGroup) -> None:
        self._group = group
        self._offset = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._offset = offset + (0, self._offset, self._group.size())[whence]
        return self._offset

    def read(self, size: int = -1, /) -> Any:
        left = max(self._group.size() - self._offset, 0)
        size = left if size < 0 else min(size, left)
        self._offset += size
        return self._group.read_at(self._offset - size, size)
