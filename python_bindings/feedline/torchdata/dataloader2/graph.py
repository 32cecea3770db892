"""Searches and edits the graph that `traverse_dps` gives, for adapters and reading services."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from torch.utils.data import IterDataPipe, MapDataPipe
from torch.utils.data.graph import DataPipe, DataPipeGraph, traverse_dps

from feedline.torchdata._engine import graph as walks
from feedline.torchdata._engine.seed_generator import SeedGenerator

__all__ = [
    "DataPipe",
    "DataPipeGraph",
    "find_dps",
    "list_dps",
    "remove_dp",
    "replace_dp",
    "set_datapipes_seed",
    "set_graph_random_seed",
    "traverse_dps",
]


def list_dps(graph: DataPipeGraph, exclude_dps: Any = None) -> list[Any]:
    """Each datapipe once, breadth first, without `exclude_dps` and all that those read."""
    is_one = isinstance(exclude_dps, IterDataPipe | MapDataPipe)
    excluded = [exclude_dps] if is_one else exclude_dps or []
    seen = {id(node) for root in excluded for node in list_dps(traverse_dps(root))}
    found, waiting = [], deque(graph.values())
    while waiting:
        node, sources = waiting.popleft()
        if id(node) not in seen:
            seen.add(id(node))
            found.append(node)
            waiting.extend(sources.values())
    return found


def find_dps(graph: DataPipeGraph, dp_type: type) -> list[Any]:
    """The datapipes of exactly that class, depth first."""
    found: dict[int, Any] = {}
    for node, sources in graph.values():
        inner = find_dps(sources, dp_type)
        found |= {id(x): x for x in ([node, *inner] if type(node) is dp_type else inner)}
    return list(found.values())


def replace_dp(graph: DataPipeGraph, old_datapipe: Any, new_datapipe: Any) -> DataPipeGraph:
    """Has all that read `old_datapipe` read `new_datapipe`, in place, and returns the new graph."""
    ((root, _),) = graph.values()
    for node in list_dps(graph):
        if node is not new_datapipe:
            walks.rewire(node, {id(old_datapipe): new_datapipe})
    return traverse_dps(new_datapipe if root is old_datapipe else root)


def remove_dp(graph: DataPipeGraph, datapipe: Any) -> DataPipeGraph:
    """Has all that read `datapipe` read its one input instead, and returns the new graph."""
    sources = [node for node, _ in traverse_dps(datapipe)[id(datapipe)][1].values()]
    if not sources:
        raise RuntimeError(f"Cannot remove the source DataPipe {datapipe} from the graph")
    if len(sources) > 1:
        raise RuntimeError(
            f"Cannot remove the receiving DataPipe having multiple sending DataPipes: {datapipe}"
        )
    return replace_dp(graph, datapipe, sources[0])


def set_datapipes_seed(
    datapipes: Iterable[Any], seed_generator: SeedGenerator, distributed_shared: bool
) -> None:
    """Gives each random datapipe the next shared seed, or the next of this worker's own."""
    draw = (
        seed_generator.generate_shared_seed if distributed_shared else seed_generator.generate_seed
    )
    for node in filter(walks.is_random, datapipes):
        node.set_seed(draw())


def set_graph_random_seed(datapipe: Any, seed_generator: SeedGenerator) -> Any:
    """Shared seeds up to the shard points, and this worker's own for the other datapipes."""
    nodes = walks.nodes(datapipe)
    shared = {id(x): x for point in filter(walks.is_shard_point, nodes) for x in walks.nodes(point)}
    set_datapipes_seed(shared.values(), seed_generator, distributed_shared=True)
    own = [node for node in nodes if id(node) not in shared]
    set_datapipes_seed(own, seed_generator, distributed_shared=False)
    return datapipe
