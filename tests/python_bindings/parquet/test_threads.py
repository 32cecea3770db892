"""pyarrow runs on the loader's threads, which must let go at any moment."""

import numpy as np
import pytest

from support.files import write
from support.loaders import run_python
from support.parquet import parquet

PROGRAM = """
    import gc, os, threading
    import feedline as fl

    def make():
        pipe = fl.Parquet({path!r}).shuffle(buffer_size=100).batch(100).collate()
        service = fl.InProcessReadingService(3)
        return fl.DataLoader(pipe, reading_service=service, tensors="numpy")

    for how in range(6):
        loader = make()
        next(iter(loader))
        loader.shutdown() if how % 2 else None
        del loader
        gc.collect()

    loader = make()
    steps = iter(loader)
    seen = len(next(steps)["x"])
    if (child := os.fork()) == 0:
        os._exit(sum(len(batch["x"]) for batch in make()) != 20_000)
    assert os.waitpid(child, 0)[1] == 0
    assert seen + sum(len(batch["x"]) for batch in steps) == 20_000

    def read_on(rows):
        try:
            while True:
                list(rows)
        except fl.Error:  # as the interpreter exits
            pass

    for rows in (make(), fl.Parquet({path!r})):
        threading.Thread(target=read_on, args=[rows], daemon=True).start()
    next(iter(loader))
"""


@pytest.mark.parametrize("group", [100, 10_000], ids=["small groups", "large groups"])
def test_loaders_are_abandoned_forked_and_left_running_at_exit(tmp_path, group):
    values = np.random.default_rng(0).bytes(20_000 * 400)
    columns = {"x": [values[at : at + 400] for at in range(0, len(values), 400)]}
    path = write(tmp_path / "a.parquet", parquet(columns, group))
    result = run_python(PROGRAM.format(path=str(path)), timeout=120)
    assert result.returncode == 0, result.stderr
