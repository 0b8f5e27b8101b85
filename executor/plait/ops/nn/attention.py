"""Attention and rotary embedding.

Both take [batch, heads, tokens, size], or [batch, tokens, heads * size] and a number of heads.
"""

import math
from types import ModuleType
from typing import Any

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import BOOL, Array, Shape, TensorType
from plait.ops.nn.precision import like
from plait.ops.nn.windows import Require, require_now
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, require_one_dtype


def _head_shape(require: Require, shape: Shape, heads: int | None) -> Shape:
    """[batch, heads, tokens, size], whichever way the tensor is laid out."""
    if len(shape) == 4:
        return shape
    if len(shape) != 3 or not heads:
        raise ValueError("inputs must have rank 4, or rank 3 and a number of heads")
    require(dims.equal(shape[2] % heads, 0), "{} does not split into {} heads", shape, heads)
    return shape[0], heads, shape[1], shape[2] // heads


def _split_heads(x: Array, heads: int | None) -> Array:
    batch, count, tokens, size = _head_shape(require_now, x.shape, heads)
    return x if x.ndim == 4 else x.reshape(batch, tokens, count, size).swapaxes(1, 2)


def _merged_like(y: Array, x: Array) -> Array:
    batch, heads, tokens, size = y.shape
    return like(y if x.ndim == 4 else y.swapaxes(1, 2).reshape(batch, tokens, heads * size), x)


def _require_shape(shapes: Shapes, name: str, actual: Shape, wanted: Shape) -> None:
    shapes.require(int(len(actual) == len(wanted)), f"{name} must have rank {len(wanted)}")
    for a, b in zip(actual, wanted, strict=True):
        shapes.require(dims.equal(a, b), f"{name} must be {{}}, but is {{}}", wanted, actual)


def _attention_type(
    shapes: Shapes,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    **given: Any,
) -> list[TensorType]:
    require_one_dtype([q, k, past_key])
    require_one_dtype([v, past_value])
    batch, heads, queries, size = _head_shape(shapes.require, q.shape, given["q_num_heads"])
    keys = _head_shape(shapes.require, k.shape, given["kv_num_heads"])
    values = _head_shape(shapes.require, v.shape, given["kv_num_heads"])
    (_, groups, total, _), value_size = keys, values[3]
    _require_shape(shapes, "the key", keys, (batch, groups, total, size))
    _require_shape(shapes, "the value", values, (batch, groups, total, value_size))
    shapes.require(dims.equal(heads % groups, 0), "{} heads cannot share {} keys", heads, groups)
    if past_key and past_value:
        past = past_key.shape[2]
        _require_shape(shapes, "past_key", past_key.shape, (batch, groups, past, size))
        _require_shape(shapes, "past_value", past_value.shape, (batch, groups, past, value_size))
        total = total + past
    elif past_key or past_value:
        raise ValueError("past_key and past_value must be given together")
    if mask and mask.rank:
        shapes.require_broadcast_to(mask.shape[:-1], (batch, heads, queries))
        message = "mask {} is longer than the {} keys"
        shapes.require(dims.at_most(mask.shape[-1], total), message, mask.shape, total)
    if lengths:
        _require_shape(shapes, "nonpad_kv_seqlen", lengths.shape, (batch,))
    merged, apart = (batch, queries, heads * value_size), (batch, heads, queries, value_size)
    return [
        TensorType(q.dtype, apart if q.rank == 4 else merged),
        TensorType(k.dtype, (batch, groups, total, size)),
        TensorType(v.dtype, (batch, groups, total, value_size)),
        TensorType(q.dtype, (batch, heads, queries, total)),
    ]


def _masked(xp: ModuleType, scores: Array, mask: Array) -> Array:
    bias = xp.where(mask, 0, -math.inf) if mask.dtype == BOOL else mask
    bias = like(bias, scores)
    if bias.ndim and (missing := scores.shape[-1] - bias.shape[-1]):
        bias = xp.pad(bias, [*[(0, 0)] * (bias.ndim - 1), (0, missing)], constant_values=-math.inf)
    return scores + bias


def _weights(xp: ModuleType, scores: Array) -> Array:
    """A softmax, but a query that may see no key attends to nothing."""
    if not scores.size:
        return scores
    peak = scores.max(-1, keepdims=True)
    blind = peak == -math.inf
    weights = xp.exp(scores - xp.where(blind, 0, peak))
    return weights / xp.where(blind, 1, weights.sum(-1, keepdims=True))


