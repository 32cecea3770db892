"""Evaluates the cases with one library. As a program, it does so with torchdata, the oracle."""

import copy
import importlib
import inspect
import operator
import os
import pickle
import shutil
import sys
import warnings
from pathlib import Path

import torch
from torch.utils.data import IterDataPipe

from support.torchdata import cases, material

MODULES = [
    *("datapipes", "datapipes.map", "datapipes.iter", "datapipes.utils", "dataloader2"),
    *("dataloader2.adapter", "dataloader2.graph", "dataloader2.random"),
]


def _forked(datapipe, join):
    return join(*datapipe.fork(2))


def _name_worker(datapipe, info):
    return datapipe.map(lambda x: (x, info.worker_id, info.num_workers))


def _fix_order(datapipe, info, seeds):
    return material.seeded(datapipe, 5)


def _limited(loader):
    steps = iter(loader)
    steps.limit(2)
    parts = [list(steps), steps.resume(), list(steps)]
    return [*parts, steps.limit(None), steps.resume(), list(steps)]


def names_of(library, url):
    names = {**vars(material), "URL": url, "copy": copy, "operator": operator, "pickle": pickle}
    for module in MODULES:
        found = importlib.import_module(f"{library}.{module}")
        names |= {name: getattr(found, name) for name in found.__all__}
    for module in "iter", "map":
        del names[module]
    IterDataPipe.register_function("forked", _forked)

    def hooked(datapipe, **hooks):
        service = names["MultiProcessingReadingService"](2, **hooks)
        with names["DataLoader2"](datapipe, reading_service=service) as loader:
            return list(loader), list(loader)

    def after_unused_iterators(count):
        datapipe = material.Numbers(9).shuffle()
        loader = names["DataLoader2"](datapipe, None, names["InProcessReadingService"]())
        loader.seed(1)
        for _ in range(count):
            iter(loader)
        return list(loader)

    return names | {
        "after_unused_iterators": after_unused_iterators,
        "W": names["IterableWrapper"],
        "S": names["SequenceWrapper"],
        "N": material.Numbers,
        "F": lambda *paths: names["IterableWrapper"](list(paths)).open_files("b"),
        "names": lambda datapipes: [type(x).__name__ for x in datapipes],
        "items": lambda graph: [[*iter(root)] for root, _ in graph.values()],
        "fix_order": _fix_order,
        "hooked": hooked,
        "limited": _limited,
        "name_worker": _name_worker,
    }


def _plain(value):
    """Comparable across processes, and with the classes of containers."""
    kind = type(value).__name__
    if kind == "RepeatedScalarFieldContainer":  # protobuf's list
        return _plain(list(value))
    if isinstance(value, torch.Tensor):
        return kind, str(value.dtype), value.tolist()
    if isinstance(value, dict):
        return kind, [(key, _plain(x)) for key, x in value.items()]
    if isinstance(value, list | tuple):
        return kind, [_plain(x) for x in value]
    return value if isinstance(value, int | float | str | bytes | None) else kind


def outcome(compute):
    """The value or the class of the error, and whether it warned of anything but pickling."""
    shutil.rmtree("cache", ignore_errors=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = _plain(compute())
        except Exception as error:
            result = f"raises {type(error).__name__}"
    return result, any(x.category is UserWarning and "pickle" not in str(x.message) for x in caught)


def of_value(case, names):
    return outcome(lambda: eval(case, dict(names)))


def of_pipe(case, names):
    return {
        "length": of_value(f"len({case})", names),
        "items": of_value(f"twice({case})", names),
    }


def _main(folder, url):
    material.in_folder(Path(folder, "oracle"))
    names = names_of("torchdata", url)
    results = {case: of_pipe(case, names) for case in cases.PIPE_CASES + cases.RANDOM_PIPES}
    results |= {case: of_value(case, names) for case in cases.VALUE_CASES}
    results["modules"] = {x: importlib.import_module(f"torchdata.{x}").__all__ for x in MODULES}
    results["signatures"] = signatures("torchdata")
    results["methods"] = sorted(IterDataPipe.functions), sorted(names["MapDataPipe"].functions)
    Path(folder, "results").write_bytes(pickle.dumps(results))
    os._exit(0)  # torchdata's loaders that were left running would hold up the exit.


def signatures(library):
    """Each public class's module path, long name and arguments, with their simple defaults."""
    found = {}
    for module in "datapipes.iter", "datapipes.map", "dataloader2":
        for name, kind in vars(importlib.import_module(f"{library}.{module}")).items():
            if isinstance(kind, type):
                maker = vars(kind).get("__new__", kind.__init__)
                arguments = [
                    (x.name, x.kind.name, None if callable(x.default) else x.default)
                    for x in list(inspect.signature(maker).parameters.values())[1:]
                ]
                found[module, name] = kind.__module__, kind.__name__, arguments
    return found


if __name__ == "__main__":
    _main(*sys.argv[1:])
