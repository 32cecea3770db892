import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import Contender, Workload, cached, in_page_cache
from workloads import _images
from workloads._feedline import loader_of, settings_of
from workloads._images import DALI, FEEDLINE, MEAN, STD, TORCHVISION
from workloads._photos import photos
from workloads._spdl import with_albumentations

BATCH, SIDE, COUNT = 16, 512, 2000
#: The longer side becomes `LONGER` times a factor from `SCALES`.
LONGER, SCALES = 683, (0.5, 2.0)
JITTER = (0.4, 0.4, 0.4, 0.1)


def _make(root: Path) -> None:
    from PIL import Image, ImageDraw

    for folder in ("images", "masks"):
        (root / folder / "all").mkdir(parents=True)
    for photo in sorted(photos().glob("*/*.jpg"), key=lambda path: path.name)[:COUNT]:
        (root / "images" / "all" / photo.name).write_bytes(photo.read_bytes())
        draw = random.Random(photo.name)
        mask = Image.new("L", Image.open(photo).size)
        for _ in range(8):
            corners = [(draw.randrange(mask.width), draw.randrange(mask.height)) for _ in range(5)]
            ImageDraw.Draw(mask).polygon(corners, draw.randrange(1, 21))
        mask.save(root / "masks" / "all" / f"{photo.stem}.png")


def files_of(root: Path, kind: str) -> list[str]:
    return sorted(map(str, (root / kind / "all").iterdir()))


def pairs_of(root: Path) -> list[tuple[str, str]]:
    return list(zip(files_of(root, "images"), files_of(root, "masks"), strict=True))


def recipe_of(v: Any) -> list[Any]:
    """`v` is Feedline's module or torchvision's."""
    return [
        v.ScaleJitter((LONGER, LONGER), SCALES),
        v.RandomCrop(SIDE, pad_if_needed=True),
        v.RandomHorizontalFlip(),
        v.ColorJitter(*JITTER),
    ]


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    recipe = v.Compose([v.Decode(seek_cache_bytes=0), *recipe_of(v), v.Normalize(MEAN, STD)])
    paths = fl.SequenceWrapper(pairs_of(root)).shuffle()
    pairs = paths.map(fl.ReadFile(), 0).map(fl.ReadFile(), 1).map(v.Joint(recipe, image=0, masks=1))
    with loader_of(pairs.batch(BATCH).collate(), tensors="numpy", **options) as loader:
        for _, targets in loader:
            yield len(targets)


def dali(root: Path) -> Iterator[int]:
    from nvidia.dali import fn, types

    def graph() -> list[Any]:
        # With one seed, the two readers shuffle alike.
        files, mask_files = (
            fn.readers.file(files=files_of(root, kind), random_shuffle=True, seed=1, name=name)[0]
            for kind, name in [("images", "in"), ("masks", "masks")]
        )
        longer = LONGER * fn.random.uniform(range=SCALES)
        images = fn.resize(fn.decoders.image(files), resize_longer=longer)
        masks = fn.decoders.image(mask_files, output_type=types.GRAY)
        masks = fn.resize(masks, resize_longer=longer, interp_type=types.INTERP_NN, antialias=False)
        crop = {
            "crop": (SIDE, SIDE),
            "crop_pos_x": fn.random.uniform(range=(0, 1)),
            "crop_pos_y": fn.random.uniform(range=(0, 1)),
            "out_of_bounds_policy": "pad",
        }
        mirror = fn.random.coin_flip()
        images = _images.dali_jitter(fn.crop(images, **crop), *JITTER)
        masks = fn.flip(fn.crop(masks, **crop), horizontal=mirror)
        return [_images.dali_normalize(images, mirror=mirror), masks]

    return _images.dali_epoch(graph, batch=BATCH)


class Pairs:
    """A dataset whose `load` takes the paths of an image and its mask."""

    def __init__(self, root: Path, load: Callable[[str, str], tuple[Any, Any]]) -> None:
        self.paths = pairs_of(root)
        self.load = load

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.load(*self.paths[index])


def dataloader(root: Path) -> Iterator[int]:
    from PIL import Image
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    recipe = v2.Compose([*recipe_of(v2), *_images.to_float(pillow=True)])

    def load(image: str, mask: str) -> Any:
        return recipe(Image.open(image).convert("RGB"), tv_tensors.Mask(Image.open(mask)))

    return _images.epoch_of(Pairs(root, load), batch=BATCH)


def albumentations(root: Path) -> Any:
    import albumentations as a
    import cv2
    from albumentations.pytorch import ToTensorV2

    recipe = a.Compose(
        [
            a.LongestMaxSize(list(range(*(round(LONGER * scale) for scale in SCALES), 8))),
            a.RandomCrop(SIDE, SIDE, pad_if_needed=True),
            a.HorizontalFlip(),
            a.ColorJitter(*JITTER, p=1),
            a.Normalize(MEAN, STD),
            ToTensorV2(),
        ]
    )

    def load(image: str, mask: str) -> tuple[Any, Any]:
        classes = cv2.imread(mask, cv2.IMREAD_UNCHANGED)
        sample = recipe(image=_images.read_with_opencv(image), mask=classes)
        return sample["image"], sample["mask"]

    return Pairs(root, load)


OURS = Contender("Feedline", feedline, imports=FEEDLINE)

WORKLOAD = Workload(
    "JPEG and PNG mask, scaled, cropped to 512, flipped, jittered, float32, batches of 16",
    unit="images",
    data=lambda: in_page_cache(cached("segmentation", _make)),
    contenders=[
        OURS,
        Contender("DALI on CPU", dali, "dali", DALI),
        Contender("DataLoader, Pillow", dataloader, "peers", TORCHVISION),
        *with_albumentations(albumentations, BATCH),
    ],
    variants=settings_of(OURS),
)