def _grouped_product(a: Array, b: Array) -> Array:
    """`a @ b`, where consecutive heads of `a` share a head of `b`."""
    batch, heads, rows, depth = a.shape
    stacked = a.reshape(batch, b.shape[1], heads // b.shape[1] * rows, depth)
    return (stacked @ b).reshape(batch, heads, rows, b.shape[3])


@op("Attention", _attention_type)
def attention(
    xp: ModuleType,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    lengths: Array | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
) -> tuple[Array, Array, Array, Array]:
    queries = widened(_split_heads(q, q_num_heads))
    keys, values = _split_heads(k, kv_num_heads), _split_heads(v, kv_num_heads)
    positions = xp.arange(queries.shape[2])[:, None]
    if past_key is not None:
        positions = positions + past_key.shape[2]
        keys, values = xp.concatenate([past_key, keys], 2), xp.concatenate([past_value, values], 2)
    elif lengths is not None:
        positions = positions + lengths.reshape(-1, 1, 1, 1) - queries.shape[2]

    scale = 1 / math.sqrt(queries.shape[3]) if scale is None else scale
    raw = _grouped_product(queries * scale, widened(keys).swapaxes(2, 3))
    capped = softcap * xp.tanh(raw / softcap) if softcap else raw
    scores = capped if mask is None else _masked(xp, capped, mask)
    places = xp.arange(keys.shape[2])
    if is_causal or right_window_size >= 0:
        ahead = 0 if is_causal else right_window_size
        scores = xp.where(places <= positions + ahead, scores, -math.inf)
    if left_window_size >= 0:
        scores = xp.where(places >= positions - left_window_size, scores, -math.inf)
    if lengths is not None:
        scores = xp.where(places < lengths.reshape(-1, 1, 1, 1), scores, -math.inf)
    weights = _weights(xp, scores)
    y = _merged_like(_grouped_product(weights, widened(values)), q)
    return y, keys, values, like((raw, capped, scores, weights)[qk_matmul_output_mode], q)


def _rotary_type(
    shapes: Shapes, x: Value, cos: Value, sin: Value, positions: Value | None = None, **given: Any
) -> TensorType:
    batch, _, tokens, size = _head_shape(shapes.require, x.shape, given["num_heads"])
    turned = given["rotary_embedding_dim"] or size
    fits = dims.minimum(dims.at_most(turned, size), dims.equal(turned % 2, 0))
    shapes.require(fits, "cannot rotate {} of a head's {} elements", turned, size)
    rows = cos.shape[:1] if positions else cos.shape[:2]
    _require_shape(shapes, "cos_cache", cos.shape, (*rows, turned // 2))
    _require_shape(shapes, "sin_cache", sin.shape, cos.shape)
    shapes.require_broadcast_to(positions.shape if positions else rows, (batch, tokens))
    return x.tensor


@op("RotaryEmbedding", _rotary_type)
def rotary_embedding(
    xp: ModuleType,
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Array:
    if positions is not None:
        outside = positions[(positions < 0) | (positions >= len(cos))]
        if outside.size:
            raise ValueError(f"position {outside[0]} is out of range for a cache of {len(cos)}")
        cos, sin = cos[xp.atleast_2d(positions)], sin[xp.atleast_2d(positions)]
    cos, sin = widened(cos)[:, None], widened(sin)[:, None]
    heads = widened(_split_heads(x, num_heads))
    end = rotary_embedding_dim or heads.shape[3]
    first = slice(0, end, 2) if interleaved else slice(end // 2)
    second = slice(1, end, 2) if interleaved else slice(end // 2, end)
    y = heads.copy()
    y[..., first] = heads[..., first] * cos - heads[..., second] * sin
    y[..., second] = heads[..., first] * sin + heads[..., second] * cos
    return _merged_like(y, x)


def _visible_keys_type(shapes: Shapes, mask: Value, extents: Value) -> TensorType:
    batch, keys = shapes.extents(extents)
    message, details = "mask {} does not fit {} rows of {} keys", (mask.shape, batch, keys)
    if mask.rank == 1:
        fits = dims.maximum(dims.equal(mask.size, batch), dims.equal(mask.size, 2 * batch))
        shapes.require(fits, message, *details)
        return TensorType(BOOL, (batch, 1, 1, keys))
    shapes.require(
        dims.equal(mask.shape[-1], keys) if mask.rank in (2, 3) else 0, message, *details
    )
    return TensorType(BOOL, (mask.shape[0], 1, mask.shape[1] if mask.rank == 3 else 1, keys))


@op("VisibleKeys", _visible_keys_type)
def visible_keys(xp: ModuleType, mask: Array, extents: Array) -> Array:
    """A padding mask that broadcasts to attention scores. `extents` is [batch, keys].

    A vector holds each row's end and then, perhaps, each row's start. Higher ranks hold flags.
    """
    if mask.ndim > 1:
        return xp.expand_dims(mask > 0, (1, 2) if mask.ndim == 2 else 1)
    batch, keys = extents.tolist()
    limits, places = mask.reshape(-1, 1, 1, 1), xp.arange(keys)
    return (places < limits[:batch]) & (places >= (limits[batch:] if len(mask) > batch else 0))
