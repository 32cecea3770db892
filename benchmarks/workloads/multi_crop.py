from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Contender, Workload
from workloads import _images
from workloads._feedline import loader_of, settings_of
from workloads._images import DALI, FEEDLINE, MEAN, STD, TORCHVISION
from workloads._photos import photos
from workloads._spdl import with_albumentations

BATCH = 32
#: DINO's views: the side, the crop's share of the area, and the chance of a blur.
VIEWS = [(224, (0.4, 1.0), 1.0), (224, (0.4, 1.0), 0.1), *[(96, (0.05, 0.4), 0.5)] * 8]
JITTER = (0.4, 0.4, 0.2, 0.1)
KERNEL, SIGMA = 9, (0.1, 2.0)


def views_of(v: Any, ending: list[Any]) -> list[Any]:
    """`v` is Feedline's module or torchvision's."""
    return [
        v.Compose(
            [
                v.RandomResizedCrop(side, scale),
                v.RandomHorizontalFlip(),
                v.RandomApply([v.ColorJitter(*JITTER)], 0.8),
                v.RandomGrayscale(0.2),
                v.RandomApply([v.GaussianBlur(KERNEL, SIGMA)], blur),
                *ending,
            ]
        )
        for side, scale, blur in VIEWS
    ]


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    views = v.Views(views_of(v, [v.Normalize(MEAN, STD)]))
    transform = v.Compose([v.Decode(seek_cache_bytes=0), views])
    pipe = fl.ImageFolder(root).shuffle().map(transform, input_col="image").batch(BATCH).collate()
    with loader_of(pipe, tensors="numpy", **options) as loader:
        for batch in loader:
            yield len(batch["label"])


def dali(root: Path) -> Iterator[int]:
    from nvidia.dali import fn, types

    def graph() -> list[Any]:
        files, _ = fn.readers.file(file_root=str(root), shuffle_after_epoch=True, name="in")
        images = fn.decoders.image(files)
        views = []
        for side, scale, blur in VIEWS:
            view = fn.random_resized_crop(
                images, size=[side, side], random_area=list(scale), interp_type=types.INTERP_LINEAR
            )
            if fn.random.coin_flip(probability=0.8):
                view = _images.dali_jitter(view, *JITTER)
            if fn.random.coin_flip(probability=0.2):
                view = fn.saturation(view, saturation=0)
            if fn.random.coin_flip(probability=blur):
                sigma = fn.random.uniform(range=SIGMA)
                view = fn.gaussian_blur(view, window_size=KERNEL, sigma=sigma)
            views.append(_images.dali_normalize(view, mirror=fn.random.coin_flip()))
        return views

    return _images.dali_epoch(graph, batch=BATCH, conditionals=True)


def dataloader(root: Path) -> Iterator[int]:
    from torchvision import datasets
    from torchvision.transforms import v2

    views = views_of(v2, _images.to_float(pillow=True))
    dataset = datasets.ImageFolder(root, lambda image: [view(image) for view in views])
    return _images.epoch_of(dataset, batch=BATCH)


def albumentations(root: Path) -> Any:
    import albumentations as a
    from albumentations.pytorch import ToTensorV2
    from torchvision import datasets

    views = [
        a.Compose(
            [
                a.RandomResizedCrop((side, side), scale),
                a.HorizontalFlip(),
                a.ColorJitter(*JITTER, p=0.8),
                a.ToGray(p=0.2),
                a.GaussianBlur((KERNEL, KERNEL), SIGMA, p=blur),
                a.Normalize(MEAN, STD),
                ToTensorV2(),
            ]
        )
        for side, scale, blur in VIEWS
    ]
    return datasets.ImageFolder(
        root,
        lambda image: [view(image=image)["image"] for view in views],
        loader=_images.read_with_opencv,
    )


OURS = Contender("Feedline", feedline, imports=FEEDLINE)

WORKLOAD = Workload(
    "JPEG, 2 views of 224 and 8 of 96 with flip, jitter, grey and blur, float32, batches of 32",
    unit="images",
    data=photos,
    seconds=2.5,
    contenders=[
        OURS,
        Contender("DALI on CPU", dali, "dali", DALI),
        Contender("DataLoader, Pillow", dataloader, "peers", TORCHVISION),
        *with_albumentations(albumentations, BATCH),
    ],
    variants=settings_of(OURS),
)
