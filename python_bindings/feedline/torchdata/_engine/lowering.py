"""Turns a graph of datapipes into a `Pipe`."""

import contextlib
import dataclasses
from typing import Any

from torch.utils.data import DataChunk, IterDataPipe
from torch.utils.data.datapipes import iter as torchs

from feedline.torchdata._engine import graph, rules, sources
from feedline.torchdata._engine.grouping import Group, Way, grouped
from feedline.torchdata._engine.links import Link, chain
from feedline.torchdata._engine.rules import Lowered
from feedline.torchdata._engine.sections import PerItem, Section, Setting
from feedline.torchdata._operators.batching import (
    InBatchShufflerIterDataPipe,
    MaxTokenBucketizerIterDataPipe,
)

_BLOCK_SHUFFLE = [torchs.Batcher, InBatchShufflerIterDataPipe, torchs.UnBatcher]


def lowered(root: Any, setting: Setting, distributed: bool) -> Lowered:
    """`distributed` says that the engine keeps the ranks in step."""
    links = _simplified(chain(root))
    result = _start(links[0].node, setting, distributed)
    groups = grouped(links, distributed, starts_in_engine=result is not None)
    done: list[Link] = []
    for group in groups:
        if group.way is Way.SECTION:
            pipe = result.settled if done and result else None
            members = (node for link in [*done, *group.links] for node in link.members)
            section = Section(group.links, list(done), setting)
            result = Lowered(section.after(pipe), any(map(graph.divides_ranks, members)))
            last = rules.kind_of(group.links[-1].node)
            if result.is_sharded and last is MaxTokenBucketizerIterDataPipe:
                result = rules.divisible(result.pipe.map(list), DataChunk)
        elif done and result:
            result = _after(result, group, setting)
        done += group.links
    assert result is not None
    return result


def _after(before: Lowered, group: Group, setting: Setting) -> Lowered:
    link = group.links[0]
    if group.way is Way.PER_ITEM:
        return before.then(before.settled.flatmap(PerItem(group.links)))
    if not graph.is_shard_point(link.node):
        return rules.RULES[rules.kind_of(link.node)](before, link)
    if before.is_sharded or not graph.divides_ranks(link.node):
        return before
    pipe = before.pipe.sharding_filter(lanes=setting.lanes)
    return dataclasses.replace(before, pipe=pipe, is_sharded=True)


def _start(node: Any, setting: Setting, distributed: bool) -> Lowered | None:
    """The first link as a source of the engine's, or as a join of chains that share nothing."""
    if (pipe := sources.source(node)) is not None:
        setting.has_users_code |= isinstance(node, IterDataPipe) and rules.kind_of(node) is None
        return Lowered(pipe)
    if (join := rules.JOINS.get(rules.kind_of(node))) is None:  # type: ignore[arg-type]
        return None
    members = [id(x) for branch in node.datapipes for x in graph.nodes(branch, graph.streams_into)]
    if len(members) != len(set(members)):
        return None
    branches = [lowered(branch, setting, distributed) for branch in node.datapipes]
    is_zip = rules.kind_of(node) is torchs.Zipper
    pipes = [branch.settled if is_zip else branch.stream for branch in branches]
    # The engine joins neither sharded with unsharded inputs, nor sharded streams by position.
    with contextlib.suppress(ValueError):
        return Lowered(join(*pipes), branches[0].is_sharded)
    return None


def _simplified(links: list[Link]) -> list[Link]:
    """`bucketbatch` shuffles batches in groups of one by default, which would hide the batches."""
    for index in range(1, len(links) - 2):
        batch, _, unbatch = trio = links[index : index + 3]
        is_shuffle = [rules.kind_of(link.node) for link in trio] == _BLOCK_SHUFFLE
        if is_shuffle and batch.node.batch_size == 1 and unbatch.node.unbatch_level == 1:
            return _simplified(links[:index] + links[index + 3 :])
    return links
