"""Convolution and its transpose, over any number of spatial axes."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import Array, Shape, TensorType
from plait.ops.nn.precision import like
from plait.ops.nn.windows import (
    Ints,
    Require,
    Sweep,
    padded_extents,
    require_now,
    sweeps,
    transposed_sweeps,
    unpadded,
    windows,
)
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, require_one_dtype

_MOST_UNFOLDED_ELEMENTS = 1 << 22
"""Windows are copied out for the matrix product in bands of about this size."""


def _check_filters(require: Require, x: Shape, w: Shape, group: int, kernel_shape: Ints) -> None:
    if len(x) < 3 or len(w) != len(x):
        raise ValueError(f"input and filters need one rank of 3 or more, not {len(x)} and {len(w)}")
    if group < 1:
        raise ValueError(f"group must be positive, but is {group}")
    require(dims.equal(w[0] % group, 0), "filters {} do not split into {} groups", w, group)
    for declared, actual in zip(kernel_shape or w[2:], w[2:], strict=True):
        require(dims.equal(declared, actual), "filters {} do not match kernel_shape", w)


def _check_bias(shapes: Shapes, bias: Value | None, channels: Dim) -> None:
    if bias is not None:
        fits = dims.equal(bias.size, channels) if bias.rank == 1 else 0
        shapes.require(fits, "bias {} does not fit {} channels", bias.shape, channels)


def _with_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += widened(bias).reshape(y.shape[1], *[1] * (y.ndim - 2))
    return y


def conv_sweeps(
    require: Require, x: Shape, w: Shape, *, group: int, kernel_shape: Ints, **geometry: Any
) -> list[Sweep]:
    _check_filters(require, x, w, group, kernel_shape)
    channels = w[1] * group
    require(dims.equal(x[1], channels), "input {} must have {} channels", x, channels)
    return sweeps(require, x[2:], w[2:], **geometry)


def conv_shape(shapes: Shapes, x: Value, w: Value, bias: Value | None, **attributes: Any) -> Shape:
    along = conv_sweeps(shapes.require, x.shape, w.shape, **attributes)
    _check_bias(shapes, bias, w.shape[0])
    return (x.shape[0], w.shape[0], *(sweep.count for sweep in along))


def _conv_type(
    shapes: Shapes, x: Value, w: Value, bias: Value | None = None, **attributes: Any
) -> TensorType:
    require_one_dtype([x, w, bias])
    return TensorType(x.dtype, conv_shape(shapes, x, w, bias, **attributes))


def _depthwise(xp: ModuleType, patches: Array, w: Array) -> Array:
    taps = "abcdefgh"[: w.ndim - 2]
    return xp.einsum(f"nm{taps}...,m{taps}->nm...", patches, w[:, 0], order="C")


def _by_matrix_product(xp: ModuleType, patches: Array, w: Array, group: int) -> Array:
    batch, counts = len(patches), patches.shape[w.ndim :]
    depth = math.prod(w.shape[1:])
    filters = w.reshape(group, len(w) // group, depth)
    # Pointwise windows are the input itself, so there is no copy to bound.
    pointwise = depth == w.shape[1]
    rows = _MOST_UNFOLDED_ELEMENTS * counts[0] // max(patches.size, 1)
    rows = counts[0] if pointwise else max(rows, 1)
    bands = []
    for start in range(0, counts[0], rows):
        band = patches[*[slice(None)] * w.ndim, start : start + rows]
        bands.append(filters @ band.reshape(batch, group, depth, math.prod(band.shape[w.ndim :])))
    y = bands[0] if len(bands) == 1 else xp.concatenate(bands, -1)
    return y.reshape(batch, len(w), *counts)


@op("Conv", _conv_type)
def conv(
    xp: ModuleType,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    along = conv_sweeps(
        require_now, x.shape, w.shape, group=group, kernel_shape=kernel_shape, **geometry
    )
    patches = windows(xp, widened(x), along)
    if group > 1 and w.shape[:2] == (group, 1):
        y = _depthwise(xp, patches, widened(w))
    else:
        y = _by_matrix_product(xp, patches, widened(w), group)
    return like(_with_bias(y, bias), x)


def _conv_transpose_type(
    shapes: Shapes,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: Ints,
    **geometry: Any,
) -> TensorType:
    require_one_dtype([x, w, bias])
    _check_filters(shapes.require, x.shape, w.shape, group, kernel_shape)
    shapes.require_equal(x.shape[1], w.shape[0], "the channels of the input and the filters")
    along = transposed_sweeps(shapes.require, x.shape[2:], w.shape[2:], **geometry)
    channels = w.shape[1] * group
    _check_bias(shapes, bias, channels)
    return TensorType(x.dtype, (x.shape[0], channels, *(sweep.extent for sweep in along)))


def _overlapped(xp: ModuleType, patches: Array, along: Sequence[Sweep]) -> Array:
    """The sum of windows [batch, channels, *taps, *positions], each laid in its place."""
    y = xp.zeros((*patches.shape[:2], *padded_extents(along)), patches.dtype)
    for taps in np.ndindex(*(sweep.taps for sweep in along)):
        y[..., *map(Sweep.tap, along, taps)] += patches[:, :, *taps]
    return xp.ascontiguousarray(unpadded(y, along))


@op("ConvTranspose", _conv_transpose_type)
def conv_transpose(
    xp: ModuleType,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    _check_filters(require_now, x.shape, w.shape, group, kernel_shape)
    counts, kernel = x.shape[2:], w.shape[2:]
    along = transposed_sweeps(
        require_now,
        counts,
        kernel,
        auto_pad,
        pads,
        strides,
        dilations,
        output_padding,
        output_shape,
    )
    depth = len(w) // group
    filters = widened(w).reshape(group, depth, math.prod(w.shape[1:])).swapaxes(1, 2)
    patches = filters @ widened(x).reshape(len(x), group, depth, math.prod(counts))
    patches = patches.reshape(len(x), w.shape[1] * group, *kernel, *counts)
    return like(_with_bias(_overlapped(xp, patches, along), bias), x)
