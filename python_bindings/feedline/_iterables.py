"""The source that takes its samples from any Python iterable."""

from collections.abc import Iterable, Iterator, Set
from typing import Any

from feedline import _arguments as check
from feedline._errors import warn
from feedline._pipe import Pipe
from feedline._readers import Source
from feedline._recipe import RankLocal
from feedline._sources import ItemGetter, is_frame


def _in_order(items: Set[Any]) -> tuple[Any, ...]:
    """A set's own order differs between processes."""
    try:
        return tuple(sorted(items))
    except TypeError:
        return tuple(sorted(items, key=repr))


class _Items:
    """The items of an indexed pipe, copied as it copies them."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe

    def __iter__(self) -> Iterator[Any]:
        return map(self._pipe.__getitem__, range(len(self._pipe)))


class IterableWrapper(Pipe):
    """The items of `iterable`.

    A list, tuple, range or set is indexed, and is taken as it stands now, a set sorted. Anything
    else is a stream that runs once in each rank, in the rank's own process, so it need not pickle.
    A stream resumes by replaying its epoch, unless it or its iterator has `state_dict` and
    `load_state_dict`.

    Arrays in a list are copied on their way out, so that a later stage may change them in place.
    `deepcopy=False` hands out the list's own.

    Every rank must yield the same items, of which `sharding_filter()` keeps its share. With
    `sharded=True`, the iterable yields only this rank's share, and the pipe needs no
    `sharding_filter()`. Steps are equal all the same. An epoch that has begun must then be resumed
    on as many ranks.
    """

    def __init__(
        self, iterable: Iterable[Any], deepcopy: bool = True, *, sharded: bool = False
    ) -> None:
        if is_frame(iterable):
            warn(
                f"iterating a {type(iterable).__name__} goes through its columns, not its rows. "
                "For the rows, use feedline.Table(data) in place of IterableWrapper(data)."
            )
        is_plain = type(iterable) in (list, tuple, set, frozenset)
        if sharded and is_plain:
            source = RankLocal(Source(_Items(IterableWrapper(iterable, deepcopy))))
            super().__init__("stream", source, check.name_of(iterable), True, True)
        elif isinstance(iterable, range) and not sharded:
            bounds = (iterable.start, iterable.stop, iterable.step)
            super().__init__("range", *(check.integer("the range", bound) for bound in bounds))
        elif is_plain:
            items = _in_order(iterable) if isinstance(iterable, Set) else tuple(iterable)
            if deepcopy:
                super().__init__("from_values", items)
            else:
                super().__init__("sequence", len(items), ItemGetter(items))
        elif isinstance(iterable, Iterable) or hasattr(iterable, "__getitem__"):
            repeatable = not isinstance(iterable, Iterator)
            source = RankLocal(Source(iterable))
            super().__init__("stream", source, check.name_of(iterable), repeatable, bool(sharded))
        else:
            hint = " Call it to get its generator." if callable(iterable) else ""
            raise TypeError(f"a {type(iterable).__name__} cannot be iterated.{hint}")
