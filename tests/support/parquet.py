"""Parquet files for tests, sound and damaged."""

import pyarrow as pa
import pyarrow.parquet as pq

from support.files import write


def parquet(columns, group=None, **options):
    """The bytes of a file, with `group` rows in each row group."""
    out = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), out, row_group_size=group, **options)
    return out.getvalue().to_pybytes()


def write_numbers(folder, sizes, group):
    """Files of `sizes` rows, whose column "n" counts through all of them."""
    for file, size in enumerate(sizes):
        first = sum(sizes[:file])
        numbers = pa.array(range(first, first + size), pa.int64())
        write(folder / f"{file}.parquet", parquet({"n": numbers}, group))
    return folder


def damage(path, group, column=0):
    """Overwrites the header of one column's first page."""
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * 12)


def numbers_of(rows):
    return [row["n"] for row in rows]
