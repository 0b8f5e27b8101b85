import numpy as np
import pytest

import plait
from plait.graph.types import FLOAT32
from plait.ops.fused import Formula, Term, elementwise
from tests.helpers import assert_close, normal, portable, program
from tests.kernels.targets import steps_of

IMAGE = {"x": normal(2, 4, 5, 6)}


def terms_left(body, **weights):
    """The ops that still follow the convolution, once the answer has been checked."""
    model = program(f"(float[n, 4, h, w] x) => (float[?] y) {{ {body} }}", **weights)
    with np.errstate(all="ignore"):
        assert_close(plait.Interpreter(model).run(IMAGE), portable(model, IMAGE))
    formulas = [step.kernel.formula for step in steps_of(model) if step.kernel.formula.terms]
    return [term.op for term in formulas[-1].terms]


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("Conv", (6, 4, 3, 3)),
        ("Conv <group = 2>", (6, 2, 1, 1)),
        ("ConvTranspose <group = 2, strides = [2, 2]>", (4, 3, 2, 2)),
    ],
)
def test_a_batch_norm_and_further_scales_leave_only_a_bias(call, shape):
    body = f"""c = {call} (x, w, b)  n = BatchNormalization(c, b, b, b, variance)
               d = Div(n, each)  s = Sub(d, two)  y = Mul(two, s)"""
    weights = {"w": normal(*shape), "b": normal(6), "each": normal(6, 1, 1), "two": np.float32(2)}
    assert terms_left(body, variance=normal(6) ** 2, **weights) == ["Add"]


@pytest.mark.parametrize(
    ("arithmetic", "other"),
    [
        ("Mul(c, other)", normal(6)),
        ("Div(other, c)", np.float32(2)),
        ("Sub(other, c)", np.float32(2)),
        ("Div(c, other)", np.float32(0)),
    ],
    ids=["by column", "reciprocal", "negated", "infinite"],
)
def test_what_filters_cannot_hold_stays(arithmetic, other):
    body = f"c = Conv(x, w)  y = {arithmetic}"
    assert terms_left(body, w=normal(6, 4, 1, 1), other=other) == [arithmetic[:3]]


@pytest.mark.parametrize(
    ("spelling", "top", "found"),
    [
        ("p = Mul(c, r)  y = Div(p, six)", 6, True),
        ("p = Div(r, six)  y = Mul(p, c)", 6, True),
        ("p = Mul(c, r)  y = Div(p, six)", 5, False),
    ],
)
def test_hard_swish_is_recognised(spelling, top, found):
    body = f"c = Conv(x, w)  a = Add(c, three)  r = Clip(a, zero, top)  {spelling}"
    numbers = {"zero": 0, "three": 3, "six": 6, "top": top}
    weights = {name: np.float32(number) for name, number in numbers.items()}
    assert (terms_left(body, w=normal(6, 4, 1, 1), **weights) == ["HardSwish"]) == found


def test_formulas_compose():
    def of_two(op):
        return Formula(2, (Term(op, (1, 0), FLOAT32), Term("Add", (2, 0), FLOAT32)))

    a, b, c = (normal(5, seed=seed) for seed in range(3))
    inner = b - a + a
    composed = of_two("Sub").then(of_two("Div"))
    np.testing.assert_array_equal(elementwise(np, a, b, c, formula=composed), c / inner + inner)
    assert Formula().then(composed) == composed == composed.then(Formula())
