"""The memory that `Decode` keeps its seek points in."""

import contextlib
import copy
import gc
import os
import pickle
import uuid
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline import vision as v
from support.images import encode, noise, to_pillow
from support.loaders import run_python, seated

INDEX_BYTES = 2**21
JPEG = encode(to_pillow(noise(375, 500)), "JPEG", quality=30, subsampling="4:4:4")


@pytest.fixture(autouse=True)
def own_job(monkeypatch):
    gc.collect()
    monkeypatch.setenv("PMIX_NAMESPACE", uuid.uuid4().hex)


def caches(pid="self"):
    """The size of each that the process has open, by its inode."""
    sizes = {}
    for link in list(Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):  # It may close meanwhile.
            if "feedline-seek" in str(link.readlink()):
                status = link.stat()
                sizes[status.st_ino] = status.st_size
    return sizes


def crops(count, decode):
    files = fl.Range(count).shuffle().sharding_filter().map(lambda i: JPEG + b"%d" % i)
    return files.map(v.Compose([decode, v.RandomCrop(16)]))


def added(before):
    return [size for inode, size in caches().items() if inode not in before]


def test_a_photograph_takes_under_one_and_a_half_kilobytes_once():
    before = caches()
    with fl.DataLoader(crops(10, v.Decode())) as loader:
        list(loader)
        (size,) = added(before)
        list(loader)
        assert added(before) == [size]
    assert 10 * 500 < size - INDEX_BYTES < 10 * 1500


@pytest.mark.parametrize("clone", [copy.copy, lambda decode: pickle.loads(pickle.dumps(decode))])
def test_each_rank_adds_an_eighth_of_its_memory_limit(clone):
    before, share = caches(), 20_000
    pipes = [crops(60, clone(v.Decode())) for _ in range(2)]
    for rank, pipe in enumerate(pipes):
        list(seated(pipe, rank, 2, memory_limit=8 * (INDEX_BYTES + share)))
        (size,) = added(before)
        assert 0.9 < (size - INDEX_BYTES) / ((rank + 1) * share) <= 1


@pytest.mark.parametrize(("limit", "least"), [(20_000, 18_000), (2**26, 30 * 500)])
def test_a_size_that_is_given_holds_whatever_the_memory_limit(limit, least):
    before = caches()
    pipe = crops(30, v.Decode(seek_cache_bytes=limit))
    list(fl.DataLoader(pipe, memory_limit=2**22))
    (size,) = added(before)
    assert least + limit // 128 < size <= limit


def test_zero_keeps_nothing():
    before = caches()
    pipe = crops(3, v.Decode(seek_cache_bytes=0))
    assert (len(list(pipe)), added(before)) == (3, [])


def test_workers_share_one_cache_and_get_the_same_pixels():
    before = caches()
    pipe = crops(40, v.Decode()).map(lambda image: (image, os.getpid()))
    service = fl.MultiProcessingReadingService(2)
    plain = fl.DataLoader(crops(40, v.Decode(seek_cache_bytes=0)), seed=1, tensors="numpy")
    with fl.DataLoader(pipe, reading_service=service, seed=1, tensors="numpy") as loader:
        held = []
        for _ in range(2):
            images, pids = zip(*loader, strict=True)
            np.testing.assert_array_equal(images, list(plain))
            held += [
                {item for item in caches(pid).items() if item[0] not in before} for pid in set(pids)
            ]
    assert len(held[0]) == 1
    assert all(one == held[0] for one in held)


def test_only_the_same_job_shares_the_cache(monkeypatch):
    before = caches()
    decode = v.Decode()
    decode(JPEG)
    (inode,) = caches().keys() - before
    program = """
        import io, feedline.vision as v, PIL.Image

        PIL.Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
        (decode := v.Decode())(file.getvalue())
        print(*(line.split()[4] for line in open("/proc/self/maps") if "feedline-seek" in line))
    """
    assert int(run_python(program).stdout) == inode
    monkeypatch.setenv("PMIX_NAMESPACE", "another")
    assert int(run_python(program).stdout) != inode


def test_decoding_works_where_the_cache_cannot_be_made():
    result = run_python("""
        import io, resource, signal, feedline.vision as v, PIL.Image

        PIL.Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        print(v.Decode(seek_cache_bytes=0)(file.getvalue()).shape[0])
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        print(v.Decode()(file.getvalue()).shape[0])
    """)
    assert (result.returncode, result.stdout.split()) == (0, ["3", "3"])
