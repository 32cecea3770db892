"""loader.origins(): which records each sample of a step was made from."""

import gzip
import io
import json
import tarfile

import numpy as np
import pyarrow.feather
import pyarrow.parquet
import pytest

import feedline as fl
from support.files import example, tfrecords
from support.loaders import SERVICES, SOURCES, Again, filled_buffer, flat, on_ranks, plain, seated
from support.origins import name, records, traced
from support.token_files import write_megatron

each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
NUMBERS = list(range(23))


def leaves(value):
    return flat(map(leaves, value)) if isinstance(value, list | tuple) else [value]


KEEP_THEIR_NUMBERS = {
    "shuffle": lambda p: p.shuffle(buffer_size=5).batch(4),
    "filter": lambda p: p.filter(lambda x: x % 3).batch(4),
    "flatmap": lambda p: p.flatmap(lambda x: [x] * (x % 3)).batch(4),
    "map_batches": lambda p: p.map_batches(list, 5).shuffle().batch(4),
    "map_batches generator": lambda p: p.map_batches(lambda xs: (x for x in xs), 9).batch(4),
    "map_batches array": lambda p: p.sharding_filter().map_batches(np.array, 7).map(int).batch(4),
    "cycle and repeat": lambda p: p.shuffle().cycle(2).repeat(2).batch(4),
    "zip": lambda p: p.zip(p.shuffle().header(9)).filter(lambda x: x[0] != x[1]).batch(4),
    "two batches": lambda p: p.batch(3).batch(2),
    "an earlier batch": lambda p: p.batch(4).shuffle(),
    "unbatch": lambda p: p.batch(3).batch(2).map(list).unbatch(2).batch(4),
    "groupby": lambda p: p.groupby(lambda x: x % 3),
    "batch_by": lambda p: p.batch_by(lambda x: x % 3, 4),
    "max_token_bucketize": lambda p: p.max_token_bucketize(40, len_fn=lambda x: 23 - x),
    "bucketbatch": lambda p: p.shuffle().bucketbatch(3, batch_num=2, sort_key=sorted),
    "compose that reorders": lambda p: p.compose(lambda xs: reversed(list(xs))).batch(4),
    "compose that filters": lambda p: p.compose(lambda xs: (x for x in xs if x % 4)).batch(4),
    "cache": lambda p: p.batch(2).in_memory_cache().shuffle().batch(3),
    "random_split": lambda p: p.random_split([1, 1], 0)[1].batch(4),
}


@each_source
@pytest.mark.parametrize("service", ["caller", "workers"])
def test_each_sample_names_the_records_that_it_holds(source, service):
    with fl.DataLoader(source(NUMBERS), reading_service=SERVICES[service]()) as loader:
        for case, build in KEEP_THEIR_NUMBERS.items():
            loader.set_pipe(build(source(NUMBERS)))
            for _ in range(2):
                steps = [(plain(batch), loader.origins()) for batch in loader]
                assert len(steps) > 1
                for batch, origins in steps:
                    assert origins == [list(map(name, leaves(x))) for x in batch], case


def test_indexed_operators_are_traced_by_their_routes():
    numbers = fl.IterableWrapper(NUMBERS)
    for pipe in (
        numbers.sample(30, weights=NUMBERS),
        numbers.select_classes([1], labels=[x % 3 for x in NUMBERS]),
    ):
        assert all(origins == [name(x)] for x, origins in traced(pipe.batch(4)))
    tasks = numbers.episodes(2, 1, 2, 5, labels=[x % 3 for x in NUMBERS])
    for pipe in (tasks, tasks.filter(bool)):
        for task, origins in traced(pipe.batch(2)):
            assert sorted(records(origins)) == sorted(
                task["support"]["data"] + task["query"]["data"]
            )


@each_source
def test_items_that_are_not_one_for_each_member_name_the_whole_group(source):
    pipe = source(NUMBERS[:10]).map_batches(lambda xs: [xs[0]] * 2, 4).batch(3)
    groups = [[0, 1, 2, 3]] * 2 + [[4, 5, 6, 7]] * 2 + [[8], [9]]
    assert [records(origins) for _, origins in traced(pipe)] == groups


@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_a_packed_row_lists_its_documents_in_order(mode):
    documents = fl.Range(30).map(lambda x: [x + 1] * (x * 5 % 11)).map_batches(list, 4)
    for row, origins in traced(documents.pack(8, mode=mode).batch(2)):
        assert records(origins) == list(dict.fromkeys(x - 1 for x in row["tokens"] if x))


