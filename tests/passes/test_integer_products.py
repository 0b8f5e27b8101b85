"""Quantised models reach the kernels on bytes, and agree with onnxruntime."""

import numpy as np
import pytest

import plait
from tests.helpers import assert_close, model_bytes, normal, portable
from tests.kernels.targets import RUNNABLE, interpreter_for, run_fenced, steps_of
from tests.zoo.oracle import reference_outputs, reference_session


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    extremes = [limits.min, limits.min + 1, 3, limits.max]
    return np.random.default_rng(shape).choice(extremes, shape).astype(dtype)


def multiplies_bytes(program):
    kernels = [step.kernel for step in steps_of(program)]
    return any(hasattr(kernel, "weights") and kernel.input.dtype == np.uint8 for kernel in kernels)


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("channels", "attributes", "w_zero", "on_bytes"),
    [
        (3, "<pads = [1, 0, 2, 1], strides = [2, 1]>", 0, True),
        (8, "<dilations = [1, 2]>", 0, True),
        (8, "<pads = [1, 1, 1, 1]>", 5, False),
    ],
)
def test_integer_convolutions_are_exact(channels, attributes, w_zero, on_bytes, dtype, target):
    text = f"""({dtype}[n, {channels}, h, d] x, {dtype} zero) => (int32[?] y) {{
        y = ConvInteger {attributes} (x, w, zero, w_zero)
    }}"""
    model = model_bytes(text, w=codes(np.int8, 21, channels, 3, 3), w_zero=np.int8(w_zero))
    program = plait.load(model)
    feeds = {"x": codes(dtype, 2, channels, 7, 9), "zero": np.array(101, dtype)}
    assert multiplies_bytes(program) == on_bytes
    for at_end in (False, True):
        actual = run_fenced(interpreter_for(program, target), feeds, at_end)
        assert_close(actual, portable(program, feeds))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("call", "shape", "axis", "on_bytes"),
    [
        ("Conv <pads = [1, 1, 1, 1]> (left, right, bias)", (8, 8, 3, 3), 0, True),
        ("Conv(left, right)", (8, 8, 3, 3), 1, False),
        ("MatMul(left, right)", (8, 8), 1, True),
        ("MatMul(left, right)", (8, 8), 0, False),
    ],
)
def test_a_product_of_dequantised_tensors_uses_their_codes(call, shape, axis, on_bytes, dtype):
    text = f"""({dtype}[n, 8, h, 8] x) => (float[?] y) {{
        left = DequantizeLinear(x, step, zero)  right = DequantizeLinear <axis = {axis}> (w, steps)
        y = {call}
    }}"""
    weights = {"w": codes(np.int8, *shape), "steps": normal(8), "bias": normal(8) * 1000}
    model = model_bytes(text, step=np.float32(0.3), zero=np.array(7, dtype), **weights)
    program, feeds = plait.load(model), {"x": codes(dtype, 2, 8, 5, 8)}
    expected = reference_outputs(reference_session(model), feeds)
    assert multiplies_bytes(program) == on_bytes
    assert_close(plait.Interpreter(program).run(feeds), expected)


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("int8", "MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"),
        ("uint8", "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"),
        ("float", "AveragePool <kernel_shape = [4, 4], strides = [4, 4], ceil_mode = 1, "
         "count_include_pad = 1>"),
    ],
)  # fmt: skip
def test_these_poolings_are_native_too(dtype, call):
    model = model_bytes(f"({dtype}[n, 5, h, w] x) => ({dtype}[?] y) {{ y = {call} (x) }}")
    interpreter = plait.Interpreter(plait.load(model))
    feeds = {"x": normal(2, 5, 7, 9) if dtype == "float" else codes(dtype, 2, 5, 7, 9)}
    assert {step.kind for step in interpreter.describe().steps} == {"native"}
    assert_close(interpreter.run(feeds), reference_outputs(reference_session(model), feeds))
