"""Brings outputs that are on a device, or part of a graph, to the engine and back."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from feedline._objects import repack


def gather_through_host(gather: Callable[[Any], Any], outputs: Any) -> Any:
    """`gather(outputs)`. If any tensor was on a device, all the results' are on that device."""
    torch = sys.modules.get("torch")
    if torch is None:
        return gather(outputs)
    devices = []

    def to_host(tensor: Any) -> Any:
        if not tensor.is_cpu:
            devices.append(tensor.device)
        return tensor.detach().cpu()

    result = gather(_map_instances(torch.Tensor, to_host, outputs))
    return _map_instances(torch.Tensor, lambda t: t.to(devices[0]), result) if devices else result


def _map_instances(kind: type, function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, Mapping):
        return repack(value, {k: _map_instances(kind, function, v) for k, v in value.items()})
    if isinstance(value, list | tuple):
        return repack(value, [_map_instances(kind, function, item) for item in value])
    return value
