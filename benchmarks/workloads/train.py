from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload
from workloads import _images
from workloads._feedline import settings_of
from workloads._images import DALI, FEEDLINE, MEAN, STD, TENSORFLOW, TORCHVISION
from workloads._photos import COUNT, photos
from workloads._spdl import SPDL, random_crop_and_flip, with_albumentations, with_spdl
from workloads._tenfold import tenfold


def feedline(root: Path, **options: Any) -> Iterator[int]:
    from feedline import vision as v

    geometry = [v.RandomResizedCrop(224), v.RandomHorizontalFlip()]
    return _images.with_feedline(root, geometry, shuffle=True, **options)


def dali(root: Path, **options: Any) -> Iterator[int]:
    from nvidia.dali import fn, types

    def geometry(files: Any) -> tuple[Any, dict[str, Any]]:
        crops = fn.decoders.image_random_crop(
            files, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3], num_attempts=10
        )
        images = fn.resize(crops, size=[224, 224], interp_type=types.INTERP_LINEAR)
        return images, {"mirror": fn.random.coin_flip()}

    return _images.with_dali(root, geometry, shuffle=True, **options)


def dataloader(root: Path, **options: Any) -> Iterator[int]:
    from torchvision.transforms import v2

    geometry = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    return _images.with_dataloader(root, geometry, shuffle=True, **options)


def albumentations(root: Path) -> Any:
    import albumentations as a
    from albumentations.pytorch import ToTensorV2
    from torchvision import datasets

    geometry = [a.RandomResizedCrop((224, 224)), a.HorizontalFlip()]
    recipe = a.Compose([*geometry, a.Normalize(MEAN, STD), ToTensorV2()])
    return datasets.ImageFolder(
        root, lambda image: recipe(image=image)["image"], loader=_images.read_with_opencv
    )


def tf_data(root: Path) -> Iterator[int]:
    import tensorflow as tf

    def geometry(file: Any) -> Any:
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(file),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=[3 / 4, 4 / 3],
            area_range=[0.08, 1.0],
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        crop = tf.io.decode_and_crop_jpeg(file, tf.concat([corner[:2], size[:2]], 0), channels=3)
        return tf.image.resize(tf.image.random_flip_left_right(crop), [224, 224])

    return _images.with_tf_data(root, geometry, shuffle=True)


OURS = Contender("Feedline", feedline, imports=FEEDLINE)
LATER = Contender(
    "Feedline, later epochs", partial(feedline, epochs=4), "feedline", FEEDLINE, COUNT
)
ON_CPU = Contender("DALI on CPU", dali, "dali", DALI)
IN_SPDL = Contender(
    "SPDL", partial(with_spdl, filters=random_crop_and_flip, shuffle=True), "peers", SPDL
)
DATALOADER = Contender("DataLoader, decode_jpeg", dataloader, "peers", TORCHVISION)

WORKLOAD = Workload(
    "JPEG, RandomResizedCrop(224), flip, normalise to float32, batches of 64",
    unit="images",
    data=photos,
    contenders=[
        OURS,
        replace(OURS.but(seek_points=False), name="Feedline, no seek points"),
        LATER,
        ON_CPU,
        Contender("tf.data", tf_data, "tensorflow", TENSORFLOW),
        IN_SPDL,
        *with_albumentations(albumentations),
        DATALOADER,
        Contender("DataLoader, Pillow", partial(dataloader, pillow=True), "peers", TORCHVISION),
    ],
    variants=[
        *settings_of(OURS),
        replace(OURS.but(tensors="torch"), imports=(*FEEDLINE, "torch")),
        LATER,
        LATER.but(seek_points=False),
        # The links have the same bytes, so they would share their seek points.
        replace(
            OURS.but(seek_points=False), name="Feedline, ten times the files", data_from=tenfold
        ),
        *(ON_CPU.but(threads=count) for count in (CORES, 2 * CORES)),
        *(IN_SPDL.but(threads=count) for count in (CORES, 2 * CORES)),
        *(DATALOADER.but(workers=count) for count in (CORES, 2 * CORES)),
    ],
)
