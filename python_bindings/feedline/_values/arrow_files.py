"""Maps Arrow's IPC files and streams with pyarrow."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow

from feedline import _native
from feedline._errors import DataError
from feedline._values.arrow import Schemas, chosen, reading
from feedline._values.unnamed_file import UnnamedFile

#: A local path, or a function that hands a remote file's bytes to its argument.
Source = bytes | Callable[[Callable[[bytes], object]], None]
#: A file's batches, and the guard of the map that they lie in.
Mapped = tuple[_native.MapGuard, list[Any]]


class MappedFile:
    """An IPC file or stream, whose batches are views of the map unless they are compressed."""

    def __init__(self, path: bytes | os.PathLike[str]) -> None:
        with pyarrow.memory_map(os.fsencode(path)) as file:
            self._bytes = file.read_buffer()
        #: While it lives, a file that is cut short reads as zeros, and ends no process.
        self.guard = _native.MapGuard(self._bytes.address, self._bytes.size)
        if self._bytes[:4].to_pybytes() == b"PAR1":
            raise DataError("it is a Parquet file. Read it with Parquet")
        self._source = pyarrow.BufferReader(self._bytes)
        self._is_stream = self._bytes[:6].to_pybytes() != b"ARROW1"
        open_reader = pyarrow.ipc.open_stream if self._is_stream else pyarrow.ipc.open_file
        # A pool of threads would not survive a fork.
        options = pyarrow.ipc.IpcReadOptions(use_threads=False)
        self._reader = open_reader(self._source, options=options)
        self.schema = self._reader.schema

    def batches(self, names: list[str]) -> Iterator[Any]:
        """The batches that have rows, with the columns `names`. It can be called once."""
        reader = self._reader
        chooses = names != self.schema.names
        for batch in (
            reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            batch.validate()
            if batch.num_rows:
                yield batch.select(names) if chooses else batch
        if self._is_stream and (left := self._bytes.size - self._source.tell()):
            raise DataError(f"{left} more bytes follow the end of the Arrow stream")

    def holds(self, batch: Any) -> bool:
        """Whether all of `batch` lies in the map."""
        parts = (part for column in batch.columns for part in column.buffers() if part)
        return all(0 <= part.address - self._bytes.address < self._bytes.size for part in parts)


def written(schema: Any, batches: Iterable[Any], in_memory: bool) -> UnnamedFile:
    """A stream of `batches` that can be mapped."""
    file = UnnamedFile.create(in_memory)
    with (
        pyarrow.OSFile(str(file.path), "wb") as sink,
        pyarrow.ipc.new_stream(sink, schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
    return file


class ArrowFiles:
    """Reads an `Arrow` source's files. It keeps the copies of those that cannot be mapped."""

    def __init__(self, columns: list[str] | None) -> None:
        self._columns = columns
        self._copies: dict[int, UnnamedFile] = {}

    def opener(self) -> Callable[[str, Source], Mapped]:
        """A function to call with each file's name and source in turn."""
        places = itertools.count()
        schemas: Schemas | None = None

        def batches(name: str, source: Source) -> Mapped:
            nonlocal schemas
            place = next(places)
            with reading():
                file = self._open(place, source)
                if schemas is None:
                    expected = chosen(file.schema, self._columns)
                    schemas = Schemas(expected, name, exact=self._columns is None)
                schemas.admit(file.schema, name)
                return self._mapped(place, file, schemas.names)

        return batches

    def _open(self, place: int, source: Source) -> MappedFile:
        if place not in self._copies:
            if isinstance(source, bytes):
                return MappedFile(source)
            self._copies[place] = UnnamedFile.create(in_memory=False)
            with self._copies[place].path.open("wb") as sink:
                source(sink.write)
        return MappedFile(self._copies[place].path)

    def _mapped(self, place: int, file: MappedFile, names: list[str]) -> Mapped:
        batches = file.batches(names)
        if (batch := next(batches, None)) is None or file.holds(batch):
            return file.guard, [] if batch is None else [batch, *batches]
        self._copies[place] = written(
            batch.schema, itertools.chain([batch], batches), in_memory=False
        )
        copy = MappedFile(self._copies[place].path)
        return copy.guard, list(copy.batches(names))
