"""Lowers the ops that make indices, or that read and write elements by them."""

from collections.abc import Sequence
from dataclasses import replace

from plait.graph.dims import Dim
from plait.graph.ir import Node, Value
from plait.graph.types import INT64, Shape, TensorType
from plait.kernels import specs
from plait.kernels.lowering import MOVE_COST, Lowering, allocate, loop_nest, lowers, operand
from plait.kernels.specs import ByTuples, Count, Operand
from plait.kernels.views import View
from plait.ops.fused import Formula, Term


def count(
    lowering: Lowering, result: View, first: Dim = 0, extent: Dim = 0, mode: str | None = None
) -> View:
    kernel = Count((), operand(result), result.shape[0], first, extent, mode)
    lowering.emit(kernel, result, MOVE_COST)
    return result


@lowers("Range", when=lambda node: node.attributes["stash_type"] == 1, needs=Count)
def range_(lowering: Lowering, start: Value, limit: Value, delta: Value, **_: int) -> None:
    result = lowering.result()
    settings = [v.constant is not None and [v.constant.item()] for v in (start, delta)]
    if result.dtype == INT64 and settings == [[0], [1]]:
        count(lowering, result)
        return
    positions = count(lowering, allocate(TensorType(INT64, result.shape), ()))
    scalars = (replace(lowering.view(value), shape=(), strides=()) for value in (start, delta))
    cast = Term("Cast", (0,), result.dtype, (("to", result.dtype),))
    terms = cast, Term("Mul", (3, 2), result.dtype), Term("Add", (1, 4), result.dtype)
    lowering.map(result, [positions, *scalars], Formula(3, terms))


def _rows_with_one_index(
    shape: Shape, order: Sequence[int], *views: View
) -> tuple[Shape, Dim, list[Operand]]:
    """The loops over views of this shape, of which the last holds indices, and the rows' length."""
    ordered = [replace(view, shape=shape).transposed(order) for view in views]
    loops, operands = loop_nest(ordered, len(shape))
    if loops and operands[-1].strides[-1] == 0:
        return loops[:-1], loops[-1], operands
    # The index changes with every element, so each row is one element long.
    return loops, 1, [replace(part, strides=(*part.strides, 1)) for part in operands]


def gather_into(lowering: Lowering, result: View, data: View, indices: View, axis: int) -> None:
    """`result` is `data`, with the axes of `indices` in place of `axis`."""
    before, after = data.strides[:axis], data.strides[axis + 1 :]
    sources = replace(data, strides=(*before, *[0] * len(indices.shape), *after))
    places = replace(indices, strides=(*[0] * len(before), *indices.strides, *[0] * len(after)))
    _emit_gather(lowering, result, sources, places, data.shape[axis], data.strides[axis])


def _emit_gather(
    lowering: Lowering, result: View, data: View, indices: View, extent: Dim, stride: Dim
) -> None:
    rows, length, (output, source, places) = _rows_with_one_index(
        result.shape, result.order, result, data, indices
    )
    kernel = specs.Gather(rows, output, length, source, places, extent, stride)
    lowering.emit(kernel, result, 3 * MOVE_COST)


@lowers("Gather", needs=specs.Gather)
def gather(lowering: Lowering, x: Value, indices: Value, *, axis: int) -> None:
    axis %= x.rank
    data, extent = lowering.view(x), x.shape[axis]
    if indices.constant is not None and indices.size == 1 and isinstance(extent, int):
        index = indices.constant.item()
        if -extent <= index < extent:
            picked = data.sliced(axis, index % extent, 1)
            lowering.alias(lowering.reshaped(picked, lowering.output.shape))
            return
    result = lowering.result(lowering.order_like([x]))
    gather_into(lowering, result, data, lowering.view(indices), axis)


def _standing_still(view: View, axis: int) -> View:
    """Where an index takes the place of the loop along `axis`."""
    return replace(view, strides=(*view.strides[:axis], 0, *view.strides[axis + 1 :]))


@lowers("GatherElements", needs=specs.Gather)
def gather_elements(lowering: Lowering, x: Value, indices: Value, *, axis: int) -> None:
    data, axis = lowering.view(x), axis % x.rank
    sources, places = _standing_still(data, axis), lowering.view(indices)
    _emit_gather(lowering, lowering.result(), sources, places, x.shape[axis], data.strides[axis])


def _emit_by_tuples(
    lowering: Lowering,
    listed: View,
    pointed: View,
    indices: View,
    axes: View,
    coordinate_stride: Dim,
) -> None:
    """`pointed` and `indices` have strides over `listed`'s shape. `axes` are those indexed."""
    scatters = lowering.node.op.startswith("Scatter")
    views = (pointed, listed) if scatters else (listed, pointed)
    rows, length, (output, data, places) = _rows_with_one_index(
        listed.shape, range(len(listed.shape)), *views, indices
    )
    kernel = ByTuples(
        rows, output, length, data, places, coordinate_stride, axes.shape, axes.strides, scatters
    )
    lowering.emit(kernel, listed, 3 * MOVE_COST)


def _by_tuples(lowering: Lowering, indexed: View, listed: View, indices: Value) -> None:
    """`listed` has an item for each tuple of `indices`, and `indexed` is what they point into."""
    places, depth = lowering.view(indices), int(indices.shape[-1])
    tail = indexed.strides[depth:]
    pointed = replace(indexed, strides=(*[0] * (indices.rank - 1), *tail))
    tuples = replace(places, strides=(*places.strides[:-1], *[0] * len(tail)))
    axes = indexed.transposed(range(depth))
    _emit_by_tuples(lowering, listed, pointed, tuples, axes, places.strides[-1])


def _has_plain_tuples(node: Node) -> bool:
    indices, given = node.operands[1], node.attributes
    if given.get("batch_dims") or given.get("reduction", "none") != "none":
        return False
    return indices.rank > 0 and isinstance(indices.shape[-1], int)


@lowers("GatherND", when=_has_plain_tuples, needs=ByTuples)
def gather_nd(lowering: Lowering, x: Value, indices: Value, **_: object) -> None:
    _by_tuples(lowering, lowering.view(x), lowering.result(), indices)


@lowers("ScatterND", when=_has_plain_tuples, needs=ByTuples)
def scatter_nd(lowering: Lowering, x: Value, indices: Value, updates: Value, **_: object) -> None:
    result = lowering.result()
    lowering.map(result, [lowering.view(x)], Formula())
    _by_tuples(lowering, result, lowering.view(updates), indices)


@lowers("ScatterElements", when=lambda node: node.attributes["reduction"] == "none", needs=ByTuples)
def scatter_elements(
    lowering: Lowering, x: Value, indices: Value, updates: Value, *, axis: int, **_: object
) -> None:
    result, axis = lowering.result(), axis % x.rank
    lowering.map(result, [lowering.view(x)], Formula())
    pointed, places = _standing_still(result, axis), lowering.view(indices)
    _emit_by_tuples(lowering, lowering.view(updates), pointed, places, result.transposed([axis]), 0)
