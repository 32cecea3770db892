"""Megatron's pairs, and TokenFile's windows and headers."""

import itertools
import os
import struct

import numpy as np
import pytest

import feedline as fl
from support.files import public, write
from support.loaders import SERVICES, plain, through_json
from support.token_files import CODES, llmc, megatron, write_megatron

DOCUMENTS = [[[1, 2, 3]], [[4], [], [5, 6]], [], [[]], [[127]]]
JOINED = [[1, 2, 3], [4, 5, 6], [], [], [127]]


def test_the_public_megatron_pair():
    (path,) = public("megatron").glob("*.bin")
    documents = [np.asarray(document) for document in fl.Megatron(path)]
    sizes = np.fromfile(path.with_suffix(".idx"), "<i4", 100, offset=34)
    assert [*map(len, documents)] == sizes.tolist()
    assert sizes.sum() == 5945
    np.testing.assert_array_equal(np.concatenate(documents), np.fromfile(path, "<i4"))


@pytest.mark.parametrize(
    ("dtype", "code"),
    [*CODES.items(), ("float32", CODES["float64"]), ("float64", CODES["float32"])],
)
def test_a_document_is_all_its_sequences_as_int64(tmp_path, dtype, code):
    pipe = fl.Megatron(write_megatron(tmp_path / "a", DOCUMENTS, dtype, code))
    assert (len(pipe), plain(list(pipe))) == (5, JOINED)
    assert np.asarray(pipe[1]).dtype == np.int64


@pytest.mark.parametrize(
    "paths",
    [
        [""],
        ["*"],
        ["*.bin"],
        ["*.idx"],
        ["{a,b}.v1"],
        ["?.v1"],
        ["a.v1", "b.v1.idx"],
        ["a.v1.bin", "a.v1.idx", "b.v1.idx", "b.v1.bin"],
    ],
)
def test_a_pair_is_read_once_however_it_is_named(tmp_path, paths):
    write_megatron(tmp_path / "a.v1", [[[1]], [[2]]])
    write_megatron(tmp_path / "b.v1", [[[70_000]]], "int32")
    assert plain(list(fl.Megatron([tmp_path / path for path in paths]))) == [[1], [2], [70_000]]


def test_a_pair_that_is_named_twice_is_read_twice(tmp_path):
    prefix = write_megatron(tmp_path / "a", [[[1]]])
    assert len(fl.Megatron([prefix, prefix])) == 2


def test_indexes_with_modes_or_without_documents(tmp_path):
    tokens, index = megatron([[[1], [2, 3]]], "uint16")
    write(tmp_path / "a.bin", tokens)
    write(tmp_path / "a.idx", index + bytes(2))
    assert plain(list(fl.Megatron(tmp_path))) == [[1, 2, 3]]
    write(tmp_path / "a.idx", index[:26] + struct.pack("<Q", 1) + index[34:-8])
    assert plain(list(fl.Megatron(tmp_path))) == [[1], [2, 3]]
    assert len(fl.Megatron(write_megatron(tmp_path / "empty", []))) == 0


def test_documents_are_packed_alike_in_workers_and_after_a_resume(tmp_path):
    prefix = write_megatron(tmp_path / "a", [[[n] * (n % 7)] for n in range(60)])
    pipe = fl.Megatron(prefix).shuffle().sharding_filter().pack(8, eos=0).batch(2).collate()
    first = fl.DataLoader(pipe)
    steps = [(plain(batch), first.state_dict()) for batch in first]
    with fl.DataLoader(pipe, reading_service=SERVICES["workers"]()) as second:
        second.load_state_dict(through_json(steps[4][1]))
        assert plain(list(second)) == [batch for batch, _ in steps[5:]]


def patched(data, at, *fields):
    new = struct.pack(*fields)
    return data[:at] + new + data[at + len(new) :]


