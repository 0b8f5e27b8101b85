"""Matrix products and convolutions of quantised tensors.

Sums are taken in float64, which has fast matrix products and holds them exactly.
"""

from types import ModuleType
from typing import Any

import numpy as np

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT32, Array, Shape, TensorType
from plait.ops.nn.convolution import conv, conv_shape
from plait.ops.nn.quantisation import encoded
from plait.ops.nn.windows import Ints
from plait.ops.registry import OPS, op
from plait.ops.shapes import Shapes


def _along(parameter: Array, axes_after: int) -> Array:
    """A scale or zero point. A vector runs along the axis that has so many others after it."""
    if parameter.size == 1:
        return parameter.reshape(())
    return parameter.reshape(-1, *[1] * axes_after) if parameter.ndim == 1 else parameter


def _check_along(shapes: Shapes, x: Value, axes_after: int, *parameters: Value | None) -> None:
    for parameter in filter(None, parameters):
        if parameter.size != 1:
            ones = (1,) * axes_after if parameter.rank == 1 else ()
            shapes.require_broadcast_to(parameter.shape + ones, x.shape)


def _check_single(shapes: Shapes, *parameters: Value | None) -> None:
    for parameter in filter(None, parameters):
        message = "a scale or zero point of shape {} must be one number"
        shapes.require(dims.equal(parameter.size, 1), message, parameter.shape)


def _centred(codes: Array, zero_point: Array | None, axes_after: int) -> Array:
    centred = codes.astype(np.float64)
    if zero_point is not None:
        centred -= _along(zero_point, axes_after).astype(np.float64)
    return centred


def _wrapped(sums: Array) -> Array:
    """Too large a sum wraps around, as it does in a 32-bit accumulator."""
    return sums.astype(np.int64).astype(INT32)


def _requantised(
    xp: ModuleType, sums: Array, scales: tuple[Array, Array, Array], zero_point: Array
) -> Array:
    a, b, y = (scale.astype(FLOAT32) for scale in scales)
    return encoded(xp, sums.astype(FLOAT32) * (a * b / y), _along(zero_point, 1), zero_point.dtype)


def _product_shape(shapes: Shapes, a: Value, b: Value) -> Shape:
    rule = OPS["MatMul"].infer
    assert rule is not None
    product = rule(shapes, *(Value(v.name, TensorType(INT32, v.shape)) for v in (a, b)))
    assert isinstance(product, TensorType)
    return product.shape


def _matmul_integer_type(
    shapes: Shapes, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> TensorType:
    _check_along(shapes, a, 1, a_zero)
    _check_along(shapes, b, 0, b_zero)
    return TensorType(INT32, _product_shape(shapes, a, b))


@op("MatMulInteger", _matmul_integer_type)
def matmul_integer(
    xp: ModuleType, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return _wrapped(_centred(a, a_zero, 1) @ _centred(b, b_zero, 0))


def _qlinear_matmul_type(shapes: Shapes, *inputs: Value) -> TensorType:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    _check_along(shapes, a, 1, a_scale, a_zero, y_scale, y_zero)
    _check_along(shapes, b, 0, b_scale, b_zero)
    return TensorType(y_zero.dtype, _product_shape(shapes, a, b))


@op("QLinearMatMul", _qlinear_matmul_type)
def qlinear_matmul(
    xp: ModuleType,
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    sums = _centred(a, a_zero, 1) @ _centred(b, b_zero, 0)
    scales = _along(a_scale, 1), _along(b_scale, 0), _along(y_scale, 1)
    return _requantised(xp, sums, scales, y_zero)


def _conv_integer_type(
    shapes: Shapes,
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    **given: Any,
) -> TensorType:
    _check_single(shapes, x_zero)
    _check_along(shapes, w, w.rank - 1, w_zero)
    return TensorType(INT32, conv_shape(shapes, x, w, None, **given))


@op("ConvInteger", _conv_integer_type)
def conv_integer(
    xp: ModuleType,
    x: Array,
    w: Array,
    x_zero: Array | None = None,
    w_zero: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sums = conv(
        xp,
        _centred(x, x_zero, 0),
        _centred(w, w_zero, w.ndim - 1),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _wrapped(sums)


def _qlinear_conv_type(shapes: Shapes, *inputs: Value, **given: Any) -> TensorType:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    _check_single(shapes, x_scale, x_zero, y_scale, y_zero)
    _check_along(shapes, w, w.rank - 1, w_scale, w_zero)
    return TensorType(y_zero.dtype, conv_shape(shapes, x, w, bias[0] if bias else None, **given))


@op("QLinearConv", _qlinear_conv_type)
def qlinear_conv(
    xp: ModuleType,
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    geometry: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads}
    sums = conv_integer(
        xp,
        x,
        w,
        x_zero,
        w_zero,
        group=group,
        kernel_shape=kernel_shape,
        strides=strides,
        **geometry,
    )
    if bias is not None:
        sums += _along(bias, x.ndim - 2)
    scales = x_scale.reshape(()), _along(w_scale, x.ndim - 2), y_scale.reshape(())
    return _requantised(xp, sums, scales, y_zero)
