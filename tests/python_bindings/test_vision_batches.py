"""What reaches the batch: Normalize's types and layouts, erasing, mixing, and several views."""

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import vision as v
from support.images import draws, encode, noise, scene, to_pillow
from support.torchvision import v2

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
FILES = [encode(to_pillow(noise(40 + n, 50, seed=n)), "JPEG") for n in range(8)]


def batches(transform, workers=0):
    samples = [{"image": file, "label": n % 3} for n, file in enumerate(FILES)]
    pipe = fl.SequenceWrapper(samples).map(transform, "image").batch(4).collate()
    service = fl.MultiProcessingReadingService(workers) if workers else None
    with fl.DataLoader(pipe, seed=1, reading_service=service) as loader:
        return [batch["image"] for batch in loader]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_normalize_rounds_as_torch_does(dtype, channels_last, channels):
    pixels = torch.from_numpy(noise(21, 37, channels))
    for std in (0.2, 3e4, 1e-5):  # the last two reach float16's smallest values and its infinity
        result = v.Normalize(0.45, std, dtype=dtype, channels_last=channels_last)(pixels)
        assert torch.equal(result, v.Normalize(0.45, std)(pixels).to(dtype))
        assert (result.permute(1, 2, 0) if channels_last else result).is_contiguous()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_channels_last_batch_has_torchs_layout(workers):
    def recipe(**options):
        last = [v.Normalize(MEAN, STD, **options), v.RandomErasing(value=1)]
        return v.Compose([v.Decode(), v.RandomResizedCrop((12, 18)), *last])

    found = batches(recipe(dtype="bfloat16", channels_last=True), workers)
    for ours, plain in zip(found, batches(recipe()), strict=True):
        assert ours.is_contiguous(memory_format=torch.channels_last)
        assert torch.equal(ours, plain.bfloat16())


def test_a_users_transposed_arrays_still_make_a_contiguous_batch():
    images = [np.zeros((4, 5, 3), np.uint8).transpose(2, 0, 1)] * 2
    (batch,) = fl.SequenceWrapper(images).batch(2).collate()
    assert torch.as_tensor(batch).is_contiguous()


def test_erasing_writes_its_values_or_normal_noise_and_leaves_the_input_alone():
    image = torch.full((3, 80, 80), 9.0)
    erased = draws(v.RandomErasing(1, (0.5, 0.5), (1, 1), value=(1, 2, 3)), image, 1)[0]
    assert [(erased[c] == c + 1).sum() for c in range(3)] == [57 * 57] * 3
    noisy = draws(v.RandomErasing(1, (0.5, 0.5), (1, 1), value="random"), image, 1)[0]
    values = noisy[noisy != 9]
    assert len(values) == 3 * 57 * 57
    assert [values.mean(), values.std(), values.abs().mean()] == pytest.approx(
        [0, 1, 0.8], abs=0.03
    )
    assert (image == 9).all()
    with pytest.raises(TypeError, match="after Normalize"):
        v.RandomErasing(1, (0.1, 0.1), value=-1)(noise(9, 9))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("mix", [v.MixUp, v.CutMix])
def test_images_and_labels_are_mixed_with_those_before_by_one_share(mix, dtype, layout):
    images = torch.randn(3, 3, 9, 11, generator=torch.Generator().manual_seed(0)).to(dtype)
    batch = {"image": images.contiguous(memory_format=layout), "label": torch.tensor([2, 0, 1])}
    hot = torch.eye(4)[batch["label"]]
    for mixed in draws(mix(num_classes=4), batch, 10):
        share, before = mixed["label"][0, 2], images.roll(1, 0)
        torch.testing.assert_close(mixed["label"], share * hot + (1 - share) * hot.roll(1, 0))
        assert mixed["image"].is_contiguous(memory_format=layout)
        if mix is v.MixUp:
            expected = (share * images.float() + (1 - share) * before.float()).to(dtype)
        else:
            pasted = (mixed["image"] != images).any(0).any(0)
            assert pasted.float().mean().item() == pytest.approx(1 - share.item(), abs=1e-6)
            expected = torch.where(pasted, before, images)
        torch.testing.assert_close(mixed["image"], expected)
    assert torch.equal(batch["image"], images)


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("alpha", [0.2, 3.0])
def test_the_share_has_torchvisions_distribution(name, alpha):
    batch = (torch.zeros(2, 1, 20, 30), torch.tensor([0, 1]))
    ours = draws(getattr(v, name)(alpha, num_classes=2, image=0, label=1), batch, 1500)
    torch.manual_seed(0)
    mix = getattr(v2, name)(alpha=alpha, num_classes=2)
    theirs = [mix(*batch) for _ in range(1500)]
    a, b = (np.histogram([x[1][0, 0] for x in all], 8, (0, 1))[0] for all in (ours, theirs))
    assert a / 1500 == pytest.approx(b / 1500, abs=0.05)


@pytest.mark.parametrize(
    ("batch", "error", "words"),
    [
        ({"image": torch.zeros(3, 4, 4), "label": 1}, TypeError, r"after batch\(\) and collate"),
        ([{"image": torch.zeros(3, 4, 4), "label": 1}], TypeError, r"after batch\(\) and collate"),
        ({"image": noise(4, 4)[None], "label": np.array([1])}, TypeError, "Normalize"),
        ({"image": torch.zeros(1, 3, 4, 4), "label": np.array([5])}, fl.DataError, "label 5"),
        ({"image": torch.zeros(1, 3, 4, 4), "label": np.array([0.5])}, TypeError, "integer labels"),
        ({"image": torch.zeros(1, 3, 4, 4)}, fl.DataError, "label"),
    ],
)
def test_mixing_says_what_is_wrong_with_its_batch(batch, error, words):
    with pytest.raises(error, match=words):
        v.MixUp(num_classes=5)(batch)


def test_views_differ_and_collate_into_a_list_of_batches():
    large, small = (v.Compose([v.RandomResizedCrop(n), v.Normalize(MEAN, STD)]) for n in (16, 8))
    found = batches(v.Compose([v.Decode(), v.Views([large, large, small])]))
    first, second, third = found[0]
    assert (first.shape, third.shape) == ((4, 3, 16, 16), (4, 3, 8, 8))
    assert not any(map(torch.equal, first, second))

    # The views may hold the Decode themselves.
    decoding = v.Views([v.Compose([v.Decode(), view]) for view in (large, large, small)])
    for ours, expected in zip(batches(decoding)[1], found[1], strict=True):
        assert torch.equal(ours, expected)


def test_a_view_may_be_any_function_and_cannot_spoil_the_others():
    def blank(image):
        image[:] = 0
        return image

    pixels = scene(6, 8)
    views = [blank, v.Compose([v.Grayscale(), blank]), v.RandomVerticalFlip(1)]
    first, second, third = v.Views(views)(pixels)
    assert (first.shape, second.shape, first.max(), second.max()) == ((3, 6, 8), (1, 6, 8), 0, 0)
    assert np.array_equal(third, scene(6, 8)[:, ::-1])
