from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import Contender, Workload
from workloads import _images
from workloads._feedline import settings_of
from workloads._images import DALI, FEEDLINE, TENSORFLOW, TORCHVISION
from workloads._photos import photos
from workloads._spdl import SPDL, with_spdl


def feedline(root: Path, **options: Any) -> Iterator[int]:
    from feedline import vision as v

    return _images.with_feedline(root, [v.Resize(256), v.CenterCrop(224)], shuffle=False, **options)


def dali(root: Path, **options: Any) -> Iterator[int]:
    from nvidia.dali import fn, math, types

    def geometry(files: Any) -> tuple[Any, dict[str, Any]]:
        """Decodes only the part that the centre crop of the resized image shows."""
        shape = fn.peek_image_shape(files)
        side = fn.cast(math.min(shape[0], shape[1]) * 224 // 256, dtype=types.FLOAT)
        crops = fn.decoders.image_crop(files, crop_h=side, crop_w=side)
        return fn.resize(crops, size=[224, 224], interp_type=types.INTERP_LINEAR), {}

    return _images.with_dali(root, geometry, shuffle=False, **options)


def dataloader(root: Path, **options: Any) -> Iterator[int]:
    from torchvision.transforms import v2

    geometry = [v2.Resize(256), v2.CenterCrop(224)]
    return _images.with_dataloader(root, geometry, shuffle=False, **options)


def tf_data(root: Path) -> Iterator[int]:
    import tensorflow as tf

    def geometry(file: Any) -> Any:
        """Decodes only the part that the centre crop of the resized image shows."""
        size = tf.image.extract_jpeg_shape(file)[:2]
        side = tf.reduce_min(size) * 224 // 256
        window = tf.concat([(size - side) // 2, [side, side]], 0)
        return tf.image.resize(tf.io.decode_and_crop_jpeg(file, window, channels=3), [224, 224])

    return _images.with_tf_data(root, geometry, shuffle=False)


def spdl(root: Path) -> Iterator[int]:
    def centre(width: int, height: int) -> str:
        side = min(width, height) * 224 // 256
        return f"crop={side}:{side}"

    return with_spdl(root, centre, shuffle=False)


OURS = Contender("Feedline", feedline, imports=FEEDLINE)

WORKLOAD = Workload(
    "JPEG, Resize(256), CenterCrop(224), normalise to float32, batches of 64",
    unit="images",
    data=photos,
    contenders=[
        OURS,
        Contender("DALI on CPU", dali, "dali", DALI),
        Contender("tf.data", tf_data, "tensorflow", TENSORFLOW),
        Contender("SPDL", spdl, "peers", SPDL),
        Contender("DataLoader, decode_jpeg", dataloader, "peers", TORCHVISION),
        Contender("DataLoader, Pillow", partial(dataloader, pillow=True), "peers", TORCHVISION),
    ],
    variants=settings_of(OURS),
)
