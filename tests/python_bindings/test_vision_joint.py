"""Masks and boxes stay in step with their image, and other libraries' images are taken."""

import collections
import io
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline import vision as v
from support.images import distance, draws, encode, noise, to_array, to_pillow
from support.torchvision import tv_tensors, v2

BOXES = [[30.0, 20, 60, 45], [0, 0, 6, 5], [70, 50, 88, 62]]


def painted():
    """Three rectangles, whose classes are 1 to 3, and which are white in the image."""
    mask = np.zeros((64, 90), np.uint8)
    for label, (left, top, right, bottom) in enumerate(np.int32(BOXES), 1):
        mask[top:bottom, left:right] = label
    image = np.stack([np.uint8(mask > 0) * 255] * 3)
    return {"image": image, "mask": mask, "boxes": np.float32(BOXES), "labels": np.arange(1, 4)}


def joint(transform, **options):
    return v.Joint(transform, **{"masks": "mask", "boxes": "boxes", "labels": "labels", **options})


@pytest.mark.parametrize(
    "transform",
    [
        v.RandomHorizontalFlip(),
        v.RandomVerticalFlip(),
        v.Pad((3, -8, -9, 4)),
        v.CenterCrop((40, 100)),
        v.RandomCrop(70, padding=2, pad_if_needed=True),
        v.RandomResizedCrop((80, 100), interpolation="nearest"),
        v.ScaleJitter((128, 128), (0.8, 2), "nearest"),
        v.RandomRotation(180, expand=True),
        v.RandomAffine(0, (0.3, 0.3), (0.8, 1.5)),
        v.RandomChoice([v.Pad(5), v.RandomApply([v.RandomCrop(50), v.RandomVerticalFlip()])]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_the_mask_and_the_boxes_cover_what_the_image_shows(transform):
    for sample in draws(pickle.loads(pickle.dumps(joint(transform))), painted(), 30):
        image, mask, boxes, labels = (np.asarray(sample[key]) for key in painted())
        assert np.array_equal(image[0] > 0, mask > 0)
        assert set(np.unique(mask)) - {0} <= set(labels)
        for label, box in zip(labels, boxes, strict=True):
            rows, columns = np.nonzero(mask == label)
            if len(rows) == 0:
                assert min(box[2:] - box[:2]) < 1
                continue
            outline = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert box == pytest.approx(outline, abs=1.5)


@pytest.mark.parametrize("policy", [v.RandAugment(2, 15), v.TrivialAugmentWide()])
def test_the_mask_and_the_boxes_follow_a_policys_geometry_and_not_its_colours(policy):
    moved = 0
    for sample in draws(joint(policy), painted(), 100):
        image, mask, boxes, labels = (np.asarray(sample[key]) for key in painted())
        assert set(np.unique(mask)) - {0} <= set(labels)
        # A few effects add levels or take them away, and one inverts them.
        if len(np.unique(image)) == 2:
            assert len(np.unique((image[0] == image.max()) == (mask > 0))) == 1
            moved += not np.array_equal(mask, painted()["mask"])
        for label, (left, top, right, bottom) in zip(labels, boxes, strict=True):
            rows, columns = np.nonzero(mask == label)
            assert ((rows > top - 2) & (rows < bottom + 1)).all()
            assert ((columns > left - 2) & (columns < right + 1)).all()
    assert moved > 20


@pytest.mark.parametrize("format", ["xyxy", "xywh", "cxcywh"])
def test_boxes_move_as_torchvisions_do_in_every_format(format):
    corners = tv_tensors.BoundingBoxes(BOXES[:1], format="XYXY", canvas_size=(64, 90))
    boxes = v2.ConvertBoundingBoxFormat(format.upper())(corners)
    ours, theirs = (
        module.Compose(
            [
                module.RandomAffine((20, 20), scale=(1.2, 1.2), shear=(5, 5)),
                module.Resize((30, 70)),
                module.RandomRotation((-40, -40)),
                module.RandomHorizontalFlip(1),
            ]
        )
        for module in (v, v2)
    )
    image, expected = theirs(tv_tensors.Image(painted()["image"]), boxes)
    # Lists take the format that is named, and torchvision's boxes their own.
    for given, named in [(boxes.tolist(), format), (boxes, "xyxy")]:
        sample = (torch.from_numpy(painted()["image"]), given)
        _, found = v.Joint(ours, image=0, boxes=1, box_format=named)(sample)
        torch.testing.assert_close(found.data, expected.data, atol=1e-3, rtol=0)
    assert (found.format, found.canvas_size) == (boxes.format, image.shape[1:])


def test_an_emptied_box_goes_with_its_labels_and_its_mask():
    sample = painted()
    sample["objects"] = sample["mask"] == sample["labels"][:, None, None]
    sample["names"] = ["cat", "dog", "owl"]
    options = {"masks": ["mask", "objects"], "labels": ["labels", "names"]}
    result = joint(v.Pad((-10, 0, 0, 0)), **options)(sample)
    assert result["boxes"].tolist() == [[20, 20, 50, 45], [60, 50, 78, 62]]
    assert (result["labels"].tolist(), result["names"]) == ([1, 3], ["cat", "owl"])
    assert np.array_equal(result["objects"], sample["objects"][::2, :, 10:])

    empty = joint(v.Pad((-89, 0, 0, 0)), **options)(sample)
    empty = joint(v.Compose([v.RandomIoUCrop(), v.Resize((4, 4))]), **options)(empty)
    assert (empty["boxes"].shape, empty["objects"].shape) == ((0, 4), (0, 4, 4))


def test_a_decoded_map_of_classes_stays_when_the_only_box_goes():
    classes = painted()["mask"][None]
    sample = {**painted(), "mask": classes, "own": classes == 2, "boxes": BOXES[1:2], "labels": [2]}
    result = joint(v.Pad((-10, 0, 0, 0)), masks=["mask", "own"])(sample)
    assert np.array_equal(result["mask"], classes[:, :, 10:])
    assert len(result["own"]) == len(result["boxes"]) == 0


def test_annotations_that_would_not_line_up_are_reported():
    flip, image = v.RandomHorizontalFlip(), noise(9, 12)
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(9, 12))
    with pytest.raises(fl.DataError, match="canvas_size of 12 x 9 pixels, but the image has 6 x 9"):
        v.Joint(flip, image=0, boxes=1)((image[:, :, :6], boxes))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        draws(v.Joint(flip, image=0, boxes=-1), (image, boxes), 2)
        draws(v.Joint(flip, image=0), (image, {"boxes": boxes}), 2)
        draws(v.Joint(flip, image=0, boxes=1), (image, [[0.1, 0.2, 0.3, 0.4]]), 2)
    unnamed, shares = (str(warning.message) for warning in said)
    assert "field 1 holds a Mask or BoundingBoxes" in unnamed
    assert "Joint takes boxes in pixels" in shares


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float32"])
def test_a_mask_of_any_type_keeps_its_values_and_has_its_own_fill(dtype):
    mask = np.random.default_rng(0).integers(0, 60_000, (5, 7)).astype(dtype)
    larger = mask.repeat(2, 0).repeat(2, 1)
    for fill, expected in [(99, 0), ({"mask": 255}, 255), ({tv_tensors.Mask: 7, "others": 1}, 7)]:
        recipe = v.Compose([v.Resize((10, 14)), v.Pad(1, fill), v.Normalize(0, 1)])
        found = v.Joint(recipe, masks="mask")({"image": noise(5, 7), "mask": mask})["mask"]
        assert found.dtype == dtype
        assert np.array_equal(found, np.pad(larger, 1, constant_values=expected))


def test_files_are_decoded_and_a_named_tuple_keeps_its_type():
    pair = collections.namedtuple("Pair", "image mask")
    files = pair(*(encode(to_pillow(x), "PNG") for x in (noise(9, 12), noise(9, 12, 1))))
    recipe = v.Compose([v.Decode(), v.RandomVerticalFlip(1)])
    result = v.Joint(recipe, image=0, masks=1)(files)
    assert distance(result.image, noise(9, 12)[:, ::-1]) == 0
    assert distance(result.mask, noise(9, 12, 1)[:, ::-1]) == 0


def test_a_mask_file_gives_its_palettes_indexes_or_all_its_bits():
    depths = np.arange(108, dtype=np.uint16).reshape(9, 12) * 600
    classes = Image.fromarray(np.uint8(depths % 21))
    classes.putpalette(bytes(range(255, -1, -1)) * 3)
    files = [encode(picture, "PNG") for picture in (classes, Image.fromarray(depths))]
    sample = {"image": noise(9, 12), "mask": files}
    found = v.Joint(v.RandomHorizontalFlip(1), masks="mask")(sample)["mask"]
    assert np.array_equal(found, [depths[None, :, ::-1] % 21, depths[None, :, ::-1]])


def test_the_iou_crop_has_torchvisions_distribution():
    ours = draws(joint(v.RandomIoUCrop()), painted(), 300)
    torch.manual_seed(0)
    crop = v2.RandomIoUCrop()
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(64, 90))
    theirs = [crop(torch.zeros(3, 64, 90), boxes) for _ in range(300)]
    a = np.array([(*x["image"].shape[1:], len(x["boxes"])) for x in ours])
    b = np.array([(*image.shape[1:], kept.any(1).sum()) for image, kept in theirs])
    assert a.mean(0) == pytest.approx(b.mean(0), rel=0.1)
    assert a.std(0) == pytest.approx(b.std(0), rel=0.15)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"mask": np.zeros((64, 91), np.uint8)}, fl.DataError, "91 x 64 pixels, but the image"),
        ({"mask": "mask.png"}, TypeError, "'mask' must have shape"),
        ({"boxes": np.zeros((3, 5))}, TypeError, r"\(N, 4\)"),
        ({"boxes": [[30, 20, 10, 10]]}, fl.DataError, "box_format"),
        ({"boxes": [[0, 0, float("nan"), 1]]}, fl.DataError, "not finite"),
        ({"labels": [1, 2]}, fl.DataError, "2 items, but there are 3 boxes"),
    ],
)
def test_a_field_that_does_not_fit_is_named(change, error, words):
    with pytest.raises(error, match=words):
        joint(v.RandomHorizontalFlip())(painted() | change)


