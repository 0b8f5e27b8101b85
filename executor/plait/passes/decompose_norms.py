"""Norms over channels, as reductions and elementwise work that suit any layout."""

from typing import Any

from plait.graph.ir import Value
from plait.graph.types import FLOAT32
from plait.passes.emitting import Emit, extents, integers, per_channel, real


def _standardised(emit: Emit, x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    """Over the axes from 2 on."""
    axes = integers(range(2, x.rank))
    centred = emit("Sub", x, emit("ReduceMean", x, axes))
    count = emit("Cast", extents(emit, x, [range(2, x.rank)]), to=FLOAT32)
    variance = emit("Div", emit("ReduceSumSquare", centred, axes), count)
    spread = emit("Sqrt", emit("Add", variance, real(epsilon)))
    return emit("Add", emit("Mul", centred, emit("Div", scale, spread)), bias)


def _are_float32(*values: Value) -> bool:
    return all(value.dtype == FLOAT32 for value in values)


def instance_norm(emit: Emit, x: Value, *weights: Value, epsilon: float) -> Value | None:
    if x.rank < 3 or not _are_float32(x, *weights):
        return None
    scale, bias = (per_channel(emit, vector, x.rank) for vector in weights)
    return _standardised(emit, x, scale, bias, epsilon)


def group_norm(
    emit: Emit, x: Value, *weights: Value, num_groups: int, **given: Any
) -> Value | None:
    if not isinstance(channels := x.shape[1], int) or not channels or not _are_float32(x, *weights):
        return None
    space = extents(emit, x, [[axis] for axis in range(2, x.rank)])
    groups = integers([num_groups, channels // num_groups])
    shape = emit("Concat", extents(emit, x, [[0]]), groups, space, axis=0)
    by_group = integers([num_groups, -1, *[1] * (x.rank - 2)])
    scale, bias = (emit("Reshape", vector, by_group) for vector in weights)
    y = _standardised(emit, emit("Reshape", x, shape, allowzero=1), scale, bias, given["epsilon"])
    return emit("Reshape", y, emit("Shape", x), allowzero=1)


def lp_norm(emit: Emit, x: Value, *, axis: int, p: int) -> Value | None:
    if x.dtype != FLOAT32 or p not in (1, 2):
        return None
    norm = emit(f"ReduceL{p}", x, integers([axis]))
    zero, one = real(0), real(1)
    return emit("Div", x, emit("Where", emit("Equal", norm, zero), one, norm))
