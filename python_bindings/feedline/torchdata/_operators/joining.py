"""Datapipes that join several inputs."""

import itertools
import random
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from torch.utils.data import IterDataPipe, MapDataPipe
from torch.utils.data.datapipes.utils.common import StreamWrapper

from feedline.torchdata._operators.base import (
    Function,
    SameLength,
    Source,
    checked_function,
    functional,
    lengths,
)

_END = object()


class _KeyZipper(SameLength):
    def __init__(
        self, source: Source, key_fn: Function, merge_fn: Function | None, keep_key: bool
    ) -> None:
        super().__init__(source)
        self.key_fn = checked_function(key_fn)
        self.merge_fn = None if merge_fn is None else checked_function(merge_fn)
        self.keep_key = keep_key

    def _merged(self, key: Any, item: Any, match: Any) -> Any:
        merged = (item, match) if self.merge_fn is None else self.merge_fn(item, match)
        return (key, merged) if self.keep_key else merged


@functional("zip_with_iter")
class IterKeyZipperIterDataPipe(_KeyZipper):
    """Pairs each item with the item of `ref_datapipe` that has the same key.

    `buffer_size` of those may wait for their match, or any number for None. `merge_fn` takes the
    two items in place of `tuple`, and `keep_key` yields `(key, pair)`.
    """

    def __init__(
        self,
        source_datapipe: Source,
        ref_datapipe: Source,
        key_fn: Function,
        ref_key_fn: Function | None = None,
        keep_key: bool = False,
        buffer_size: int | None = 10000,
        merge_fn: Function | None = None,
    ) -> None:
        if not isinstance(ref_datapipe, IterDataPipe):
            raise TypeError(f"ref_datapipe must be a IterDataPipe, got {type(ref_datapipe)}")
        if buffer_size is not None and buffer_size <= 0:
            raise ValueError("'buffer_size' is required to be either None or a positive integer.")
        super().__init__(source_datapipe, key_fn, merge_fn, keep_key)
        self.ref_datapipe = ref_datapipe
        self.ref_key_fn = key_fn if ref_key_fn is None else checked_function(ref_key_fn)
        self.buffer_size = buffer_size

    def __iter__(self) -> Iterator[Any]:
        references = iter(self.ref_datapipe)
        waiting: OrderedDict[Any, Any] = OrderedDict()
        has_warned = False
        for item in self.source_datapipe:
            key = self.key_fn(item)
            while key not in waiting:
                if (reference := next(references, _END)) is _END:
                    raise BufferError(
                        f"No matching key can be found from reference DataPipe for the data "
                        f"{item}. If its match was pushed out of the buffer, raise buffer_size."
                    )
                if (its_key := self.ref_key_fn(reference)) in waiting:
                    raise ValueError(f"Duplicate key is found in reference DataPipe: {its_key!r}")
                if self.buffer_size is not None and len(waiting) > self.buffer_size:
                    if not has_warned:
                        warnings.warn(
                            "Buffer reaches the upper limit, so the oldest items of ref_datapipe "
                            "are discarded. Raise buffer_size to keep them.",
                            stacklevel=2,
                        )
                    has_warned = True
                    waiting.popitem(last=False)
                waiting[its_key] = reference
            yield self._merged(key, item, waiting.pop(key))
        StreamWrapper.close_streams(list(waiting.values()))


@functional("zip_with_map")
class MapKeyZipperIterDataPipe(_KeyZipper):
    """Pairs each item with `map_datapipe[key_fn(item)]`. The rest is as in `zip_with_iter`."""

    def __init__(
        self,
        source_iterdatapipe: Source,
        map_datapipe: MapDataPipe[Any],
        key_fn: Function,
        merge_fn: Function | None = None,
        keep_key: bool = False,
    ) -> None:
        if not isinstance(map_datapipe, MapDataPipe):
            raise TypeError(f"map_datapipe must be a MapDataPipe, got {type(map_datapipe)}")
        super().__init__(source_iterdatapipe, key_fn, merge_fn, keep_key)
        self.map_datapipe = map_datapipe

    def _apply(self, item: Any) -> Any:
        key = self.key_fn(item)
        try:
            match = self.map_datapipe[key]
        except (KeyError, IndexError) as error:
            raise KeyError(
                f"key_fn maps {item} to {key}, which is not a valid key in the given MapDataPipe."
            ) from error
        return self._merged(key, item, match)

    def __iter__(self) -> Iterator[Any]:
        yield from map(self._apply, self.source_datapipe)


@functional("zip_longest")
class ZipperLongestIterDataPipe(Source):
    """Tuples of one item from each input, with `fill_value` for those that have ended."""

    def __init__(self, *datapipes: Source, fill_value: Any = None) -> None:
        if not all(isinstance(datapipe, IterDataPipe) for datapipe in datapipes):
            raise TypeError("All inputs are required to be `IterDataPipe` for `zip_longest`.")
        self.datapipes = datapipes
        self.fill_value = fill_value

    def __iter__(self) -> Iterator[Any]:
        yield from itertools.zip_longest(*self.datapipes, fillvalue=self.fill_value)

    def __len__(self) -> int:
        return max(lengths(self, self.datapipes))


@functional("mux_longest")
class MultiplexerLongestIterDataPipe(Source):
    """One item from each input in turn, until all have ended."""

    def __init__(self, *datapipes: Source) -> None:
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        running = [iter(datapipe) for datapipe in self.datapipes]
        while running:
            for items in list(running):
                if (item := next(items, _END)) is _END:
                    running.remove(items)
                else:
                    yield item

    def __len__(self) -> int:
        return sum(lengths(self, self.datapipes))


class SampleMultiplexerDataPipe(Source):
    """Draws each item from one of the datapipes, in proportion to their weights, until all end.

    The draws of all passes follow from `seed`. Without one, a loader seeds each epoch.
    """

    def __init__(self, pipes_to_weights_dict: dict[Source, float], seed: int | None = None) -> None:
        if not pipes_to_weights_dict:
            raise ValueError("Empty dictionary passed to SampleMultiplexerDataPipe")
        for weight in pipes_to_weights_dict.values():
            if weight <= 0:
                raise ValueError(f"Expecting a positive and non-zero weight, got {weight}")
        self.datapipes = list(pipes_to_weights_dict)
        self.weights = list(pipes_to_weights_dict.values())
        self.seed = seed
        self.random = random.Random(seed)
        self._seed: int | None = None

    def set_seed(self, seed: int) -> None:
        self._seed = seed

    def __iter__(self) -> Iterator[Any]:
        given, self._seed = self._seed, None
        generator = random.Random(given) if self.seed is None else self.random
        running, weights = [iter(datapipe) for datapipe in self.datapipes], list(self.weights)
        while len(running) > 1:
            (drawn,) = generator.choices(range(len(running)), weights)
            if (item := next(running[drawn], _END)) is _END:
                del running[drawn], weights[drawn]
            else:
                yield item
        yield from running[0]

    def __len__(self) -> int:
        return sum(lengths(self, self.datapipes))
