"""The sources that take their samples from Python by index."""

from typing import Any, Protocol, cast

from feedline import _arguments as check
from feedline import _native
from feedline._errors import DataError
from feedline._pipe import Pipe
from feedline._recipe import functions, stages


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


class BatchGetter(ItemGetter):
    """Reads through torch's `__getitems__`, also for one index, so all samples are made alike."""

    #: A collated batch of this few fields could pass for as many samples.
    _FEW = 8

    def __init__(self, sequence: MapStyle) -> None:
        super().__init__(sequence)
        self._proven = self._broken = False

    def __call__(self, index: int) -> Any:
        items = self._read([index])
        return self._sequence[index] if items is None else items[0]

    def _feedline_apply_many(self, indices: list[int]) -> list[Any] | None:
        return self._read(indices) if self._proven or len(indices) > self._FEW else None

    def _read(self, indices: list[int]) -> list[Any] | None:
        if self._broken or not _reads_batches(self._sequence):
            return None
        count = len(indices)
        try:
            items = cast("Any", self._sequence).__getitems__(indices)
        except NotImplementedError:
            return None
        has_rows = isinstance(items, list) or getattr(items, "ndim", 0) > 0
        if has_rows and len(items) == count:
            self._proven = True
            return [items[row] for row in range(count)]
        if not self._broken:
            self._broken = True
            found = "a wrong number of samples" if has_rows else f"a {type(items).__name__}"
            _native.warn(
                f"{self.__name__}.__getitems__ returned {found}, but must return a list "
                "with one sample for each index. The slower __getitem__ is used instead."
            )
        return None


def _reads_batches(dataset: Any) -> bool:
    """Whether `__getitems__` gives what `__getitem__` does, whichever samples share a call."""
    # An inherited one, or one that `__getattr__` forwards, would bypass the dataset's own code.
    kinds = type(dataset).__mro__
    owner = next((k for k in kinds if "__getitems__" in vars(k) or "__getitem__" in vars(k)), None)
    if owner is None or vars(owner).get("__getitems__") is None:
        return False
    if owner.__module__ == "torch.utils.data.dataset":  # Subset and StackDataset only pass it on.
        parts = [dataset.dataset] if hasattr(dataset, "indices") else dataset.datasets
        parts = list(parts.values() if isinstance(parts, dict) else parts)
        batched = [part for part in parts if callable(getattr(part, "__getitems__", None))]
        return bool(batched) and all(map(_reads_batches, batched))
    if owner.__module__ == "datasets.arrow_dataset":
        # A transform may pad to a batch's longest row, and a null turns a batch's ints to floats.
        form = dataset._format_type
        plain = form in ("numpy", "torch") and not any(c.null_count for c in dataset.data.columns)
        return form is None or plain
    return True


def is_frame(data: object) -> bool:
    """Whether it is a table of pandas, Polars or Arrow, and of no subclass that may give rows."""
    library = type(data).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow") and hasattr(type(data), "columns")


def _indexes_columns(seq: Any) -> bool:
    """Whether it is a pandas or Arrow table, or a dict of columns."""
    if type(seq) is dict:
        return bool(seq) and all(isinstance(key, str) for key in seq)
    # A subclass may index rows.
    owner = next((kind for kind in type(seq).__mro__ if "__getitem__" in vars(kind)), object)
    return owner.__module__.partition(".")[0] in ("pandas", "pyarrow") and hasattr(owner, "columns")


class SequenceWrapper(Pipe):
    """`seq[0]` to `seq[len(seq) - 1]`, as from a map-style torch `Dataset`. Indexed.

    `seq[i]` runs like a map: only on the rank that needs it, and in workers if there are any.
    Where `seq` has torch's `__getitems__`, that reads many samples in one call. In workers, a
    `set_epoch` method is called with the loader's epoch.
    """

    def __init__(self, seq: MapStyle) -> None:
        if not (hasattr(seq, "__len__") and hasattr(seq, "__getitem__")):
            raise TypeError(
                f"SequenceWrapper needs __len__ and __getitem__, which {type(seq).__name__} lacks. "
                "IterableWrapper takes any iterable."
            )
        if _indexes_columns(seq):
            raise TypeError(
                f"an index chooses a column of a {type(seq).__name__}, not a row. Use "
                "feedline.Table(data) in place of SequenceWrapper(data)."
            )
        getter = BatchGetter if _reads_batches(seq) else ItemGetter
        super().__init__("sequence", len(seq), getter(seq))

    @property
    def _dataset(self) -> Any:
        return functions(self)[0]._sequence


def check_lengths(pipe: Pipe) -> None:
    """Refuses a pipe with a dataset that has grown or shrunk."""
    for source in (stage for stage in stages(pipe) if isinstance(stage, SequenceWrapper)):
        if (now := len(source._dataset)) != (size := source._native.size()):
            raise DataError(
                f"the {type(source._dataset).__name__} in SequenceWrapper has changed from {size} "
                f"to {now} items since the pipe was built. Build it again, and give it to "
                "loader.set_pipe()."
            )
