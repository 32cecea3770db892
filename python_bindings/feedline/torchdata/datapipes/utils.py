"""Helpers for streams, pinned memory and pictures of a graph."""

from typing import Any

from torch.utils.data.datapipes._hook_iterator import _strip_datapipe_from_name
from torch.utils.data.datapipes.iter.combining import _ChildDataPipe
from torch.utils.data.datapipes.utils.common import (
    StreamWrapper,
    validate_pathname_binary_tuple,  # noqa: F401 - torchdata has it in utils.common
)

from feedline.torchdata._engine import graph
from feedline.torchdata._operators.running import pin_memory_fn
from feedline.torchdata._operators.storage import needed

__all__ = ["StreamWrapper", "janitor", "pin_memory_fn", "to_graph"]


def janitor(obj: Any) -> None:
    """Closes the streams in `obj`, also inside lists, tuples and dicts."""
    StreamWrapper.close_streams(obj)


def to_graph(dp: Any, *, debug: bool = False) -> Any:
    """A `graphviz.Digraph` of `dp` and its inputs. `debug` also shows each branch of a `fork`."""

    def shown(node: Any) -> Any:
        return node.main_datapipe if isinstance(node, _ChildDataPipe) and not debug else node

    picture = needed("graphviz", "to_graph").Digraph(node_attr={"shape": "box"})
    for node in graph.nodes(dp):
        if shown(node) is node:
            picture.node(str(id(node)), _strip_datapipe_from_name(type(node).__name__).lstrip("_"))
            for source in graph.inputs(node):
                picture.edge(str(id(shown(source))), str(id(node)))
    return picture
