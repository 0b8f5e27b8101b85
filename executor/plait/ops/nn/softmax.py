"""Softmax and its relatives. With `flatten`, they work on all axes from `axis` on as one."""

import math
from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.nn.precision import like
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis


def _softmax_type(shapes: Shapes, x: Value, *, axis: int, flatten: bool) -> TensorType:
    normal_axis(axis, x.rank)
    return x.tensor


def _rows(x: Array, axis: int, flatten: bool) -> tuple[Array, int]:
    """`x`, and the one axis of it to normalise over."""
    axis = normal_axis(axis, x.ndim)
    return (x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])) if flatten else x), axis


def _below_peak(rows: Array, axis: int) -> Array:
    rows = widened(rows)
    return rows - rows.max(axis, keepdims=True) if rows.size else rows


@op("Softmax", _softmax_type)
def softmax(xp: ModuleType, x: Array, *, axis: int = -1, flatten: bool = False) -> Array:
    rows, axis = _rows(x, axis, flatten)
    weights = xp.exp(_below_peak(rows, axis))
    return like(weights / weights.sum(axis, keepdims=True), x).reshape(x.shape)


@op("LogSoftmax", _softmax_type)
def log_softmax(xp: ModuleType, x: Array, *, axis: int = -1, flatten: bool = False) -> Array:
    rows, axis = _rows(x, axis, flatten)
    rows = _below_peak(rows, axis)
    # The peak's own 1 stays out of the sum, where it would round away a tiny remainder.
    peaks = rows == 0
    others = xp.where(peaks, 0, xp.exp(rows)).sum(axis, keepdims=True)
    ties = peaks.sum(axis, rows.dtype, keepdims=True) - 1
    return like(rows - xp.log1p(others + ties), x).reshape(x.shape)


@op("Hardmax", _softmax_type)
def hardmax(xp: ModuleType, x: Array, *, axis: int = -1, flatten: bool = False) -> Array:
    rows, axis = _rows(x, axis, flatten)
    result = xp.zeros_like(rows)
    if rows.size:
        xp.put_along_axis(result, rows.argmax(axis, keepdims=True), 1, axis)
    return result.reshape(x.shape)
