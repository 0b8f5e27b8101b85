"""Valid graphs at the ends of what ranks, integers and floats can hold."""

import numpy as np
import pytest

import plait
from tests.helpers import ints, normal, program


def answer(model, x):
    return plait.Interpreter(model).run({"x": x})["y"]


def test_a_clip_keeps_its_rank_below_that_of_its_bounds():
    model = program("(float x) => (float y) { y = Clip(x, , high) }", high=np.ones(1, np.float32))
    np.testing.assert_array_equal(answer(model, np.float32(3)), np.float32(1), strict=True)


@pytest.mark.parametrize(("step", "end"), [(2**63 - 1, 9), (-(2**63), -9)])
def test_a_huge_step_takes_one_row(step, end):
    model = program(
        "(float[n, 3] x) => (float[?, 3] y) { s = Slice(x, start, end, axis, step)  y = Neg(s) }",
        start=ints(1), end=ints(end), axis=ints(0), step=ints(step),
    )  # fmt: skip
    np.testing.assert_array_equal(answer(model, normal(4, 3)), -normal(4, 3)[1:2], strict=True)
    assert answer(model, normal(0, 3)).shape == (0, 3)


def test_a_number_among_extents_wraps_in_a_cast():
    model = program(
        """(float[n] x) => (int32[2] y) {
            n = Shape(x)  both = Concat <axis = 0> (n, far)  narrow = Cast <to = 6> (both)
            y = Max(narrow, two)
        }""",
        far=ints(2**63 - 1),
        two=np.int32(2),
    )
    assert answer(model, normal(3)).tolist() == [3, 2]


def test_shape_arithmetic_that_overflows_is_refused():
    model = program(
        """(float[n] x) => (int32[1] y) {
            n = Shape(x)  many = Mul(n, billion)  narrow = Cast <to = 6> (many)
            y = Div(narrow, two)
        }""",
        billion=ints(10**9),
        two=np.int32(2),
    )
    assert answer(model, normal(2)).tolist() == [10**9]
    with pytest.raises(plait.InputError, match=r"'x' \[3\].*3000000000 does not fit int32"):
        answer(model, normal(3))


@pytest.mark.parametrize(("shape", "axes"), [((10**6, 1, 2), (0, 1)), ((10**5, 2, 2), (0, 2))])
def test_rounding_does_not_pile_up_in_a_long_mean(shape, axes):
    model = program(
        "(float[a, b, c] x) => (float[?, ?, ?] y) { y = ReduceMean(x, axes) }", axes=ints(*axes)
    )
    np.testing.assert_allclose(answer(model, np.full(shape, 0.7, np.float32)), 0.7, 2e-6)
