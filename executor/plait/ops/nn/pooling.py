"""Pooling over windows or whole planes, and unpooling."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Shape, TensorType
from plait.ops.nn.layer_norms import mean
from plait.ops.nn.precision import like
from plait.ops.nn.windows import (
    Ints,
    Require,
    Sweep,
    padded,
    require_now,
    sweeps,
    transposed_sweeps,
    windows,
)
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes

_GEOMETRY = ("auto_pad", "pads", "strides", "dilations", "ceil_mode")


def _pool_type(shapes: Shapes, x: Value, *, kernel_shape: Shape, **given: Any) -> TensorType:
    along = sweeps(shapes.require, x.shape[2:], kernel_shape, *(given[name] for name in _GEOMETRY))
    return TensorType(x.dtype, (*x.shape[:2], *(sweep.count for sweep in along)))


def _max_pool_type(shapes: Shapes, x: Value, **given: Any) -> list[TensorType]:
    pooled = _pool_type(shapes, x, **given)
    return [pooled, TensorType(INT64, pooled.shape)]


def _pooled(
    xp: ModuleType, x: Array, along: Sequence[Sweep], combine: Callable[..., Array], fill: float = 0
) -> Array:
    """Combines one axis at a time, so the passes number the sum of the taps, not their product."""
    along = [sweep.trimmed() for sweep in along]
    x = padded(xp, x, along, fill)
    for axis, sweep in enumerate(along, 2):
        x = reduce(combine, (x[*[slice(None)] * axis, sweep.tap(k)] for k in range(sweep.taps)))
    return x


def _places(sweep: Sweep) -> Array:
    """The element under each tap at each position: [positions, taps]."""
    starts = np.arange(int(sweep.count)) * sweep.stride - int(sweep.before)
    return starts[:, None] + np.arange(sweep.taps) * sweep.dilation


def _indices_of(
    xp: ModuleType, peaks: Array, x: Array, along: Sequence[Sweep], column_major: bool
) -> Array:
    """Where in the flattened input each window first has its peak."""
    along, plane = [sweep.trimmed() for sweep in along], math.prod(x.shape[2:])
    within = xp.arange(plane).reshape(x.shape[2:], order="F" if column_major else "C")
    starts = plane * xp.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(along))
    shape = (*x.shape[:2], math.prod(sweep.taps for sweep in along), *peaks.shape[2:])
    indices = windows(xp, starts + within, along, -1).reshape(shape)
    below = windows(xp, x, along).reshape(shape) < peaks[:, :, None]
    first = (~below & (indices >= 0)).argmax(2, keepdims=True)
    return xp.take_along_axis(indices, first, 2)[:, :, 0]


@op("MaxPool", _max_pool_type)
def max_pool(
    xp: ModuleType,
    x: Array,
    *,
    kernel_shape: Shape,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    with_indices: bool = False,
) -> Array | tuple[Array, Array]:
    along = sweeps(
        require_now, x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode
    )
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
    peaks = _pooled(xp, x, along, xp.maximum, lowest)
    return (peaks, _indices_of(xp, peaks, x, along, bool(storage_order))) if with_indices else peaks


def _taps_counted(sweep: Sweep, with_padding: bool) -> Array:
    """For each position.

    Engines disagree on taps that `ceil_mode` lets overhang the padding. PyTorch leaves them out,
    and so do we. It has no dilated average, so there we count them, as ONNX's own tests do.
    """
    if with_padding and sweep.dilation > 1:
        return np.full(int(sweep.count), sweep.taps)
    low, high = (-sweep.before, sweep.extent + sweep.after) if with_padding else (0, sweep.extent)
    places = _places(sweep)
    return ((low <= places) & (places < high)).sum(1)


@op("AveragePool", _pool_type)
def average_pool(
    xp: ModuleType,
    x: Array,
    *,
    kernel_shape: Shape,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    along = sweeps(
        require_now, x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode
    )
    totals = _pooled(xp, widened(x), along, xp.add)
    counts = reduce(np.multiply.outer, (_taps_counted(s, bool(count_include_pad)) for s in along))
    return like(totals / xp.asarray(np.maximum(counts, 1), totals.dtype), x)


@op("LpPool", _pool_type)
def lp_pool(
    xp: ModuleType,
    x: Array,
    *,
    kernel_shape: Shape,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    along = sweeps(
        require_now, x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode
    )
    return like(_pooled(xp, abs(widened(x)) ** p, along, xp.add) ** (1 / p), x)


def _global_pool_type(shapes: Shapes, x: Value, **_: object) -> TensorType:
    return TensorType(x.dtype, x.shape[:2] + (1,) * (x.rank - 2))


def spatial_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


@op("GlobalAveragePool", _global_pool_type)
def global_average_pool(xp: ModuleType, x: Array) -> Array:
    return like(mean(widened(x), spatial_axes(x)), x)


@op("GlobalMaxPool", _global_pool_type)
def global_max_pool(xp: ModuleType, x: Array) -> Array:
    return x.max(spatial_axes(x), keepdims=True)


@op("GlobalLpPool", _global_pool_type)
def global_lp_pool(xp: ModuleType, x: Array, *, p: int = 2) -> Array:
    return like((abs(widened(x)) ** p).sum(spatial_axes(x), keepdims=True) ** (1 / p), x)


def _unpooled_shape(
    require: Require, x: Shape, kernel_shape: Shape, pads: Ints, strides: Ints
) -> Shape:
    along = transposed_sweeps(require, x[2:], kernel_shape, pads=pads, strides=strides)
    return (*x[:2], *(sweep.extent for sweep in along))


def _max_unpool_type(
    shapes: Shapes, x: Value, indices: Value, output_shape: Value | None = None, **given: Any
) -> TensorType:
    shapes.require(dims.equal(x.size, indices.size), "each element needs one index")
    least = _unpooled_shape(shapes.require, x.shape, **given)
    return TensorType(x.dtype, shapes.extents(output_shape) if output_shape else least)


@op("MaxUnpool", _max_unpool_type)
def max_unpool(
    xp: ModuleType,
    x: Array,
    indices: Array,
    output_shape: Array | None = None,
    *,
    kernel_shape: Shape,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    least = _unpooled_shape(require_now, x.shape, kernel_shape, pads, strides)
    y = xp.zeros(least if output_shape is None else output_shape.tolist(), x.dtype)
    y.reshape(-1)[indices.ravel()] = x.ravel()
    return y
