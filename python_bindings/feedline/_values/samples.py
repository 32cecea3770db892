"""Pickles the objects in samples that go to another process, but for their arrays."""

import functools
import io
import pickle
import sys
from typing import Any

from feedline._objects import loaded_types, share_tensor
from feedline._values.exceptions import Remains
from feedline._values.pickling import Pickler


def dump(value: object) -> tuple[bytes, list[object]]:
    """A pickle of `value`, and its arrays, which travel beside it without being pickled."""
    arrays: list[object] = []
    file = io.BytesIO()
    sent = Remains.of(value) if isinstance(value, BaseException) else value
    try:
        _Pickler(file, arrays).dump(sent)
    except Exception as error:
        message = f"a {type(value).__name__} cannot be sent to another process: {error}"
        raise TypeError(message) from error
    return file.getvalue(), arrays


class _Pickler(Pickler):
    def __init__(self, file: io.BytesIO, arrays: list[object]) -> None:
        super().__init__(file)
        self._arrays = arrays
        self._numpy = loaded_types("numpy", "ndarray")
        self._torch = loaded_types("torch", "Tensor")

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in self._numpy:
            plain = value.dtype.char in "?bhilqBHILQefd" and value.dtype.isnative
            if not (plain and value.flags.aligned):
                return None
        elif type(value) not in self._torch or share_tensor(value) is None:
            return None
        self._arrays.append(value)
        return len(self._arrays) - 1

    def reducer_override(self, value: Any) -> Any:
        # torch cannot load its own pickles of these.
        if type(value) in self._torch and str(value.dtype).startswith("torch.float8"):
            return _view_as, (value.view(sys.modules["torch"].uint8), value.dtype)
        return super().reducer_override(value)


def _view_as(data: Any, dtype: Any) -> Any:
    return sys.modules["torch"].as_tensor(data).view(dtype)


class _Unpickler(pickle.Unpickler):
    arrays: list[object]

    def persistent_load(self, index: int) -> object:
        return self.arrays[index]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == "_class_setstate" and module.startswith("cloudpickle"):
            return functools.partial(_fill_class_once, found)
        return found


def _fill_class_once(fill: Any, kind: type, state: Any) -> None:
    """A class that comes back keeps its own methods, which cloudpickle would replace by copies."""
    attributes = state[0].keys() - {"_abc_impl", "__slotnames__"}
    if not attributes <= vars(kind).keys():
        fill(kind, state)


def load(dumped: tuple[bytes, list[object]]) -> object:
    unpickler = _Unpickler(io.BytesIO(dumped[0]))
    unpickler.arrays = dumped[1]
    value = unpickler.load()
    return value.revive(lambda part: load((part, []))) if isinstance(value, Remains) else value
