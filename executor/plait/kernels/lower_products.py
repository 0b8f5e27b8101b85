"""Lowers matrix products and attention."""

from collections.abc import Sequence
from dataclasses import replace

from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, Array, Shape
from plait.kernels import specs
from plait.kernels.lowering import MOVE_COST, Lowering, constant_address, loop_nest, lowers
from plait.kernels.views import View, coalesce
from plait.ops.fused import Formula
from plait.ops.layout import permutation


def _batched(view: View, batch: Shape) -> View:
    """A stack of matrices, stretched over `batch`."""
    return view.broadcast((*batch, *view.shape[-2:]))


def _order_for_reader(lowering: Lowering) -> Sequence[int]:
    """A layout in which a transpose that follows, such as the merge of heads, is free."""
    reader, rank = lowering.sole_reader(lowering.output), lowering.output.rank
    if reader and reader.op == "Transpose":
        order = permutation(reader.attributes["perm"], rank)
        if order[-1] == rank - 1:
            return order
    return ()


def emit_dense(
    lowering: Lowering,
    result: View,
    source: View,
    weights: Array,
    operands: Sequence[View],
    formula: Formula,
) -> None:
    """`source` has the result's leading axes, then axes that together span the weights' rows."""
    outer = len(result.shape) - 1
    loops = coalesce(source.shape[outer:], [source.strides[outer:]]) or [(1, (1,))]
    strides = (*source.strides[:outer], *(stride for _, (stride,) in loops))
    views = [result, replace(source, strides=strides), *operands]
    rows, (output, input_, *others) = loop_nest(views, outer)
    depth, length = weights.shape
    extents = tuple(int(extent) for extent, _ in loops)
    packed = constant_address(lowering.tiling.packed(weights)), lowering.tiling.word_depth(weights)
    kernel = specs.Dense(rows, output, extents, length, input_, *packed, tuple(others), formula)
    lowering.emit(kernel, result, depth * weights.itemsize // 4 + MOVE_COST)


@lowers("Dense")
def dense(lowering: Lowering, x: Value, weights: Value, *operands: Value, formula: Formula) -> None:
    source = replace(lowering.contiguous_along(x), shape=(*x.shape[:-1], weights.shape[0]))
    result = lowering.result()
    extras = [lowering.view(value).broadcast(result.shape) for value in operands]
    emit_dense(lowering, result, source, weights.constant, extras, formula)


def _kind_of_matmul(node: Node) -> type[specs.MatMul | specs.WideMatMul]:
    return specs.MatMul if node.outputs[0].dtype == FLOAT32 else specs.WideMatMul


def _multiplies_float_matrices(node: Node) -> bool:
    return all(value.dtype.kind == "f" and value.rank >= 2 for value in node.operands)


@lowers("MatMul", when=_multiplies_float_matrices, needs=_kind_of_matmul)
def matmul(lowering: Lowering, a: Value, b: Value) -> None:
    matrices = [lowering.view(a), lowering.contiguous_along(b)]
    result = lowering.result(_order_for_reader(lowering))
    batch, (height, length) = result.shape[:-2], result.shape[-2:]
    views = [result, *(_batched(view, batch) for view in matrices)]
    rows, (output, left, right) = loop_nest(views, len(batch))
    kernel = _kind_of_matmul(lowering.node)(rows, output, height, a.shape[-1], length, left, right)
    lowering.emit(kernel, result, a.shape[-1] + MOVE_COST)


@lowers("ScoredAttention")
def attention(
    lowering: Lowering, q: Value, k: Value, v: Value, *operands: Value, formula: Formula
) -> None:
    # Keys arrive transposed, and are usually a view of rows that run along the depth.
    swap = [*range(k.rank - 2), k.rank - 1, k.rank - 2]
    keys = lowering.contiguous_along(k, -2).transposed(swap)
    values = lowering.contiguous_along(v)
    result = lowering.result(_order_for_reader(lowering))
    batch, (height, length) = result.shape[:-2], result.shape[-2:]
    span, depth = keys.shape[-2:]
    queries = replace(lowering.view(q), shape=(*q.shape[:-1], depth))
    views = [
        result,
        queries.broadcast((*batch, height, depth)),
        _batched(keys, batch),
        _batched(values, batch),
        *(lowering.view(value).broadcast((*batch, height, span)) for value in operands),
    ]
    rows, (output, query, key, value, *others) = loop_nest(views, len(batch))
    kernel = specs.Attention(
        rows, output, height, span, depth, length, query, key, value, tuple(others), formula
    )
    lowering.emit(kernel, result, 3 * span + 8 * MOVE_COST)
