"""A stable text form of a graph, for people and for tests."""

from textwrap import indent

import numpy as np

from plait.graph.ir import Graph, Node, Value

_LARGEST_SHOWN_CONSTANT = 8


def graph_text(graph: Graph) -> str:
    """One line for each guard and node. Values are numbered in the order they are assigned."""
    numbers = {value: number for number, value in enumerate(graph.producers())}

    def use(value: Value | None) -> str:
        if value is None:
            return "_"
        if value.constant is None:
            return f"%{numbers.get(value, value.name)}"
        if value.constant.size > _LARGEST_SHOWN_CONSTANT:
            return f"const {value.type}"
        return _attribute_text(value.constant)

    def define(value: Value) -> str:
        return f"{use(value)}: {value.type}" if value.type else use(value)

    def line(node: Node) -> str:
        attributes = (f"{name}={_attribute_text(item)}" for name, item in node.attributes.items())
        call = f"{node.op}({', '.join([*map(use, node.inputs), *attributes])})"
        return f"{', '.join(map(define, node.outputs))} = {call}" if node.outputs else call

    body = [
        *(f"require {guard.holds}" for guard in graph.guards),
        *map(line, graph.nodes),
        f"return {', '.join(map(use, graph.outputs))}",
    ]
    return f"graph({', '.join(map(define, graph.inputs))}):\n" + indent("\n".join(body), "  ")


def _attribute_text(attribute: object) -> str:
    if isinstance(attribute, Graph):
        return "{\n" + indent(graph_text(attribute), "  ") + "\n}"
    if isinstance(attribute, np.ndarray):
        text = np.array2string(attribute, separator=", ", threshold=_LARGEST_SHOWN_CONSTANT)
        return " ".join(text.split())
    if isinstance(attribute, bytes):
        return f"<{len(attribute)} bytes>"
    if isinstance(attribute, tuple) and len(attribute) > 4 * _LARGEST_SHOWN_CONSTANT:
        return f"<{len(attribute)} items>"
    return str(attribute)
