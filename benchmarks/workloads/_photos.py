"""A folder of JPEGs that imitates ImageNet, cut from the photographs in two Debian packages."""

import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import CORES, cached, in_page_cache

COUNT = 4000
SOURCES = {
    "mate-backgrounds": (Path("/usr/share/backgrounds/mate/nature"), "*.jpg"),
    "plasma-workspace-wallpapers": (Path("/usr/share/wallpapers"), "*/*/images/2560x1600.jpg"),
}
SIZES = [(500, 375)] * 6 + [(500, 333)] * 2 + [(375, 500), (400, 300), (640, 480)]
GRAIN = 4.2


def _cut(photo: Path, folder: Path, numbers: range) -> None:
    import numpy as np
    from PIL import Image, ImageFile, ImageFilter

    ImageFile.MAXBLOCK = 2**21  # an optimised file must fit in Pillow's buffer
    source = Image.open(photo).convert("RGB")
    folder.mkdir()
    for number in numbers:
        draw = random.Random(number)
        width, height = draw.choice(SIZES)
        zoom = draw.uniform(0.4, 1) * min(source.width / width, source.height / height)
        left = draw.uniform(0, source.width - width * zoom)
        top = draw.uniform(0, source.height - height * zoom)
        box = (left, top, left + width * zoom, top + height * zoom)
        image = source.resize((width, height), Image.Resampling.BILINEAR, box, reducing_gap=1)

        # Wallpapers are smoother than snapshots, and would make smaller files.
        pixels = np.asarray(image.filter(ImageFilter.UnsharpMask(1.5, 150, 0)))
        grain = np.random.default_rng(number).standard_normal(pixels.shape, np.float32)
        grain = GRAIN * draw.uniform(0.5, 1.5) * (grain + grain[..., 1:2])
        image = Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))
        image.convert("L" if draw.random() < 0.02 else "RGB").save(
            folder / f"{number:04}.jpg",
            quality=draw.randint(90, 96),
            subsampling="4:4:4" if draw.random() < 0.7 else "4:2:0",
            optimize=draw.random() < 0.5,
            restart_marker_rows=int(draw.random() < 0.07),
        )


def _make(root: Path) -> None:
    photos: list[Path] = []
    for package, (folder, pattern) in SOURCES.items():
        if not (found := sorted(folder.glob(pattern))):
            raise SystemExit(f"The corpus needs photographs: sudo apt-get install {package}")
        photos += found
    folders = [root / f"{i:02}" for i in range(len(photos))]
    numbers = [range(i, COUNT, len(photos)) for i in range(len(photos))]
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(_cut, photos, folders, numbers))


def photos() -> Path:
    """Returns the corpus, which has a folder for each class, once it is in the page cache."""
    return in_page_cache(cached("photos", _make))
