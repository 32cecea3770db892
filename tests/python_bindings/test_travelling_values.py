"""Values that go to a worker and back, or to another rank."""

import collections

import numpy as np
import pytest

import feedline as fl
from support.loaders import Again, on_ranks

Held = collections.namedtuple("Held", "array")


def loader_of(pipe):
    service = fl.MultiProcessingReadingService(1)
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy")


def there_and_back(values, strides_of):
    """Each value's strides in the worker, and the value after its return."""
    pipe = fl.IterableWrapper(Again(values)).map(lambda x: (strides_of(x), x, Held(x)))
    with loader_of(pipe) as loader:
        return list(loader)


def test_arrays_keep_the_order_of_their_dimensions():
    dense, sparse = [], []
    for side in (3, 40):
        cube = np.arange(side * 20.0).reshape(side, 4, 5)
        dense += [np.asfortranarray(cube), cube.transpose(1, 2, 0), cube[:0].T]
        sparse += [cube.T[::2], cube.T[::-1, 1:], np.broadcast_to(cube, (2, *cube.shape))]
    results = there_and_back(dense + sparse, lambda x: x.strides)
    for sent, (strides, back, held) in zip(dense + sparse, results, strict=True):
        assert np.array_equal(back, sent)
        assert np.array_equal(held.array, sent)
        expected = sent.copy("C" if 0 in sent.strides else "K").strides
        assert sent.size == 0 or strides == back.strides == held.array.strides == expected


def test_tensors_keep_their_strides_unless_their_gaps_are_wide():
    torch = pytest.importorskip("torch")
    images = torch.arange(8 * 3 * 32 * 32.0).reshape(8, 3, 32, 32)
    last = images.contiguous(memory_format=torch.channels_last)
    kept = [last, last[1], images.mT, images[..., ::2], images[0, 0, 0].expand(7, 32)]
    *results, (_, crop, _) = there_and_back([*kept, last[..., :2, :2]], lambda x: x.stride())
    for sent, (strides, back, held) in zip(kept, results, strict=True):
        assert torch.equal(back, sent)
        assert strides == back.stride() == held.array.stride() == sent.stride()
    assert torch.equal(crop, last[..., :2, :2])
    assert crop.is_contiguous(memory_format=torch.channels_last)


def test_samples_that_move_between_ranks_keep_their_order_of_dimensions():
    def rank(service):
        pipe = fl.IterableWrapper(Again(range(16))).sharding_filter()
        pipe = pipe.map(lambda i: np.full((2, 3), i, order="F")).filter(lambda x: x[0, 0] % 2 == 0)
        loader = fl.DataLoader(pipe.batch(2), reading_service=service, tensors="numpy")
        return [x.flags.f_contiguous for batch in loader for x in batch]

    assert on_ranks(2, rank) == [[True] * 4] * 2


def test_too_deep_a_value_is_refused_with_its_sample_and_stage(tmp_path):
    (tmp_path / "a.jsonl").write_text("1\n" + "[" * 3000 + "]" * 3000 + "\n")
    pipe = fl.JsonLines(tmp_path / "a.jsonl", max_depth=4000).map(lambda _: 0)
    message = r"a\.jsonl.*line 2.* stage .*depth is 2048"
    with loader_of(pipe) as loader, pytest.raises(TypeError, match=message):
        list(loader)


def test_too_deep_a_result_is_refused_with_its_sample_and_stage():
    def nest(index):
        value = []
        for _ in range(5000 * index):
            value = [value]
        return value

    message = r"sample 1.* stage nest.*(deep|depth)"
    with (
        loader_of(fl.Range(2).map(nest).batch(1)) as loader,
        pytest.raises(TypeError, match=message),
    ):
        list(loader)
