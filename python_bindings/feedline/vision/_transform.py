"""What all transforms share."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from typing import Any

from feedline import _native


class InterpolationMode(enum.Enum):
    """Pillow's filters. Their names, torchvision's enum and Pillow's constants are accepted too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BOX = "box"
    BILINEAR = "bilinear"
    HAMMING = "hamming"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"


class _Transform(ABC):
    """Holds the native function that a dataclass's fields describe, and pickles without it."""

    _built: _native.Function

    @abstractmethod
    def _build(self) -> _native.Function: ...

    def __post_init__(self) -> None:
        vars(self)["_built"] = self._build()

    @property
    def _function(self) -> _native.Function | None:
        """What a pipe runs instead of calling this object, unless a subclass changed the call."""
        return self._built if type(self).__call__ is _Transform.__call__ else None

    def __call__(self, image: Any) -> Any:
        """Transforms one value. An array gives an array, and a tensor gives a tensor."""
        return _native.vision_call(self._built, image)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
