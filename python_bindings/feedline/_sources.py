"""The sources that take their samples from Python by index."""

from typing import Any, Protocol

from feedline import _arguments as check
from feedline._errors import DataError
from feedline._pipe import Pipe


class Range(Pipe):
    """The ints from 0 to `n` - 1. Indexed."""

    def __init__(self, n: int) -> None:
        super().__init__("range", 0, check.count("n", n), 1)


class MapStyle(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class ItemGetter:
    def __init__(self, sequence: MapStyle) -> None:
        self._sequence = sequence
        self.__name__ = type(sequence).__name__

    def __call__(self, index: int) -> Any:
        return self._sequence[index]


class SequenceWrapper(Pipe):
    """`seq[0]` to `seq[len(seq) - 1]`, as from a map-style torch `Dataset`. Indexed.

    `seq[i]` runs like a map: only on the rank that needs it, and in workers if there are any.
    """

    def __init__(self, seq: MapStyle) -> None:
        if not (hasattr(seq, "__len__") and hasattr(seq, "__getitem__")):
            raise TypeError(
                f"SequenceWrapper needs __len__ and __getitem__, which {type(seq).__name__} lacks. "
                "IterableWrapper takes any iterable."
            )
        super().__init__("sequence", len(seq), ItemGetter(seq))

    def _check_length(self) -> None:
        size, getter = self._args
        if (now := len(getter._sequence)) != size:
            raise DataError(
                f"the {getter.__name__} in SequenceWrapper has changed from {size} to {now} items "
                "since the pipe was built. Build it again, and give it to loader.set_pipe()."
            )
