"""Answers a call that was written for PyTorch's DataLoader with the same job as a pipe."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, cast

from feedline import _native
from feedline._arguments import F
from feedline._calls import shown
from feedline._pipe import Pipe
from feedline._sources import is_frame

#: PyTorch's parameters, in its order.
_PARAMETERS = (
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn"),
    *("pin_memory", "drop_last", "timeout", "worker_init_fn", "multiprocessing_context"),
    *("generator", "prefetch_factor", "persistent_workers", "pin_memory_device", "in_order"),
)
_FOREIGN = frozenset(_PARAMETERS) - {"pin_memory", "timeout"}
_NOTES = {
    "generator": "The loader's seed takes the place of generator.",
    "multiprocessing_context": "multiprocessing_context is an argument of the reading service.",
    "persistent_workers": "Workers always persist.",
    "pin_memory_device": 'To have batches copied to a GPU, pass device="cuda".',
    "in_order": "The order is always fixed.",
}
_DROP_IN = "To keep PyTorch's arguments instead, write `from feedline.torch import DataLoader`."


def refusing_torch_arguments(init: F) -> F:
    """Keeps PyTorch's parameters out of the loader's own signature."""

    @functools.wraps(init)
    def checked(self: object, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        data = given.get("pipe", given.get("dataset"))
        foreign = len(args) > 1 or not _FOREIGN.isdisjoint(kwargs)
        if foreign or not (data is None or isinstance(data, Pipe)):
            raise TypeError(_advice(data, given))
        init(self, *args, **kwargs)

    return cast("F", checked)


def not_a_pipe(data: object) -> str:
    return (
        f"DataLoader needs a Pipe, got {type(data).__name__}. SequenceWrapper makes one of a "
        "map-style dataset, Table of a DataFrame, and IterableWrapper of any iterable."
    )


def _advice(data: object, given: dict[str, Any]) -> str:
    is_pipe = isinstance(data, Pipe)
    start = "DataLoader does not take PyTorch's arguments." if is_pipe else not_a_pipe(data)
    return (
        f"{start} Shuffling and batching are stages of the pipe:\n\n"
        f"    pipe = {_pipe_for(data, given)}\n"
        f"    loader = fl.DataLoader({', '.join(['pipe', *_options_for(given)])})\n\n"
        + " ".join(note for name, note in _NOTES.items() if name in given)
    ).rstrip() + ("" if is_pipe else f"\n\n{_DROP_IN}")


def _pipe_for(data: object, given: dict[str, Any]) -> str:
    sampler = given.get("sampler")
    kind = type(sampler).__name__
    shuffles = (
        getattr(sampler, "shuffle", False) if kind == "DistributedSampler" else given.get("shuffle")
    )
    collate = ".collate()" if given.get("collate_fn") is None else ".collate(collate_fn)"
    if given.get("batch_sampler") is not None:
        batches = "fl.IterableWrapper(batch_sampler).sharding_filter()"
        return f"{batches}.map(lambda batch: [dataset[i] for i in batch]){collate}"
    if sampler is not None and kind not in ("DistributedSampler", "SequentialSampler"):
        code = "fl.IterableWrapper(sampler).map(dataset.__getitem__)"
    elif isinstance(data, Pipe):
        code = "pipe"
    elif is_frame(data):
        code = "fl.Table(dataset, typed=True)"
    else:
        streams = any(base.__name__ == "IterableDataset" for base in type(data).__mro__)
        streams = streams or (isinstance(data, Iterable) and not hasattr(data, "__getitem__"))
        code = f"fl.{'Iterable' if streams else 'Sequence'}Wrapper(dataset)"
    plan = _native.Plan(data._native) if isinstance(data, Pipe) and code == "pipe" else None
    code += ".shuffle()" if shuffles else ""
    code += "" if plan and plan.sharded else ".sharding_filter()"
    size = given.get("batch_size", None if plan else 1)
    if size is None:
        return code + (".map(collate_fn)" if given.get("collate_fn") is not None else "")
    drop_last = ", drop_last=True" if given.get("drop_last") else ""
    return f"{code}.batch({shown(size)}{drop_last}){collate}"


def _options_for(given: dict[str, Any]) -> list[str]:
    options = []
    if workers := given.get("num_workers"):
        rest = ", worker_init_fn=worker_init_fn" if given.get("worker_init_fn") else ""
        if isinstance(context := given.get("multiprocessing_context"), str):
            rest += f", multiprocessing_context={shown(context)}"
        options.append(f"reading_service=fl.MultiProcessingReadingService({shown(workers)}{rest})")
    if factor := given.get("prefetch_factor"):
        options.append(f"prefetch={shown(factor)}")
    options += [f"{k}={shown(given[k])}" for k in ("pin_memory", "timeout") if given.get(k)]
    return options + [f"{name}=..." for name in given if name not in (*_PARAMETERS, "pipe")]
