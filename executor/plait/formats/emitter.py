"""What every reader spells its operators with."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait.errors import ModelError
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import INT64


def constant(elements: Any, dtype: DTypeLike = INT64) -> Value:
    return Value.of(np.array(elements, dtype))


class Emitter:
    """Collects the nodes that stand for one operator of a file."""

    sources: tuple[str, ...]
    emitted: list[Node]

    def emit(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node that is already in our form."""
        return self.emit_many(1, op, *inputs, **attributes)[0]

    def emit_many(self, count: int, op: str, *inputs: Value | None, **given: Any) -> list[Value]:
        outputs = [Value("") for _ in range(count)]
        self.emitted.append(Node(op, list(inputs), outputs, given, self.sources))
        return list(outputs)


def plus(node: Emitter, x: Value, addend: Value | None) -> Value:
    return node.emit("Add", x, addend) if addend else x


def extent(node: Emitter, x: Value, axis: int) -> Value:
    return node.emit("Gather", node.emit("Shape", x), constant(axis))


def count_to(node: Emitter, stop: Value) -> Value:
    return node.emit("Range", constant(0), stop, constant(1))


def refuse(**options: object) -> None:
    """Raise for the first of these inputs and attributes that is in use."""
    for name, given in options.items():
        if given:
            raise ValueError(f"'{name}' is not supported")


def closed_over(blocks: Mapping[str, Graph]) -> tuple[list[Value], dict[str, Graph]]:
    """What these sub-blocks use from outside, and the blocks with that as their last inputs."""
    captured = list(dict.fromkeys(v for block in blocks.values() for v in block.free_values()))

    def closed(block: Graph) -> Graph:
        inner = {value: Value(value.name) for value in captured}
        nodes = [replace(n, inputs=[v and inner.get(v, v) for v in n.inputs]) for n in block.nodes]
        outputs = [inner.get(value, value) for value in block.outputs]
        return Graph([*block.inputs, *inner.values()], nodes, outputs)

    return captured, {name: closed(block) for name, block in blocks.items()}


class Refusals:
    """The nodes that cannot run. Reading goes on past each, so that one message lists them all."""

    def __init__(self) -> None:
        self._nodes: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, op: str, node: str, error: Exception) -> None:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        self._nodes[f"{op}: {reason}"].append(node)

    def raise_any(self, advice: str = "") -> None:
        lines = [
            f"\n  {fault} (node '{names[0]}'{f' and {len(names) - 1} more' * (len(names) > 1)})"
            for fault, names in self._nodes.items()
        ]
        if lines:
            raise ModelError(f"it has operators that cannot run:{''.join(lines)}{advice}")