def test_what_cannot_stay_in_step_is_refused():
    with pytest.raises(ValueError, match="only Feedline's own"):
        joint(v.Compose([v.Pad(1), np.flipud]))
    with pytest.raises(ValueError, match="name the boxes"):
        v.Joint(v.Pad(1), labels="labels")
    with pytest.raises(TypeError, match="Joint"):
        v.RandomIoUCrop()(noise(9, 9))
    with pytest.raises(TypeError, match="Joint"):
        v.Pad(1)(tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(64, 90)))


def test_a_random_crop_of_two_columns_in_turn_is_a_warning():
    crop = v.Compose([v.Decode(), v.RandomCrop(8), v.ColorJitter(1)])
    images = fl.SequenceWrapper([{}]).map(crop, "image")
    with pytest.warns(match=r"RandomCrop.*'image'.*'mask'.*Joint") as caught:
        images.shuffle().map(v.Decode(), "mask").map(v.RandomCrop(8), "mask")
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        images.map(v.Compose([v.CenterCrop(8), v.ColorJitter(1)]), "mask")
        fl.SequenceWrapper([{}]).map(crop, "image", "first").map(crop, "image", "second")


def test_a_choice_that_moves_pixels_warns_even_with_a_python_function_in_it():
    def twice(transform):
        choice = v.RandomApply([transform, lambda image: image])
        return fl.SequenceWrapper([{}]).map(choice, "image").map(choice, "mask")

    with pytest.warns(match=r"RandomApply.*'image'.*'mask'.*Joint"):
        twice(v.CenterCrop(8))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        twice(v.ColorJitter(1))


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_decode_takes_the_buffers_that_spark_and_lmdb_give(kind):
    file = kind(encode(to_pillow(noise(5, 6)), "PNG"))
    assert distance(v.Decode()(file), noise(5, 6)) == 0
    sample = v.Joint(v.Compose([v.Decode(), v.Pad(1)]))({"image": file})
    assert sample["image"].shape == (3, 7, 8)
    with pytest.raises(TypeError, match="Put Decode before it"):
        v.Pad(1)(file)


