"""The inner module paths of torchdata, from which projects import classes by their long names."""

import importlib
import sys
from types import ModuleType

_ROOT = "feedline.torchdata"
_BATCHING, _COLUMNS, _MAP_STYLE = (
    "_operators.batching",
    "_operators.columns",
    "_operators.map_style",
)
_ARCHIVES, _COUNTING, _JOINING = "_operators.archives", "_operators.counting", "_operators.joining"
_RUNNING, _SPLITTING, _STORAGE = "_operators.running", "_operators.splitting", "_operators.storage"
_TEXT = "_operators.text"

#: For each package of torchdata, its modules, and ours that hold their names.
_PATHS = {
    "datapipes.iter.load": {"fsspec huggingface online": [_STORAGE]},
    "datapipes.iter.transform": {
        "bucketbatcher": [_BATCHING],
        "callable": ["_operators.mapping", _COLUMNS],
    },
    "datapipes.iter.util": {
        "bz2fileloader decompressor shardexpander tararchiveloader": [_ARCHIVES],
        "webdataset xzfileloader ziparchiveloader": [_ARCHIVES],
        "cacheholder": ["_operators.disk_cache", _RUNNING],
        "combining randomsplitter": [_JOINING, _SPLITTING],
        "converter": [_MAP_STYLE],
        "cycler header indexadder": [_COUNTING],
        "distributed prefetcher sharding": [_RUNNING],
        "hashchecker saver": [_STORAGE],
        "jsonparser paragraphaggregator plain_text_reader": [_TEXT],
        "mux_longest samplemultiplexer zip_longest": [_JOINING],
        "rows2columnar": [_COLUMNS],
        "tfrecordloader": ["_operators.tfrecord"],
    },
    "datapipes.map.util": {"cacheholder converter unzipper": [_MAP_STYLE]},
    "datapipes.utils": {"common pin_memory": ["datapipes.utils"]},
    "dataloader2": {"error shuffle_spec": ["dataloader2"]},
    "dataloader2.graph": {"settings utils": ["dataloader2.graph"]},
    "dataloader2.random": {"distributed seed_generator": ["dataloader2.random"]},
    "dataloader2.utils": {"worker": ["dataloader2.utils"]},
}


def _module(path: str) -> ModuleType:
    """The module at that path, which is made if there is none."""
    if (name := f"{_ROOT}.{path}") not in sys.modules:
        parent, _, last = path.rpartition(".")
        sys.modules[name] = ModuleType(name)
        vars(_module(parent)).setdefault(last, sys.modules[name])
    return sys.modules[name]


def install() -> None:
    for package, modules in _PATHS.items():
        for names, homes in modules.items():
            public = {
                name: value
                for home in homes
                for name, value in vars(importlib.import_module(f"{_ROOT}.{home}")).items()
                if not name.startswith("_")
            }
            for name in names.split():
                vars(_module(f"{package}.{name}")).update(public)
