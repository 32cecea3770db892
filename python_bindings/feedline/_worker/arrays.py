"""Pickles the arrays of a pipe so that memory which they share travels once, or not at all."""

from __future__ import annotations

import mmap
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from feedline._values.pickling import Reduction
from feedline._worker.shared_tensors import Mappings, SharedStorage


class ArrayReducer:
    """Serves one pickler, whose memo keeps alive every array that is counted here."""

    def __init__(self) -> None:
        self._copied_bytes: Counter[int] = Counter()
        self._files: dict[int, _MappedFile | None] = {}
        self._storages: dict[tuple[int, int], _Storage | SharedStorage] = {}
        self._mappings = Mappings()

    def shared(self) -> list[SharedStorage]:
        """What must stay alive for as long as the pickle may be loaded."""
        return [sent for sent in self._storages.values() if isinstance(sent, SharedStorage)]

    def reduce(self, value: Any) -> Reduction | None:
        """How to make `value` again, or None to leave that to its own class."""
        kind = type(value)
        if kind.__module__ == "numpy" and kind.__name__ in ("ndarray", "memmap"):
            return self._array(value)
        if kind.__module__ == "torch" and kind.__name__ == "Tensor":
            return self._tensor(value)
        if kind.__module__ == "torch.storage":
            return self._bare_storage(value)
        return None

    def _array(self, array: Any) -> Reduction | None:
        root = _root_of(array)
        if root.dtype.hasobject or array.size == 0:
            return None
        layout = {"shape": array.shape, "dtype": array.dtype, "strides": array.strides}
        if storage := self._storage_behind(root):
            offset = array.ctypes.data - storage.storage.data_ptr()
            return _shared_view, (storage, offset, layout, type(array), array.flags.writeable)
        if not root.flags.forc:
            return _in_its_order(array)
        offset = array.ctypes.data - root.ctypes.data
        if file := self._file_of(root):
            return _view, (file, root.offset + offset, layout, type(array), array.flags.writeable)
        # NumPy's pickle may swap the bytes of an array that has the other byte order.
        if root is array or not root.dtype.isnative:
            return None
        # A few rows of a large array travel alone. Views that overlap, such as windows, do not.
        self._copied_bytes[id(root)] += array.nbytes
        if self._copied_bytes[id(root)] <= root.nbytes:
            return _in_its_order(array)
        return _view, (root, offset, layout, type(array), array.flags.writeable)

    def _file_of(self, root: Any) -> _MappedFile | None:
        if not isinstance(root.base, mmap.mmap) or getattr(root, "mode", "c") == "c":
            return None
        if id(root) not in self._files:
            path = self._path_at(root.ctypes.data, root.filename)
            self._files[id(root)] = _MappedFile(path, root.mode) if path else None
        return self._files[id(root)]

    def _path_at(self, address: int, opened_as: str | None) -> Path | None:
        """Where the file that is mapped at `address` lies now. Another may have taken its name."""
        mapping = self._mappings.at(address)
        name = mapping.name if mapping else ""
        if name.endswith(" (deleted)"):
            return None
        return next((Path(path) for path in (name, opened_as or "") if Path(path).is_file()), None)

    def _storage_behind(self, root: Any) -> SharedStorage | None:
        """For an array that `numpy()` made of a shared tensor."""
        torch = sys.modules.get("torch")
        if torch is None or not torch.is_tensor(root.base):
            return None
        return self._if_shared(root.base.untyped_storage())

    def _if_shared(self, storage: Any) -> SharedStorage | None:
        if storage.device.type != "cpu" or storage.nbytes() == 0 or not storage.is_shared():
            return None
        sent = self._sent(storage)
        return sent if isinstance(sent, SharedStorage) else None

    def _sent(self, storage: Any) -> _Storage | SharedStorage:
        key = (storage.data_ptr(), storage.nbytes())
        if key not in self._storages:
            # torch also calls a file shared that it has mapped privately.
            mapping = self._mappings.at(storage.data_ptr()) if storage.is_shared() else None
            self._storages[key] = (
                SharedStorage(storage, mapping, self._mappings.path_to(mapping))
                if mapping and mapping.shared
                else _Storage(storage)
            )
        return self._storages[key]

    def _bare_storage(self, storage: Any) -> Reduction | None:
        """torch's own pickle of a subclass, or of a tensor with gradients, holds one of these."""
        kind = type(storage).__name__
        if kind == "TypedStorage" and (sent := self._if_shared(storage._untyped_storage)):
            return _typed, (sent, storage.dtype)
        if kind == "UntypedStorage" and (sent := self._if_shared(storage)):
            return _typed, (sent, None)
        return None

    def _tensor(self, tensor: Any) -> Reduction | None:
        """torch's own pickle holds the whole storage for each view of it."""
        torch = sys.modules["torch"]
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.requires_grad:
            return None
        if tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
            return None
        if tensor.numel() == 0:
            return None
        sent = self._sent(tensor.untyped_storage())
        place = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
        return _tensor_view, (sent, tensor.dtype, *place), vars(tensor) or None, None, None, _set


def _root_of(array: Any) -> Any:
    """The array that `array` is a view of. NumPy's stride tricks put a helper object between."""
    np = sys.modules["numpy"]
    while True:
        base = array.base
        if type(base).__name__ == "DummyArray":
            base = base.base
        if not isinstance(base, np.ndarray):
            return array
        array = base


def _view(memory: Any, offset: int, layout: dict[str, Any], kind: type, writeable: bool) -> Any:
    import numpy as np

    array: Any = np.ndarray(buffer=memory.ravel("K"), offset=offset, **layout).view(kind)
    array.flags.writeable &= writeable
    return array


def _shared_view(storage: Any, *place: Any) -> Any:
    return _view(_tensor_view(storage, sys.modules["torch"].uint8).numpy(), *place)


def _in_its_order(array: Any) -> Reduction | None:
    """NumPy's own pickle of a view keeps no order of dimensions but C's and Fortran's."""
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    if array.flags.forc or 0 in array.strides or axes == sorted(axes):
        return None
    back = [axes.index(axis) for axis in range(array.ndim)]
    return sys.modules["numpy"].transpose, (array.transpose(axes).copy(), back)


class _MappedFile:
    """Arrives as an array of all the file's bytes."""

    def __init__(self, path: Path, mode: str) -> None:
        self._arguments = (path, path.stat().st_ino, "r" if mode == "r" else "r+")

    def __reduce__(self) -> Reduction:
        return _map_again, self._arguments


def _map_again(path: Path, inode: int, mode: Any) -> Any:
    import numpy as np

    if path.stat().st_ino != inode:
        raise OSError(f"{path} was replaced by another file while an array was mapped from it")
    return np.memmap(path, np.uint8, mode)


class _Storage:
    """Arrives as the torch storage that it was given."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __reduce__(self) -> Reduction:
        torch = sys.modules["torch"]
        return _storage_of, (_tensor_view(self._storage, torch.uint8).numpy(),)


def _storage_of(array: Any) -> Any:
    import torch

    # A copy has torch's alignment, on which the last bits of a result may depend.
    return torch.from_numpy(array).clone().untyped_storage()


def _typed(storage: Any, dtype: Any) -> Any:
    if dtype is None:
        return storage
    return sys.modules["torch"].TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _tensor_view(storage: Any, dtype: Any, *place: Any) -> Any:
    import torch

    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, *place)


def _set(tensor: Any, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)
