"""Ops that make a tensor from a description of it."""

import math
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64, Array, DType, TensorType
from plait.ops.elementwise import require_scalar
from plait.ops.numeric import is_float, narrowed, widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, require_one_dtype


def _constant_of_shape_type(shapes: Shapes, shape: Value, *, value: Array | None) -> TensorType:
    return TensorType(FLOAT32 if value is None else value.dtype, shapes.extents(shape))


@op("ConstantOfShape", _constant_of_shape_type)
def constant_of_shape(xp: ModuleType, shape: Array, *, value: Array | None = None) -> Array:
    filler = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return xp.full(shape.ravel().tolist(), filler, filler.dtype)


def _whole_steps(start: Dim, limit: Dim, delta: int) -> Dim:
    if delta == 0:
        raise ValueError("a range's step cannot be 0")
    span = limit - start if delta > 0 else start - limit
    return dims.maximum(dims.ceildiv(span, abs(delta)), 0)


def _steps(start: Array, limit: Array, delta: Array) -> int:
    if not is_float(start.dtype) or not delta.item():
        return int(_whole_steps(start.item(), limit.item(), delta.item()))
    count = (float(limit.item()) - float(start.item())) / float(delta.item())
    if not math.isfinite(count):
        raise ValueError(f"the range from {start.item()} to {limit.item()} has no end")
    return max(math.ceil(count), 0)


def _range_type(shapes: Shapes, start: Value, limit: Value, delta: Value, **_: int) -> TensorType:
    inputs = (start, limit, delta)
    require_one_dtype(inputs)
    for value in inputs:
        require_scalar(shapes, value, "each input")
    if all(value.constant is not None for value in inputs):
        count: Dim = _steps(start.constant, limit.constant, delta.constant)
    elif is_float(start.dtype) or delta.constant is None or start.size != 1 or limit.size != 1:
        count = shapes.fresh()
    else:
        [first], [last] = shapes.elements(start), shapes.elements(limit)
        count = _whole_steps(first, last, delta.constant.item())
    return TensorType(start.dtype, (count,))


@op("Range", _range_type)
def range_(
    xp: ModuleType, start: Array, limit: Array, delta: Array, *, stash_type: int = 1
) -> Array:
    """Narrow floats are computed in float32, or in float64 if `stash_type` is its code, 11."""
    working = np.float64 if stash_type == 11 and is_float(start.dtype) else widened(start).dtype
    first, step = (x.reshape(()).astype(working) for x in (start, delta))
    positions = xp.arange(_steps(start, limit, delta)).astype(working)
    return narrowed(xp, first + positions * step, start.dtype)


def _eye_like_type(shapes: Shapes, x: Value, *, dtype: DType | None, k: int) -> TensorType:
    if x.rank != 2:
        raise ValueError(f"the input must be a matrix, but has rank {x.rank}")
    return TensorType(x.dtype if dtype is None else dtype, x.shape)


@op("EyeLike", _eye_like_type)
def eye_like(xp: ModuleType, x: Array, *, dtype: DType | None = None, k: int = 0) -> Array:
    rows, columns = x.shape
    return xp.eye(rows, columns, k, x.dtype if dtype is None else dtype)


def _one_hot_type(
    shapes: Shapes, indices: Value, depth: Value, values: Value, *, axis: int
) -> TensorType:
    require_scalar(shapes, depth, "the depth")
    shapes.require(dims.equal(values.size, 2), "values of shape {} are not a pair", values.shape)
    if depth.constant is not None:
        count: Dim = int(depth.constant.item())
    else:
        count = shapes.fresh() if is_float(depth.dtype) else shapes.extents(depth)[0]
    shapes.require(dims.at_most(0, count), "the depth cannot be {}", count)
    axis = normal_axis(axis, indices.rank + 1)
    return TensorType(values.dtype, (*indices.shape[:axis], count, *indices.shape[axis:]))


@op("OneHot", _one_hot_type)
def one_hot(
    xp: ModuleType, indices: Array, depth: Array, values: Array, *, axis: int = -1
) -> Array:
    count, indices = int(depth.item()), indices.astype(INT64)
    if count < 0:
        raise ValueError(f"the depth cannot be {count}")
    hot = xp.where(indices < 0, indices + count, indices)[..., None] == xp.arange(count)
    return values.reshape(2)[xp.moveaxis(hot, -1, axis).astype(np.uint8)]
