from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import Contender, Workload
from workloads import _images
from workloads._feedline import settings_of
from workloads._images import DALI, FEEDLINE, TORCHVISION
from workloads._photos import photos
from workloads._spdl import SPDL, random_crop_and_flip, with_spdl


def geometry_of(v: Any) -> list[Any]:
    """`v` is Feedline's module or torchvision's."""
    return [v.RandomResizedCrop(224), v.RandomHorizontalFlip(), v.RandAugment(2, 9)]


def feedline(root: Path, **options: Any) -> Iterator[int]:
    from feedline import vision as v

    return _images.with_feedline(root, geometry_of(v), shuffle=True, seek_points=False, **options)


def dali(root: Path) -> Iterator[int]:
    from nvidia.dali import fn, types
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    def geometry(files: Any) -> tuple[Any, dict[str, Any]]:
        crops = fn.decoders.image_random_crop(
            files, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3], num_attempts=10
        )
        images = fn.resize(crops, size=[224, 224], interp_type=types.INTERP_LINEAR)
        images = rand_augment(images, 2, 9, shape=[224, 224], interp_type=types.INTERP_NN)
        return images, {"mirror": fn.random.coin_flip()}

    return _images.with_dali(root, geometry, shuffle=True, conditionals=True)


def dataloader(root: Path, **options: Any) -> Iterator[int]:
    from torchvision.transforms import v2

    return _images.with_dataloader(root, geometry_of(v2), shuffle=True, **options)


def spdl(root: Path) -> Iterator[int]:
    import torch
    from torchvision.transforms import v2

    torch.set_num_threads(1)  # Each of SPDL's threads has one core.
    rand_augment = v2.RandAugment(2, 9)

    def augment(image: Any) -> Any:
        return rand_augment(torch.from_numpy(image).contiguous()).numpy()

    return with_spdl(root, random_crop_and_flip, shuffle=True, augment=augment)


def timm(root: Path) -> Iterator[int]:
    from timm.data import create_transform
    from torchvision import datasets

    transform = create_transform(224, is_training=True, auto_augment="rand-m9-n2")
    return _images.epoch_of(datasets.ImageFolder(root, transform))


OURS = Contender("Feedline", feedline, imports=FEEDLINE)

WORKLOAD = Workload(
    "JPEG, RandomResizedCrop(224), flip, RandAugment(2, 9), normalise to float32, batches of 64",
    unit="images",
    data=photos,
    contenders=[
        OURS,
        Contender("DALI on CPU", dali, "dali", DALI),
        Contender("SPDL", spdl, "peers", (*SPDL, *TORCHVISION)),
        Contender("DataLoader, decode_jpeg", dataloader, "peers", TORCHVISION),
        Contender("DataLoader, Pillow", partial(dataloader, pillow=True), "peers", TORCHVISION),
        Contender("DataLoader, timm", timm, "peers", (*TORCHVISION, "timm", "timm.data")),
    ],
    variants=settings_of(OURS),
)
