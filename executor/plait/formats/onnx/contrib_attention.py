"""The attention operators of `com.microsoft`. Heads are [batch, heads, tokens, size]."""

import math
from collections.abc import Sequence
from typing import Any

from plait.formats.emitter import constant, count_to, extent, plus, refuse
from plait.formats.onnx.contrib import CONTRIB
from plait.formats.onnx.draft import Draft
from plait.formats.onnx.translation import by_rank, number_like, translation
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64

_TOKENS_AND_HEADS = (0, 2, 1, 3)


def _heads(node: Draft, x: Value, count: int) -> Value:
    apart = node.emit("Reshape", x, constant([0, 0, count, -1]))
    return node.emit("Transpose", apart, perm=_TOKENS_AND_HEADS)


def _merged(node: Draft, heads: Value) -> Value:
    tokens = node.emit("Transpose", heads, perm=_TOKENS_AND_HEADS)
    return node.emit("Reshape", tokens, constant([0, 0, -1]))


def _unsqueezed(node: Draft, x: Value, *axes: int) -> Value:
    return node.emit("Unsqueeze", x, constant(axes))


def _penalty(node: Draft, visible: Value, amount: float, like: Value) -> Value:
    return node.emit("Where", visible, number_like(node, 0, like), number_like(node, amount, like))


def _attend(
    node: Draft,
    heads: Sequence[Value],
    mask: Value | None,
    bias: Value | None,
    *,
    mask_filter_value: float = -10000,
    scale: float = 0,
    unidirectional: int = 0,
    **unknown: object,
) -> Value:
    refuse(**dict.fromkeys(unknown, True))
    q, k, v = heads
    scores = node.emit("MatMul", q, node.emit("Transpose", k, perm=(0, 1, 3, 2)))
    size = node.emit("Cast", extent(node, q, 3), to=FLOAT32)
    factor = constant(scale, FLOAT32) if scale else node.emit("Reciprocal", node.emit("Sqrt", size))
    scores = plus(node, node.emit("Mul", scores, node.emit("CastLike", factor, q)), bias)
    if mask:
        extents = node.emit("Gather", node.emit("Shape", k), constant([0, 2]))
        visible = node.emit("VisibleKeys", mask, extents)
        scores = plus(node, scores, _penalty(node, visible, mask_filter_value, q))
    if unidirectional:
        queries, keys = extent(node, q, 2), extent(node, k, 2)
        own = node.emit("Add", count_to(node, queries), node.emit("Sub", keys, queries))
        earlier = node.emit("LessOrEqual", count_to(node, keys), _unsqueezed(node, own, 1))
        scores = plus(node, scores, _penalty(node, earlier, -math.inf, q))
    return _merged(node, node.emit("MatMul", node.emit("Softmax", scores), v))


def _after(node: Draft, past: Value | None, heads: Value) -> Value:
    return node.emit("Concat", past, heads, axis=2) if past else heads


def _thirds(node: Draft, packed: Value | None, sizes: Value | None) -> Sequence[Value | None]:
    if packed is None:
        return [None] * 3
    return node.emit_many(3, "Split", packed, sizes, axis=-1, num_outputs=3)


def self_attention(
    node: Draft,
    projections: Sequence[Value],
    mask: Value | None,
    past: Value | None,
    bias: Value | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **options: Any,
) -> list[Value]:
    """`past` and the second result have the keys stacked on the values."""
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    q, k, v = (_heads(node, x, num_heads) for x in projections)
    k = _after(node, past and node.emit("Gather", past, constant(0)), k)
    v = _after(node, past and node.emit("Gather", past, constant(1)), v)
    y = _attend(node, (q, k, v), mask, bias, **options)
    if node.output_count == 1:
        return [y]
    return [y, node.emit("Concat", _unsqueezed(node, k, 0), _unsqueezed(node, v, 0), axis=0)]


@translation(CONTRIB, "Attention")
def _attention(
    node: Draft,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_sequence_length: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    **options: Any,
) -> list[Value]:
    refuse(past_sequence_length=past_sequence_length)
    sizes = constant(qkv_hidden_sizes) if qkv_hidden_sizes else None
    projections = [
        plus(node, node.emit("MatMul", x, w), b)
        for w, b in zip(_thirds(node, weights, sizes), _thirds(node, bias, sizes), strict=True)
    ]
    return self_attention(
        node, projections, mask, past, attention_bias, num_heads=num_heads, **options
    )