def test_a_mix_names_its_sources_even_if_they_share_one():
    even, odd = fl.Range(20).demux(2, lambda x: x % 2)
    sources = {"even": even, "odd": odd, "other": fl.IterableWrapper(range(100, 110))}
    for x, origins in traced(fl.mix(sources, dict.fromkeys(sources, 1)).batch(4)):
        assert origins == [name(x % 100, source="other" if x > 99 else ["even", "odd"][x % 2])]
    for x, origins in traced(
        fl.mix([fl.Range(5), fl.IterableWrapper(range(100, 105))], [1, 1]).batch(4)
    ):
        assert origins == [name(x % 100, source=str(x // 100))]


def test_sources_without_files_or_names_are_told_apart_unless_they_are_zipped():
    low, high = fl.Range(3), fl.IterableWrapper(range(100, 103))
    assert [origins for _, origins in traced(low.concat(high).batch(4))][2:4] == [
        [name(2)],
        [name(0, input=1)],
    ]
    assert traced(low.zip(high.map(abs)).batch(4))[1] == ((1, 101), [name(1), name(1)])
    for x, origins in traced(low.replay(filled_buffer([100, 101]), 0.5).batch(2)):
        assert origins == [name(x - 100, input=1) if x > 99 else name(x)]


@each_source
def test_a_cache_that_two_pipes_share_names_the_right_source_in_each(source):
    cached = source(NUMBERS).map(abs).in_memory_cache()
    assert traced(cached.batch(4)) == [(x, [name(x)]) for x in NUMBERS]
    mixed = fl.mix(
        {"first": fl.IterableWrapper(range(100, 103)).map(abs), "kept": cached},
        {"first": 1, "kept": 1},
    )
    for x, origins in traced(mixed.batch(4)):
        assert origins == [name(x % 100, source="first" if x > 99 else "kept")]


def write_tar(path, keys):
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
        for key in keys:
            member = tarfile.TarInfo(f"{key}.cls")
            member.size = len(str(key))
            tar.addfile(member, io.BytesIO(str(key).encode()))


def read_keys(files):
    return fl.WebDataset(files).map(lambda sample: sample["__key__"])


def write_arrow(path, numbers):
    pyarrow.feather.write_feather(pyarrow.table({"x": numbers}), path, "uncompressed", chunksize=7)


def write_parquet(path, numbers):
    pyarrow.parquet.write_table(pyarrow.table({"x": numbers}), path, row_group_size=7)


def write_jsonl(path, numbers):
    path.write_bytes(gzip.compress("".join(f'\n{{"x": {x}}}\n' for x in numbers).encode()))


def write_csv(path, numbers):
    path.write_text("x,note\n" + "".join(f'{x},"two\nlines"\n' for x in numbers))


#: How to write some numbers to a file, and how to read them.
FORMATS = {
    "jsonl.gz": (write_jsonl, lambda files: fl.JsonLines(files).map(lambda row: row["x"])),
    "csv": (write_csv, lambda files: fl.Csv(files).map(lambda row: row["x"])),
    "txt": (lambda path, xs: path.write_text("\n\n".join(map(str, xs))), fl.TextLines),
    "npy": (lambda path, xs: np.save(path, np.array(xs)), fl.Npy),
    "bin": (
        lambda path, xs: np.array(xs, "uint16").repeat(2).tofile(path),
        lambda files: fl.TokenFile(files, "uint16", 2).map(lambda window: window[0]),
    ),
    "megatron.bin": (
        lambda path, xs: write_megatron(path.with_suffix(""), [[[x], [7]] for x in xs]),
        lambda files: fl.Megatron(files).map(lambda document: document[0]),
    ),
    "tfrecord": (
        lambda path, xs: path.write_bytes(tfrecords(example(x % 100 + x // 100 * 50) for x in xs)),
        lambda files: fl.TFRecord(files).map(lambda row: row["n"][0] + row["n"][0] // 50 * 50),
    ),
    "tar": (write_tar, read_keys),
    "tgz": (write_tar, read_keys),
    "indexed.csv": (write_csv, lambda files: fl.Csv(files, indexed=True).map(lambda row: row["x"])),
    "json": (lambda path, xs: path.write_text(json.dumps(list(xs))), fl.Json),
    "arrow": (write_arrow, lambda files: fl.Arrow(files).map(lambda row: row["x"])),
    "parquet": (write_parquet, lambda files: fl.Parquet(files).map(lambda row: row["x"])),
}


@pytest.mark.parametrize("extension", FORMATS)
def test_a_record_is_counted_from_0_in_its_file_without_headers_and_blank_lines(
    tmp_path, extension
):
    write, read = FORMATS[extension]
    files = [f"a/x.{extension}", f"b/x.{extension}"]
    for place, file in enumerate(files):
        (tmp_path / file).parent.mkdir()
        write(tmp_path / file, range(100 * place, 100 * place + 40))
    pipe = read([str(tmp_path / file) for file in files]).map(int)
    pipe = pipe.shuffle(buffer_size=3).sharding_filter(lanes=3).batch(5)
    loader = fl.DataLoader(pipe)
    for _ in range(16):
        loader.load_state_dict(loader.state_dict())
        batch = next(iter(loader))
        assert loader.origins() == [[name(x % 100, files[x // 100])] for x in batch]


def test_rows_of_a_table_are_named_and_excluded_where_batches_are_gathered_by_column():
    pipe = fl.Table({"x": NUMBERS}).shuffle().batch(4).collate()
    loader, seen = fl.DataLoader(pipe, tensors="numpy"), []
    loader.load_state_dict(loader.state_dict(), exclude=[name(5)])
    for batch in loader:
        assert loader.origins() == [[name(x)] for x in plain(batch["x"])]
        seen += plain(batch["x"])
    assert sorted([5, *seen]) == NUMBERS


def test_a_released_state_counts_the_blank_lines_before_its_position(tmp_path):
    (tmp_path / "a.txt").write_text("0\n\n\n1\n2\n")
    loader = fl.DataLoader(fl.JsonLines(tmp_path / "a.txt"))
    details = json.dumps({"positions": [[0, 2, ["+", 0, [1, 0, 0, 4, 6]]]]})
    released = {"version": 1, "samples": 2, "batches": 2, "details": details}
    loader.load_state_dict(loader.state_dict() | released)
    assert [(x, loader.origins()) for x in loader] == [(2, [[name(2, "a.txt")]])]


def test_a_bad_record_has_a_number_and_errors_still_name_the_line(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"x": 0}\n\n{bad\n\n{"x": 2}\n')
    assert traced(fl.JsonLines(path).batch(5), on_error="skip") == [
        ({"x": x}, [name(x, "rows.jsonl")]) for x in (0, 2)
    ]
    with pytest.raises(fl.DataError, match="line 3"):
        traced(fl.JsonLines(path).batch(5))


def test_an_image_or_a_listed_file_is_a_file_of_one_record(tmp_path):
    files = ["cat/1.png", "cat/2.png"]
    (tmp_path / "cat").mkdir()
    for file in files:
        (tmp_path / file).write_bytes(b"unread")
    expected = [[name(0, file)] for file in files]
    assert [origins for _, origins in traced(fl.ImageFolder(tmp_path).batch(2))] == expected
    listed = traced(fl.FileLister(tmp_path / "cat").flatmap(lambda path: [path]).batch(2))
    assert [origins for _, origins in listed] == [[name(0, "1.png")], [name(0, "2.png")]]


def test_files_of_one_name_in_two_sources_keep_their_folders(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.txt").write_text(folder)
    pipe = fl.TextLines(tmp_path / "a/part.txt").concat(fl.TextLines(tmp_path / "b/part.txt"))
    assert traced(pipe.batch(2)) == [(x, [name(0, f"{x}/part.txt")]) for x in "ab"]


@pytest.mark.parametrize("uneven", ["balance", "mask"])
@pytest.mark.parametrize(
    "build",
    [
        lambda p: p.shuffle().sharding_filter().batch(3),
        lambda p: p.sharding_filter().filter(lambda x: x % 3 or x < 4).batch(3),
        lambda p: p.sharding_filter().filter(lambda x: x % 3 or x < 4).batch(2).batch(2),
        lambda p: p.sharding_filter().batch_by(lambda x: x % 2, 5),
    ],
)
def test_moved_split_and_padding_samples_keep_their_origins(build, uneven):
    def run(service):
        loader = fl.DataLoader(build(fl.Range(41)), reading_service=service, uneven=uneven)
        return [(step[0] if uneven == "mask" else step, loader.origins()) for step in loader]

    for batch, origins in flat(on_ranks(3, run)):
        assert origins == [list(map(name, leaves(x))) for x in batch]


def test_a_source_that_shards_itself_names_the_rank():
    pipe = fl.IterableWrapper(Again([7, 8]), sharded=True).batch(2)
    loader = seated(pipe, 1, 2, uneven="allow")
    next(iter(loader))
    assert loader.origins() == [[name(0, rank=1)], [name(1, rank=1)]]


def test_origins_follow_the_running_step_and_are_plain_json():
    loader = fl.DataLoader(fl.Range(10).batch(2).collate())
    with pytest.raises(fl.Error, match="none was delivered yet"):
        loader.origins()
    steps = iter(loader)
    next(steps)
    assert json.loads(json.dumps(loader.origins())) == [[name(0)], [name(1)]]
    loader.skip(2)
    next(steps)
    assert loader.origins() == [[name(6)], [name(7)]]
