"""Lowers reductions, norms and softmax."""

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32
from plait.kernels import specs
from plait.kernels.lowering import MOVE_COST, Lowering, axis_last, loop_nest, lowers
from plait.kernels.views import View, coalesce
from plait.ops.shapes import constant_ints, normal_axes


def _is_float32(node: Node) -> bool:
    return len(node.outputs) == 1 and all(value.dtype == FLOAT32 for value in node.operands)


def _as_rows(lowering: Lowering, view: View, axis: int) -> View:
    """`view`, with the axes from `axis` on as one."""
    return lowering.reshaped(view, (*view.shape[:axis], dims.product(view.shape[axis:])))


@lowers("Softmax", "LogSoftmax", when=_is_float32)
def softmax(lowering: Lowering, x: Value, *, axis: int, flatten: bool) -> None:
    axis %= x.rank
    if flatten:
        result = lowering.result()
        views = [_as_rows(lowering, view, axis) for view in (result, lowering.view(x))]
    else:
        order = axis_last(x.rank, axis)
        result = lowering.result(order)
        views = [view.transposed(order) for view in (result, lowering.view(x))]
    rows, (output, source) = loop_nest(views, len(views[0].shape) - 1)
    logarithm = lowering.node.op == "LogSoftmax"
    kernel = specs.Softmax(rows, output, views[0].shape[-1], source, logarithm)
    lowering.emit(kernel, result, 5 * MOVE_COST)


@lowers("LayerNormalization", "RMSNormalization", when=_is_float32)
def normalise(
    lowering: Lowering, x: Value, *weights: Value | None, axis: int, epsilon: float, **_: object
) -> None:
    axis %= x.rank
    result = lowering.result()
    inputs = (lowering.view(value).broadcast(x.shape) for value in (x, *weights) if value)
    views = [_as_rows(lowering, view, axis) for view in (result, *inputs)]
    rows, (output, source, *affine) = loop_nest(views, axis)
    centred = lowering.node.op == "LayerNormalization"
    length = views[0].shape[-1]
    kernel = specs.Normalise(rows, output, length, source, tuple(affine), epsilon, centred)
    lowering.emit(kernel, result, 4 * MOVE_COST)


def _reduces_known_axes(node: Node) -> bool:
    x, *axes = node.operands
    if x.dtype.kind != "f" and not (x.dtype.kind == "i" and node.op == "ReduceSum"):
        return False
    if any(value.constant is None for value in axes):
        return False
    return any(value.size for value in axes) or not node.attributes["noop_with_empty_axes"]


_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "SumSquare", "L1", "L2")


@lowers(*(f"Reduce{kind}" for kind in _REDUCTIONS), when=_reduces_known_axes)
def reduce(lowering: Lowering, x: Value, axes: Value | None = None, **_: object) -> None:
    chosen = (normal_axes(constant_ints(axes), x.rank) if axes else ()) or range(x.rank)
    kept = [axis for axis in range(x.rank) if axis not in chosen]
    source = lowering.view(x)
    source = source.transposed([*kept, *(axis for axis in source.order if axis in chosen)])
    result = lowering.result()
    views = [lowering.reshaped(result, source.shape[: len(kept)]), source]
    loops, (output, operand) = loop_nest(views, len(kept), at_least=1)
    inner = coalesce(source.shape[len(kept) :], [source.strides[len(kept) :]]) or [(1, (1,))]
    strides = (*operand.strides[: len(loops)], *(stride for _, (stride,) in inner))
    reduced = tuple(extent for extent, _ in inner)
    kind = lowering.node.op.removeprefix("Reduce")
    operand = specs.Operand(operand.address, operand.dtype, strides)
    kernel = specs.Reduce(loops[:-1], output, loops[-1], reduced, operand, kind)
    lowering.emit(kernel, result, (dims.product(reduced) + 1) * MOVE_COST)
