"""Kernels that compute each element on its own: formulas, copies and gathers."""

from collections.abc import Sequence

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv
from plait.backends.cpu.values import MOST_SCALAR_LOADS, Int, Lanes, transposed
from plait.graph.types import INT64
from plait.kernels import specs
from plait.kernels.formulas import render

_PIECE = 4096
"""Long rows are cut into pieces of this many elements, so that threads can share one."""


def map_(k: KernelCode, spec: specs.Map) -> None:
    is_short = isinstance(spec.length, int) and spec.length <= MOST_SCALAR_LOADS
    crossing = [operand for operand in spec.inputs if _crosswise_loop(operand) is not None]
    if crossing and not is_short and spec.output.strides[-1] == 1:
        _map_by_squares(k, spec, _crosswise_loop(crossing[0]) or 0)
        return
    with k.each_request() as request:
        length = request[spec.length]
        tensors = [request.tensor(operand) for operand in (spec.output, *spec.inputs)]
        with k.each_shared([*request.all(spec.rows), ceildiv(length, _PIECE)]) as (*row, piece):
            first = piece * _PIECE
            output, *inputs = (tensor.at(*row) for tensor in tensors)
            count = k.piece(length, first, _PIECE)
            for start, lanes in k.vectors(
                count, count if is_short and isinstance(count, int) else 0
            ):
                numbers = [tensor.load(first + start, lanes) for tensor in inputs]
                output.store(first + start, lanes, render(k, spec.formula, numbers))


def _crosswise_loop(operand: specs.Operand) -> int | None:
    """The outer loop along which the elements are adjacent, if they are not along the row."""
    *outer, inner = operand.strides
    return (
        outer.index(1)
        if 1 in outer and inner not in (0, 1) and operand.dtype.itemsize == 4
        else None
    )


def _map_by_squares(k: KernelCode, spec: specs.Map, loop: int) -> None:
    """Inputs whose elements are adjacent along `loop` are read that way, and then turned."""
    side = k.lanes

    def reordered(strides: Sequence[Int]) -> list[Int]:
        return [*strides[:loop], *strides[loop + 1 : -1], strides[loop], strides[-1]]

    with k.each_request() as request:
        *outer, height, length = reordered(request.all((*spec.rows, spec.length)))
        tensors = [request.tensor(operand) for operand in (spec.output, *spec.inputs)]
        with k.each_shared([*outer, ceildiv(height, side), ceildiv(length, side)]) as index:
            top, left = index[-2] * side, index[-1] * side
            output, *inputs = (
                Tensor(k, tensor.pointer, reordered(tensor.strides)).at(*index[:-2])
                for tensor in tensors
            )
            rows, columns = k.min(height - top, side), k.piece(length, left, side)
            squares = {}
            for n, (operand, tensor) in enumerate(zip(spec.inputs, inputs, strict=True)):
                if _crosswise_loop(operand) == loop:
                    squares[n] = k.stack_array(side * side, operand.dtype)
                    starts = (
                        tensor.at(top, k.min(left + c, length - 1)).pointer for c in range(side)
                    )
                    down = k.first_lanes(rows)
                    for row, vector in enumerate(
                        transposed([start.load(down) for start in starts])
                    ):
                        (squares[n] + row * side).store(vector, Lanes(side))
            with k.loop(0, rows) as step:
                output_row, *input_rows = (part.at(top + step) for part in (output, *inputs))
                across = k.first_lanes(columns)
                numbers = [
                    (squares[n] + step * side).load(Lanes(side))
                    if n in squares
                    else tensor.load(left, across)
                    for n, tensor in enumerate(input_rows)
                ]
                output_row.store(left, across, render(k, spec.formula, numbers))


def gather(k: KernelCode, spec: specs.Gather) -> None:
    with k.each_request() as request:
        length, extent = request[spec.length], request[spec.axis_extent]
        tensors = [request.tensor(operand) for operand in (spec.output, spec.data, spec.indices)]
        with k.each_shared(request.all(spec.rows)) as row:
            output, data, indices = (tensor.at(*row) for tensor in tensors)
            given = indices.pointer[0].cast(INT64)
            index = k.where(given < 0, given + extent, given)
            valid = (index >= 0) & (index < extent)
            data.pointer += index * request[spec.axis_stride]
            with k.when(valid):
                for start, lanes in k.vectors(length):
                    output.store(start, lanes, data.load(start, lanes))
            with k.when(~valid):
                request.report_bad_index(given, extent)
                # The request may go on with its group, so leave nothing stale behind.
                for start, lanes in k.vectors(length):
                    output.store(start, lanes, k.number(0, spec.output.dtype))
