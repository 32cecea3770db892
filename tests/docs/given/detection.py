from pathlib import Path

from support import datasets

datasets.write_coco(Path("coco"), 8)