@translation(CONTRIB, "MultiHeadAttention")
def _multi_head_attention(
    node: Draft,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> list[Value]:
    refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)

    def biased_heads(inner: Draft, x: Value, addend: Value | None = None) -> Value:
        return _heads(inner, plus(inner, x, addend), num_heads)

    def as_heads(x: Value, addend: Value | None) -> Value:
        # Keys and values that come as heads are from a cache, and have had their bias.
        inputs = [x, addend] if addend else [x]
        return by_rank(
            node, 4, inputs, lambda inner, x, *_: inner.emit("Identity", x), biased_heads
        )

    biases: Sequence[Value | None] = [None] * 3
    if bias:
        width = node.emit("Shape", query, start=-1)
        rest = node.emit("Sub", node.emit("Shape", bias), node.emit("Add", width, width))
        biases = _thirds(node, bias, node.emit("Concat", width, width, rest, axis=0))
    k = _after(node, past_key, as_heads(key, biases[1]))
    v = _after(node, past_value, as_heads(value, biases[2]))
    q = biased_heads(node, query, biases[0])
    return [_attend(node, (q, k, v), mask, attention_bias, **options), k, v]


@translation(CONTRIB, "RotaryEmbedding")
def _rotary_embedding(
    node: Draft,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
) -> Value:
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    options = {"interleaved": interleaved, "rotary_embedding_dim": rotary_embedding_dim}
    # A lone position is that of the first token.
    lone = node.emit("Equal", node.emit("Size", positions), constant(1))
    steps = node.emit("Mul", count_to(node, extent(node, x, -2)), node.emit("Cast", lone, to=INT64))
    tables = cos, sin, node.emit("Add", positions, steps)
    if num_heads:
        return node.emit("RotaryEmbedding", x, *tables, num_heads=num_heads, **options)

    def direct(inner: Draft, *inputs: Value) -> Value:
        return inner.emit("RotaryEmbedding", *inputs, **options)

    def by_table_width(inner: Draft, x: Value, *tables: Value) -> Value:
        size = inner.emit("Mul", inner.emit("Shape", tables[0], start=1), constant(2))
        apart = inner.emit("Reshape", x, inner.emit("Concat", constant([0, 0, -1]), size, axis=0))
        heads = inner.emit("Transpose", apart, perm=_TOKENS_AND_HEADS)
        return _merged(inner, direct(inner, heads, *tables))

    return by_rank(node, 4, [x, *tables], direct, by_table_width)


def _written(node: Draft, past: Value | None, new: Value, places: Value, total: Value) -> Value:
    """The cache, grown to `total` tokens if it is shorter, with `new` at each row's own places."""
    if past is None:
        return new
    lacking = node.emit("Max", node.emit("Sub", total, extent(node, past, 2)), constant(0))
    pads = node.emit("Mul", lacking, constant([0, 0, 0, 0, 0, 0, 1, 0]))
    places = node.emit("Expand", places, node.emit("Shape", new))
    return node.emit("ScatterElements", node.emit("Pad", past, pads), places, new, axis=2)


@translation(CONTRIB, "GroupQueryAttention")
def _group_query_attention(
    node: Draft,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    last_positions: Value | None = None,
    total: Value | None = None,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    attention_bias: Value | None = None,
    head_sink: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0,
    smooth_softmax: int = 0,
    softcap: float = 0,
) -> list[Value]:
    refuse(
        position_ids=position_ids,
        attention_bias=attention_bias,
        head_sink=head_sink,
        smooth_softmax=smooth_softmax == 1,
    )
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key and value:
        q, k, v = (_heads(node, *pair) for pair in zip((query, key, value), counts, strict=True))
    else:
        packed = _heads(node, query, sum(counts))
        q, k, v = node.emit_many(3, "Split", packed, constant(counts), axis=1, num_outputs=3)

    # Rows of a prompt are padded at the end. After it, each row goes on from its own length.
    tokens = extent(node, query, 1)
    total = node.emit("Reshape", node.emit("Cast", total, to=INT64), constant([]))
    last = node.emit("Reshape", node.emit("Cast", last_positions, to=INT64), constant([-1, 1]))
    start = node.emit("Sub", last, node.emit("Sub", tokens, constant(1)))
    positions = node.emit("Add", node.emit("Max", start, constant(0)), count_to(node, tokens))
    if do_rotary:
        if cos is None or cos.constant is None:
            raise ValueError("rotary tables that are not constants are not supported")
        turned = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * cos.shape[-1]}
        q, k = (node.emit("RotaryEmbedding", x, cos, sin, positions, **turned) for x in (q, k))
    places = _unsqueezed(node, positions, 1, 3)
    k, v = _written(node, past_key, k, places, total), _written(node, past_value, v, places, total)

    behind = node.emit("Sub", places, count_to(node, extent(node, k, 2)))
    visible = node.emit("GreaterOrEqual", behind, constant(0))
    if local_window_size >= 0:
        visible = node.emit("And", visible, node.emit("Less", behind, constant(local_window_size)))
    y = node.emit("Attention", q, k, v, visible, scale=scale or None, softcap=softcap)
    return [_merged(node, y), k, v]
