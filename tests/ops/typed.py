"""Runs a specialised graph on the portable ops, holding each result to its type rule."""

import numpy as np

from plait.errors import InputError
from plait.graph import dims
from plait.graph.ir import BIND
from plait.graph.types import TensorType
from plait.graph.verify import verify
from plait.ops.evaluate import compute_node
from plait.passes.recognise import recognise
from plait.passes.specialise import specialise


def run_typed(graph, inputs, dynamic):
    """The outputs. With `dynamic`, every extent of every input is a symbol of its own."""

    def input_type(position, x):
        if not isinstance(x, np.ndarray):
            return None
        symbols = tuple(dims.Symbol(f"x{position}.{axis}").dim for axis in range(x.ndim))
        return TensorType(x.dtype, symbols if dynamic else x.shape)

    graph = recognise(specialise(graph, [input_type(*pair) for pair in enumerate(inputs)]))
    verify(graph)
    known = {None: None} | dict(zip(graph.inputs, inputs, strict=True))
    symbols = {}

    def read(value):
        return known.get(value, value and value.constant)

    def number(dim):
        return dims.evaluate(dim, symbols.__getitem__)

    def check_guards():
        for guard in graph.guards:
            if guard.symbols <= symbols.keys() and not number(guard.holds):
                raise InputError(guard.explain(symbols.__getitem__))

    for node in graph.nodes:
        if node.op == BIND:
            x = read(node.inputs[0])
            symbols |= {symbol: x.shape[axis] for axis, symbol in node.attributes["axes"]}
            symbols |= zip(node.attributes["elements"], x.ravel().tolist(), strict=False)
            check_guards()
        elif node.op == "Dims":
            [value] = node.outputs
            elements = np.array([number(dim) for dim in node.attributes["elements"]], np.int64)
            known[value] = elements.astype(value.dtype).reshape(value.shape)
        else:
            results = compute_node(node, [read(value) for value in node.inputs])
            known.update(zip(node.outputs, results, strict=True))
    for value in graph.values():
        if value.type:
            promised = (value.dtype, tuple(map(number, value.shape)))
            assert (read(value).dtype, read(value).shape) == promised, f"{value} is mistyped"
    return [read(value) for value in graph.outputs]