# DOCUMENTS has 6 sequences. Their sizes start at byte 34, their starts at 58, and the marks at 106.
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tokens, index: (tokens[:-2], index), "14 bytes.*has 12: that is cut short"),
        (lambda tokens, index: (tokens * 2, index), "belongs to another index"),
        (lambda tokens, index: (tokens, index[:-8]), "index is cut short"),
        (lambda tokens, index: (tokens, index[:20]), "cut short in its header"),
        (lambda tokens, index: (tokens, b""), "no Megatron index"),
        (lambda tokens, index: (index, tokens), "no Megatron index"),
        (lambda tokens, index: (tokens, b"TNTIDX\0\0" + index[8:]), "dataset-impl mmap"),
        (lambda tokens, index: (tokens, patched(index, 9, "<Q", 2)), "version 2"),
        (lambda tokens, index: (tokens, patched(index, 17, "B", 11)), "code of no dtype"),
        (lambda tokens, index: (tokens, patched(index, 18, "<Q", 2**62 + 6)), "do not fit"),
        (lambda tokens, index: (tokens, patched(index, 146, "<q", 5)), "do not cover"),
        (lambda tokens, index: (tokens, patched(index, 58, "<q", 2)), "start at byte 0"),
    ],
)
def test_a_damaged_pair_is_refused(tmp_path, damage, message):
    tokens, index = damage(*megatron(DOCUMENTS, "uint16"))
    write(tmp_path / "a.bin", tokens)
    write(tmp_path / "a.idx", index)
    with pytest.raises(fl.DataError, match=message) as error:
        fl.Megatron(tmp_path / "a")
    assert "a.idx" in str(error.value)


@pytest.mark.parametrize(
    ("patch", "lost"),
    [
        ((38, "<i", 2), [1]),
        ((38, "<i", -1), [1]),
        ((74, "<q", 2**62), [1]),
        ((114, "<q", 9), [0, 1]),
    ],
)
def test_a_damaged_entry_is_named_or_skipped(tmp_path, patch, lost):
    index = write_megatron(tmp_path / "a", DOCUMENTS).with_suffix(".idx")
    write(index, patched(index.read_bytes(), *patch))
    with pytest.raises(fl.DataError, match=f"(?s)a.bin, document {lost[0]}.*index is damaged"):
        list(fl.Megatron(index))
    kept = plain(list(fl.DataLoader(fl.Megatron(index), on_error="skip")))
    assert kept == [tokens for number, tokens in enumerate(JOINED) if number not in lost]


@pytest.mark.parametrize("number", [0.5, np.nan, np.inf])
def test_a_float_that_is_no_token_is_an_error(tmp_path, number):
    with pytest.raises(fl.DataError, match="no token"):
        fl.Megatron(write_megatron(tmp_path / "a", [[[1, number]]], "float32"))[0]


@pytest.mark.parametrize("extension", [".bin", ".idx"])
def test_half_a_pair_is_named_and_a_rewritten_half_is_noticed(tmp_path, extension):
    pipe = fl.Megatron(prefix := write_megatron(tmp_path / "a", DOCUMENTS))
    os.utime(prefix.with_suffix(extension), (1, 1))
    with pytest.raises(fl.DataError, match="has changed"):
        pipe[0]
    prefix.with_suffix(extension).unlink()
    with pytest.raises(fl.DataError, match=f"no {extension} beside"):
        fl.Megatron(prefix)
    with pytest.raises(ValueError, match=r"no file or folder .*b$"):
        fl.Megatron(tmp_path / "b")


@pytest.mark.parametrize(("seq_len", "stride"), [(5, 4), (4, 1), (2, 5), (11, 3), (12, 3)])
@pytest.mark.parametrize("offset", [0, 3])
def test_windows_start_a_stride_apart_after_the_offset(tmp_path, seq_len, stride, offset):
    files = [list(range(300, 311)), list(range(17))]
    for name, tokens in enumerate(files):
        write(tmp_path / f"{name}.bin", b"x" * offset + np.array(tokens, "<u2").tobytes())
    pipe = fl.TokenFile(tmp_path, "uint16", seq_len, stride=stride, offset=offset)
    expected = [t[i : i + seq_len] for t in files for i in range(0, len(t) - seq_len + 1, stride)]
    assert plain(list(pipe)) == plain(pipe.batch(99).collate()[0]) == expected


