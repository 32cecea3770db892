"""A sample whose parts are each within `max_record_bytes` may still be too large in all."""

import gzip
import io
import os
import tarfile

import numpy as np
import pytest

import feedline as fl
from support.files import tar, tar_entry, tfrecords, write
from support.loaders import run_python


def write_shard(folder, members, stream):
    data = tar([("a.cls", b"1"), *members, ("c.cls", b"3")])
    return write(folder / "shard.tar", gzip.compress(data) if stream else data)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "more",
    [
        lambda i: (f"b.{i}", bytes(100)),
        lambda i: (f"b.{i}.gz", gzip.compress(bytes(100))),
        lambda i: tar_entry(f"b.{i}", tarfile.LNKTYPE, "b.first"),
    ],
    ids=["plain", "packed", "linked"],
)
def test_a_sample_may_hold_four_times_the_limit_and_no_more(tmp_path, more, stream):
    def shard(count):
        members = [("b.first", bytes(100)), *map(more, range(count - 1))]
        return fl.WebDataset(write_shard(tmp_path, members, stream), max_record_bytes=100)

    assert [len(sample) for sample in shard(4)] == [2, 5, 2]
    pipe = shard(5)
    with pytest.raises(fl.DataError, match=r"shard\.tar, (sample b|member b\.).*max_record_bytes"):
        list(pipe)
    assert [sample["cls"] for sample in fl.DataLoader(pipe, on_error="skip")] == [1, 3]


def test_thirty_members_of_200_mb_are_refused_before_they_are_read(tmp_path):
    with (tmp_path / "big.tar").open("wb") as out:
        for i in range(30):
            member = tarfile.TarInfo(f"huge.{i}")
            member.size = 200 << 20
            out.write(member.tobuf())
            out.seek(member.size, os.SEEK_CUR)
        out.write(bytes(1024))
    result = run_python(f"""
        import resource, feedline as fl
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        list(fl.WebDataset({str(tmp_path / "big.tar")!r}))
    """)
    assert "DataError" in result.stderr
    assert "big.tar, sample huge" in result.stderr
    assert "raise max_record_bytes" in result.stderr


def test_a_tfrecord_that_parses_to_many_times_its_size_is_refused(tmp_path):
    def field(tag, data):
        size = [len(data) & 127 | 128, len(data) >> 7 & 127 | 128, len(data) >> 14]
        return bytes([tag << 3 | 2, *size]) + data

    def strings(count):
        feature = field(1, b"x") + field(2, field(1, b"\x0a\0" * count))
        path = write(tmp_path / "a.tfrecord", tfrecords([field(1, field(1, feature))]))
        return list(fl.TFRecord(path, max_record_bytes=2 * count + 30))

    assert strings(1000) == [{"x": [b""] * 1000}]
    with pytest.raises(fl.DataError, match=r"a\.tfrecord, record 1 .*sample .*max_record_bytes"):
        strings(310_000)


def test_an_empty_array_of_strings_that_would_be_endless_lists_is_refused(tmp_path):
    array = io.BytesIO()
    np.save(array, np.zeros((10**12, 0), "U1"))
    with pytest.raises(fl.DataError, match=r"member b\.npy .*max_record_bytes"):
        list(fl.WebDataset(write_shard(tmp_path, [("b.npy", array.getvalue())], False)))


@pytest.mark.parametrize(("count", "values"), [(1, 2_000_000), (4, 1_000_000)])
def test_json_members_count_at_their_parsed_size(tmp_path, count, values):
    text = b"[" + b"{}," * values + b"1]"
    members = [(f"b.{i}.json", text) for i in range(count)]
    with pytest.raises(fl.DataError, match=r"member b\.\d\.json .*max_record_bytes"):
        list(fl.WebDataset(write_shard(tmp_path, members, False), max_record_bytes=len(text)))
