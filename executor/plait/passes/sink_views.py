"""Moves reshapes and transposes past the elementwise work after them, so that it can fuse."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from plait.graph.dims import Expr
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import INT64, Shape, TensorType
from plait.ops.layout import permutation

_VIEWS = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "MatMulInteger")
_LONGEST_CHAIN = 32
"""Of views that one node may pass. Each costs a copy of the node and a level of recursion."""


def sink_views(graph: Graph, has_formula: Callable[[Node], bool]) -> Graph:
    """f(view(x)) becomes view(f(x)), where x comes from something that f can join."""
    sinking = _Sinking(graph, has_formula)
    for node in graph.nodes:
        sinking.add(node)
    return graph.with_nodes(sinking.nodes)


class _Sinking:
    def __init__(self, graph: Graph, has_formula: Callable[[Node], bool]) -> None:
        self.nodes: list[Node] = []
        self._readers, self._has_formula = graph.readers(), has_formula
        self._joinable: set[Value] = set()
        self._views: dict[Value, Node] = {}
        self._chained: Counter[Value] = Counter()

    def add(self, node: Node) -> None:
        if self._has_formula(node):
            if self._sink(node):
                return
            self._joinable.add(node.outputs[0])
        elif node.op in _PRODUCTS:
            self._joinable.add(node.outputs[0])
        elif node.op in _VIEWS and self._is_in_the_way(node):
            self._joinable.add(node.outputs[0])
            self._views[node.outputs[0]] = node
            self._chained[node.outputs[0]] = self._chained[node.operands[0]] + 1
        self.nodes.append(node)

    def _is_in_the_way(self, view: Node) -> bool:
        source, result = view.operands[0], view.outputs[0]
        if source not in self._joinable or len(self._readers[source]) > 1:
            return False
        if self._chained[source] == _LONGEST_CHAIN:
            return False
        readers = self._readers[result]
        leads_on = all(r and (r.op in _VIEWS or self._has_formula(r)) for r in readers)
        return leads_on and bool(source.type and result.type)

    def _sink(self, node: Node) -> bool:
        (output,) = node.outputs
        views = (self._views.get(v) for v in node.operands if v.shape == output.shape)
        if (view := next(filter(None, views), None)) is None:
            return False
        # Nodes that this adds for nothing are dropped with the rest of the dead ones.
        inputs = [value and self._undone(view, value) for value in node.inputs]
        if inputs.count(None) != node.inputs.count(None):
            return False
        inner = Value("", TensorType(output.dtype, view.operands[0].shape))
        self.add(replace(node, inputs=inputs, outputs=[inner]))
        if view.op == "Transpose":
            self.add(replace(view, inputs=[inner], outputs=[output]))
        else:
            self.add(self._reshape(inner, output))
        return True

    def _undone(self, view: Node, value: Value) -> Value | None:
        """What `value` must be to meet the view's input as it now meets its output."""
        before, after = view.operands[0].shape, view.outputs[0].shape
        twin = self._views.get(value)
        if twin and value.shape == after and _effect(twin) == _effect(view):
            return twin.operands[0]
        if value.size == 1:
            return self._reshaped(value, ())
        if view.op == "Transpose":
            order = np.argsort(permutation(view.attributes["perm"], len(after))).tolist()
            whole = self._reshaped(value, (1,) * (len(after) - value.rank) + value.shape)
            return self._transposed(whole, tuple(order))
        if value.shape == after:
            return self._reshaped(value, before)
        if before[-1:] == after[-1:] == value.shape[-1:] == (value.size,):
            return self._reshaped(value, before[-1:])
        return None

    def _reshaped(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        if value.constant is not None and not any(isinstance(dim, Expr) for dim in shape):
            return Value.of(value.constant.reshape(shape))
        result = Value("", TensorType(value.dtype, shape))
        self.nodes.append(self._reshape(value, result))
        return result

    def _transposed(self, value: Value, order: tuple[int, ...]) -> Value:
        if value.constant is not None:
            return Value.of(value.constant.transpose(order).copy())
        result = Value("", TensorType(value.dtype, tuple(value.shape[axis] for axis in order)))
        self.nodes.append(Node("Transpose", [value], [result], {"perm": order}))
        return result

    def _reshape(self, value: Value, result: Value) -> Node:
        if any(isinstance(dim, Expr) for dim in result.shape):
            elements = np.empty(result.rank, object)
            elements[:] = result.shape
            shape = Value("", TensorType(INT64, elements.shape), symbolic=elements)
            self.nodes.append(Node("Dims", [], [shape], {"elements": result.shape}))
        else:
            shape = Value.of(np.array(result.shape, INT64))
        return Node("Reshape", [value, shape], [result], {"allowzero": 1})


def _effect(view: Node) -> tuple[Shape, tuple[int, ...] | None]:
    source = view.operands[0]
    is_turned = view.op == "Transpose"
    return source.shape, permutation(view.attributes["perm"], source.rank) if is_turned else None
