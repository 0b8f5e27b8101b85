"""Gives a graph its types, for feeds of known dtype and rank."""

from collections.abc import Sequence

from plait.graph.ir import Graph
from plait.graph.types import TensorType
from plait.passes.builder import Builder
from plait.passes.foresight import Foresight


def specialise(
    graph: Graph, types: Sequence[TensorType | None], foresight: Foresight | None = None
) -> Graph:
    """A typed copy of `graph`, with constants and shape arithmetic folded and repeats merged.

    Each dim of `types` is a number or a bare symbol.
    """
    builder = Builder(foresight=foresight)
    pairs = zip(graph.inputs, types, strict=True)
    inputs = [builder.add_input(value.name, type_) for value, type_ in pairs]
    if foresight:
        foresight.note_feeds(inputs)
    outputs = builder.inline(graph, inputs)
    return Graph(inputs, [], outputs, list(builder.guards.values())).with_nodes(builder.nodes)
