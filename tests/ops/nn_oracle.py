"""Compares one ONNX node with onnxruntime, and its type rule with its results."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from plait.formats import open_model
from plait.graph import dims
from plait.graph.ir import BIND
from plait.graph.types import TensorType
from plait.graph.verify import verify
from plait.ops.evaluate import evaluate
from plait.passes.specialise import specialise
from tests.zoo.oracle import reference_outputs, reference_session

ML, CONTRIB = "ai.onnx.ml", "com.microsoft"


def floats(*shape):
    """The same numbers for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def f32(numbers):
    return np.array(numbers, np.float32)


@dataclass
class Fed:
    """An input that is fed, as the first always is. The others are constants."""

    array: np.ndarray


class Case:
    """A model of one node. `outputs` is a count, or a list of whether each is wanted.

    `attributes` is for those whose names are taken.
    """

    def __init__(self, op, *inputs, opset=22, domain="", outputs=1, attributes=(), **others):
        inputs = (Fed(inputs[0]), *inputs[1:])
        named = {f"x{index}": x for index, x in enumerate(inputs) if x is not None}
        self.feeds = {name: x.array for name, x in named.items() if isinstance(x, Fed)}
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        results = [f"y{index}" if kept else "" for index, kept in enumerate(wanted)]
        names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **dict(attributes), **others)],
            op,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
                )
                for name, x in self.feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            [
                numpy_helper.from_array(x, name)
                for name, x in named.items()
                if name not in self.feeds
            ],
        )
        versions = {"": 21, CONTRIB: 1, domain: 1 if domain == CONTRIB else opset}
        opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
        self.model = helper.make_model(
            graph, opset_imports=opsets, ir_version=10
        ).SerializeToString()

    def load(self):
        return open_model(self.model).read()[0]

    def run(self):
        return evaluate(self.load().graph, list(self.feeds.values()))

    def specialised(self):
        """The graph for feeds of any extents, and the values that its symbols have here."""
        types, known = [], {}
        for name, x in self.feeds.items():
            symbols = [dims.Symbol(f"{name}.{axis}") for axis in range(x.ndim)]
            types.append(TensorType(x.dtype, tuple(symbol.dim for symbol in symbols)))
            known.update(zip(symbols, x.shape, strict=True))
        graph = specialise(self.load().graph, types)
        verify(graph)
        return graph, known

    def failed_guards(self):
        graph, known = self.specialised()
        return [
            guard.explain(known.__getitem__)
            for guard in graph.guards
            if guard.symbols <= known.keys() and not dims.evaluate(guard.holds, known.__getitem__)
        ]

    def check(self, tolerance=1e-5):
        """Integers must be equal. Floats may differ by `tolerance`, absolute and relative."""
        expected = reference_outputs(reference_session(self.model), self.feeds).values()
        for x in self.feeds.values():
            x.flags.writeable = False
        results = self.run()
        for actual, wanted in zip(results, expected, strict=True):
            if wanted.dtype.kind == "f" and tolerance:
                np.testing.assert_allclose(actual, wanted, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, strict=True)
        self._check_types(results)

    def _check_types(self, results):
        graph, known = self.specialised()
        assert not self.failed_guards()
        for value, result in zip(graph.outputs, results, strict=True):
            assert (value.dtype, value.rank) == (result.dtype, result.ndim)
            for dim, extent in zip(value.shape, result.shape, strict=True):
                if dims.symbols_of([dim]) <= known.keys():
                    assert dims.evaluate(dim, known.__getitem__) == extent
                else:
                    assert any(node.op == BIND for node in graph.nodes[len(self.feeds) :])
