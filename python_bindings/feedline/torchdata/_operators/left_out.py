"""torchdata's datapipes that Feedline does not have. Each says what to use instead."""

import types
from typing import Any, NoReturn

from feedline.torchdata._operators.base import Source, functional

_LIST = "list_files_by_fsspec()"
_OPEN = "open_files_by_fsspec()"


def _left_out(name: str, method: str, remedy: str) -> type:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"feedline.torchdata has no {name} ({method}). Use {remedy}.")

    members = {"__init__": refuse, "__doc__": f"Left out. Use {remedy}.", "__module__": __name__}
    return functional(method)(types.new_class(name, (Source,), {}, lambda x: x.update(members)))


AISFileLister = _left_out("AISFileLister", "list_files_by_ais", f"{_LIST} on AIStore's S3 endpoint")
AISFileLoader = _left_out("AISFileLoader", "load_files_by_ais", f"{_OPEN} on AIStore's S3 endpoint")
DataFrameMaker = _left_out(
    "DataFrameMaker", "dataframe", "batch(n).map(pandas.DataFrame), since TorchArrow is archived"
)
GDriveReader = _left_out(
    "GDriveReader", "read_from_gdrive", "gdown to download the file, and then open_files()"
)
IoPathFileLister = _left_out("IoPathFileLister", "list_files_by_iopath", _LIST)
IoPathFileOpener = _left_out("IoPathFileOpener", "open_files_by_iopath", _OPEN)
IoPathSaver = _left_out("IoPathSaver", "save_by_iopath", "save_by_fsspec()")
ParquetDataFrameLoader = _left_out(
    "ParquetDataFrameLoader",
    "load_parquet_as_df",
    "feedline.Parquet(paths) for rows, or map(pyarrow.parquet.read_table) for tables",
)
RarArchiveLoader = _left_out(
    "RarArchiveLoader", "load_from_rar", "flatmap() with the rarfile package, or repack as a tar"
)
S3FileLister = _left_out(
    "S3FileLister", "list_files_by_s3", f'{_LIST}, or feedline.FileLister("s3://bucket/prefix")'
)
S3FileLoader = _left_out(
    "S3FileLoader", "load_files_by_s3", f"{_OPEN}, or an s3:// path in one of Feedline's sources"
)
