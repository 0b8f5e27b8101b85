"""Puts the nodes of a file in an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from onnx import GraphProto, NodeProto

from plait.errors import ModelError


def node_name(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def sub_graphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _reads(node: NodeProto) -> set[str]:
    names = set(node.input)
    for graph in sub_graphs(node):
        inner = {value.name for value in graph.output}.union(*map(_reads, graph.node))
        names |= inner.difference(
            (value.name for value in graph.input),
            (tensor.name for tensor in graph.initializer),
            (tensor.values.name for tensor in graph.sparse_initializer),
            *(inner_node.output for inner_node in graph.node),
        )
    return names


def sorted_nodes(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Nodes that are in order already stay as they are."""
    nodes = list(nodes)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    readers: defaultdict[int, list[int]] = defaultdict(list)
    waiting = []
    for index, node in enumerate(nodes):
        needed = {producers[name] for name in _reads(node) if name in producers}
        waiting.append(len(needed))
        for producer in needed:
            readers[producer].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise ModelError(f"the graph has a cycle, which node '{node_name(stuck)}' depends on")
    return ordered
