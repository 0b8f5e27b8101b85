"""The quantised operators of `com.microsoft`."""

from typing import Any

import numpy as np

from plait.formats.emitter import constant, plus, refuse
from plait.formats.onnx.contrib import CONTRIB, embed_layer_norm
from plait.formats.onnx.contrib_attention import self_attention
from plait.formats.onnx.draft import Draft
from plait.formats.onnx.translation import translation
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, Array


@translation(CONTRIB, "MatMulIntegerToFloat")
def _matmul_integer_to_float(
    node: Draft,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = node.emit("Cast", node.emit("MatMulInteger", a, b, a_zero, b_zero), to=FLOAT32)
    scale = node.emit("Mul", *(node.emit("Cast", s, to=FLOAT32) for s in (a_scale, b_scale)))
    return plus(node, node.emit("CastLike", node.emit("Mul", sums, scale), a_scale), bias)


@translation(CONTRIB, "DynamicQuantizeMatMul")
def _dynamic_quantize_matmul(
    node: Draft,
    x: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    a, a_scale, a_zero = node.emit_many(3, "DynamicQuantizeLinear", x)
    return _matmul_integer_to_float(node, a, b, a_scale, b_scale, a_zero, b_zero, bias)


@translation(CONTRIB, "QAttention")
def _quantised_attention(
    node: Draft,
    x: Value,
    w: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> list[Value]:
    packed = _matmul_integer_to_float(node, x, w, x_scale, w_scale, x_zero, w_zero, bias)
    projections = node.emit_many(3, "Split", packed, axis=-1, num_outputs=3)
    return self_attention(node, projections, mask, past, num_heads=num_heads, **options)


@translation(CONTRIB, "QEmbedLayerNormalization")
def _quantised_embed_layer_norm(
    node: Draft, ids: Value, *inputs: Value | None, epsilon: float = 1e-12
) -> list[Value]:
    segment_ids, tables, mask = inputs[0], inputs[1:6], inputs[6]
    words, positions, segments, gain, bias = (
        table and node.emit("DequantizeLinear", table, scale, zero)
        for table, scale, zero in zip(tables, inputs[7:12], inputs[12:], strict=True)
    )
    return embed_layer_norm(
        node, ids, segment_ids, words, positions, segments, gain, bias, mask, epsilon=epsilon
    )


@translation(CONTRIB, "DynamicQuantizeLSTM")
def _dynamic_quantize_lstm(
    node: Draft, x: Value, w: Value, r: Value, *inputs: Value | None, **given: Any
) -> list[Value]:
    """Runs in floats, on an input rounded to bytes. The state, within -1 to 1, is not rounded."""
    *usual, w_scale, w_zero, r_scale, r_zero = inputs

    def reals(codes: Value, scale: Value | None, zero: Value | None) -> Value:
        """A scale and a zero point serve a direction, or one gate's unit within it."""
        scale, zero = (
            node.emit("Reshape", node.emit("Cast", part, to=FLOAT32), constant([0, -1, 1]))
            for part in (scale, zero)
        )
        steps = node.emit("Cast", node.emit("Transpose", codes, perm=(0, 2, 1)), to=FLOAT32)
        return node.emit("Mul", node.emit("Sub", steps, zero), scale)

    weights = reals(w, w_scale, w_zero), reals(r, r_scale, r_zero)
    codes, scale, zero = node.emit_many(3, "DynamicQuantizeLinear", x)
    rounded = node.emit("DequantizeLinear", codes, scale, zero)
    return node.emit_many(3, "LSTM", rounded, *weights, *usual, **given)


@translation(CONTRIB, "QGemm")
def _quantised_gemm(
    node: Draft,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1,
    **flags: int,
) -> Value:
    a = node.emit("Transpose", a) if flags.pop("transA", 0) else a
    b = node.emit("Transpose", b) if flags.pop("transB", 0) else b
    sums = plus(node, node.emit("MatMulInteger", a, b, a_zero, b_zero, **flags), c)
    scale = node.emit("Mul", node.emit("Mul", constant(alpha, FLOAT32), a_scale), b_scale)
    y = node.emit("Mul", node.emit("Cast", sums, to=FLOAT32), scale)
    return _quantised(node, y, y_scale, y_zero, a) if y_scale else y


def _quantised(
    node: Draft, y: Value, scale: Value | None, zero: Value | None, x: Value | None
) -> Value:
    """With no zero point, the codes have the dtype of those of `x`."""
    return node.emit("QuantizeLinear", y, scale, zero or node.emit("CastLike", constant(0), x))


@translation(CONTRIB, "QLinearAdd", "QLinearMul", "QLinearWhere")
def _qlinear_binary(node: Draft, *inputs: Value | None) -> Value:
    condition = inputs[:1] if node.op == "QLinearWhere" else ()
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, *y_zero = inputs[len(condition) :]
    left = node.emit("DequantizeLinear", a, a_scale, a_zero)
    right = node.emit("DequantizeLinear", b, b_scale, b_zero)
    y = node.emit(node.op.removeprefix("QLinear"), *condition, left, right)
    return _quantised(node, y, y_scale, y_zero[0] if y_zero else None, a)


@translation(
    CONTRIB, "QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearSigmoid"
)
def _qlinear_unary(
    node: Draft,
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    channels_last: int = 0,
    **given: Any,
) -> Value:
    refuse(channels_last=channels_last)
    reals = node.emit("DequantizeLinear", x, x_scale, x_zero)
    y = node.emit(node.op.removeprefix("QLinear"), reals, **given)
    return _quantised(node, y, y_scale, y_zero, x)


@translation(CONTRIB, "QLinearSoftmax")
def _qlinear_softmax(node: Draft, x: Value, *parameters: Any, opset: int, axis: int = -1) -> Value:
    return _qlinear_unary(node, x, *parameters, axis=axis, flatten=opset < 13 and axis != -1)


@translation(CONTRIB, "QLinearConcat")
def _qlinear_concat(node: Draft, y_scale: Value, y_zero: Value, *parts: Value, axis: int) -> Value:
    reals = [node.emit("DequantizeLinear", *parts[at : at + 3]) for at in range(0, len(parts), 3)]
    return node.emit("QuantizeLinear", node.emit("Concat", *reals, axis=axis), y_scale, y_zero)


def _rows_of(name: str, value: Value, rows: int) -> Array:
    if value.constant is None:
        raise ValueError(f"'{name}' must be a constant")
    return value.constant.reshape(rows, -1)


def _unpacked(packed: Array, bits: int, count: int) -> Array:
    """The first `count` codes of each row. A byte's lowest bits come first."""
    codes = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
    return codes.reshape(len(packed), -1)[:, :count]


@translation(CONTRIB, "MatMulNBits")
def _matmul_n_bits(
    node: Draft,
    x: Value,
    b: Value,
    scales: Value,
    zero_points: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    block_size: int,
    accuracy_level: int = 0,  # The least accuracy that would do. We keep all of it.
    bits: int = 4,
    **extents: int,
) -> Value:
    depth, width = extents.pop("K"), extents.pop("N")
    refuse(g_idx=g_idx, **extents)
    if bits not in (2, 4, 8):
        raise ValueError(f"{bits} bits are not supported")
    codes, steps = (
        _unpacked(_rows_of("B", b, width), bits, depth),
        _rows_of("scales", scales, width),
    )
    zeros = np.full(steps.shape, 1 << bits - 1, np.uint8)
    if zero_points:
        zeros = _rows_of("zero_points", zero_points, width)
        zeros = _unpacked(zeros, bits, steps.shape[1]) if zeros.dtype == np.uint8 else zeros
    parts = (Value.of(part.T.copy()) for part in (codes, steps, zeros))
    weights = node.emit("DequantizeLinear", *parts, axis=0, block_size=block_size)
    return plus(node, node.emit("MatMul", x, weights), bias)
