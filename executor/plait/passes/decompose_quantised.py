"""Quantised ops as plain arithmetic, with the same roundings in the same order."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, DType
from plait.passes.emitting import Emit, per_channel

_MOST_PARTS = 16
_INT32: DType = np.dtype(np.int32)
_UINT8: DType = np.dtype(np.uint8)


def _number(number: float) -> Value:
    return Value.of(np.array(number, FLOAT32))


def _as_scalar(emit: Emit, parameter: Value, dtype: DType) -> Value:
    return emit("Cast", emit("Reshape", parameter, Value.of(np.zeros(0, np.int64))), to=dtype)


def _codes(emit: Emit, steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    whole = emit("Round", steps)
    if zero_point:
        whole = emit("Add", whole, _as_scalar(emit, zero_point, FLOAT32))
    limits = np.iinfo(dtype)
    low = _number(limits.min)
    # The comparison gives NaN the lowest code.
    whole = emit("Where", emit("Greater", whole, low), emit("Min", whole, _number(limits.max)), low)
    return emit("Cast", whole, to=dtype)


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
    steps = emit("Div", x, _as_scalar(emit, scale, FLOAT32))
    return _codes(emit, steps, zero_point, zero_point.dtype)


def dequantise(
    emit: Emit, x: Value, scale: Value, zero_point: Value | None = None, **given: Any
) -> Value | None:
    if given["output_dtype"] is not None or not _is_per_tensor(x, scale, zero_point):
        return None
    steps = emit("Cast", x, to=FLOAT32)
    if zero_point:
        steps = emit("Sub", steps, _as_scalar(emit, zero_point, FLOAT32))
    return emit("Mul", steps, _as_scalar(emit, scale, FLOAT32))


def quantise_dynamically(emit: Emit, x: Value) -> list[Value] | None:
    if x.dtype != FLOAT32:
        return None
    pair = emit("QuantisationRange", x)
    scale, zero = (emit("Gather", pair, Value.of(np.array(index))) for index in (0, 1))
    codes = _codes(emit, emit("Div", x, scale), zero, _UINT8)
    return [codes, scale, emit("Cast", zero, to=_UINT8)]


def integer_product(
    emit: Emit, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value | None:
    """(a - p)(b - q) is ab - p * sum(b - q) - sum(a) * q, which leaves a product of plain bytes."""
    if a.dtype != _UINT8 or a.rank < 2 or b.constant is None or b.rank != 2:
        return None
    if (a_zero and a_zero.size != 1) or (b_zero and (b_zero.constant is None or b_zero.rank > 1)):
        return None
    if not (a_zero or b_zero or b.dtype == _UINT8):
        return None
    shift = 128 if b.dtype == _UINT8 else 0
    signed = (b.constant.astype(np.int16) - shift).astype(np.int8)
    zeros = np.asarray(b_zero.constant if b_zero else 0, _INT32) - np.int32(shift)
    result = emit("MatMulInteger", a, Value.of(signed))
    if a_zero:
        columns = Value.of(signed.sum(0, _INT32) - zeros * np.int32(len(signed)))
        result = emit("Sub", result, emit("Mul", _as_scalar(emit, a_zero, _INT32), columns))
    if zeros.any():
        rows = emit("ReduceSum", emit("Cast", a, to=_INT32), Value.of(np.array([-1])))
        result = emit("Sub", result, emit("Mul", rows, Value.of(np.asarray(zeros))))
    return result


def integer_convolution(
    emit: Emit,
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    **geometry: Any,
) -> Value | None:
    """Float convolutions, each over so few channels that float32 holds all its sums exactly."""
    if w.constant is None or w.size == 0 or x.dtype.itemsize > 1:
        return None
    if w_zero and (w_zero.constant is None or w_zero.rank > 1):
        return None
    zeros = np.asarray(w_zero.constant if w_zero else 0, FLOAT32)
    filters = w.constant.astype(FLOAT32) - zeros.reshape(-1, *[1] * (w.rank - 1))
    for count in range(1, 1 + min(filters.shape[1], _MOST_PARTS) if geometry["group"] == 1 else 2):
        parts = np.array_split(filters, count, 1)
        if all(abs(part).reshape(len(part), -1).sum(1).max() * 255 < 2**24 for part in parts):
            break
    else:
        return None
    centred = emit("Cast", x, to=FLOAT32)
    if x_zero:
        centred = emit("Sub", centred, _as_scalar(emit, x_zero, FLOAT32))
    sums, first = [], 0
    for part in parts:
        stop = first + part.shape[1] * geometry["group"]
        channels = emit("Slice", centred, *(Value.of(np.array([n])) for n in (first, stop, 1)))
        sums.append(
            emit("Cast", emit("Conv", channels, Value.of(part.copy()), **geometry), to=_INT32)
        )
        first = stop
    return reduce(partial(emit, "Add"), sums)


def _requantised(emit: Emit, sums: Value, scales: tuple[Value, Value, Value], zero: Value) -> Value:
    left, right, result = scales
    factor = emit("Mul", _as_scalar(emit, left, FLOAT32), right)
    factor = emit("Div", factor, _as_scalar(emit, result, FLOAT32))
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
