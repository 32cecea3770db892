"""What the engine needs to know about Python objects that have no native form."""

import collections
import copy
import dataclasses
import enum
import functools
import importlib.util
import itertools
import os
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, cast

# The answers of `unpacking`, as the engine numbers them.
_NEVER, _AT_ONCE, _ON_DEMAND = range(3)

_DTYPES = frozenset(
    ["bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


@functools.cache
def has_torch() -> bool:
    if "torch" in sys.modules:
        return sys.modules["torch"] is not None
    try:
        return importlib.util.find_spec("torch") is not None
    except ImportError:
        return False


def loaded_types(module: str, *names: str) -> tuple[type, ...]:
    """Those classes of a module, or none if nobody has imported it."""
    loaded = sys.modules.get(module)
    return tuple(getattr(loaded, name) for name in names if hasattr(loaded, name))


def is_a(value: object, module: str, *names: str) -> bool:
    """Whether it is of one of those classes. It imports nothing and runs no code of `value`."""
    return issubclass(type(value), loaded_types(module, *names))


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def share_tensor(tensor: Any) -> object | None:
    """A DLPack capsule for a torch tensor that is plain memory of this process, or else None."""
    torch = sys.modules["torch"]
    if not tensor.is_cpu or tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        return None
    if str(tensor.dtype).removeprefix("torch.") not in _DTYPES:
        return None
    try:
        capsule: object = torch.utils.dlpack.to_dlpack(tensor)
    except (RuntimeError, BufferError):
        return None
    return capsule


@functools.lru_cache(maxsize=1024)
def unpacking(kind: type) -> int:
    """When to take the contents of such objects. A custom mapping may read files to give them."""
    arrays = loaded_types("numpy", "generic", "ndarray") + loaded_types("torch", "Tensor")
    if kind in (int, str):
        return _NEVER
    if issubclass(kind, (int, float, str, tuple, list, dict, collections.UserDict, *arrays)):
        return _AT_ONCE
    if issubclass(kind, Mapping | Sequence) and not issubclass(
        kind, bytes | bytearray | memoryview
    ):
        return _ON_DEMAND
    return _NEVER


def unpack(value: Any) -> object | None:
    """The contents of `value` in an exact built-in or array type, or None."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, loaded_types("numpy.ma", "MaskedArray")) and _hides_entries(value):
        return None
    if isinstance(value, loaded_types("numpy", "generic", "ndarray")):
        array: Any = sys.modules["numpy"].asarray(value)
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            return None
        plain: object = array.astype(array.dtype.newbyteorder("="), copy=array is value)
        return plain
    if isinstance(value, loaded_types("torch", "Tensor")):
        return _unpack_tensor(value)
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return tuple(value) if isinstance(value, tuple) else list(value)


def _hides_entries(masked: Any) -> bool:
    return masked.dtype.names is None and bool(masked.mask.any())


def _unpack_tensor(tensor: Any) -> object | None:
    torch = sys.modules["torch"]
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
        return None
    plain: object = tensor.as_subclass(torch.Tensor).detach().resolve_conj().resolve_neg()
    return plain if share_tensor(plain) is not None else None


def footprint(value: object, depth: int = 3) -> int:
    """Roughly the memory that a sample keeps alive, apart from what it shares with many others."""
    kind = type(value)
    if kind in (int, float, str, bytes):
        return sys.getsizeof(value)
    if kind.__module__ == "numpy" or hasattr(kind, "untyped_storage"):
        return _array_bytes(value)
    fields = vars(value) if kind.__dictoffset__ and not isinstance(value, type) else {}
    if kind.__module__.startswith("PIL.") and fields.get("_im", fields.get("im")) is not None:
        width, height = fields["_size"]
        return int(width * height * (1 if fields["_mode"] in ("1", "L", "P") else 4))
    size = sys.getsizeof(value, 0) if kind.__module__ in ("builtins", "array", "_io") else 256
    if depth > 0:
        size += _footprint_of_parts(value, fields, depth - 1)
    return size


def owned_bytes(base: Any) -> int:
    """The memory of a view's base, unless it belongs to something else, such as a mapped file."""
    if type(base) in loaded_types("numpy", "ndarray"):
        return int(base.nbytes) if base.flags.owndata else 0
    if type(base) not in loaded_types("torch", "Tensor"):
        return 0
    storage = base.untyped_storage()
    count_users = getattr(sys.modules["torch"]._C, "_storage_Use_Count", None)
    # The users are the view, its base and `storage`.
    is_alone = count_users is not None and count_users(storage._cdata) <= 3
    return int(storage.nbytes()) if is_alone and storage.resizable() else 0


def _array_bytes(array: Any) -> int:
    try:
        return int(array.nbytes) if getattr(array, "is_cpu", True) else 256
    except (AttributeError, RuntimeError):  # A sparse tensor, for one, does not say.
        return 1024


def _footprint_of_parts(value: Any, fields: Any, depth: int) -> int:
    """A few parts stand for all. One that much else refers to, such as a dataset, is left out."""
    if type(value) in (list, tuple, dict, set):
        parts = value.values() if type(value) is dict else value
    elif slots := getattr(type(value), "__slots__", ()):
        parts = [getattr(value, name, None) for name in slots]
    else:
        parts = fields.values()
    some = list(itertools.islice(parts, 16))
    own = sum(footprint(part, depth) for part in some if sys.getrefcount(part) <= 6)
    return own * len(parts) // max(len(some), 1)


def likeness(value: Any) -> object:
    """Plain values that tell an object from others of its type, without reading a file."""
    kind = type(value)
    fields = vars(value) if kind.__dictoffset__ and not isinstance(value, type) else {}
    if kind.__module__.startswith("PIL.") and "_size" in fields:
        if fields.get("_im", fields.get("im")) is None:
            return Path(os.fsdecode(fields.get("filename") or "")).name
        nearest = 0
        pixels = value.resize((8, 8), nearest).tobytes()
        return importlib.import_module("numpy").frombuffer(pixels, "u1")
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)
        }
    plain = (
        int,
        float,
        str,
        bytes,
        *loaded_types("numpy", "generic", "ndarray"),
        *loaded_types("torch", "Tensor"),
    )
    public = {
        name: part if isinstance(part, plain) else _plain_identity(part)
        for name, part in fields.items()
        if not str(name).startswith("_")
    }
    return _plain_identity(value) or public


