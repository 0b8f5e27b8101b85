"""Keeps what a model holds out of the errors that its callers see."""

import re

from plait.graph.dims import Symbol, symbols_of
from plait.graph.ir import BIND, Graph, Node, Value

_MOST_SETTINGS = 8
"""Elements. A constant this small is a shape, a padding or the like. Larger ones are weights."""


def find_secrets(graph: Graph) -> frozenset[Value | Symbol]:
    """The symbols that come from weights, and the results of the nodes that may quote weights."""
    derived: set[Value] = set()
    secrets: set[Value | Symbol] = set()

    def is_secret(value: Value) -> bool:
        if value.constant is not None:
            return int(value.size) > _MOST_SETTINGS
        elements = () if value.symbolic is None else value.symbolic.flat
        return value in derived or not secrets.isdisjoint(symbols_of(elements))

    for node in graph.nodes:
        # A sub-block may hold weights of its own.
        if not node.blocks and not any(map(is_secret, node.operands)):
            continue
        derived.update(node.outputs)
        if node.op == BIND:
            secrets.update(node.attributes["elements"])
        elif any(map(is_secret, _quotable(node))):
            secrets.update(node.outputs)
    return frozenset(secrets)


def _quotable(node: Node) -> list[Value]:
    """Our messages quote indices and sizes. Those of a borrowed op may quote anything."""
    if node.op == "Borrowed":
        return list(node.operands)
    operands = node.operands[1:] if node.op.startswith("Gather") else node.operands
    return [value for value in operands if value.type is None or value.dtype.kind == "i"]


def without_numbers(message: str) -> str:
    """Names, which are in quotes, stay whole."""
    return re.sub(r"('[^']*')|-?\b\d[\d.e+-]*", lambda found: found[1] or "?", message)
