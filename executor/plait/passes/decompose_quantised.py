"""Quantised ops as plain arithmetic, with the same roundings in the same order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, UINT8, DType
from plait.passes.emitting import Emit, as_scalar, integers, per_channel, real


def _codes(emit: Emit, steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    whole = emit("Round", steps)
    if zero_point:
        whole = emit("Add", whole, as_scalar(emit, zero_point, FLOAT32))
    limits = np.iinfo(dtype)
    low = real(limits.min)
    # The comparison gives NaN the lowest code.
    whole = emit("Where", emit("Greater", whole, low), whole, low)
    return emit("Cast", emit("Clip", whole, None, real(limits.max)), to=dtype)


def _is_per_tensor(x: Value, scale: Value, zero_point: Value | None) -> bool:
    single = all(parameter.size == 1 for parameter in (scale, zero_point) if parameter)
    return single and scale.dtype == FLOAT32 and x.constant is None


def quantise(
    emit: Emit, x: Value, scale: Value, zero_point: Value | None = None, **given: Any
) -> Value | None:
    if not zero_point or zero_point.dtype.kind not in "iu" or given["precision"] is not None:
        return None
    if x.dtype != FLOAT32 or not _is_per_tensor(x, scale, zero_point):
        return None
    steps = emit("Div", x, as_scalar(emit, scale, FLOAT32))
    return _codes(emit, steps, zero_point, zero_point.dtype)


def dequantise(
    emit: Emit, x: Value, scale: Value, zero_point: Value | None = None, **given: Any
) -> Value | None:
    if given["output_dtype"] is not None or not _is_per_tensor(x, scale, zero_point):
        return None
    steps = emit("Cast", x, to=FLOAT32)
    if zero_point:
        steps = emit("Sub", steps, as_scalar(emit, zero_point, FLOAT32))
    return emit("Mul", steps, as_scalar(emit, scale, FLOAT32))


def quantise_dynamically(emit: Emit, x: Value) -> list[Value] | None:
    if x.dtype != FLOAT32:
        return None
    pair = emit("QuantisationRange", x)
    scale, zero = (emit("Gather", pair, integers(index)) for index in (0, 1))
    codes = _codes(emit, emit("Div", x, scale), zero, UINT8)
    return [codes, scale, emit("Cast", zero, to=UINT8)]


def _requantised(emit: Emit, sums: Value, scales: tuple[Value, Value, Value], zero: Value) -> Value:
    left, right, result = scales
    factor = emit("Mul", as_scalar(emit, left, FLOAT32), right)
    factor = emit("Div", factor, as_scalar(emit, result, FLOAT32))
    return _codes(emit, emit("Mul", emit("Cast", sums, to=FLOAT32), factor), zero, zero.dtype)


def _can_requantise(inputs: Sequence[Value]) -> bool:
    """Only the weights may have more than one scale."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = inputs
    return (
        all(value.dtype.kind in "iu" and value.dtype.itemsize == 1 for value in (x, w, y_zero))
        and all(scale.dtype == FLOAT32 and scale.rank <= 1 for scale in (x_scale, w_scale, y_scale))
        and all(value.size == 1 for value in (x_scale, x_zero, y_scale, y_zero))
        and w_zero.rank <= 1
    )


def linear_product(emit: Emit, *inputs: Value) -> Value | None:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    if not _can_requantise(inputs) or b.constant is None or min(a.rank, b.rank) < 2:
        return None
    if b.constant.shape[-2] >= 2**15:
        return None  # A sum could wrap around in 32 bits.
    sums = emit("MatMulInteger", a, b, a_zero, b_zero)
    return _requantised(emit, sums, (a_scale, b_scale, y_scale), y_zero)


def linear_convolution(emit: Emit, *inputs: Value, **geometry: Any) -> Value | None:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    if not _can_requantise(inputs[:8]):
        return None
    sums = emit("ConvInteger", x, w, x_zero, w_zero, **geometry)
    if any(bias):
        sums = emit("Add", sums, per_channel(emit, bias[0], x.rank))
    return _requantised(emit, sums, (x_scale, per_channel(emit, w_scale, x.rank), y_scale), y_zero)


def max_pool(emit: Emit, x: Value, **given: Any) -> Value | None:
    """The pooling kernel reads floats, which hold every byte."""
    if x.dtype not in (np.int8, np.uint8):
        return None
    peaks = emit("MaxPool", emit("Cast", x, to=FLOAT32), **given)
    return emit("Cast", emit("Max", peaks, real(np.iinfo(x.dtype).min)), to=x.dtype)