def test_tv_tensors_keep_their_types_and_a_mask_is_never_blended():
    resize = v.Resize((20, 31))
    image = resize(tv_tensors.Image(noise(9, 12)))
    assert isinstance(image, tv_tensors.Image)
    assert distance(image.data, resize(noise(9, 12))) == 0
    mask = resize(tv_tensors.Mask(painted()["mask"].astype(np.int64) * 100))
    assert isinstance(mask, tv_tensors.Mask)
    assert mask.unique().tolist() == [0, 100, 200, 300]


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P", "CMYK", "1"])
def test_a_pillow_image_is_taken_with_or_without_decode(mode):
    picture = to_pillow(noise(9, 12)).convert(mode)
    own = {"P": "RGB", "CMYK": "RGB", "1": "L"}.get(mode, mode)
    assert distance(v.Pad(0)(picture), to_array(picture.convert(own))) == 0
    (decoded,) = draws(v.Compose([v.Decode(), v.RandomVerticalFlip(1)]), picture, 1)
    assert distance(decoded, to_array(picture.convert("RGB"))[:, ::-1]) == 0


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32"])
def test_a_pillow_mask_gives_its_indexes_or_its_wide_values(dtype):
    classes = (np.arange(108).reshape(9, 12) * 300).astype(dtype)
    picture = Image.fromarray(classes)
    if dtype == "uint8":
        picture.putpalette(bytes(range(256)) * 3)
    found = v.Joint(v.Pad(0), masks="mask")({"image": noise(9, 12), "mask": picture})["mask"]
    assert np.array_equal(found, classes[None])


def test_a_pillow_image_of_a_cut_file_is_a_data_error():
    with pytest.raises(fl.DataError, match="truncated"):
        v.Decode()(Image.open(io.BytesIO(encode(to_pillow(noise(40, 40)), "PNG")[:2000])))


def test_decode_takes_hugging_faces_bytes_or_its_path(tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(encode(to_pillow(noise(5, 6)), "PNG"))
    for given in ({"bytes": path.read_bytes(), "path": "x"}, {"bytes": None, "path": str(path)}):
        assert distance(v.Decode()(given), noise(5, 6)) == 0
    for missing, words in [(None, "neither"), (f"{path}s", "no file"), ("x://y/z", "no URL")]:
        with pytest.raises(fl.DataError, match=words):
            v.Decode()({"bytes": None, "path": missing})
