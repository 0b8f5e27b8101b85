"""Ops that read a shape, or show the same elements under another one."""

import math
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, Expr
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Data, Shape, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes, constant_ints, normal_axes, same_type


@op("Identity", same_type)
def identity(xp: ModuleType, x: Data) -> Data:
    return x


def _shape_type(shapes: Shapes, x: Value, *, start: int, end: int | None) -> TensorType:
    return TensorType(INT64, (len(x.shape[start:end]),))


@op("Shape", _shape_type)
def shape_of(xp: ModuleType, x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return xp.array(x.shape[start:end], INT64)


@op("Size", lambda shapes, x: TensorType(INT64, ()))
def size_of(xp: ModuleType, x: Array) -> Array:
    return xp.array(x.size, INT64)


def _reshape_type(shapes: Shapes, x: Value, shape: Value, *, allowzero: int) -> TensorType:
    if shape.constant is None and shape.symbolic is None:
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in range(shape.size)))
    target = shapes.elements(shape)
    if not all(shapes.hope(dims.at_most(0, dim)) for dim in target if isinstance(dim, Expr)):
        # Whether such an element is an extent or the wildcard shows only in a run.
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in target))
    if target.count(-1) > 1 or any(isinstance(dim, int) and dim < -1 for dim in target):
        raise ValueError(f"{target} is not a shape")
    message, details = "cannot reshape {} to {}", (x.shape, tuple(target))
    for axis, (dim, old) in enumerate(zip(target, x.shape, strict=False)):
        if dim == 0 and not allowzero:
            target[axis] = old
        elif isinstance(dim, Expr) and dim != old and not allowzero:
            # A computed 0 copies the old extent. Where that changes nothing, the dim stays
            # provably equal to its source.
            stands = shapes.wager(dims.maximum(dims.at_most(1, dim), dims.equal(old, 0)))
            target[axis] = dim if stands else dim + dims.equal(dim, 0) * old
    if -1 in target:
        rest = dims.product(dim for dim in target if dim != -1)
        target[target.index(-1)] = dims.floordiv(x.size, rest)
    shapes.require(dims.equal(dims.product(target), x.size), message, *details)
    return TensorType(x.dtype, tuple(target))


