"""Ops that come down to views, products and elementwise work, as in `decompose`."""

from collections.abc import Sequence

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64
from plait.passes.emitting import Emit, extents, integers

_MOST_COMPARED_KEYS = 256


def trilu(emit: Emit, x: Value, k: Value | None = None, *, upper: int) -> Value | None:
    if x.dtype.kind not in "fiub" or x.constant is not None:
        return None
    rows, columns = (
        emit("Range", integers(0), emit("Gather", emit("Shape", x), integers(axis)), integers(1))
        for axis in (-2, -1)
    )
    diagonals = emit("Sub", columns, emit("Unsqueeze", rows, integers([1])))
    limit = emit("Reshape", emit("Cast", k or integers(0), to=INT64), integers([]))
    kept = emit("GreaterOrEqual" if upper else "LessOrEqual", diagonals, limit)
    return emit("Where", kept, x, Value.of(np.zeros((), x.dtype)))


def _regrouped(
    emit: Emit,
    x: Value,
    split: Sequence[int | Value],
    order: Sequence[int],
    joined: Sequence[Sequence[int]],
) -> Value:
    """Split axes, put them in `order`, and join them again."""
    parts = (part if isinstance(part, Value) else integers([part]) for part in split)
    blocks = emit("Reshape", x, emit("Concat", *parts, axis=0), allowzero=1)
    blocks = emit("Transpose", blocks, perm=tuple(order))
    return emit("Reshape", blocks, extents(emit, blocks, joined), allowzero=1)


def depth_to_space(emit: Emit, x: Value, *, blocksize: int, mode: str) -> Value | None:
    if not isinstance(depth := x.shape[1], int) or mode not in ("DCR", "CRD"):
        return None
    channels, block = depth // blocksize**2, (blocksize, blocksize)
    inner = (*block, channels) if mode == "DCR" else (channels, *block)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    split = extents(emit, x, [[0]]), *inner, extents(emit, x, [[2], [3]])
    return _regrouped(emit, x, split, order, [[0], [1], [2, 3], [4, 5]])


def space_to_depth(emit: Emit, x: Value, *, blocksize: int, mode: str) -> Value | None:
    if mode not in ("DCR", "CRD"):
        return None
    height, width = (emit("Div", extents(emit, x, [[n]]), integers(blocksize)) for n in (2, 3))
    split = extents(emit, x, [[0], [1]]), height, blocksize, width, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return _regrouped(emit, x, split, order, [[0], [1, 2, 3], [4], [5]])


def einsum(emit: Emit, *inputs: Value, equation: str) -> Value | None:
    """Two operands, of which no axis is summed alone, stretched or taken along a diagonal."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = [*given.split(","), result]
    if len(inputs) != 2 or not arrow or "." in equation or inputs[0].dtype != FLOAT32:
        return None
    (a, b), (left, right, _) = inputs, terms
    if any(len(set(term)) < len(term) for term in terms) or not set(left) ^ set(right) <= set(
        result
    ):
        return None
    shared = [label for label in left if label in right]
    if any(a.shape[left.index(label)] != b.shape[right.index(label)] for label in shared):
        return None
    batch, summed = (
        [label for label in shared if (label in result) == kept] for kept in (True, False)
    )
    rows, columns = ([label for label in term if label not in shared] for term in (left, right))

    def matrices(x: Value, term: str, *groups: list[str]) -> Value:
        axes = [[term.index(label) for label in group] for group in (*batch, *groups)]
        turned = emit("Transpose", x, perm=tuple(axis for group in axes for axis in group))
        return emit("Reshape", turned, extents(emit, x, axes), allowzero=1)

    product = emit("MatMul", matrices(a, left, rows, summed), matrices(b, right, summed, columns))
    shape = emit(
        "Concat",
        extents(emit, a, [[left.index(label)] for label in batch + rows]),
        extents(emit, b, [[right.index(label)] for label in columns]),
        axis=0,
    )
    labels = batch + rows + columns
    order = tuple(labels.index(label) for label in result)
    return emit("Transpose", emit("Reshape", product, shape, allowzero=1), perm=order)


def lookup(
    emit: Emit, x: Value, keys: Value, values: Value, default: Value | None = None
) -> Value | None:
    """A few numbers are quicker to compare with all at once than to search."""
    if keys.constant is None or values.constant is None or not default or default.constant is None:
        return None
    if keys.dtype.kind not in "if" or keys.rank != 1 or values.rank != 1:
        return None
    if not 0 < keys.constant.size <= _MOST_COMPARED_KEYS or np.isnan(keys.constant).any():
        return None
    # Each key has its place in the table, after the default. The last of equal keys counts.
    places = Value.of(np.arange(1, keys.constant.size + 1, dtype=FLOAT32))
    matches = emit("Equal", emit("Unsqueeze", x, integers([-1])), keys)
    found = emit("Mul", emit("Cast", matches, to=FLOAT32), places)
    place = emit("Cast", emit("ReduceMax", found, integers([-1]), keepdims=0), to=INT64)
    return emit("Gather", Value.of(np.append(default.constant, values.constant)), place)
