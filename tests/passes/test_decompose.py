import numpy as np
import pytest

import plait
from tests.helpers import assert_close, assert_same_bits, normal, portable, program

X = np.concatenate([normal(200) * 9, np.arange(-300, 300, dtype=np.float32) / 4])


def check(model, feeds, same=assert_same_bits):
    interpreter = plait.Interpreter(model)
    assert {step.kind for step in interpreter.describe(feeds).steps} == {"native"}
    same(interpreter.run(feeds), portable(model, feeds))


@pytest.mark.parametrize("zero", [np.uint8(7), np.int8(-3), np.int16(100)])
def test_quantising_and_back_is_exact(zero):
    model = program(
        """(float[n] x) => (uint8[n] q, float[n] y) {
            q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)
        }""",
        scale=np.float32(0.5),
        zero=zero,
    )
    check(model, {"x": np.append(X, np.float32([np.nan, np.inf, -np.inf]))})


@pytest.mark.parametrize("x", [X, abs(X), -abs(X), X * 0, X[:0]], ids=range(5))
def test_dynamic_quantisation_is_exact(x):
    text = "(float[n] x) => (uint8[n] q, float s, uint8 z) { q, s, z = DynamicQuantizeLinear(x) }"
    check(program(text), {"x": x})


def test_batch_norm_becomes_a_scale_and_a_shift():
    model = program(
        "(float[n, 5, m] x) => (float[n, 5, m] y) { y = BatchNormalization(x, g, b, mean, var) }",
        **{name: abs(normal(5, seed=seed)) for seed, name in enumerate(["g", "b", "mean", "var"])},
    )
    check(model, {"x": normal(2, 5, 7)}, assert_close)
