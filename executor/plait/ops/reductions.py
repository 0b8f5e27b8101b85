"""Ops that reduce axes, or accumulate along one."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import UndecidedError
from plait.graph.ir import Value
from plait.graph.types import BOOL, INT64, Array, DType, Shape, TensorType
from plait.ops.elementwise import require_scalar
from plait.ops.numeric import is_float, narrowed, widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, constant_ints, normal_axes, normal_axis

type Axes = tuple[int, ...]
type Reducer = Callable[[ModuleType, Array, Axes], Array]
"""Reduces the axes to an extent of 1 each."""


def reduced_axes(axes: Sequence[int], rank: int, noop_with_empty_axes: int) -> Axes:
    """The axes that a Reduce op's input and attribute stand for."""
    if axes or noop_with_empty_axes:
        return tuple(sorted({normal_axis(axis, rank) for axis in axes}))
    return normal_axes(range(rank), rank)


def _reduced_shape(shape: Shape, axes: Axes, keepdims: int) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


def _reduce_type(
    shapes: Shapes, x: Value, axes: Value | None = None, *, keepdims: int, noop_with_empty_axes: int
) -> TensorType:
    if axes and axes.constant is None and axes.size != 0 and keepdims:
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in x.shape))
    listed = constant_ints(axes) if axes and axes.size != 0 else []
    reduced = reduced_axes(listed, x.rank, noop_with_empty_axes)
    return TensorType(x.dtype, _reduced_shape(x.shape, reduced, keepdims))


def _reduction(name: str, reducer: Reducer, symbolic: bool = False) -> None:
    @op(name, _reduce_type, symbolic=symbolic)
    def compute(
        xp: ModuleType,
        x: Array,
        axes: Array | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Array:
        if axes is not None and axes.dtype.hasobject:
            raise UndecidedError(axes)
        listed = [] if axes is None else axes.ravel().tolist()
        reduced = reduced_axes(listed, x.ndim, noop_with_empty_axes)
        result = narrowed(xp, reducer(xp, widened(x), reduced), x.dtype)
        return result.reshape(_reduced_shape(x.shape, reduced, keepdims))


def _sum(xp: ModuleType, x: Array, axes: Axes) -> Array:
    return xp.sum(x, axes, keepdims=True)


def _mean(xp: ModuleType, x: Array, axes: Axes) -> Array:
    total, count = _sum(xp, x, axes), math.prod(x.shape[axis] for axis in axes)
    return total / count if is_float(x.dtype) else (total - xp.fmod(total, count)) // count


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype == BOOL:
        return False, True
    return (-math.inf, math.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _max(xp: ModuleType, x: Array, axes: Axes) -> Array:
    if x.size:
        return xp.max(x, axes, keepdims=True)
    return xp.full(_reduced_shape(x.shape, axes, 1), _limits(x.dtype)[0], x.dtype)


def _min(xp: ModuleType, x: Array, axes: Axes) -> Array:
    if x.size:
        return xp.min(x, axes, keepdims=True)
    return xp.full(_reduced_shape(x.shape, axes, 1), _limits(x.dtype)[1], x.dtype)


def _log_sum_exp(xp: ModuleType, x: Array, axes: Axes) -> Array:
    peak = _max(xp, x, axes)
    peak = xp.where(xp.isfinite(peak), peak, 0)
    return xp.log(_sum(xp, xp.exp(x - peak), axes)) + peak


_reduction("ReduceSum", _sum, symbolic=True)
_reduction("ReduceProd", lambda xp, x, axes: xp.prod(x, axes, keepdims=True), symbolic=True)
_reduction("ReduceMean", _mean)
_reduction("ReduceMax", _max)
_reduction("ReduceMin", _min)
_reduction("ReduceL1", lambda xp, x, axes: _sum(xp, xp.abs(x), axes))
_reduction("ReduceL2", lambda xp, x, axes: xp.sqrt(_sum(xp, x * x, axes)))
_reduction("ReduceSumSquare", lambda xp, x, axes: _sum(xp, x * x, axes))
_reduction("ReduceLogSum", lambda xp, x, axes: xp.log(_sum(xp, x, axes)))
_reduction("ReduceLogSumExp", _log_sum_exp)


def _position_type(shapes: Shapes, x: Value, *, axis: int, keepdims: int, **_: int) -> TensorType:
    axis = normal_axis(axis, x.rank)
    shapes.require(dims.at_most(1, x.shape[axis]), "axis {} of {} is empty", axis, x.shape)
    return TensorType(INT64, _reduced_shape(x.shape, (axis,), keepdims))


def _position(name: str) -> None:
    @op(name, _position_type)
    def compute(
        xp: ModuleType, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Array:
        searched = widened(xp.flip(x, axis) if select_last_index else x)
        found = getattr(xp, name.lower())(searched, axis, keepdims=bool(keepdims))
        return narrowed(xp, x.shape[axis] - 1 - found if select_last_index else found, INT64)


_position("ArgMax")
_position("ArgMin")


def _running_type(shapes: Shapes, x: Value, axis: Value, **_: int) -> TensorType:
    require_scalar(shapes, axis, "the axis")
    return x.tensor


def _running(name: str, identity: int) -> None:
    @op(name, _running_type)
    def compute(
        xp: ModuleType, x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0
    ) -> Array:
        along, step = normal_axis(axis.item(), x.ndim), -1 if reverse else 1
        rows = xp.moveaxis(widened(x), along, 0)[::step]
        if exclusive:
            rows = xp.concatenate([xp.full_like(rows[:1], identity), rows[:-1]])
        totals = getattr(xp, name.lower())(rows, 0)
        return narrowed(xp, xp.moveaxis(totals[::step], 0, along), x.dtype)


_running("CumSum", 0)
_running("CumProd", 1)
