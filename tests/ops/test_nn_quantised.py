"""Quantised ops give exactly what onnxruntime gives."""

import numpy as np
import pytest

from tests.ops.nn_oracle import Case, Fed, codes, f32, floats


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "options"),
    [((), {}), ((7,), {}), ((5,), {"axis": -1}), ((4, 3, 5), {"block_size": 3})],
    ids=str,
)
def test_quantize_and_dequantize(dtype, shape, options):
    parameters = f32(abs(floats(*shape)) / 50 + 1e-3), codes(dtype, *shape)
    Case("QuantizeLinear", 3 * floats(4, 7, 5), *parameters, **options).check(0)
    Case("DequantizeLinear", codes(dtype, 4, 7, 5), *parameters, **options).check(0)


def test_ties_round_to_even_before_the_zero_point_is_added():
    Case("QuantizeLinear", f32(np.arange(-9, 9) / 2), f32(1), np.array(3, np.int8)).check(0)


@pytest.mark.parametrize(
    "x", [floats(50, 99), abs(floats(40)) + 1, -abs(floats(40)), f32([0, 0]), f32(3)]
)
def test_dynamic_quantize(x):
    Case("DynamicQuantizeLinear", x, outputs=3).check(0)


# Unsigned by signed is left out: onnxruntime's sums saturate on some processors.
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("per_column", [(), (9,)])
def test_matrix_products(dtype, per_column):
    a, b = codes(dtype, 2, 5, 70), codes(dtype, 70, 9)
    a_zero, b_zero = np.array(17, dtype), codes(dtype, *per_column)
    Case("MatMulInteger", a, b).check(0)
    Case("MatMulInteger", a, b, Fed(a_zero), b_zero).check(0)
    b_scale = f32(abs(floats(*per_column)) / 40)
    inputs = a, f32(0.02), a_zero, b, b_scale, b_zero, f32(3), np.array(50, dtype)
    Case("QLinearMatMul", *inputs).check(0)


def test_sums_beyond_the_integers_of_float32_are_exact():
    a, b = codes(np.uint8, 3, 4001) | 129, codes(np.uint8, 4001, 5) | 129
    Case("MatMulInteger", a, b).check(0)


@pytest.mark.parametrize("group", [1, 4])
def test_convolutions(group):
    x, w = codes(np.uint8, 2, 4, 9, 8), codes(np.uint8, 4, 4 // group, 3, 3)
    x_zero, w_zero = np.array(120, np.uint8), np.array(131, np.uint8)
    options = {"group": group, "pads": [1, 2, 1, 0], "strides": [2, 1]}
    Case("ConvInteger", x, w, x_zero, w_zero, **options).check(0)
    bias = codes(np.int16, 4).astype(np.int32)
    inputs = x, f32(0.02), x_zero, w, abs(floats(4)) / 40, w_zero, f32(0.3), x_zero, bias
    Case("QLinearConv", *inputs, **options).check(0)
