"""The augmentations, against torchvision's v2 on Pillow images."""

import collections
import pickle

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import vision as v
from support.images import distance, draws, encode, noise, scene, to_array, to_pillow
from support.torchvision import v2

FILTERS = [v2.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, torch's threads spend far longer waiting for each other than working."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def both(name, *arguments, **options):
    theirs = getattr(v2, name)(*arguments, **options)
    return getattr(v, name)(*arguments, **options), lambda x: to_array(theirs(to_pillow(x)))


def case(name, *arguments, within=0, **options):
    return pytest.param(name, arguments, options, within, id=f"{name}{arguments}{options or ''}")


FIXED = [
    case("RandomVerticalFlip", 1),
    case("Pad", 3, fill=9),
    case("Pad", (4, 0, 1, 2), padding_mode="reflect"),
    case("Pad", (-2, 3, 1, -4)),
    case("Grayscale"),
    case("Grayscale", 3),
    case("RandomGrayscale", 1),
    case("RandomSolarize", 100, 1),
    *(
        case("ColorJitter", **{name: (x, x)})
        for name in ("brightness", "contrast", "saturation")
        for x in (0, 0.6, 1.7)
    ),
    *(case("ColorJitter", hue=(x, x)) for x in (-0.5, -0.1, 0.001, 0.3)),
    case("GaussianBlur", 23, 2.0, within=1),
    case("GaussianBlur", (3, 9), 5.0, within=1),
    case("GaussianBlur", 5, 0.1, within=1),
    case("ScaleJitter", (90, 40), (1.0, 1.0), within=2),
    case("ScaleJitter", (64, 64), (0.7, 0.7), within=2),
    *(
        case(name, (degrees, degrees), interpolation=kind, within=kind != FILTERS[0], **options)
        for kind in FILTERS
        for name, degrees, options in [
            ("RandomRotation", 17, {"fill": 200.7}),
            ("RandomRotation", -130, {"expand": True}),
            ("RandomRotation", 90, {"expand": True}),
            ("RandomRotation", 180, {}),
            ("RandomRotation", 30, {}),
            ("RandomAffine", 60, {"shear": (45, 45)}),
            ("RandomRotation", 33, {"center": (5, 20), "expand": True}),
            ("RandomAffine", 0, {"scale": (1.5, 1.5)}),
            ("RandomAffine", 25, {"scale": (0.75, 0.75), "shear": (10, 10, -20, -20)}),
            ("RandomAffine", -8, {"shear": (15, 15), "center": (0, 3), "fill": 77}),
        ]
    ),
]


@pytest.mark.parametrize(("name", "arguments", "options", "within"), FIXED)
def test_with_fixed_parameters_it_gives_torchvisions_pixels(name, arguments, options, within):
    ours, theirs = both(name, *arguments, **options)
    for pixels in (noise(37, 52), scene(61, 45), noise(30, 19, 1)):
        assert distance(pickle.loads(pickle.dumps(ours))(pixels), theirs(pixels)) <= within


def test_the_hue_of_every_pair_of_levels_is_pillows():
    """A hue that is one step off would move a colour by up to 6."""
    most, middle = np.indices((256, 256), np.uint8)
    least = noise(256, 256, 1)[0] // 3
    orders = [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    colours = [np.stack([most, middle, low]) for low in (least, 0 * least)]
    pixels = np.concatenate([x[list(order)] for x in colours for order in orders], axis=1)
    ours, theirs = both("ColorJitter", hue=(0.2, 0.2))
    assert distance(ours(pixels), theirs(pixels)) == 0


def outcomes(name, arguments, options, pixels, count):
    ours, theirs = both(name, *arguments, **options)
    torch.manual_seed(0)
    return map(np.asarray, draws(ours, pixels, count)), (theirs(pixels) for _ in range(count))


@pytest.mark.parametrize(
    ("name", "arguments", "options", "within"),
    [
        case("RandAugment", 1, 9, within=0.07),
        case("RandAugment", 1, 30, fill=(1, 2, 3), within=0.07),
        case("RandAugment", 2, 0, within=0.04),
        case("TrivialAugmentWide", 3, within=0.1),
        *(case("AutoAugment", policy, within=0.15) for policy in v2.AutoAugmentPolicy),
        case("ColorJitter", (1.5, 1.5), (0.5, 0.5), (2, 2), within=0.04),
        case("RandomAffine", 0, (0.1, 0.05), within=0.07),
        case("RandomSolarize", 128, 0.2, within=0.03),
    ],
)
def test_each_outcome_is_as_likely_as_in_torchvision(name, arguments, options, within):
    """`within` bounds the share of the draws that find no equal, of which chance leaves a few."""
    count = 2500
    ours, theirs = (
        collections.Counter(image.tobytes() for image in images)
        for images in outcomes(name, arguments, options, scene(20, 24), count)
    )
    assert len(theirs) > 1
    assert (ours - theirs).total() / count < within
    assert [n for outcome, n in ours.items() if n > 12 and outcome not in theirs] == []


@pytest.mark.parametrize(
    ("name", "arguments", "options", "within"),
    [
        case("ColorJitter", 0.4, 0.4, 0.2, 0.1),
        case("GaussianBlur", 9),
        case("RandomRotation", 40, expand=True),
        case("RandomAffine", 20, (0.2, 0.1), (0.5, 1.5), 10),
        case("ScaleJitter", (50, 30), (0.2, 2)),
        case("RandomErasing", 0.7, ratio=(0.2, 1), value=255),
    ],
)
def test_continuous_parameters_have_torchvisions_distribution(name, arguments, options, within):
    def features(image):
        steps = [np.abs(np.diff(image.astype(int), axis=axis)).mean() for axis in (1, 2)]
        return [image.size, image.mean(), image[0].mean(), image[:, :4].mean(), *steps]

    count = 1000
    ours, theirs = (
        np.array(list(map(features, images))).T
        for images in outcomes(name, arguments, options, scene(24, 32), count)
    )
    for a, b in zip(np.sort(ours), np.sort(theirs), strict=True):
        # Kolmogorov and Smirnov's distance. Chance exceeds 0.1 once in 10,000 times.
        ranks = [np.searchsorted(x, np.concatenate([a, b]), side="right") for x in (a, b)]
        assert np.abs(ranks[0] - ranks[1]).max() / count < 0.1


def test_colour_changes_leave_alpha_alone():
    pixels = noise(20, 30, 4)
    for transform in (v.ColorJitter(1, 1, 1, 0.5), v.RandomGrayscale(1), v.RandomSolarize(0, 1)):
        result = transform(pixels)
        assert distance(result[3], pixels[3]) == 0 < distance(result[:3], pixels[:3])


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: lambda image: x(image)])
def test_choices_follow_their_weights_whether_native_or_not(wrap):
    pads = [wrap(v.Pad((n, 0, 0, 0))) for n in (1, 2, 3)]

    def widths(transform):
        return np.bincount([x.shape[2] for x in draws(transform, noise(1, 1), 2000)])[1:] / 2000

    assert widths(v.RandomChoice(pads, [1, 0, 3])) == pytest.approx([0, 0.25, 0, 0.75], abs=0.03)
    assert widths(v.RandomChoice(pads)) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.03)
    assert widths(v.RandomApply(pads[:2], 0.2)) == pytest.approx([0.8, 0, 0, 0.2], abs=0.03)


