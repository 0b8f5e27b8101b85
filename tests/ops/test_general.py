"""Old opsets and awkward inputs, against onnxruntime."""

import math

import numpy as np
import onnxruntime
import pytest

import plait
from plait.errors import InputError
from plait.ops.evaluate import evaluate
from plait.ops.numeric import erf
from tests.helpers import ints, model_bytes, normal
from tests.ops.typed import run_typed

X, EMPTY, SCALAR = normal(2, 3, 4), normal(2, 0, 4), np.array(-1.5, np.float32)
TYPES = {"float32": "float", "int64": "int64", "bool": "bool"}
SHAPE = "s = Shape(a)"

# The opset, the nodes that give y, its element type, and the inputs a, b and c.
CASES = [
    (7, "y = Slice <starts = [1, -3], ends = [99, -1], axes = [0, 2]> (a)", "float", X),
    (7, "y = Clip <min = -0.5> (a)", "float", X),
    (7, "y = Pad <pads = [0, 1, -1, 0, 2, 1], value = 2.5> (a)", "float", X),
    (7, 'y = Pad <pads = [0, 1, 2, 0, 2, 1], mode = "reflect"> (a)', "float", X),
    (7, "v, y = TopK <k = 2, axis = 1> (a)", "int64", np.round(X)),
    (7, "y = Dropout <ratio = 0.9> (a)", "float", X),
    (7, "u = Unsqueeze <axes = [0, 4]> (a)  y = Squeeze <axes = [4]> (u)", "float", X),
    (9, "y = Scatter <axis = 0> (a, b, c)", "float", normal(4), ints(3, 0), normal(2)),
    (11, "u, y = Split <axis = -1, split = [1, 3]> (a)", "float", X),
    (11, "y = ReduceSum <axes = [-2], keepdims = 0> (a)", "float", EMPTY),
    (11, "y = ReduceMean <axes = [0]> (a)", "int64", ints(-7, 2)),
    (13, "y = ReduceLogSumExp <axes = [0, -1]> (a)", "float", X * 100),
    (18, "y = ReduceMax(a)", "float", SCALAR),
    (20, "y = Gelu(a)", "float", SCALAR),
    (20, "y = Sigmoid(a)", "float", X * 200),
    (20, "y = Div(a, b)", "int64", ints(7, -7, 7, -7, 2**62 + 1), ints(2, 2, -2, -2, 1)),
    (20, "y = Pow(a, b)", "int64", ints(2, -1, 3), ints(-1, -3, 4)),
    (20, "y = Gather <axis = -1> (a, b)", "float", X, np.array(-4)),
    (20, "y = Gather <axis = 1> (a, b)", "float", X, ints()),
    (20, "y = GatherElements <axis = -1> (a, b)", "float", X, ints(-1, 2).reshape(1, 2, 1)),
    (20, "y = MatMul(a, b)", "float", normal(4), normal(2, 4, 3)),
    (20, "y = MatMul(a, b)", "float", normal(2, 0), normal(0, 3)),
    (20, 'y = Einsum <equation = "...ij,ja"> (a, b)', "float", X, normal(4, 2)),
    (20, "y = CumSum <exclusive = 1, reverse = 1> (a, b)", "float", X, np.array(-2)),
    (20, "y = Tile(a, b)", "float", X, ints(2, 0, 1)),
    (20, "y = NonZero(a)", "int64", EMPTY),
    (20, "y = Range(a, b, c)", "int64", np.array(5), np.array(9), np.array(-1)),
    (20, f"{SHAPE}  d = Sub(s, nine)  y = Div(d, two)", "int64", X),
    (20, f"{SHAPE}  d = Sub(s, nine)  y = Mod <fmod = 1> (d, two)", "int64", X),
    (20, f"{SHAPE}  d = Neg(s)  y = Mod(d, nine)", "int64", X),
    (20, f"{SHAPE}  m = Greater(s, two)  y = Where(m, s, nine)", "int64", X),
    (20, f"{SHAPE}  p = ReduceProd(s)  y = Reshape(a, p)", "float", X),
    (20, f"{SHAPE}  n = Gather(s, two)  y = Range(two, n, two)", "int64", normal(1, 1, 7)),
]


def model(opset, nodes, result, *inputs):
    feeds = dict(zip("abc", inputs, strict=False))
    declared = ", ".join(f"{TYPES[x.dtype.name]}[] {name}" for name, x in feeds.items())
    numbers = {name: np.int64(n) for name, n in {"two": 2, "nine": 9}.items() if name in nodes}
    return model_bytes(f"({declared}) => ({result}[] y) {{ {nodes} }}", opset, **numbers), feeds


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}: {case[1]}")
def test_agrees_with_onnxruntime(case):
    content, feeds = model(*case)
    [expected] = onnxruntime.InferenceSession(content).run(None, feeds)
    program, inputs = plait.load(content), list(feeds.values())
    for [actual] in (
        evaluate(program.graph, inputs),
        run_typed(program.graph, inputs, dynamic=False),
        run_typed(program.graph, inputs, dynamic=True),
        plait.Interpreter(program).run(feeds).values(),
    ):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("nodes", "inputs", "message"),
    [
        ("y = Gather(a, b)", (X, ints(0, 2)), "index 2 is out of range for an axis of 2"),
        ("y = GatherND(a, b)", (X, ints(0, -4)), "index -4 is out of range for an axis of 3"),
        ("y = MatMul(a, b)", (X, X), "inner extents must agree, but are 4 and 3"),
        ("y = Add(a, b)", (X, ints(1)), "one dtype, but have float32 and int64"),
        ("y = Div(a, b)", (ints(1), ints(0)), "divided by zero"),
        ("y, i = TopK(a, b)", (X, ints(5)), "cannot take 5 elements from an axis of 4"),
    ],
)
def test_bad_inputs_name_the_node_and_the_cause(nodes, inputs, message):
    graph = plait.load(model(20, nodes, "float", *inputs)[0]).graph
    with pytest.raises(InputError, match=f"make_y.*{message}"):
        run_typed(graph, inputs, dynamic=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_accurate_to_its_dtype(dtype):
    special = [1e-30, np.inf, -np.inf, np.nan]
    x = np.concatenate([np.linspace(-7, 7, 20_001), special]).astype(dtype)
    expected = [math.erf(number) for number in x.tolist()]
    np.testing.assert_allclose(erf(np, x), expected, rtol=4 * np.finfo(dtype).eps)
