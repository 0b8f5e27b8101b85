"""Quantised convolutions and products, which the passes bring to one kernel on bytes."""

import numpy as np
import pytest

import plait
from plait.kernels.specs import Dense
from tests.cuda.kernel_specs import kernels_of
from tests.cuda.models import assert_right
from tests.helpers import normal, program

IMAGES = [(2, 7, 9), (1, 5, 70), (1, 5, 70), (1, 5, 70), (0, 6, 6)]


def extremes(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    random = np.random.default_rng([seed, *shape])
    return random.choice([limits.min, 3, limits.max], shape).astype(dtype)


def images(dtype, channels):
    return [extremes(dtype, n, channels, h, w, seed=seed) for seed, (n, h, w) in enumerate(IMAGES)]


def assert_right_on_bytes(model, runs, gpu):
    """By plain launches, in a capture, on replay and as a group."""
    products = [kernel for kernel in kernels_of(model) if isinstance(kernel, Dense)]
    assert {kernel.input.dtype.name for kernel in products} == {"uint8"}
    interpreter = plait.Interpreter(model, place=gpu)
    assert {step.kind for step in interpreter.describe().steps} == {"native"}
    assert_right(interpreter, runs)
    assert_right(interpreter, runs, interpreter.run_many(runs))


@pytest.mark.parametrize(
    ("dtype", "filters", "attributes"),
    [
        ("uint8", (21, 3, 3, 3), "<pads = [1, 0, 2, 1], strides = [2, 1]>"),
        ("int8", (5, 8, 3, 2), "<dilations = [1, 2], pads = [0, 1, 0, 1]>"),
        ("uint8", (70, 20, 1, 1), ""),
    ],
)
def test_integer_convolutions_are_exact(gpu, dtype, filters, attributes):
    model = program(
        f"""({dtype}[n, {filters[1]}, h, d] x, {dtype} zero) => (int32[?] y) {{
            y = ConvInteger {attributes} (x, w, zero)
        }}""",
        w=extremes("int8", *filters),
    )
    fed = enumerate(images(dtype, filters[1]), 101)
    assert_right_on_bytes(model, [{"x": x, "zero": np.array(zero, dtype)} for zero, x in fed], gpu)


@pytest.mark.parametrize(
    ("call", "shape", "axis"),
    [
        ("Conv <pads = [1, 1, 1, 1]> (left, right, bias)", (6, 8, 3, 3), 0),
        ("MatMul(pixels, right)", (8, 6), 1),
    ],
)
def test_a_product_of_dequantised_tensors_uses_their_codes(gpu, call, shape, axis):
    model = program(
        f"""(int8[n, 8, h, d] x) => (float[?] y) {{
            pooled = MaxPool <kernel_shape = [2, 2]> (x)
            turned = Transpose <perm = [0, 2, 3, 1]> (pooled)
            left = DequantizeLinear(pooled, step, zero)
            pixels = DequantizeLinear(turned, step, zero)
            right = DequantizeLinear <axis = {axis}> (w, steps)  y = {call}
        }}""",
        w=extremes("int8", *shape),
        steps=normal(6),
        bias=normal(6) * 1000,
        step=np.float32(0.3),
        zero=np.int8(7),
    )
    assert_right_on_bytes(model, [{"x": x} for x in images("int8", 8)], gpu)