@pytest.mark.parametrize("options", [{"stride": 2}, {"offset": 4}])
def test_a_state_is_tied_to_the_stride_and_the_offset(tmp_path, options):
    path = write(tmp_path / "a.bin", bytes(99))
    state = fl.DataLoader(fl.TokenFile(path, "uint8", 4)).state_dict()
    fl.DataLoader(fl.TokenFile(path, "uint8", 4, stride=4)).load_state_dict(state)
    with pytest.raises(fl.StateError, match="another pipe"):
        fl.DataLoader(fl.TokenFile(path, "uint8", 4, **options)).load_state_dict(state)


@pytest.mark.parametrize(("dtype", "other"), [("uint16", "uint32"), ("uint32", "uint16")])
def test_the_header_of_llm_c_is_no_tokens(tmp_path, dtype, other):
    path = write(tmp_path / "a.bin", llmc(range(9), dtype))
    for options in ({}, {"offset": 1024}):
        pipe = fl.TokenFile(path, dtype, 4, **options)
        assert plain(list(pipe)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(fl.DataError, match=f"tokens are {dtype}, but dtype is {other}"):
        fl.TokenFile(path, other, 4)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (llmc(range(9), "uint16")[:-2], {}, fl.DataError, "announces 9 .*cut short"),
        (patched(llmc([1], "uint16"), 4, "<i", 2), {}, fl.DataError, "version 2"),
        (patched(llmc([1], "uint16"), 0, "<i", 20240522), {}, fl.DataError, "evaluation"),
        (llmc([1], "uint16"), {"offset": 8}, fl.DataError, "bytes 1024 to 1026"),
        (bytes(8), {"offset": 10}, fl.DataError, "outside the tokens"),
        (bytes(8), {"offset": 1}, fl.DataError, "dtype or offset is wrong"),
        (bytes(8), {"offset": -1}, ValueError, "offset must be at least 0"),
        (bytes(8), {"stride": 0}, ValueError, "stride must be at least 1"),
        (megatron(DOCUMENTS, "uint16")[1], {}, fl.DataError, "not tokens.*Megatron"),
    ],
    ids=itertools.count(),
)
def test_what_does_not_fit_is_refused(tmp_path, data, options, error, message):
    with pytest.raises(error, match=message):
        fl.TokenFile(write(tmp_path / "a.bin", data), "uint16", 1, **options)


def test_an_index_is_never_read_as_tokens(tmp_path):
    write_megatron(tmp_path / "a", DOCUMENTS, "int32")
    for path in (tmp_path, tmp_path / "*"):
        assert plain(list(fl.TokenFile(path, "int32", 3))) == JOINED[:2]
    with pytest.raises(fl.DataError, match="Megatron"):
        fl.TokenFile(tmp_path / "a.idx", "int32", 3)
    with pytest.raises(fl.DataError, match="tokens are int32, but dtype is uint16"):
        fl.TokenFile(tmp_path, "uint16", 3)


@pytest.mark.parametrize("service", ["default", "workers"])
def test_an_epoch_that_took_the_header_for_tokens_ends_as_it_began(tmp_path, service):
    path = write(tmp_path / "a.bin", llmc(range(1, 1001), "uint16"))
    pipe = fl.TokenFile(path, "uint16", 100).shuffle().batch(2).collate()

    def epoch(tokens, number):
        windows = tokens[: len(tokens) // 100 * 100].reshape(-1, 100)
        order = fl.DataLoader(fl.Range(len(windows)).shuffle().batch(2))
        order.set_epoch(number)
        return [windows[batch].tolist() for batch in order]

    everything = np.fromfile(path, "<u2")
    state = fl.DataLoader(pipe).state_dict()
    state |= {
        "version": 1,
        "pipe": state["pipe"].replace(", llm.c", ""),
        "samples": 4,
        "batches": 2,
    }
    first = fl.DataLoader(pipe)
    first.load_state_dict(state)
    assert plain(next(iter(first))) == epoch(everything, 0)[2]
    with fl.DataLoader(pipe, reading_service=SERVICES[service]()) as second:
        second.load_state_dict(through_json(first.state_dict()))
        assert plain(list(second)) == epoch(everything, 0)[3:]
        between = second.state_dict()
        assert plain(list(second)) == epoch(everything[512:], 1)
    first.load_state_dict(between)
    assert (len(first), plain(list(first))) == (5, epoch(everything[512:], 1))
