"""Arrow files on a server."""

import pyarrow as pa
import pytest

import feedline as fl
from support.loaders import SERVICES
from support.tables import write_arrow


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_rank_fetches_an_arrow_file_once_for_all_its_workers(server, tmp_path, compression):
    table = pa.table({"n": range(500)})
    data = write_arrow(tmp_path / "a", table, 64, compression=compression).read_bytes()
    pipe = fl.Arrow(server.put("a.arrow", data))
    with fl.DataLoader(pipe, reading_service=SERVICES["workers"]()) as loader:
        assert list(loader) == table.to_pylist()
    assert len(server.gets()) == 1
