"""Builds a typed graph node by node: infers types, folds what is known, and merges repeats."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait.errors import InputError
from plait.graph import dims
from plait.graph.dims import Dim, Expr, Symbol, UndecidedError
from plait.graph.guards import Guard
from plait.graph.ir import BIND, Graph, Node, Value
from plait.graph.types import INT64, Array, DType, Shape, TensorType
from plait.ops import OPS
from plait.ops.evaluate import compute_node
from plait.ops.shapes import Shapes
from plait.passes.decompose import DECOMPOSITIONS
from plait.passes.foresight import Foresight
from plait.passes.integer_products import on_codes

_MOST_SYMBOLIC_ELEMENTS = 64
_DEEPEST_DIM = 32
_SHAPED_LIKE = ("RandomNormalLike", "RandomUniformLike")
_LARGEST_FOLDED_GROWTH = 1 << 16
"""Elements. Folding a broadcast beyond this would cost memory and save nothing."""


class Builder(Shapes):
    def __init__(
        self, counter: Iterator[int] | None = None, foresight: Foresight | None = None
    ) -> None:
        self.nodes: list[Node] = []
        self.guards: dict[Dim, Guard] = {}
        self._counter = counter or itertools.count()
        self._foresight = foresight or Foresight()
        self._dequantisers: dict[Value, Node] = {}
        self._makers: dict[Value, Node] = {}
        self._inputs: set[Value] = set()
        self._unbound: dict[Dim, Symbol] = {}
        self._seen: dict[Hashable, list[Value]] = {}
        self._current = Node("", [], [])

    def add_input(self, name: str, type_: TensorType | None) -> Value:
        """A graph input. It binds those of its symbols that no earlier input has."""
        value = Value(name, type_)
        self._inputs.add(value)
        bound = {symbol for node in self.nodes for _, symbol in node.attributes["axes"]}
        for symbol in dims.symbols_of(type_.shape if type_ else ()) - bound:
            self._unbound[symbol.dim] = symbol
        self._bind_extents(value)
        return value

    def inline(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Add the nodes of `graph`, applied to `inputs`, and return its outputs."""
        mapped = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            operands = [value and mapped.get(value, value) for value in node.inputs]
            outputs = [Value(value.name) for value in node.outputs]
            results = self._add(replace(node, inputs=operands, outputs=outputs))
            mapped.update(zip(node.outputs, results, strict=True))
        return [mapped.get(value, value) for value in graph.outputs]

    def emit(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node with one output, on behalf of the node being decomposed."""
        return self._add(Node(op, list(inputs), [Value("")], attributes, self._current.sources))[0]

    def require(self, holds: Dim, message: str, *details: Dim | Shape) -> None:
        guard = Guard(holds, self._current.label, message, details)
        if isinstance(holds, Expr):
            self.guards.setdefault(holds, guard)
        elif not holds:
            raise InputError(guard.explain())

    def hope(self, holds: Dim) -> bool:
        return self._foresight.hope(holds)

    def wager(self, holds: Dim) -> bool:
        if self.hope(holds):
            return True
        if not (isinstance(holds, Expr) and self._foresight.is_hopeful):
            return False
        self.guards.setdefault(holds, Guard(holds, self._current.label, "", (), is_wager=True))
        return True

    def fresh(self) -> Dim:
        symbol = Symbol(f"#{next(self._counter)}")
        self._unbound[symbol.dim] = symbol
        return symbol.dim

    def elements(self, value: Value) -> list[Dim]:
        if value.dtype.kind not in "iub" or int(value.size) > _MOST_SYMBOLIC_ELEMENTS:
            raise UndecidedError(value)
        if value.constant is None and value.symbolic is None:
            feeds = (value.name,) if value in self._inputs else ()
            symbols = [Symbol(f"#{next(self._counter)}", feeds, True) for _ in range(value.size)]
            self.nodes.append(Node(BIND, [value], [], {"axes": (), "elements": tuple(symbols)}))
            value.symbolic = _object_array([symbol.dim for symbol in symbols], value.shape)
        return value.elements

    def block_types(
        self, block: Graph, inputs: Sequence[TensorType | None]
    ) -> list[TensorType | None]:
        # The block's nodes and guards are dropped: they hold only if it runs.
        outputs = Builder(self._counter).inline(block, [Value("", type_) for type_ in inputs])
        outer = dims.symbols_of(dim for type_ in inputs if type_ for dim in type_.shape)

        def visible(dim: Dim) -> Dim:
            return dim if dims.symbols_of([dim]) <= outer else self.fresh()

        return [v.type and TensorType(v.dtype, tuple(map(visible, v.shape))) for v in outputs]

    def _add(self, node: Node) -> list[Value]:
        node.attributes = OPS[node.op].with_defaults(node.attributes)
        self._current = node
        try:
            results = self._simplified(node) or self._add_typed(node)
        except (ValueError, IndexError) as error:
            raise InputError(f"{node.label}: {error}") from error
        if node.op == "DequantizeLinear" and _typed(node.operands):
            self._dequantisers[results[0]] = node
        return results

    def _simplified(self, node: Node) -> list[Value] | None:
        """The node's outputs, if other ops or known facts give them."""
        first = node.inputs[0] if node.inputs else None
        if node.op == "If" and first:
            taken = self._foresight.branch(first, self._makers)
            if taken is not None:
                branch = node.blocks["then_branch" if taken else "else_branch"]
                return self.inline(branch, node.operands[1:])
        if node.op in _SHAPED_LIKE and first and first.type and first in self._makers:
            # Only the shape matters, so the op need not wait for its input.
            blank = Value.of(np.zeros((), first.dtype))
            node.inputs = [self.emit("Expand", blank, self.emit("Shape", first))]
        if node.op == "Identity" and first:
            return [first]
        if node.op == "Shape" and first and first.type:
            shape = first.shape[node.attributes["start"] : node.attributes["end"]]
            return [self._known(node.outputs[0], _object_array(shape, (len(shape),)), INT64)]
        if node.op == "Size" and first and first.type:
            return [self._known(node.outputs[0], _object_array([first.size], ()), INT64)]
        if node.op in ("Conv", "MatMul") and self._dequantisers.keys() >= {*node.operands[:2]}:
            self._infer(node)
            left, right = (self._dequantisers[value] for value in node.operands[:2])
            if _typed(node.operands) and (result := on_codes(self.emit, node, left, right)):
                return _named([result], node)
        if node.op in DECOMPOSITIONS and _typed(node.operands):
            self._infer(node)
            if found := DECOMPOSITIONS[node.op](self.emit, *node.inputs, **node.attributes):
                results = found if isinstance(found, list) else [found]
                # A decomposition may leave out an optional output.
                return _named(results, node) if len(results) >= len(node.outputs) else None
        return None

    def _add_typed(self, node: Node) -> list[Value]:
        pure = not OPS[node.op].random and not node.blocks
        key = (
            node.op,
            tuple(map(_identity, node.inputs)),
            len(node.outputs),
            _frozen(node.attributes),
        )
        if pure and key in self._seen:
            return self._seen[key]
        for value, type_ in zip(node.outputs, self._infer(node), strict=False):
            value.type = type_
        outputs = (self._folded(node) or self._folded_to_dims(node)) if pure else None
        if outputs is None and _changes_nothing(node):
            outputs = node.operands[:1]
        if outputs is None:
            outputs = node.outputs
            self.nodes.append(node)
            self._makers.update(dict.fromkeys(outputs, node))
            for value in outputs:
                self._bind_extents(value)
        self._unbound.clear()
        self._seen[key] = outputs
        return outputs

    def _infer(self, node: Node) -> Sequence[TensorType | None]:
        rule = OPS[node.op].infer
        try:
            types = rule(self, *node.inputs, **node.attributes) if rule else None
        except UndecidedError:
            return []

        def shallow(dim: Dim) -> Dim:
            return dim if dims.depth(dim) <= _DEEPEST_DIM else self.fresh()

        types = types if isinstance(types, Sequence) else [types]
        return [t and TensorType(np.dtype(t.dtype), tuple(map(shallow, t.shape))) for t in types]

    def _bind_extents(self, value: Value) -> None:
        shape = value.shape if value.type else ()
        axes = [(axis, self._unbound.pop(d)) for axis, d in enumerate(shape) if d in self._unbound]
        if axes:
            self.nodes.append(Node(BIND, [value], [], {"axes": tuple(axes), "elements": ()}))

    def _folded(self, node: Node) -> list[Value] | None:
        if any(value.constant is None for value in node.operands) or not _typed(node.outputs):
            return None
        limit = _LARGEST_FOLDED_GROWTH + sum(int(value.size) for value in node.operands)
        if any(isinstance(value.size, int) and value.size > limit for value in node.outputs):
            return None
        results = compute_node(node, [value and value.constant for value in node.inputs])
        pairs = zip(results, node.outputs, strict=True)
        return [Value.of(np.asarray(result, order="C"), value.name) for result, value in pairs]

    def _folded_to_dims(self, node: Node) -> list[Value] | None:
        """The outputs of a piece of shape arithmetic."""
        compute = OPS[node.op].symbolic
        if compute is None or not all(map(_holds_dims, [*node.operands, *node.outputs])):
            return None
        if any(value.constant is None and value.symbolic is None for value in node.operands):
            return None
        inputs = [v and (v.symbolic if v.constant is None else v.constant) for v in node.inputs]
        try:
            results = compute(np, *inputs, **node.attributes)
        except (UndecidedError, TypeError, IndexError):
            return None  # NumPy was given a dim where it needs a number, such as an index.
        results = results if isinstance(results, tuple) else (results,)
        outputs = []
        for value, result in zip(node.outputs, results, strict=False):
            elements = [self._fitted(dim, value.dtype) for dim in np.ravel(result).tolist()]
            outputs.append(self._known(value, _object_array(elements, value.shape), value.dtype))
        return outputs

    def _fitted(self, dim: Dim, dtype: DType) -> Dim:
        """Dims never overflow, but the elements that they stand for do."""
        if dtype.kind == "b":
            return dim
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if not isinstance(dim, Expr):
            return (dim - low) % (high + 1 - low) + low
        if dtype != INT64:
            fits = dims.minimum(dims.at_most(low, dim), dims.at_most(dim, high))
            self.require(fits, f"{{}} does not fit {dtype.name}", dim)
        return dim

    def _known(self, value: Value, elements: Array, dtype: DType) -> Value:
        """A value with these elements: a constant, or a `Dims` node that plans fill in."""
        if not any(isinstance(element, Expr) for element in elements.flat):
            return Value.of(elements.astype(INT64).astype(dtype), value.name)
        key = ("Dims", dtype, elements.shape, tuple(elements.flat))
        if key not in self._seen:
            known = Value(value.name, TensorType(dtype, elements.shape), symbolic=elements)
            attributes = {"elements": tuple(elements.flat)}
            self.nodes.append(Node("Dims", [], [known], attributes, self._current.sources))
            self._seen[key] = [known]
        return self._seen[key][0]


def _named(results: list[Value], node: Node) -> list[Value]:
    for result, output in zip(results, node.outputs, strict=False):
        result.name = result.name or output.name
    return results[: len(node.outputs)]


def _typed(values: Sequence[Value]) -> bool:
    return all(value.type for value in values)


def _changes_nothing(node: Node) -> bool:
    if node.op == "Transpose" and node.attributes["perm"] and node.outputs[0].type:
        return list(node.attributes["perm"]) == list(range(len(node.attributes["perm"])))
    if node.op not in ("Expand", "Flatten", "Reshape", "Tile"):
        return False
    return node.outputs[0].type is not None and node.outputs[0].type == node.operands[0].type


def _holds_dims(value: Value) -> bool:
    if value.type is None or value.dtype.name not in ("int64", "int32", "bool"):
        return False
    static = all(isinstance(dim, int) for dim in value.shape)
    return static and int(value.size) <= _MOST_SYMBOLIC_ELEMENTS


def _object_array(elements: Sequence[Any] | Array, shape: Shape) -> Array:
    array = np.empty(len(elements), object)
    array[:] = [element if isinstance(element, Expr) else int(element) for element in elements]
    return array.reshape(shape)


def _identity(value: Value | None) -> Hashable:
    """Small constants are the same if their bits are."""
    if value and value.constant is not None and value.constant.size <= _MOST_SYMBOLIC_ELEMENTS:
        return _frozen(value.constant)
    return value


def _frozen(item: object) -> Hashable:
    """A key that tells apart whatever an op could: 0.0 and -0.0, or 1 and 1.0."""
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, tuple(item.flat) if item.dtype.hasobject else item.tobytes()
    if isinstance(item, Mapping):
        return tuple((name, _frozen(item[name])) for name in sorted(item))
    if isinstance(item, list | tuple):
        return tuple(map(_frozen, item))
    return (type(item), item.hex() if isinstance(item, float) else item)
