"""Ops that are better seen as a few simpler ones, which later passes can fuse.

A decomposition takes `emit`, the op's inputs and its attributes, and gives the result, or None
to keep the op. The op's own type rule has already run.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, Array
from plait.passes import decompose_arrays as arrays
from plait.passes import decompose_attention as attention
from plait.passes import decompose_norms as norms
from plait.passes import decompose_quantised as quantised
from plait.passes import integer_products
from plait.passes.emitting import Emit, integers, per_channel, real


def _scaled(emit: Emit, x: Value, factor: float) -> Value:
    return x if factor == 1 else emit("Mul", x, Value.of(np.array(factor, x.dtype)))


def _gemm(emit: Emit, a: Value, b: Value, c: Value | None = None, **given: Any) -> Value | None:
    if a.dtype != FLOAT32:
        return None
    if given["transA"] and a.rank > 1:
        a = emit("Transpose", a, perm=(*range(a.rank - 2), a.rank - 1, a.rank - 2))
    b = emit("Transpose", b) if given["transB"] else b
    y = _scaled(emit, emit("MatMul", a, b), given["alpha"])
    return emit("Add", y, _scaled(emit, c, given["beta"])) if c and given["beta"] else y


def _batch_normalization(
    emit: Emit, x: Value, scale: Value, bias: Value, mean: Value, variance: Value, **given: Any
) -> Value | None:
    parameters = (scale, bias, mean, variance)
    if given["training_mode"] or any(v.dtype != FLOAT32 for v in (x, *parameters)):
        return None
    if x.rank < 2 or any(value.rank != 1 for value in parameters):
        return None
    epsilon = real(given["epsilon"])
    factor = emit("Div", scale, emit("Sqrt", emit("Add", variance, epsilon)))
    shift = emit("Sub", bias, emit("Mul", mean, factor))
    y = emit("Mul", x, per_channel(emit, factor, x.rank))
    return emit("Add", y, per_channel(emit, shift, x.rank))


def _constant_of_shape(emit: Emit, shape: Value, *, value: Array | None) -> Value:
    filler = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return emit("Expand", Value.of(filler), shape)


def _cast(emit: Emit, x: Value, *, to: object, **_: object) -> Value | None:
    return x if x.dtype == to else None


def _cast_like(emit: Emit, x: Value, like: Value, **given: Any) -> Value:
    return emit("Cast", x, to=like.dtype, **given)


def _abs(emit: Emit, x: Value) -> Value | None:
    return emit("Max", x, emit("Neg", x)) if x.dtype.kind == "i" else None


def _global_pool(reduction: str, emit: Emit, x: Value) -> Value | None:
    return emit(reduction, x, integers(range(2, x.rank))) if x.rank > 2 else None


def _log_sum_exp(emit: Emit, x: Value, axes: Value | None = None, **given: Any) -> Value | None:
    if x.dtype != FLOAT32 or (axes and axes.constant is None) or given["noop_with_empty_axes"]:
        return None
    zero, infinity = real(0), real(np.inf)
    peak = emit("ReduceMax", x, axes)
    peak = emit("Where", emit("Less", emit("Abs", peak), infinity), peak, zero)
    total = emit("ReduceSum", emit("Exp", emit("Sub", x, peak)), axes, **given)
    return emit("Add", emit("Log", total), emit("Reshape", peak, emit("Shape", total), allowzero=1))


def _power(emit: Emit, x: Value, exponent: Value) -> Value | None:
    if exponent.constant is None or exponent.size != 1 or exponent.rank > x.rank:
        return None
    if x.dtype != FLOAT32 or exponent.constant.item() not in (1, 2, 3):
        return None
    result = x
    for _ in range(int(exponent.constant.item()) - 1):
        result = emit("Mul", result, x)
    return result


def _without_bias(
    op: str, emit: Emit, x: Value, w: Value, bias: Value | None = None, **given: Any
) -> Value | None:
    if bias is None or x.dtype != FLOAT32:
        return None
    return emit("Add", emit(op, x, w, **given), per_channel(emit, bias, x.rank))


DECOMPOSITIONS: dict[str, Callable[..., Value | list[Value] | None]] = {
    "Abs": _abs,
    "Attention": attention.attention,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "CastLike": _cast_like,
    "ConstantOfShape": _constant_of_shape,
    "Conv": partial(_without_bias, "Conv"),
    "ConvInteger": integer_products.convolution,
    "ConvTranspose": partial(_without_bias, "ConvTranspose"),
    "DepthToSpace": arrays.depth_to_space,
    "DequantizeLinear": quantised.dequantise,
    "DynamicQuantizeLinear": quantised.quantise_dynamically,
    "Einsum": arrays.einsum,
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_global_pool, "ReduceMean"),
    "GlobalMaxPool": partial(_global_pool, "ReduceMax"),
    "GroupNormalization": norms.group_norm,
    "InstanceNormalization": norms.instance_norm,
    "Lookup": arrays.lookup,
    "LpNormalization": norms.lp_norm,
    "MatMulInteger": integer_products.product,
    "MaxPool": quantised.max_pool,
    "Pow": _power,
    "QLinearConv": quantised.linear_convolution,
    "QLinearMatMul": quantised.linear_product,
    "QuantizeLinear": quantised.quantise,
    "ReduceLogSumExp": _log_sum_exp,
    "RotaryEmbedding": attention.rotary_embedding,
    "SpaceToDepth": arrays.space_to_depth,
    "Trilu": arrays.trilu,
}
