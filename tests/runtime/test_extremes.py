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
