"""Rewrites that spare whole steps: sunk views, folded pads, and parts written in place."""

import pytest

import plait
from tests.helpers import assert_close, ints, model_bytes, normal
from tests.zoo.oracle import reference_outputs, reference_session

WEIGHTS = {
    "w": normal(16, 16), "bias": normal(16), "column": normal(4, 1), "filters": normal(16, 16, 3),
    "rows": ints(-1, 16), "heads": ints(0, 0, 4, 4), "around": ints(0, 0, 2, 0, 0, 1),
    "across": ints(0, 1, 0, 0, -1, 0), "last": ints(-1), "planes": normal(16, 1, 1),
}  # fmt: skip
PRODUCT = "shape = Shape(x)  flat = Reshape(x, rows)  p = MatMul(flat, w)  back = Reshape(p, shape)"
IMAGE = "image = Transpose <perm = [0, 2, 1]> (x)"


def steps_of(body):
    model = model_bytes(f"(float[n, t, 16] x) => (float[] y) {{ {body} }}", **WEIGHTS)
    interpreter, feeds = plait.Interpreter(plait.load(model)), {"x": normal(2, 5, 16)}
    assert_close(interpreter.run(feeds), reference_outputs(reference_session(model), feeds))
    return [step.op for step in interpreter.describe().steps]


@pytest.mark.parametrize(
    "tail",
    [
        "b = Add(back, bias)  s = Sigmoid(b)  g = Mul(b, s)  y = Add(g, x)",
        "h = Reshape(back, heads)  y = Relu(h)",
    ],
)
def test_work_after_a_reshape_becomes_the_products_epilogue(tail):
    assert steps_of(f"{PRODUCT} {tail}") == ["Dense"]


def test_work_after_a_transpose_becomes_an_epilogue_too():
    turned = "q = MatMul(x, w)  t = Transpose <perm = [2, 0, 1]> (q)"
    assert "Elementwise" not in steps_of(f"{turned}  c = Mul(t, planes)  y = Relu(c)")


def test_an_operand_that_the_reshape_would_scramble_stays_after_it():
    assert steps_of(f"{PRODUCT}  h = Reshape(back, heads)  y = Mul(h, column)") == [
        "Dense",
        "Elementwise",
    ]


@pytest.mark.parametrize("op", ["Neg", "Transpose"])
def test_a_long_chain_of_views_meets_no_recursion_limit(op):
    chain = " ".join(f"t{n} = Transpose(v{n})  v{n + 1} = {op}(t{n})" for n in range(600))
    steps_of(f"v0 = Tanh(x)  {chain}  y = Relu(v600)")


@pytest.mark.parametrize(("pads", "is_folded"), [("around", True), ("across", False)])
def test_a_convolution_takes_over_the_padding_of_its_spatial_axes(pads, is_folded):
    steps = steps_of(f"{IMAGE}  p = Pad(image, {pads})  y = Conv <pads = [1, 0]> (p, filters)")
    assert ("Pad" not in steps) == is_folded


def test_parts_are_computed_where_a_concat_wants_them():
    steps = steps_of(
        f"""{IMAGE}  a = Conv <pads = [1, 1]> (image, filters)  b = Relu(a)  c = Tanh(b)
        inner = Concat <axis = 1> (a, b)  whole = Concat <axis = 1> (c, inner, c)
        y = ReduceMax <keepdims = 0> (whole, last)"""
    )
    assert steps.count("Concat") == 1
