"""The prefetcher without CUDA, and with the double of the driver that the C++ tests use."""

import ctypes.util
import os
import textwrap
from pathlib import Path

import pytest

import feedline as fl
from support.loaders import plain, run_python

DOUBLE = Path(os.environ.get("FEEDLINE_BUILD", ""), "tests/current_cuda_double/libcuda.so.1")

WITH_THE_DOUBLE = f"""
import collections, ctypes
from ctypes import c_size_t, c_void_p
import numpy as np
import feedline as fl

double = ctypes.CDLL({str(DOUBLE)!r})
double.double_is_pinned.restype = ctypes.c_bool
double.double_make_stream.restype = c_void_p
Pair = collections.namedtuple("Pair", "row name")
pipe = fl.Range(42).map(lambda i: Pair(np.full(1024, i), str(i))).batch(4).collate()
"""

without_cuda = pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="CUDA is here")


def run_with_the_double(program):
    if not DOUBLE.exists():
        pytest.skip("FEEDLINE_BUILD names no build with the C++ tests")
    done = run_python(WITH_THE_DOUBLE + textwrap.dedent(program))
    assert (done.returncode, done.stderr) == (0, "")


@without_cuda
def test_without_cuda_pinning_warns_once_and_goes_on():
    loader = fl.DataLoader(fl.Range(4).batch(2).collate(), tensors="numpy", pin_memory=True)
    with pytest.warns(UserWarning, match="CUDA") as warnings:
        assert plain([*loader, *loader]) == [[0, 1], [2, 3]] * 2
    assert len(warnings) == 1


@without_cuda
def test_without_cuda_a_device_is_an_error():
    with pytest.raises(fl.Error, match="CUDA"):
        list(fl.DataLoader(fl.Range(4), device="cuda"))


def test_an_unknown_device_is_refused_at_once():
    with pytest.raises(ValueError, match="tpu"):
        fl.DataLoader(fl.Range(4), device="tpu")


def test_arrays_and_the_mask_are_pinned():
    run_with_the_double("""
        for service in (None, fl.MultiProcessingReadingService(2)):
            options = dict(tensors="numpy", pin_memory=True, uneven="mask")
            batches = list(fl.DataLoader(pipe, reading_service=service, **options))
            assert len(batches) == 11
            for batch, valid in batches:
                for array in (batch.row, valid):
                    address = c_void_p(array.ctypes.data)
                    assert double.double_is_pinned(address, c_size_t(array.nbytes))
    """)


def test_dlpack_orders_the_stream_that_it_is_given():
    run_with_the_double("""
        pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_in.restype, pointer_in.argtypes = c_void_p, [ctypes.py_object, ctypes.c_char_p]
        stream = double.double_make_stream()
        seen = np.full(11, -1)
        for step, batch in enumerate(fl.DataLoader(pipe, tensors="numpy", device="cuda:1")):
            assert batch.name[0] == str(4 * step)
            assert (batch.row.__dlpack_device__(), batch.row.shape[1]) == ((2, 1), 1024)
            capsule = batch.row.__dlpack__(stream=stream)
            data = c_void_p.from_address(pointer_in(capsule, b"dltensor"))
            into = c_void_p(seen[step:].ctypes.data)
            double.double_read(c_void_p(stream), 0, into, data, c_size_t(8))
        double.double_finish(c_void_p(stream))
        assert seen.tolist() == list(range(0, 42, 4))
    """)


def test_origins_are_those_of_the_delivered_step_and_not_of_one_that_is_copied_ahead():
    run_with_the_double("""
        loader = fl.DataLoader(pipe, tensors="numpy", device="cuda")
        steps = [(batch.name, loader.origins()) for batch in loader]
        assert len(steps) == 11
        for names, origins in steps:
            assert [str(origin["record"]) for (origin,) in origins] == list(names)
    """)


def test_a_masked_array_keeps_its_mask_and_a_packed_sequence_its_sizes():
    pytest.importorskip("torch")
    run_with_the_double("""
        import torch
        from torch.nn.utils.rnn import pack_sequence

        masked = fl.Range(1).map(lambda _: np.ma.masked_less(np.arange(3), 1))
        assert next(iter(fl.DataLoader(masked, pin_memory=True))).tolist() == [None, 1, 2]

        packed = fl.Range(1).map(lambda _: pack_sequence([torch.ones(2), torch.ones(1)]))
        [batch] = fl.DataLoader(packed, tensors="numpy", device="cuda")
        assert (batch.data.__dlpack_device__(), batch.batch_sizes.tolist()) == ((2, 0), [2, 1])
    """)
