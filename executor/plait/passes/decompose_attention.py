"""The Attention and RotaryEmbedding ops, spelled out so that fusion finds its kernels in them."""

import math
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import BOOL, FLOAT32, INT64
from plait.passes.emitting import Emit, extents, integers, real

_TOKENS_AND_HEADS = (0, 2, 1, 3)


def _with_last_split(emit: Emit, x: Value, *parts: int) -> Value:
    leading = extents(emit, x, [[axis] for axis in range(x.rank - 1)])
    return emit("Reshape", x, emit("Concat", leading, integers(parts), axis=0), allowzero=1)


def _joined(emit: Emit, x: Value, axis: int) -> Value:
    """With `axis` and the next as one."""
    groups = [[n, n + 1] if n == axis else [n] for n in range(x.rank) if n != axis + 1]
    return emit("Reshape", x, extents(emit, x, groups), allowzero=1)


def _heads(emit: Emit, x: Value, count: int) -> Value:
    """[batch, heads, tokens, size]"""
    if x.rank == 4:
        return x
    apart = _with_last_split(emit, x, count, int(x.shape[2]) // count)
    return emit("Transpose", apart, perm=_TOKENS_AND_HEADS)


def _merged_like(emit: Emit, y: Value, x: Value) -> Value:
    return y if x.rank == 4 else _joined(emit, emit("Transpose", y, perm=_TOKENS_AND_HEADS), 2)


def _has_static_heads(*tensors: Value) -> bool:
    sizes = (dim for x in tensors for dim in (x.shape[1::2] if x.rank == 4 else x.shape[2:]))
    return all(x.dtype == FLOAT32 for x in tensors) and all(isinstance(n, int) and n for n in sizes)


def _extent(emit: Emit, x: Value, axis: int) -> Value:
    return emit("Gather", emit("Shape", x), integers(axis))


def _limits(
    emit: Emit, queries: Value, keys: Value, past: Value | None, lengths: Value | None, **given: Any
) -> Iterator[Value]:
    """Each condition that the options put on which keys a query sees."""
    rows, places = (
        emit("Range", integers(0), _extent(emit, x, 2), integers(1)) for x in (queries, keys)
    )
    positions = emit("Unsqueeze", rows, integers([1]))
    if lengths:
        lengths = emit("Unsqueeze", emit("Cast", lengths, to=INT64), integers([1, 2, 3]))
        yield emit("Less", places, lengths)
    if past:
        positions = emit("Add", positions, _extent(emit, past, 2))
    elif lengths:
        positions = emit("Add", positions, emit("Sub", lengths, _extent(emit, queries, 2)))
    if (ahead := 0 if given["is_causal"] else given["right_window_size"]) >= 0:
        yield emit("LessOrEqual", places, emit("Add", positions, integers(ahead)))
    if (behind := given["left_window_size"]) >= 0:
        yield emit("GreaterOrEqual", places, emit("Sub", positions, integers(behind)))


def _lengthened(emit: Emit, mask: Value, keys: Value) -> Value:
    """Keys beyond the mask's end are hidden."""
    if not mask.rank or mask.shape[-1] == keys.shape[2]:
        return mask
    missing = emit("Sub", extents(emit, keys, [[2]]), _extent(emit, mask, -1))
    hidden = Value.of(np.array(False)) if mask.dtype == BOOL else real(-math.inf)
    return emit("Pad", mask, emit("Concat", integers([0]), missing, axis=0), hidden, integers([-1]))


def _grouped(emit: Emit, x: Value, groups: int) -> Value:
    """With the heads of a tensor that broadcasts to rank 4 split into `groups`."""
    if x.rank < 3:
        return x
    heads = integers([1, 1] if x.shape[-3] == 1 else [groups, int(x.shape[-3]) // groups])
    batch = extents(emit, x, [[0]] if x.rank == 4 else [])
    shape = emit("Concat", batch, heads, extents(emit, x, [[-2], [-1]]), axis=0)
    return emit("Reshape", x, shape, allowzero=1)


def attention(
    emit: Emit, q: Value, k: Value, v: Value, *rest: Value | None, **given: Any
) -> list[Value] | None:
    mask, past_key, past_value, lengths = (*rest, *[None] * 4)[:4]
    if not _has_static_heads(q, k, v) or (mask and mask.dtype not in (BOOL, FLOAT32)):
        return None
    if mask and mask.rank > 2 and not isinstance(mask.shape[-3], int):
        return None
    queries = _heads(emit, q, given["q_num_heads"])
    keys, values = (_heads(emit, x, given["kv_num_heads"]) for x in (k, v))
    if past_key:
        keys = emit("Concat", past_key, keys, axis=2)
        values = emit("Concat", past_value, values, axis=2)
    grouped = partial(_grouped, emit, groups=int(keys.shape[1]))
    scale = 1 / math.sqrt(int(queries.shape[3])) if given["scale"] is None else given["scale"]
    turned = grouped(emit("Transpose", keys, perm=(0, 1, 3, 2)))
    raw = capped = emit("Mul", emit("MatMul", grouped(queries), turned), real(scale))
    if cap := given["softcap"]:
        capped = emit("Mul", emit("Tanh", emit("Div", raw, real(cap))), real(cap))

    hidden, scores = real(-math.inf), capped
    limits = [grouped(limit) for limit in _limits(emit, queries, keys, past_key, lengths, **given)]
    if mask:
        mask = grouped(_lengthened(emit, mask, keys))
        if mask.dtype == FLOAT32:
            scores = emit("Add", scores, mask)
            mask = emit("Not", emit("Equal", mask, hidden))
        limits.append(mask)
    if limits:
        visible = reduce(partial(emit, "And"), limits)
        scores = emit("Where", visible, scores, hidden)
    weights = emit("Softmax", scores, axis=-1)
    y = emit("MatMul", weights, grouped(values))
    if limits:
        # A query that may see no key attends to nothing.
        flags = emit("Expand", emit("Cast", visible, to=FLOAT32), integers([1]))
        sees = emit("Greater", emit("ReduceMax", flags, integers([-1])), real(0))
        y, weights = (emit("Where", sees, x, real(0)) for x in (y, weights))
    shown = (raw, capped, scores, weights)[given["qk_matmul_output_mode"]]
    return [_merged_like(emit, _joined(emit, y, 1), q), keys, values, _joined(emit, shown, 1)]


def rotary_embedding(
    emit: Emit, x: Value, cos: Value, sin: Value, positions: Value | None = None, **given: Any
) -> Value | None:
    if not _has_static_heads(x) or cos.dtype != FLOAT32 or sin.dtype != FLOAT32:
        return None
    tables = [cos, sin]
    if positions:
        # Gather would count a negative position from the end. This puts it out of range.
        places = emit("Expand", emit("Cast", positions, to=INT64), integers([1, 1]))
        before = emit("Sub", places, _extent(emit, cos, 0))
        places = emit("Where", emit("Less", places, integers(0)), before, places)
        tables = [emit("Gather", table, places) for table in tables]
    cos, sin = (emit("Unsqueeze", table, integers([1, 3])) for table in tables)
    heads = _heads(emit, x, given["num_heads"])
    size = int(heads.shape[3])
    end = given["rotary_embedding_dim"] or size

    def part(whole: Value, *window: int) -> Value:
        start, stop, axis, step = (integers([number]) for number in window)
        return emit("Slice", whole, start, stop, axis, step)

    # Each pair lies along axis 3, and is turned as (a, b) * cos + (b, a) * (-sin, sin).
    swap = partial(emit, "Transpose", perm=(0, 1, 2, 4, 3))
    turning = part(heads, 0, end, 3, 1)
    if given["interleaved"]:
        pairs = swap(_with_last_split(emit, turning, end // 2, 2))
    else:
        pairs = _with_last_split(emit, turning, 2, end // 2)
    crossed = emit("Mul", part(pairs, -1, -3, 3, -1), sin)
    signs = Value.of(np.array([[-1], [1]], FLOAT32))
    turned = emit("Add", emit("Mul", pairs, cos), emit("Mul", crossed, signs))
    y = _joined(emit, swap(turned) if given["interleaved"] else turned, 3)
    return _merged_like(
        emit, y if end == size else emit("Concat", y, part(heads, end, size, 3, 1), axis=3), x
    )
