"""The files that any page may read without making them."""

from pathlib import Path

from support import datasets

datasets.write_shards(Path(), "train", 128)
datasets.write_photos(Path("photos"), classes=6, each=8)