def test_a_whole_recipe_is_one_stage():
    recipe = [
        v.Decode(),
        v.RandomResizedCrop(16),
        v.RandomChoice([v.RandAugment(), v.RandomApply([v.ColorJitter(0.4), v.GaussianBlur(3)])]),
        v.Normalize(0.5, 0.5),
        v.RandomErasing(),
    ]
    pipe = fl.SequenceWrapper([encode(to_pillow(scene(30, 40)), "JPEG")]).map(v.Compose(recipe))
    assert "+".join(type(x).__name__ for x in recipe) in str(fl.DataLoader(pipe).explain())


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: v.RandomVerticalFlip(2), "p must"),
        (lambda: v.Pad((1, 2, 3)), "padding"),
        (lambda: v.Pad(1, fill=256), "fill"),
        (lambda: v.Pad(1, fill=0.5), "fill"),
        (lambda: v.Pad(1, fill={"masks": 255}), "fill's keys"),
        (lambda: v.RandomRotation(-5), "degrees"),
        (lambda: v.RandomRotation(5, "lanczos"), "interpolation"),
        (lambda: v.RandomRotation(float("inf")), "degrees"),
        (lambda: v.RandomAffine(0, translate=(2, 0)), "translate"),
        (lambda: v.RandomAffine(0, scale=(0, 1)), "scale"),
        (lambda: v.RandomAffine(0, shear=(1, 2, 3)), "shear"),
        (lambda: v.ScaleJitter((8, 8), (2, 1)), "scale_range"),
        (lambda: v.RandomIoUCrop(max_scale=2), "max_scale"),
        (lambda: v.ColorJitter(hue=0.6), "hue"),
        (lambda: v.ColorJitter((1.2, 0.8)), "brightness"),
        (lambda: v.Grayscale(2), "num_output_channels"),
        (lambda: v.GaussianBlur(4), "kernel_size"),
        (lambda: v.GaussianBlur(3, 0), "sigma"),
        (lambda: v.RandomSolarize(0.5), "threshold"),
        (lambda: v.RandAugment(magnitude=31), "magnitude"),
        (lambda: v.RandAugment(magnitude=9.5), "magnitude"),
        (lambda: v.TrivialAugmentWide(1), "num_magnitude_bins"),
        (lambda: v.AutoAugment("mnist"), "policy"),
        (lambda: v.RandomErasing(value="noise"), "value"),
        (lambda: v.Normalize(0, 1, dtype="int8"), "dtype"),
        (lambda: v.RandomApply(v.Grayscale()), "list of callables"),
        (lambda: v.RandomChoice([v.Grayscale()], [1, 2]), "one weight"),
        (lambda: v.RandomChoice([v.Grayscale()], [0]), "not all 0"),
        (lambda: v.Views([]), "at least one"),
        (lambda: v.MixUp(0, num_classes=3), "alpha"),
        (lambda: v.CutMix(num_classes=0), "num_classes"),
        (lambda: v.Compose([v.Normalize(0, 1), v.RandomErasing(), v.Pad(1)]), "Normalize last"),
    ],
)
def test_a_bad_argument_is_named_at_once(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()
