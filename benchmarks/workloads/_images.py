"""The loaders that the train and val workloads put their transforms in. Each runs one epoch."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from harness import CORES
from workloads._feedline import loader_of

BATCH = 64
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

FEEDLINE = ("feedline", "feedline.vision", "numpy")
DALI = ("nvidia.dali",)
ALBUMENTATIONS = ("torch", "torchvision", "albumentations", "albumentations.pytorch", "cv2")
TENSORFLOW = ("tensorflow",)
TORCHVISION = ("torch", "torchvision", "torchvision.transforms.v2", "PIL")


def with_feedline(
    root: Path,
    geometry: list[Any],
    *,
    shuffle: bool,
    epochs: int = 1,
    seek_points: bool = True,
    tensors: Literal["numpy", "torch"] = "numpy",
    **options: Any,
) -> Iterator[int]:
    """With NumPy arrays the process does not load torch, and neither does DALI's."""
    import feedline as fl
    from feedline import vision as v

    decode = v.Decode() if seek_points else v.Decode(seek_cache_bytes=0)
    transform = v.Compose([decode, *geometry, v.Normalize(MEAN, STD)])
    files = fl.ImageFolder(root)
    pipe = (files.shuffle() if shuffle else files).map(transform, input_col="image")
    with loader_of(pipe.batch(BATCH).collate(), tensors=tensors, **options) as loader:
        for _ in range(epochs):
            for batch in loader:
                yield len(batch["image"])


def with_dali(
    root: Path,
    geometry: Callable[[Any], tuple[Any, dict[str, Any]]],
    *,
    shuffle: bool,
    threads: int = CORES,
    conditionals: bool = False,
) -> Iterator[int]:
    """`geometry` takes the files, and returns images and crop_mirror_normalize's arguments."""
    from nvidia.dali import fn

    def graph() -> list[Any]:
        files, labels = fn.readers.file(file_root=str(root), shuffle_after_epoch=shuffle, name="in")
        images, arguments = geometry(files)
        return [dali_normalize(images, **arguments), labels]

    return dali_epoch(graph, threads=threads, conditionals=conditionals)


def dali_normalize(images: Any, **arguments: Any) -> Any:
    from nvidia.dali import fn

    mean, std = ([255 * x for x in values] for values in (MEAN, STD))
    return fn.crop_mirror_normalize(images, mean=mean, std=std, **arguments)


def dali_jitter(
    images: Any, brightness: float, contrast: float, saturation: float, hue: float
) -> Any:
    """DALI makes all four changes with one matrix, and so in a fixed order."""
    from nvidia.dali import fn

    return fn.color_twist(
        images,
        brightness=fn.random.uniform(range=(1 - brightness, 1 + brightness)),
        contrast=fn.random.uniform(range=(1 - contrast, 1 + contrast)),
        saturation=fn.random.uniform(range=(1 - saturation, 1 + saturation)),
        hue=fn.random.uniform(range=(-360 * hue, 360 * hue)),
    )


def dali_epoch(
    graph: Callable[[], list[Any]],
    *,
    threads: int = CORES,
    batch: int = BATCH,
    conditionals: bool = False,
) -> Iterator[int]:
    """`graph` gives the outputs, and has a reader named "in"."""
    from nvidia.dali import pipeline_def

    def outputs() -> tuple[Any, ...]:
        return tuple(graph())

    define = pipeline_def(enable_conditionals=conditionals)(outputs)
    pipeline = define(batch_size=batch, num_threads=threads, device_id=None)
    pipeline.build()
    for _ in range(pipeline.epoch_size("in") // batch):
        yield len(pipeline.run()[0])


def with_dataloader(
    root: Path,
    geometry: list[Any],
    *,
    shuffle: bool,
    pillow: bool = False,
    workers: int = CORES,
) -> Iterator[int]:
    from torchvision import datasets, io
    from torchvision.transforms import v2

    def decode_jpeg(path: str) -> Any:
        return io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)

    dataset = datasets.ImageFolder(
        root,
        v2.Compose([*geometry, *to_float(pillow=pillow)]),
        loader=datasets.folder.pil_loader if pillow else decode_jpeg,
    )
    yield from epoch_of(dataset, shuffle=shuffle, workers=workers)


def epoch_of(
    dataset: Any, *, shuffle: bool = True, workers: int = CORES, batch: int = BATCH
) -> Iterator[int]:
    """torch's DataLoader over pairs, such as an image and its label."""
    import torch

    loader = torch.utils.data.DataLoader(
        dataset, batch, shuffle, num_workers=workers, multiprocessing_context="fork"
    )
    for _, targets in loader:
        yield len(targets)


def to_float(*, pillow: bool) -> list[Any]:
    import torch
    from torchvision.transforms import v2

    return [
        *([v2.PILToTensor()] if pillow else []),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD, inplace=True),
    ]


def read_with_opencv(path: str) -> Any:
    import cv2

    cv2.setNumThreads(0)  # Each worker has one core.
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def with_tf_data(root: Path, geometry: Callable[[Any], Any], *, shuffle: bool) -> Iterator[int]:
    """`geometry` takes a file's bytes, and returns a float32 image of 224 by 224."""
    import tensorflow as tf

    def load(path: Any, label: Any) -> tuple[Any, Any]:
        mean, scale = [255 * x for x in MEAN], [1 / (255 * x) for x in STD]
        return (geometry(tf.io.read_file(path)) - mean) * scale, label

    paths = sorted(root.glob("*/*.jpg"))
    labels = [int(path.parent.name) for path in paths]
    files = tf.data.Dataset.from_tensor_slices((list(map(str, paths)), labels))
    samples = (files.shuffle(len(paths)) if shuffle else files).map(load, tf.data.AUTOTUNE)
    for images, _ in samples.batch(BATCH).prefetch(tf.data.AUTOTUNE):
        yield len(images)