def identity(value: object) -> str:
    """Text that is the same in every process, which a `repr` or a pickle need not be."""
    if dataclasses.is_dataclass(value):
        compared = (field.name for field in dataclasses.fields(value) if field.compare)
        return ",".join(_plain_identity(getattr(value, name, None)) for name in compared)
    return _plain_identity(value)


def _plain_identity(value: object) -> str:
    if isinstance(value, os.PathLike):
        return ascii(os.fspath(value))
    if isinstance(value, enum.Enum):
        return ascii(value.name)
    if isinstance(value, int):
        return hex(value)
    standard = type(value).__module__ in ("datetime", "decimal", "fractions", "uuid")
    if standard or type(value) in (str, bytes, float, complex, range):
        return ascii(str(value)) if standard else ascii(value)
    return ""


def repack(prototype: Any, contents: Any) -> object:
    """An object of `prototype`'s type that holds `contents`, or else the contents as they are."""
    try:
        if isinstance(prototype, MutableMapping):
            # A copy keeps what the constructor would need, such as a default factory.
            clone = copy.copy(prototype)
            for key in prototype.keys() - contents.keys():
                del clone[key]
            clone.update(contents)
            return clone
        if isinstance(prototype, loaded_types("torch.nn.utils.rnn", "PackedSequence")):
            # torch wants its batch sizes on the host, wherever the rest has gone.
            data, sizes, *indices = contents
            if not getattr(sizes, "is_cpu", False):
                contents = (data, cast("Any", prototype).batch_sizes, *indices)
        if hasattr(prototype, "_fields"):
            return type(prototype)(*contents)
        return type(prototype)(contents)
    except TypeError:
        return contents