@op("Reshape", _reshape_type, symbolic=True)
def reshape(xp: ModuleType, x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    target = [int(dim) for dim in shape.tolist()]
    if any(dim < -1 for dim in target):
        raise ValueError(f"{target} is not a shape")
    if not allowzero:
        target[: x.ndim] = [dim or old for dim, old in zip(target, x.shape, strict=False)]
    return x.reshape(target)


def _flatten_type(shapes: Shapes, x: Value, *, axis: int) -> TensorType:
    return TensorType(x.dtype, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@op("Flatten", _flatten_type, symbolic=True)
def flatten(xp: ModuleType, x: Array, *, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _squeeze_type(shapes: Shapes, x: Value, axes: Value | None = None) -> TensorType:
    if axes is None:
        return TensorType(x.dtype, tuple(dim for dim in map(int, x.shape) if dim != 1))
    dropped = normal_axes(constant_ints(axes), x.rank)
    for axis in dropped:
        shapes.require(dims.equal(x.shape[axis], 1), "cannot squeeze axis {} of {}", axis, x.shape)
    return TensorType(x.dtype, tuple(d for axis, d in enumerate(x.shape) if axis not in dropped))


@op("Squeeze", _squeeze_type, symbolic=True)
def squeeze(xp: ModuleType, x: Array, axes: Array | None = None) -> Array:
    return x.squeeze(None if axes is None else tuple(axes.ravel().tolist()))


def _unsqueeze_type(shapes: Shapes, x: Value, axes: Value) -> TensorType:
    shape = list(x.shape)
    added = constant_ints(axes)
    for axis in sorted(normal_axes(added, x.rank + len(added))):
        shape.insert(axis, 1)
    return TensorType(x.dtype, tuple(shape))


@op("Unsqueeze", _unsqueeze_type, symbolic=True)
def unsqueeze(xp: ModuleType, x: Array, axes: Array) -> Array:
    return xp.expand_dims(x, tuple(axes.ravel().tolist()))


def permutation(perm: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """The order of axes that a Transpose's attribute stands for."""
    order = tuple(reversed(range(rank))) if perm is None else normal_axes(perm, rank)
    if len(order) != rank:
        raise ValueError(f"permutation {list(order)} does not fit rank {rank}")
    return order


def _transpose_type(shapes: Shapes, x: Value, *, perm: Sequence[int] | None) -> TensorType:
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in permutation(perm, x.rank)))


@op("Transpose", _transpose_type, symbolic=True)
def transpose(xp: ModuleType, x: Array, *, perm: Sequence[int] | None = None) -> Array:
    return x.transpose(permutation(perm, x.ndim))


def _expand_type(shapes: Shapes, x: Value, shape: Value) -> TensorType:
    return TensorType(x.dtype, shapes.broadcast(x.shape, shapes.extents(shape)))


@op("Expand", _expand_type, symbolic=True)
def expand(xp: ModuleType, x: Array, shape: Array) -> Array:
    target: Shape = tuple(map(int, shape.ravel().tolist()))
    return xp.broadcast_to(x, np.broadcast_shapes(x.shape, target))


_FAR = 2**62


def slice_window(extent: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    """The first index and the count that a slice takes from an axis."""
    if step == 0:
        raise ValueError("a slice's step cannot be 0")

    def clamp(index: Dim, low: Dim, high: Dim) -> Dim:
        # Exporters write "to the end" as a huge number.
        if isinstance(index, int) and abs(index) >= _FAR:
            return high if index > 0 else dims.minimum(low, high)
        index = dims.select(dims.at_most(0, index), index, index + extent)
        return dims.minimum(dims.maximum(index, low), high)

    if step > 0:
        first = clamp(start, 0, extent)
        span = clamp(end, 0, extent) - first
    else:
        first = clamp(start, 0, extent - 1)
        span = first - clamp(end, -1, extent - 1)
    return first, dims.maximum(dims.ceildiv(span, abs(step)), 0)


def slice_windows(
    shape: Shape,
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    axes: Sequence[int] | None,
    steps: Sequence[int] | None,
) -> list[tuple[Dim, Dim, int]]:
    """The first index, the count and the step of a Slice, for every axis of its input."""
    windows: list[tuple[Dim, Dim, int]] = [(0, extent, 1) for extent in shape]
    axes = normal_axes(range(len(starts)) if axes is None else axes, len(shape))
    steps = [1] * len(starts) if steps is None else steps
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # A huge step takes one element at most, and would overflow a stride.
        windows[axis] = (
            *slice_window(shape[axis], start, end, step),
            step if abs(step) < _FAR else 1,
        )
    return windows


def _slice_type(
    shapes: Shapes,
    x: Value,
    starts: Value,
    ends: Value,
    axes: Value | None = None,
    steps: Value | None = None,
) -> TensorType:
    if any(value and value.constant is None for value in (axes, steps)):
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in x.shape))
    listed, strides = (constant_ints(value) if value else None for value in (axes, steps))
    firsts, stops = shapes.elements(starts), shapes.elements(ends)
    shape = [count for _, count, _ in slice_windows(x.shape, firsts, stops, listed, strides)]
    for n, axis in enumerate(range(len(firsts)) if listed is None else listed):
        if not strides or strides[n] == 1:
            count = _unclamped_count(shapes, x.shape[axis], firsts[n], stops[n])
            shape[axis] = shape[axis] if count is None else count
    return TensorType(x.dtype, tuple(shape))


def _unclamped_count(shapes: Shapes, extent: Dim, start: Dim, end: Dim) -> Dim | None:
    """Bounds that a model computes from shapes nearly always lie within their axis."""
    if not isinstance(start, Expr) and not isinstance(end, Expr):
        return None
    if isinstance(end, int) and end >= _FAR:
        end = extent
    if any(bound != 0 and dims.bounds(bound)[1] <= 0 for bound in (start, end)):
        return None  # It counts from the end.
    inside = (dims.at_most(0, start), dims.at_most(start, end), dims.at_most(end, extent))
    return end - start if shapes.hope(dims.minimum(*inside)) else None


@op("Slice", _slice_type, symbolic=True)
def slice_(
    xp: ModuleType,
    x: Array,
    starts: Array,
    ends: Array,
    axes: Array | None = None,
    steps: Array | None = None,
) -> Array:
    lists = (None if a is None else a.ravel().tolist() for a in (starts, ends, axes, steps))
    index = []
    for first, count, step in slice_windows(x.shape, *lists):  # type: ignore[arg-type]
        stop = int(first + count * step)
        index.append(slice(int(first), stop if stop >= 0 else None, step))
    return x[(*index, ...)]
