"""TFRecord, Npy and TokenFile."""

import gzip
import lzma
import os
import zlib

import numpy as np
import pytest

import feedline as fl
from support.files import example, public, tfrecord_header, tfrecords, write


def numbers(examples):
    return [int(row["n"][0]) for row in examples]


def arrays(pipe):
    with fl.DataLoader(pipe, tensors="numpy") as loader:
        return list(loader)


@pytest.mark.parametrize("name", ["example", "sequence_example"])
def test_the_public_tfrecords(name):
    rows = arrays(fl.TFRecord(public(f"tfrecord/{name}.tfrecord")))
    assert len(rows) == 4
    for i, row in enumerate(rows):
        floats = list(range(10 * i, 10 * i + 10))
        assert (row["x_float"].dtype, row["x_float"].tolist()) == (np.float32, floats)
        assert (row["x_int"].dtype, row["x_int"].tolist()) == (np.int64, [10 * x for x in floats])
        assert row["x_byte"] == [b"test str"]
        if name == "sequence_example":
            assert [step.tolist() for step in row["x_float_seq"]] == [floats] * (2 * i + 3)
            assert row["x_byte_seq"] == [[b"test str"]] * (2 * i + 3)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_tfrecords_may_be_compressed(tmp_path, compress):
    path = write(tmp_path / "a", compress(tfrecords(map(example, range(100)))))
    assert numbers(fl.TFRecord(path)) == list(range(100))


def test_every_damaged_byte_and_every_cut_of_a_tfrecord_is_an_error(tmp_path):
    first, second = tfrecords([example(1)]), tfrecords([example(2)])
    for at in range(len(second)):
        flipped = second[:at] + bytes([second[at] ^ 4]) + second[at + 1 :]
        for damaged in (flipped, second[: max(at, 1)]):
            with pytest.raises(fl.DataError, match=r"a\.tfrecord, record 2"):
                list(fl.TFRecord(write(tmp_path / "a.tfrecord", first + damaged)))


def test_bad_tfrecords_can_be_skipped(tmp_path):
    data = tfrecords([example(1), b"no example", bytes(200), example(4)]) + tfrecord_header(2**63)
    pipe = fl.TFRecord(write(tmp_path / "a", data), max_record_bytes=100)
    assert numbers(fl.DataLoader(pipe, on_error="skip")) == [1, 4]


def test_the_public_arrays():
    paths = sorted(public("npy").glob("*.npy"))
    assert len(paths) == 15
    for path in paths:
        if "scalar" in path.name:
            with pytest.raises(fl.DataError, match="no rows"):
                fl.Npy(path)
        else:
            np.testing.assert_array_equal(arrays(fl.Npy(path)), np.load(path), strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", ">u2", "<f2", ">f8", ">c8", "<i8"])
def test_rows_come_in_native_form_whatever_the_layout(tmp_path, order, dtype):
    parts = [np.arange(n * 6).reshape(n, 2, 3).astype(dtype, order=order) for n in (2, 0, 700)]
    for i, part in enumerate(parts):
        np.save(tmp_path / f"{i}.npy", part)
    np.testing.assert_array_equal(arrays(fl.Npy(tmp_path)), np.concatenate(parts), strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<U4", ">U4", "S4"])
@pytest.mark.parametrize("shape", [(12,), (4, 3), (2, 3, 2), (2, 0)])
def test_rows_of_strings_are_strings_or_lists_of_them(tmp_path, order, dtype, shape):
    words = ["", "four", "a\0b", " ", "é😀" if "U" in dtype else b"\xff"]
    array = np.resize(np.array(words, dtype), shape).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    assert list(fl.Npy(tmp_path)) == array.tolist()
    with pytest.raises(fl.DataError, match="strings, not tokens"):
        fl.TokenFile(tmp_path, "uint8", 1)


def test_a_string_that_is_no_unicode_is_named(tmp_path):
    np.save(tmp_path / "a.npy", np.array(["fine", "\ud83d"]))
    with pytest.raises(fl.DataError, match=r"a\.npy, row 1 .*not valid Unicode"):
        list(fl.Npy(tmp_path))


def test_arrays_that_cannot_be_read_are_named(tmp_path):
    path = tmp_path / "a.npy"
    for array, message in [(np.array([None]), "type '.O'"), (np.zeros(1, "i4,f4"), "records")]:
        np.save(path, array)
        with pytest.raises(fl.DataError, match=rf"a\.npy: .*{message}"):
            fl.Npy(path)
    np.save(path, np.zeros((4, 4)))
    with pytest.raises(fl.DataError, match="max_record_bytes"):
        fl.Npy(path, max_record_bytes=31)
    for size in (200, 50, 3):
        os.truncate(path, size)
        with pytest.raises(fl.DataError, match="cut short"):
            fl.Npy(path)


@pytest.mark.parametrize("dtype", ["uint16", np.int32, np.dtype("uint8")])
def test_token_windows_are_consecutive_within_each_file(tmp_path, dtype):
    np.arange(200, 211).astype(dtype).tofile(tmp_path / "a.bin")
    np.save(tmp_path / "b.npy", np.arange(4).astype(dtype))
    expected = np.array([range(200, 204), range(204, 208), range(4)], np.int64)
    np.testing.assert_array_equal(arrays(fl.TokenFile(tmp_path, dtype, 4)), expected, strict=True)


@pytest.mark.parametrize("batch_size", [3, 400])
def test_token_windows_are_written_straight_into_their_batch(tmp_path, batch_size):
    windows = np.random.default_rng(0).integers(2**16, size=(1000, 2048), dtype=np.uint16)
    windows[:900].tofile(tmp_path / "a.bin")
    windows[900:].tofile(tmp_path / "b.bin")
    order = list(fl.Range(1000).shuffle())
    pipe = fl.TokenFile(tmp_path, "uint16", 2048).shuffle().batch(batch_size).collate()
    assert "writes into the batch" in fl.DataLoader(pipe).explain()
    np.testing.assert_array_equal(np.concatenate(arrays(pipe)), windows[order])


def test_no_window_comes_from_a_token_file_that_was_rewritten(tmp_path):
    path = write(tmp_path / "a.bin", b"12345678")
    pipe = fl.TokenFile(path, "uint8", 2).batch(4).collate()
    os.utime(write(path, b"87654321"), (1, 1))
    with pytest.raises(fl.DataError, match=r"(?s)window 0.*has changed"):
        next(iter(fl.DataLoader(pipe)))


def test_token_files_that_do_not_fit_are_refused(tmp_path):
    path = write(tmp_path / "a.bin", b"123")
    with pytest.raises(fl.DataError, match="cut short"):
        fl.TokenFile(path, "uint16", 1)
    with pytest.raises(ValueError, match="integers"):
        fl.TokenFile(path, "float32", 1)
    with pytest.raises(ValueError, match="little-endian"):
        fl.TokenFile(path, ">u2", 1)
    with pytest.raises(ValueError, match="seq_len"):
        fl.TokenFile(path, "uint8", 0)
    for name, compress in [("a.bin.gz", gzip.compress), ("xz.bin", lzma.compress)]:
        with pytest.raises(fl.DataError, match="compressed"):
            fl.TokenFile(write(tmp_path / name, compress(b"1234")), "uint8", 1)


def test_more_than_four_billion_windows(tmp_path):
    with (tmp_path / "big.bin").open("wb") as out:
        out.seek(2**32 + 5)
        out.write(b"\x07")
    pipe = fl.TokenFile(tmp_path / "big.bin", "uint8", 1)
    assert (len(pipe), pipe[2**32 + 5].tolist()) == (2**32 + 6, [7])
