"""Normalisation of tensors laid out as [batch, channels, ...], and along one axis."""

import math
from types import ModuleType

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.nn.layer_norms import mean, standardise
from plait.ops.nn.pooling import spatial_axes
from plait.ops.nn.precision import like
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, same_type


def _per_channel(parameter: Array, x: Array) -> Array:
    return widened(parameter).reshape(*parameter.shape, *[1] * (x.ndim - 1 - parameter.ndim))


def _per_channel_type(shapes: Shapes, x: Value, *parameters: Value, **_: object) -> TensorType:
    channels = x.shape[1:] or (1,)
    for parameter in parameters:
        # Before opset 9, batch normalisation could keep statistics for each position too.
        for a, b in zip(parameter.shape, channels[: parameter.rank or 1], strict=True):
            shapes.require(dims.equal(a, b), "{} does not fit input {}", parameter.shape, x.shape)
    return x.tensor


def _batch_norm_type(shapes: Shapes, x: Value, *parameters: Value, **_: object) -> list[TensorType]:
    return [_per_channel_type(shapes, x, *parameters), *(v.tensor for v in parameters[2:])]


@op("BatchNormalization", _batch_norm_type)
def batch_normalization(
    xp: ModuleType,
    x: Array,
    scale: Array,
    bias: Array,
    running_mean: Array,
    running_variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Array | tuple[Array, Array, Array]:
    wide = widened(x)
    centre, variance = _per_channel(running_mean, x), _per_channel(running_variance, x)
    if training_mode:
        centre = mean(wide, (0, *spatial_axes(x)))
        variance = mean((wide - centre) ** 2, (0, *spatial_axes(x)))
    factor = _per_channel(scale, x) / xp.sqrt(variance + epsilon)
    y = like((wide - centre) * factor + _per_channel(bias, x), x)
    if not training_mode:
        return y

    def updated(running: Array, current: Array) -> Array:
        return like(widened(running) * momentum + current.ravel() * (1 - momentum), running)

    return y, updated(running_mean, centre), updated(running_variance, variance)


@op("InstanceNormalization", _per_channel_type)
def instance_normalization(
    xp: ModuleType, x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5
) -> Array:
    y = standardise(xp, x, spatial_axes(x), epsilon)[0]
    return like(y * _per_channel(scale, x) + _per_channel(bias, x), x)


def _group_norm_type(
    shapes: Shapes, x: Value, *parameters: Value, num_groups: int, per_group: bool, **_: object
) -> TensorType:
    channels = x.shape[1]
    message = "{} channels do not split into {} groups"
    shapes.require(dims.equal(channels % num_groups, 0), message, channels, num_groups)
    for parameter in parameters:
        wanted = num_groups if per_group else channels
        shapes.require_equal(parameter.size, wanted, "the numbers of scales and of channels")
    return x.tensor


@op("GroupNormalization", _group_norm_type)
def group_normalization(
    xp: ModuleType,
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    per_group: bool = False,
) -> Array:
    """With `per_group`, as before opset 21, scale and bias have an element for each group."""
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    y = standardise(xp, groups, (2, 3), epsilon)[0]
    shape = (num_groups, 1 if per_group else groups.shape[2], 1)
    y = y * widened(scale).reshape(shape) + widened(bias).reshape(shape)
    return like(y, x).reshape(x.shape)


@op("LRN", same_type)
def local_response_normalization(
    xp: ModuleType, x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Array:
    wide = widened(x)
    squares = xp.pad(wide * wide, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    nearby = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return like(wide / (bias + alpha / size * nearby) ** beta, x)


@op("LpNormalization", same_type)
def lp_normalization(xp: ModuleType, x: Array, *, axis: int = -1, p: int = 2) -> Array:
    wide = widened(x)
    norm = (abs(wide) ** p).sum(normal_axis(axis, x.ndim), keepdims=True) ** (1 / p)
    return like(wide / xp.where(norm == 0, 1, norm), x)
