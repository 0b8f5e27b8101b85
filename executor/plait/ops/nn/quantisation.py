"""Conversions between real numbers and their quantised codes."""

from types import ModuleType

import ml_dtypes

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, UINT8, Array, DType, Shape, TensorType
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, with_dim


def encoded(
    xp: ModuleType, steps: Array, zero_point: Array | None, dtype: DType, saturate: int = 1
) -> Array:
    """The codes nearest to real numbers that are already divided by their scale."""
    integral = "int" in dtype.name
    steps = xp.rint(steps) if integral else steps
    if zero_point is not None:
        steps = steps + zero_point.astype(steps.dtype)
    if integral:
        whole = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        # `fmax` also gives NaN a code.
        return xp.fmin(xp.fmax(steps, whole.min), whole.max).astype(dtype)
    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    return (steps.clip(-largest, largest) if saturate else steps).astype(dtype)


def _check_granularity(
    shapes: Shapes, x: Shape, parameter: Value | None, axis: int, block_size: int
) -> None:
    if parameter is None or (parameter.rank <= 1 and parameter.size == 1):
        return
    extent = x[normal_axis(axis, len(x))]
    message, details = "scale or zero point {} does not fit input {}", (parameter.shape, x)
    if block_size:
        wanted = with_dim(x, axis, dims.ceildiv(extent, block_size))
        fits = dims.minimum(
            int(parameter.rank == len(x)), *map(dims.equal, parameter.shape, wanted)
        )
    else:
        fits = dims.maximum(dims.equal(parameter.size, extent), dims.equal(parameter.size, 1))
        fits = fits if parameter.rank == 1 else 0
    shapes.require(fits, message, *details)


def _spread(parameter: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point for the whole tensor, each index of an axis or each block."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = normal_axis(axis, x.ndim)
    if block_size:
        return parameter.repeat(block_size, axis)[*[slice(None)] * axis, : x.shape[axis]]
    return parameter.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis))


def _code_dtype(zero_point: Value | Array | None, output_dtype: DType | None) -> DType:
    if zero_point is not None:
        return zero_point.dtype
    return UINT8 if output_dtype is None else output_dtype


def _quantize_type(
    shapes: Shapes,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: DType | None,
    **_: object,
) -> TensorType:
    for parameter in (scale, zero_point):
        _check_granularity(shapes, x.shape, parameter, axis, block_size)
    return TensorType(_code_dtype(zero_point, output_dtype), x.shape)


@op("QuantizeLinear", _quantize_type)
def quantize_linear(
    xp: ModuleType,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Array:
    if precision is None:
        precision = scale.dtype if scale.dtype.itemsize > 1 and scale.dtype.kind != "i" else FLOAT32
    steps = x.astype(precision, copy=False) / _spread(scale, x, axis, block_size).astype(precision)
    zero = None if zero_point is None else _spread(zero_point, x, axis, block_size)
    return encoded(xp, widened(steps), zero, _code_dtype(zero_point, output_dtype), saturate)


def _dequantize_type(
    shapes: Shapes,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: DType | None,
) -> TensorType:
    for parameter in (scale, zero_point):
        _check_granularity(shapes, x.shape, parameter, axis, block_size)
    return TensorType(scale.dtype if output_dtype is None else output_dtype, x.shape)


@op("DequantizeLinear", _dequantize_type)
def dequantize_linear(
    xp: ModuleType,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Array:
    steps = x.astype(FLOAT32)
    if zero_point is not None:
        steps -= _spread(zero_point.astype(FLOAT32), x, axis, block_size)
    steps *= _spread(scale.astype(FLOAT32), x, axis, block_size)
    return steps.astype(scale.dtype if output_dtype is None else output_dtype, copy=False)


def _dynamic_quantize_type(shapes: Shapes, x: Value) -> list[TensorType]:
    if x.dtype != FLOAT32:
        raise ValueError(f"the input must be float32, but is {x.dtype}")
    return [TensorType(UINT8, x.shape), TensorType(FLOAT32, ()), TensorType(UINT8, ())]


@op("QuantisationRange", lambda shapes, x: TensorType(FLOAT32, (2,)))
def quantisation_range(xp: ModuleType, x: Array) -> Array:
    """The scale and the zero point that spread `x`, and 0, over the codes of a byte."""
    zero = xp.zeros((), FLOAT32)
    low, high = (xp.minimum(x.min(), zero), xp.maximum(x.max(), zero)) if x.size else (zero, zero)
    scale = xp.where(high == low, 1, (high - low) / 255)
    return xp.stack([scale, encoded(xp, -low / scale, None, UINT8).astype(FLOAT32)])


@op("DynamicQuantizeLinear", _dynamic_quantize_type)
def dynamic_quantize_linear(xp: ModuleType, x: Array) -> tuple[Array, Array, Array]:
    scale, zero_point = quantisation_range(xp, x)
    return encoded(xp, x / scale, zero_point, UINT8), scale, zero_point.astype(UINT8)
