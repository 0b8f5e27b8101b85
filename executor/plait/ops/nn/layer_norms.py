"""Normalisation over the last axes."""

from types import ModuleType

import ml_dtypes
import numpy as np

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.nn.precision import like
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, require_one_dtype

_STASH_TYPES = {1: np.float32, 10: np.float16, 11: np.float64, 16: ml_dtypes.bfloat16}
"""The dtype of the mean and deviation that are given out, by ONNX's number for it."""


def mean(x: Array, axes: tuple[int, ...]) -> Array:
    """Keeps the axes. Unlike NumPy's own, it is silent when they are empty."""
    total = x.sum(axes, keepdims=True)
    return total / (x.size // max(total.size, 1))


def standardise(
    xp: ModuleType, x: Array, axes: tuple[int, ...], epsilon: float
) -> tuple[Array, ...]:
    """`x` with no mean and unit variance; its mean; the inverse of its deviation."""
    x = widened(x)
    centre = mean(x, axes)
    centred = x - centre
    inverse = 1 / xp.sqrt(mean(centred * centred, axes) + epsilon)
    return centred * inverse, centre, inverse


def _axes_from(axis: int, rank: int) -> tuple[int, ...]:
    return tuple(range(normal_axis(axis, rank), rank))


def _layer_norm_type(
    shapes: Shapes,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[TensorType]:
    require_one_dtype([x, scale, bias])
    for parameter in filter(None, (scale, bias)):
        shapes.require_broadcast_to(parameter.shape, x.shape)
    axis = normal_axis(axis, x.rank)
    if stash_type not in _STASH_TYPES:
        raise ValueError(f"stash_type {stash_type} is not a floating-point type")
    stash = np.dtype(_STASH_TYPES[stash_type])
    statistic = TensorType(stash, x.shape[:axis] + (1,) * (x.rank - axis))
    return [x.tensor, statistic, statistic]


@op("LayerNormalization", _layer_norm_type)
def layer_normalization(
    xp: ModuleType,
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, Array, Array]:
    y, centre, inverse = standardise(xp, x, _axes_from(axis, x.ndim), epsilon)
    y *= widened(scale)
    if bias is not None:
        y += widened(bias)
    stash = _STASH_TYPES[stash_type]
    return like(y, x), centre.astype(stash), inverse.astype(stash)


def _rms_norm_type(shapes: Shapes, x: Value, scale: Value, *, axis: int, **_: object) -> TensorType:
    normal_axis(axis, x.rank)
    shapes.require_broadcast_to(scale.shape, x.shape)
    return TensorType(scale.dtype, x.shape)


@op("RMSNormalization", _rms_norm_type)
def rms_normalization(
    xp: ModuleType,
    x: Array,
    scale: Array,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    x = widened(x)
    y = x / xp.sqrt(mean(x * x, _axes_from(axis, x.ndim)) + epsilon)
    y *= widened(scale)
    return like(y, scale)
