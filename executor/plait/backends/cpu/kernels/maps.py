"""Kernels that compute each element on its own: formulas, copies and gathers."""

from plait.backends.cpu.calls import KernelCode, ceildiv
from plait.graph.types import INT64
from plait.kernels import specs
from plait.kernels.formulas import render

_PIECE = 4096
"""Long rows are cut into pieces of this many elements, so that threads can share one."""


def map_(k: KernelCode, spec: specs.Map) -> None:
    with k.each_request() as request:
        length = request[spec.length]
        tensors = [request.tensor(operand) for operand in (spec.output, *spec.inputs)]
        with k.each_shared([*request.all(spec.rows), ceildiv(length, _PIECE)]) as (*row, piece):
            first = piece * _PIECE
            output, *inputs = (tensor.at(*row) for tensor in tensors)
            for start, lanes in k.vectors(k.piece(length, first, _PIECE)):
                numbers = [tensor.load(first + start, lanes) for tensor in inputs]
                output.store(first + start, lanes, render(k, spec.formula, numbers))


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
