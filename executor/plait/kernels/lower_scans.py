"""Lowers the ops that search a row, or that accumulate along one."""

from dataclasses import replace

from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32
from plait.kernels.lowering import MOVE_COST, Lowering, axis_last, loop_nest, lowers, operand
from plait.kernels.specs import Calibrate, Position, RunningSum


@lowers("ArgMax", "ArgMin", when=lambda node: node.operands[0].dtype.kind in "fi", needs=Position)
def position(lowering: Lowering, x: Value, *, axis: int, select_last_index: int, **_: int) -> None:
    source, result = lowering.view(x).transposed(axis_last(x.rank, axis)), lowering.result()
    views = [lowering.reshaped(result, source.shape[:-1]), source]
    rows, (output, row) = loop_nest(views, x.rank - 1)
    greatest, length = lowering.node.op == "ArgMax", source.shape[-1]
    kernel = Position(rows, output, length, row, greatest, bool(select_last_index))
    lowering.emit(kernel, result, 2 * MOVE_COST * (length + 1))


def _sums_a_known_axis(node: Node) -> bool:
    x, axis = node.operands
    is_known = axis.constant is not None and -x.rank <= axis.constant.item() < x.rank
    return is_known and x.dtype.kind != "b"


@lowers("CumSum", when=_sums_a_known_axis, needs=RunningSum)
def running_sum(lowering: Lowering, x: Value, axis: Value, *, exclusive: int, reverse: int) -> None:
    order, result = axis_last(x.rank, int(axis.elements[0])), lowering.result()
    views = [view.transposed(order) for view in (result, lowering.view(x))]
    length = views[0].shape[-1]
    if reverse:
        views = [view.sliced(-1, length - 1, length, -1) for view in views]
    rows, (output, row) = loop_nest(views, x.rank - 1)
    lowering.emit(RunningSum(rows, output, length, row, bool(exclusive)), result, 10 * MOVE_COST)


@lowers("QuantisationRange", when=lambda node: node.operands[0].dtype == FLOAT32, needs=Calibrate)
def calibrate(lowering: Lowering, x: Value) -> None:
    source, result = lowering.view(x), lowering.result()
    flat = lowering.reshaped(source.transposed(source.order), (x.size,))
    flat = replace(flat, strides=(1,)) if x.size == 1 else flat
    lowering.emit(Calibrate((), operand(result), x.size, operand(flat)), result, x.size + 1)
