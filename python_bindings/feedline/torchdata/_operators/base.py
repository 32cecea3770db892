"""What the datapipes share: registration, seeds, lengths and checks of arguments."""

import random
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from torch.utils.data import IterDataPipe, MapDataPipe
from torch.utils.data.datapipes.utils import common

from feedline.torch._generators import draw_seed

Source = IterDataPipe[Any]
Function = Callable[..., Any]
Class = TypeVar("Class", bound=type)
Self = TypeVar("Self", bound="Shuffling")


def functional(name: str, on: Any = None) -> Callable[[Class], Class]:
    """Makes a class a method of all datapipes of its kind, or of the kind `on`.

    A project that has brought its own operator of that name keeps it.
    """

    def register(cls: Class) -> Class:
        kind: Any = on or (MapDataPipe if issubclass(cls, MapDataPipe) else IterDataPipe)
        if name not in kind.functions:
            kind.register_datapipe_as_function(name, cls)
        return cls

    return register


def torch_seed() -> int:
    """A seed from torch's global generator, drawn as PyTorch's own shuffles draw theirs."""
    return draw_seed(None)


def no_length(datapipe: object) -> TypeError:
    return TypeError(f"{type(datapipe).__name__} instance doesn't have valid length")


def length_of(source: Any) -> int:
    return len(source)


def lengths(datapipe: object, sources: Iterable[Any]) -> list[int]:
    """The length of each of `datapipe`'s sources, or the error that it has none."""
    sources = list(sources)
    if not all(isinstance(source, Sized) for source in sources):
        raise no_length(datapipe)
    return [len(source) for source in sources]


def checked_function(fn: Function) -> Function:
    """Warns of a function that the workers of PyTorch's DataLoader may not be able to receive."""
    common._check_unpickable_fn(fn)
    return fn


def positive(name: str, value: int) -> int:
    if value <= 0:
        raise ValueError(f"'{name}' is required to be a positive integer, got {value}")
    return value


def asserted_positive(name: str, value: int) -> int:
    """Like PyTorch's `batch` and `shuffle`, some datapipes refuse a size with an AssertionError."""
    if value <= 0:
        raise AssertionError(f"{name} is required to be larger than 0, got {value}")
    return value


class Stage(Source):
    """A datapipe with one input."""

    def __init__(self, source_datapipe: Source) -> None:
        self.source_datapipe = source_datapipe

    @property
    def datapipe(self) -> Source:
        """torchdata calls the input by either name."""
        return self.source_datapipe


class SameLength(Stage):
    def __len__(self) -> int:
        return length_of(self.source_datapipe)


class ItemWise(SameLength):
    """Yields `_apply(item)` for each item."""

    def _apply(self, item: Any) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        for item in self.source_datapipe:
            yield self._apply(item)


class NominalLength(Stage):
    """Its length is whatever the user says, and -1 for none."""

    def __init__(self, datapipe: Source, length: int = -1) -> None:
        super().__init__(datapipe)
        self.length = length

    def __len__(self) -> int:
        if self.length == -1:
            raise no_length(self)
        return self.length


class Shuffling(Stage):
    """A datapipe that loaders seed, and switch off, as they do PyTorch's `shuffle`."""

    _enabled = True
    _seed: int | None = None

    def set_shuffle(self: Self, shuffle: bool = True) -> Self:
        self._enabled = shuffle
        return self

    def set_seed(self: Self, seed: int) -> Self:
        """The seed of the next pass alone."""
        self._seed = seed
        return self

    def _generator(self) -> random.Random:
        seed, self._seed = self._seed, None
        return random.Random(torch_seed() if seed is None else seed)
