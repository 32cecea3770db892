"""Datapipes that read text from `(path, stream)` pairs."""

import csv
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data.datapipes.utils.common import StreamWrapper

from feedline.torchdata._operators.base import (
    Function,
    ItemWise,
    Source,
    Stage,
    checked_function,
    functional,
)


class _TextReader(Stage):
    def __init__(
        self,
        source: Source,
        skip_lines: int,
        decode: bool,
        encoding: str,
        errors: str,
        return_path: bool,
    ) -> None:
        if skip_lines < 0:
            raise ValueError(f"'skip_lines' is required to be a positive integer, got {skip_lines}")
        super().__init__(source)
        self.skip_lines = skip_lines
        self.decode = decode
        self.encoding = encoding
        self.errors = errors
        self.return_path = return_path

    def _records(self, lines: Iterable[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def _decoded(self, line: Any) -> Any:
        return line.decode(self.encoding, self.errors) if isinstance(line, bytes) else line

    def __iter__(self) -> Iterator[Any]:
        for path, stream in self.source_datapipe:
            try:
                lines: Iterable[Any] = itertools.islice(stream, self.skip_lines, None)
                records = self._records(map(self._decoded, lines) if self.decode else lines)
                yield from zip(itertools.repeat(path), records) if self.return_path else records
            finally:
                StreamWrapper.close_streams(stream)


@functional("readlines")
class LineReaderIterDataPipe(_TextReader):
    """Yields `(path, line)`, or only the line. A binary stream gives bytes unless `decode`."""

    def __init__(
        self,
        source_datapipe: Source,
        *,
        skip_lines: int = 0,
        strip_newline: bool = True,
        decode: bool = False,
        encoding: str = "utf-8",
        errors: str = "ignore",
        return_path: bool = True,
    ) -> None:
        super().__init__(source_datapipe, skip_lines, decode, encoding, errors, return_path)
        self.strip_newline = strip_newline

    def _records(self, lines: Iterable[Any]) -> Iterable[Any]:
        if not self.strip_newline:
            return lines
        return (line.strip("\r\n" if isinstance(line, str) else b"\r\n") for line in lines)


@functional("parse_csv")
class CSVParserIterDataPipe(_TextReader):
    """Yields each row as a list, or as a tuple. Further keywords go to `csv.reader`."""

    def __init__(
        self,
        source_datapipe: Source,
        *,
        skip_lines: int = 0,
        decode: bool = True,
        encoding: str = "utf-8",
        errors: str = "ignore",
        return_path: bool = False,
        as_tuple: bool = False,
        **fmtparams: Any,
    ) -> None:
        super().__init__(source_datapipe, skip_lines, decode, encoding, errors, return_path)
        self.as_tuple = as_tuple
        self.fmtparams = fmtparams

    def _records(self, lines: Iterable[Any]) -> Iterable[Any]:
        rows = csv.reader(lines, **self.fmtparams)
        return map(tuple, rows) if self.as_tuple else rows


@functional("parse_csv_as_dict")
class CSVDictParserIterDataPipe(_TextReader):
    """Yields each row as a dict. Further keywords go to `csv.DictReader`."""

    def __init__(
        self,
        source_datapipe: Source,
        *,
        skip_lines: int = 0,
        decode: bool = True,
        encoding: str = "utf-8",
        errors: str = "ignore",
        return_path: bool = False,
        **fmtparams: Any,
    ) -> None:
        super().__init__(source_datapipe, skip_lines, decode, encoding, errors, return_path)
        self.fmtparams = fmtparams

    def _records(self, lines: Iterable[Any]) -> Iterable[Any]:
        return csv.DictReader(lines, **self.fmtparams)


@functional("parse_json_files")
class JsonParserIterDataPipe(ItemWise):
    """Yields `(path, value)` for each file. Keywords go to `json.loads`."""

    def __init__(self, source_datapipe: Source, **kwargs: Any) -> None:
        super().__init__(source_datapipe)
        self.kwargs = kwargs

    def _apply(self, item: Any) -> Any:
        path, stream = item
        text = stream.read()
        stream.close()
        return path, json.loads(text, **self.kwargs)


@functional("lines_to_paragraphs")
class ParagraphAggregatorIterDataPipe(Stage):
    """Joins `(path, line)` pairs into `(path, paragraph)`. An empty line or a new path ends one."""

    def __init__(self, source_datapipe: Source, joiner: Function = "\n".join) -> None:
        super().__init__(source_datapipe)
        self.joiner = checked_function(joiner)

    def __iter__(self) -> Iterator[Any]:
        runs = itertools.groupby(self.source_datapipe, lambda pair: (pair[0], bool(pair[1])))
        for (path, has_text), pairs in runs:
            if has_text:
                yield path, self.joiner([line for _, line in pairs])
