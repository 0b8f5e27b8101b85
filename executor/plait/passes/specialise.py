"""Gives a graph its types, for feeds of known dtype and rank."""

from collections.abc import Sequence

from plait.graph.ir import Graph
from plait.graph.types import TensorType
from plait.passes.builder import Builder


def specialise(graph: Graph, types: Sequence[TensorType | None]) -> Graph:
    """A typed copy of `graph`, with constants and shape arithmetic folded and repeats merged.

    Each dim of `types` is a number or a bare symbol.
    """
    builder = Builder()
    pairs = zip(graph.inputs, types, strict=True)
    inputs = [builder.add_input(value.name, type_) for value, type_ in pairs]
    outputs = builder.inline(graph, inputs)
    return Graph(inputs, [], outputs, list(builder.guards.values())).with_nodes(builder.nodes)
