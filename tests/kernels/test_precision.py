"""The kernels that round differently from a plain float32 sum: Winograd's, and bfloat16."""

import ml_dtypes
import numpy as np
import pytest

import plait
from plait.backends.cpu.backend import CpuBackend
from plait.kernels.specs import Winograd
from tests.helpers import assert_close, assert_same_bits, normal, portable, program
from tests.kernels.targets import AVX2, HOST, run_fenced, steps_of
from tests.zoo.oracle import relative_error

needs_bfloat16 = pytest.mark.skipif(not HOST.has("avx512bf16"), reason="no bfloat16 instructions")


def convolution(filters, attributes=""):
    axes = ", ".join("dhw"[: filters.ndim - 2])
    text = f"(float[n, {filters.shape[1]}, {axes}] x) => (float[?] y)"
    return program(f"{text} {{ y = Conv {attributes} (x, w) }}", w=filters)


def uses_winograd(model):
    return any(isinstance(step.kernel, Winograd) for step in steps_of(model))


@pytest.mark.parametrize(
    "shape", [(64, 64, 3, 3), (512, 512, 3, 3), (32, 32, 5, 5), *((48, 48, n) for n in (3, 5, 7))]
)
def test_winograd_stays_close_to_the_exact_sum(shape):
    filters = normal(*shape)
    x = np.maximum(normal(2, shape[1], *[23] * (len(shape) - 2)), 0)
    model = convolution(filters)
    taps = np.lib.stride_tricks.sliding_window_view(x, shape[2:], range(2, x.ndim))
    axes = [1, *range(x.ndim, taps.ndim)], range(1, x.ndim)
    exact = np.moveaxis(np.tensordot(taps.astype(float), filters, axes), -1, 1)
    alone, shared = (plait.Interpreter(model, threads).run({"x": x}) for threads in (1, 2))
    assert uses_winograd(model)
    assert relative_error(alone["y"], exact) < 4e-6
    assert_same_bits(shared, alone)


def test_whole_numbers_stay_exact():
    model, feeds = convolution(normal(32, 32, 3, 3).round()), {"x": normal(1, 32, 9, 9).round()}
    assert not uses_winograd(model)
    np.testing.assert_array_equal(
        plait.Interpreter(model).run(feeds)["y"], portable(model, feeds)["y"]
    )


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


@needs_bfloat16
@pytest.mark.parametrize(
    ("shape", "attributes", "inputs"),
    [
        ((70, 37, 1), "", [(1, 37, 1), (3, 37, 211)]),
        ((9, 3, 7, 7), "<strides = [2, 2], pads = [3, 3, 3, 3]>", [(2, 3, 20, 31)]),
        ((5, 2999, 3), "<dilations = [2]>", [(1, 2999, 150)]),
    ],
)
def test_bfloat16_rounds_the_factors_and_nothing_else(shape, attributes, inputs):
    filters = normal(*shape)
    interpreter = plait.Interpreter(convolution(filters, attributes), precision="bfloat16")
    exact = convolution(rounded(filters), attributes)
    runs = [{"x": normal(*size)} for size in inputs]
    for feeds, together in zip(runs, interpreter.run_many(runs), strict=True):
        assert_close(together, portable(exact, {"x": rounded(feeds["x"])}))
        for at_end in (False, True):
            assert_same_bits(run_fenced(interpreter, feeds, at_end), together)


def test_a_processor_without_bfloat16_keeps_float32():
    assert CpuBackend(AVX2, "bfloat16").key == CpuBackend(AVX2).key
