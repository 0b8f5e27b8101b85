"""The fusions of `com.microsoft`, taken apart again so that our own can be applied."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from plait.formats.emitter import constant, count_to, extent, plus
from plait.formats.onnx.draft import Draft
from plait.formats.onnx.translation import by_rank, number_like, translation
from plait.graph.ir import Value
from plait.graph.types import INT32

CONTRIB = "com.microsoft"

_ACTIVATION_PARAMETERS = {
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


@translation(CONTRIB, "Gelu", "BiasGelu", "FastGelu")
def _gelu(node: Draft, x: Value, bias: Value | None = None) -> Value:
    approximate = "tanh" if node.op == "FastGelu" else "none"
    return node.emit("Gelu", plus(node, x, bias), approximate=approximate)


@translation(CONTRIB, "QuickGelu")
def _quick_gelu(node: Draft, x: Value, *, alpha: float = 1.702) -> Value:
    return node.emit("Mul", x, node.emit("Sigmoid", _times(node, x, alpha)))


def _times(node: Draft, x: Value, factor: float) -> Value:
    return x if factor == 1 else node.emit("Mul", x, number_like(node, factor, x))


def _rearranged(node: Draft, x: Value, transposed: int, rows_first: int) -> Value:
    if not transposed and not rows_first:
        return x
    source, target = "i...j" if rows_first else "...ij", "...ji" if transposed else "...ij"

    def from_rank(inner: Draft, x: Value, batch: str = "") -> Value:
        """A plain Transpose needs the rank, so the usual ones are tried in turn."""
        if len(batch) > 2:
            return inner.emit("Einsum", x, equation=f"{source}->{target}")
        perm = tuple(map(source.replace("...", batch).index, target.replace("...", batch)))
        return by_rank(
            inner,
            len(perm),
            [x],
            lambda branch, x: branch.emit("Transpose", x, perm=perm),
            partial(from_rank, batch=batch + "abc"[len(batch)]),
        )

    return from_rank(node, x)


@translation(CONTRIB, "FusedMatMul", "TransposeMatMul")
def _fused_matmul(node: Draft, a: Value, b: Value, *, alpha: float = 1, **flags: int) -> Value:
    a, b = (
        _rearranged(node, x, flags.pop(f"trans{side}", 0), flags.pop(f"transBatch{side}", 0))
        for x, side in ((a, "A"), (b, "B"))
    )
    return _times(node, node.emit("MatMul", a, b, **flags), alpha)


def _activated(node: Draft, x: Value, activation: str, **parameters: float) -> Value:
    if activation not in _ACTIVATION_PARAMETERS:
        raise ValueError(f"activation '{activation}' is not supported")
    return node.emit(activation, x, **parameters)


@translation(CONTRIB, "FusedGemm")
def _fused_gemm(node: Draft, *inputs: Value, activation: str, **given: Any) -> Value:
    prefixed = [name for name in given if name.startswith("activation_")]
    parameters = {name.removeprefix("activation_"): given.pop(name) for name in prefixed}
    return _activated(node, node.emit("Gemm", *inputs, **given), activation, **parameters)


@translation(CONTRIB, "FusedConv")
def _fused_conv(
    node: Draft,
    x: Value,
    w: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Value:
    y = plus(node, node.emit("Conv", x, w, bias, **geometry), residual)
    if activation == "Clip":
        return node.emit("Clip", y, *(number_like(node, limit, y) for limit in activation_params))
    parameters = zip(_ACTIVATION_PARAMETERS.get(activation, ()), activation_params, strict=False)
    return _activated(node, y, activation, **dict(parameters)) if activation else y


@translation("", "SimplifiedLayerNormalization")
def _simplified_layer_norm(node: Draft, x: Value, scale: Value, **given: Any) -> Value:
    return node.emit("RMSNormalization", x, scale, **given)


def _skip_outputs(node: Draft, y: Value, total: Value, gamma: Value, epsilon: float) -> list[Value]:
    """The statistics have a node of their own, which is dropped if, as usual, nothing reads it."""
    if node.output_count == 1:
        return [y]
    _, *statistics = node.emit_many(3, "LayerNormalization", total, gamma, epsilon=epsilon)
    if node.op == "SkipSimplifiedLayerNormalization":
        squares = node.emit("ReduceMean", node.emit("Mul", total, total), constant([-1]))
        root = node.emit("Sqrt", node.emit("Add", squares, number_like(node, epsilon, total)))
        statistics[1] = node.emit("CastLike", node.emit("Reciprocal", root), statistics[0])
    return [y, *statistics, total]


@translation(CONTRIB, "SkipLayerNormalization")
def _skip_layer_norm(
    node: Draft,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = plus(node, plus(node, x, bias), skip)
    y = node.emit("LayerNormalization", total, gamma, beta, epsilon=epsilon)
    return _skip_outputs(node, y, total, gamma, epsilon)


@translation(CONTRIB, "SkipSimplifiedLayerNormalization")
def _skip_simplified_layer_norm(
    node: Draft,
    x: Value,
    skip: Value,
    gamma: Value,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = plus(node, plus(node, x, bias), skip)
    y = node.emit("RMSNormalization", total, gamma, epsilon=epsilon)
    return _skip_outputs(node, y, total, gamma, epsilon)


@translation(CONTRIB, "EmbedLayerNormalization")
def embed_layer_norm(
    node: Draft,
    ids: Value,
    segment_ids: Value | None = None,
    words: Value | None = None,
    positions: Value | None = None,
    segments: Value | None = None,
    gamma: Value | None = None,
    beta: Value | None = None,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # Whether the second output is used, which the graph shows anyway.
) -> list[Value]:
    position_ids = position_ids or count_to(node, extent(node, ids, 1))
    total = plus(
        node, node.emit("Gather", words, ids), node.emit("Gather", positions, position_ids)
    )
    total = plus(node, total, segment_ids and node.emit("Gather", segments, segment_ids))
    if mask:
        lengths = node.emit("ReduceSum", mask, constant([1]), keepdims=0)
    else:
        lengths = node.emit("Expand", constant(0, INT32), node.emit("Shape", ids, end=1))
    return [node.emit("LayerNormalization", total, gamma, beta, epsilon=epsilon), lengths, total]
