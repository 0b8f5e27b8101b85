"""Kernels that make indices, or that copy elements by tuples of them."""

from plait.backends.cpu.calls import KernelCode, product
from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Int, Num
from plait.graph.types import INT64
from plait.kernels.specs import ByTuples, Count


def _folded(k: Code, index: Num, extent: Int, mode: str | None) -> Int:
    if mode is None:
        return index
    if mode == "edge":
        return k.max(k.min(index, extent - 1), 0)
    period = k.max(extent if mode == "wrap" else 2 * extent - 2, 1)
    phase = k.where(index < 0, period - 1 - (-index - 1) % period, index % period)
    return k.where(phase < extent, phase, period - phase)


def count(k: KernelCode, spec: Count) -> None:
    with k.each_request() as request:
        output, first, extent = request.tensor(spec.output), *request.all((spec.first, spec.extent))
        with k.loop(*k.share(request[spec.length])) as index:
            output.at(index).pointer[0] = _folded(k, index + first, extent, spec.mode)


def by_tuples(k: KernelCode, spec: ByTuples) -> None:
    with k.each_request() as request:
        rows, length = request.all(spec.rows), request[spec.length]
        axes = list(zip(request.all(spec.extents), request.all(spec.axis_strides), strict=True))
        tensors = [request.tensor(operand) for operand in (spec.output, spec.data, spec.indices)]
        total = product(rows)
        # Rows may write to one place, so one thread takes them all, in order.
        share = (0, k.where(k.tile == 0, total, 0)) if spec.scatters else k.share(total)
        with k.each_between(rows, *share) as row:
            output, data, indices = (tensor.at(*row) for tensor in tensors)
            pointed, faults = output if spec.scatters else data, k.variable(0)
            for axis, (extent, stride) in enumerate(axes):
                given = indices.pointer[axis * request[spec.coordinate_stride]].cast(INT64)
                index = k.where(given < 0, given + extent, given)
                with k.when((index < 0) | (index >= extent)):
                    request.report_bad_index(given, extent)
                    faults.set(1)
                pointed.pointer += index * stride
            with k.when(faults.get() == 0):
                for start, lanes in k.vectors(length, at_once=1):
                    output.store(start, lanes, data.load(start, lanes))
