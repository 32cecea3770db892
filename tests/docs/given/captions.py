from pathlib import Path

from support import datasets

datasets.write_captions(Path("captions"), 20)
