"""Decides which links of a chain run together, and how.

An open stream cannot be sent to a worker, and may be valid only until the next item is read. So the
datapipes from the one that opens a file to the one that reads it run as one function of its path.
"""

import enum
from dataclasses import dataclass
from typing import Any

from torch.utils.data.datapipes import iter as torchs

from feedline.torchdata._engine import rules
from feedline.torchdata._engine.links import Link
from feedline.torchdata._operators import archives, disk_cache, storage, text, tfrecord


class Way(enum.Enum):
    ENGINE = "one of the engine's operators"
    PER_ITEM = "one flatmap"
    SECTION = "Python code in the rank's process"


_OPEN = (torchs.FileOpener, storage.HTTPReaderIterDataPipe, storage.FSSpecFileOpenerIterDataPipe)
_REWRAP = (
    archives.Bz2FileLoaderIterDataPipe,
    archives.DecompressorIterDataPipe,
    archives.XzFileLoaderIterDataPipe,
    storage.HashCheckerIterDataPipe,
)
_UNPACK = (archives.TarArchiveLoaderIterDataPipe, archives.ZipArchiveLoaderIterDataPipe)
_READ = (
    torchs.RoutedDecoder,
    torchs.StreamReader,
    storage.FSSpecSaverIterDataPipe,
    storage.SaverIterDataPipe,
    text.CSVDictParserIterDataPipe,
    text.CSVParserIterDataPipe,
    text.JsonParserIterDataPipe,
    text.LineReaderIterDataPipe,
    tfrecord.TFRecordLoaderIterDataPipe,
)
_GIVE_STREAMS = (*_OPEN, *_REWRAP, *_UNPACK)
_TAKE_STREAMS = (*_REWRAP, *_UNPACK, *_READ)
_CALL = (torchs.Mapper, torchs.Filter, *rules.EXPANDERS, *rules.ITEM_WISE)
_ALONE = (*_OPEN, disk_cache.EndOnDiskCacheHolderIterDataPipe)


def _is(link: Link, kinds: tuple[Any, ...]) -> bool:
    return link.is_single and rules.kind_of(link.node) in kinds


@dataclass
class Group:
    way: Way
    links: list[Link]

    @property
    def may_give_streams(self) -> bool:
        """A user's function may have read the streams, or not."""
        last = next(x for x in reversed(self.links) if not _is(x, _CALL) or x is self.links[0])
        return self.way is Way.PER_ITEM and _is(
            last, (*_GIVE_STREAMS, archives.WebDatasetIterDataPipe)
        )

    @property
    def gives_streams(self) -> bool:
        kept = [link for link in self.links if not _is(link, (torchs.Filter,))]
        return self.way is Way.PER_ITEM and _is(kept[-1], _GIVE_STREAMS)


def grouped(links: list[Link], distributed: bool, starts_in_engine: bool) -> list[Group]:
    groups = [Group(Way.ENGINE if starts_in_engine else Way.SECTION, links[:1])]
    for link in _opened_late(links[1:]):
        if _joins(link, groups[-1]):
            groups[-1].links.append(link)
        elif _is(link, _TAKE_STREAMS):
            _take_streams(groups, link)
        elif _is(link, _ALONE):
            groups.append(Group(Way.PER_ITEM, [link]))
        elif rules.applies(link, distributed):
            groups.append(Group(Way.ENGINE, [link]))
        else:
            _run_in_python(groups, [link])
    return groups


def _joins(link: Link, group: Group) -> bool:
    if _is(link, (archives.WebDatasetIterDataPipe,)):
        # A sample's members lie in one archive, but may be several loose files.
        return group.way is Way.PER_ITEM and any(_is(x, _UNPACK) for x in group.links)
    return _is(link, _CALL) and group.may_give_streams


def _take_streams(groups: list[Group], link: Link) -> None:
    """Joins `link` to what has made its streams, which may be a user's function."""
    links = [link]
    while groups[-1].way is Way.ENGINE and _is(groups[-1].links[0], _CALL):
        links[:0] = groups.pop().links
    last = groups[-1]
    if last.may_give_streams or (last.way is Way.SECTION and not _gives_paths(last.links[-1])):
        groups[-1].links += links
    else:
        groups.append(Group(Way.PER_ITEM, links))


def _gives_paths(link: Link) -> bool:
    return rules.kind_of(link.node) in (torchs.FileLister, storage.FSSpecFileListerIterDataPipe)


def _run_in_python(groups: list[Group], links: list[Link]) -> None:
    """A section takes in what it cannot be apart from, and a source that does no work."""
    while groups and (
        groups[-1].way is Way.SECTION
        or groups[-1].gives_streams
        or _is_listed(groups[-1].links[0].node)
    ):
        links[:0] = groups.pop().links
    groups.append(Group(Way.SECTION, links))


def _is_listed(node: Any) -> bool:
    is_wrapper = rules.kind_of(node) is torchs.IterableWrapper
    return is_wrapper and type(node.iterable) in (list, tuple, range)


def _opened_late(links: list[Link]) -> list[Link]:
    """Shuffles and shards paths in place of open files, which gives the same samples."""
    ordered: list[Link] = []
    opening: list[Link] = []
    for link in links:
        if (_is(link, _OPEN) and not opening) or (_is(link, _REWRAP) and opening):
            opening.append(link)
        elif _is(link, (torchs.Shuffler, torchs.ShardingFilter)):
            ordered.append(link)
        else:
            ordered += [*opening, link]
            opening = []
    return ordered + opening
