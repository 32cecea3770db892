from pathlib import Path

import pyarrow
import pyarrow.parquet

from support import sounds as made

files = sorted(made.write_folder(Path("sounds"), each=8).glob("*/*"))
rows = [{"audio": {"bytes": x.read_bytes(), "path": x.name}, "text": x.stem} for x in files[:8]]
Path("speech").mkdir()
pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "speech/0.parquet")


def after():
    assert globals()["batch"]["audio"].shape == (4, 80, 3000)
    padded = list(globals()["batches"])
    assert sum(len(batch["audio"]) for batch in padded) == len(files)
    assert all(batch["length"].max() * len(batch["length"]) <= 12 * 16000 for batch in padded)
