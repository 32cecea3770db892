"""Cuts a graph of datapipes into a chain, whose links can be run in different ways."""

from dataclasses import dataclass
from typing import Any

from torch.utils.data.datapipes.iter.combining import _ContainerTemplate

from feedline.torchdata._engine import graph


@dataclass
class Link:
    """The datapipes from `source`, which is not among them, to `node`.

    That is mostly `node` alone. It is more where branches part and meet again. The first link of a
    chain has no `source`, and holds all that `node` reads.
    """

    node: Any
    source: Any = None

    @property
    def members(self) -> list[Any]:
        return graph.nodes(self.node, stop=[] if self.source is None else [self.source])

    @property
    def is_single(self) -> bool:
        return self.source is not None and all(
            source is self.source for source in graph.streams_into(self.node)
        )

    @property
    def alone(self) -> Any:
        """`node` without its input, so that a worker need not receive that."""
        return graph.shallow(self.node, {id(self.source): None})


def chain(root: Any) -> list[Link]:
    """The links from the first source to `root`."""
    rank = {id(node): number for number, node in enumerate(graph.nodes(root, graph.streams_into))}
    links = [Link(root, _bottleneck(root, rank))]
    while (source := links[-1].source) is not None:
        links.append(Link(source, _bottleneck(source, rank)))
    links.reverse()
    # A shard point inside a link divides all that comes before it too.
    for index in reversed(range(1, len(links))):
        hidden = [x for x in links[index].members if graph.divides_ranks(x)]
        if hidden and not (hidden == [links[index].node] and is_plain_shard_point(hidden[0])):
            return [Link(links[index].node), *links[index + 1 :]]
    return links


def is_plain_shard_point(node: Any) -> bool:
    """A `sharding_filter` that its user has not given a share by hand."""
    return type(node).__module__.startswith("torch.") and getattr(node, "groups", None) == {}


def _bottleneck(node: Any, rank: dict[int, int]) -> Any:
    """The nearest datapipe through which all of `node`'s items come, or None."""
    front: dict[int, Any] = {}
    while True:
        earlier = [x for x in graph.streams_into(node) if rank[id(x)] < rank[id(node)]]
        if not earlier:
            return None
        front |= {rank[id(source)]: source for source in earlier}
        node = front.pop(max(front))
        # Only the branches of a fork can be iterated, and not what they share.
        if not front and not isinstance(node, _ContainerTemplate):
            return node


def assembled(links: list[Link], source: Any = None) -> Any:
    """A copy of the links that reads from `source`."""
    for link in links:
        source = graph.copied(link.node, {} if link.source is None else {id(link.source): source})
    return source
