"""Every source, as Python text and as a model. A new source adds one row to a table here."""

import gzip
import io
import json
from itertools import accumulate, pairwise

import numpy as np

from endurance.random_pipes.model import Model
from support.files import COMPRESSORS, example, json_lines, tar, tfrecords, write
from support.token_files import write_megatron

#: How many records each file of a dataset has. The records are the numbers from 0 on.
DATASETS = [(13,), (9, 14), (5, 1, 9, 4, 6), (3, 4, 2, 5, 3, 4, 6)]

#: Makes a record so large that even a few files are split among many lanes.
PADDING = " " * 2000


def _lines(numbers):
    return b"".join(b"%d\n" % n for n in numbers)


def _damaged_lines(numbers):
    return "".join(f"{'{' if n % 7 == 3 else n}{PADDING}\n" for n in numbers).encode()


def _shard(numbers):
    return tar((f"{n}.cls", b"%d" % n) for n in numbers)


def _npy(numbers):
    np.save(file := io.BytesIO(), np.array([[n, -n] for n in numbers]))
    return file.getvalue()


def _parquet(numbers):
    import pyarrow as pa
    from pyarrow import parquet

    parquet.write_table(pa.table({"n": list(numbers)}), file := io.BytesIO(), row_group_size=4)
    return file.getvalue()


def _arrow(numbers):
    import pyarrow as pa

    table = pa.table({"n": list(numbers)})
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 4)
    return file.getvalue()


FORMATS = {
    "txt": _lines,
    "txt.gz": lambda numbers: gzip.compress(_lines(numbers)),
    "jsonl": lambda numbers: json_lines({"n": n, "text": PADDING} for n in numbers),
    "json": lambda numbers: json.dumps(list(numbers), indent=1).encode(),
    "damaged.jsonl": _damaged_lines,
    "csv": lambda numbers: b"n,text\n" + b"".join(b'%d,"a\nb"\n' % n for n in numbers),
    "parquet": _parquet,
    "arrow": _arrow,
    "tfrecord": lambda numbers: tfrecords(map(example, numbers)),
    "tar": _shard,
    "tar.zst": lambda numbers: COMPRESSORS["zstd"](_shard(numbers)),
    "npy": _npy,
    "bin": lambda numbers: np.repeat(np.array(numbers, "<u2"), 2).tobytes(),
}


def write_datasets(folder):
    for dataset, sizes in enumerate(DATASETS):
        for file, bounds in enumerate(pairwise([0, *accumulate(sizes)])):
            for kind, encode in FORMATS.items():
                write(folder / f"{kind}-{dataset}/{file}.{kind}", encode(range(*bounds)))
            write_megatron(folder / f"pairs-{dataset}/{file}", [[[0], [n]] for n in range(*bounds)])
            for n in range(*bounds):
                for kind, extension in [("images", "png"), ("sounds", "wav"), ("videos", "mp4")]:
                    write(folder / f"{kind}-{dataset}/{file}/{n:02}.{extension}", b"%d" % n)


def _files(kind, text, indexed=False):
    def draw(random, setting):
        dataset = random.randrange(len(DATASETS))
        model = Model.of(range(sum(DATASETS[dataset])), indexed)
        return text.format(f"DATA / '{kind}-{dataset}'"), model

    return draw


def _objects(text, indexed=False):
    def draw(random, setting):
        count = random.choice([random.randint(0, 8), *random.choices(range(9, 40), k=7)])
        return text.format(count), Model.of(range(count), indexed)

    return draw


def _damaged(random, setting):
    if not setting.skips:
        return None
    text, model = _files("damaged.jsonl", "fl.JsonLines({})")(random, setting)
    return text, model.without(lambda n: n % 7 == 3, "skipped").but(faulty=True)


def _own_share(random, setting):
    if not setting.own_shares:
        return None
    count, power = random.randint(8, 40), random.randint(1, 3)
    items = f"{random.choice(['Again', 'Resumable'])}(share(range({count}), rank, W, {power}))"
    model = Model.of(range(count), False, lanes=setting.lanes).stream()
    return f"fl.IterableWrapper({items}, sharded=True)", model


#: A row's name starts with its source's. It gives None where it does not fit the setting.
SOURCES = {
    "Range": _objects("fl.Range({})", indexed=True),
    "SequenceWrapper": _objects("fl.SequenceWrapper(range({}))", indexed=True),
    "IterableWrapper list": _objects("fl.IterableWrapper(list(range({})))", indexed=True),
    "IterableWrapper": _objects("fl.IterableWrapper(Again(range({})))"),
    "IterableWrapper with state": _objects("fl.IterableWrapper(Resumable(range({})))"),
    "IterableWrapper sharded": _own_share,
    "TextLines": _files("txt", "fl.TextLines({}).map(int)"),
    "TextLines compressed": _files("txt.gz", "fl.TextLines({}).map(int)"),
    "JsonLines": _files("jsonl", "fl.JsonLines({}).map(lambda row: row['n'])"),
    "JsonLines damaged": _damaged,
    "JsonLines indexed": _files(
        "jsonl", "fl.JsonLines({}, indexed=True).map(lambda row: row['n'])", indexed=True
    ),
    "Json": _files("json", "fl.Json({})"),
    "Csv": _files("csv", "fl.Csv({}).map(lambda row: int(row['n']))"),
    "Csv indexed": _files(
        "csv", "fl.Csv({}, dtypes=dict(n=int), indexed=True).map(lambda r: r['n'])", indexed=True
    ),
    "Parquet": _files("parquet", "fl.Parquet({}).map(lambda row: row['n'])"),
    "Arrow": _files("arrow", "fl.Arrow({}).map(lambda row: row['n'])", indexed=True),
    "Table": _objects("fl.Table(dict(n=range({}))).map(lambda row: row['n'])", indexed=True),
    "TFRecord": _files("tfrecord", "fl.TFRecord({}).map(lambda row: int(row['n'][0]))"),
    "WebDataset": _files("tar", "fl.WebDataset({}).map(lambda row: row['cls'])", indexed=True),
    "WebDataset compressed": _files("tar.zst", "fl.WebDataset({}).map(lambda row: row['cls'])"),
    "Npy": _files("npy", "fl.Npy({}).map(lambda row: int(row[0]))", indexed=True),
    "TokenFile": _files(
        "bin", "fl.TokenFile({}, 'uint16', 2).map(lambda row: int(row[1]))", indexed=True
    ),
    "Megatron": _files("pairs", "fl.Megatron({}).map(lambda row: int(row[1]))", indexed=True),
    "ImageFolder": _files(
        "images", "fl.ImageFolder({}).map(lambda row: int(row['image']))", indexed=True
    ),
    "AudioFolder": _files(
        "sounds", "fl.AudioFolder({}).map(lambda row: int(row['audio']))", indexed=True
    ),
    "VideoFolder": _files(
        "videos", "fl.VideoFolder({}).map(lambda row: int(Path(row['video']).stem))", indexed=True
    ),
    "FileLister": _files(
        "images",
        "fl.FileLister({}, recursive=True).map(lambda path: int(Path(path).stem))",
        indexed=True,
    ),
}
