"""Matrix products in float64, which classical models use. They are seldom large."""

from plait.backends.cpu.calls import KernelCode, ceildiv
from plait.kernels.specs import WideMatMul

_TILE_ROWS = 4


def wide_matmul(k: KernelCode, spec: WideMatMul) -> None:
    with k.each_request() as request:
        height, depth, length = request.all((spec.height, spec.depth, spec.length))
        tensors = [request.tensor(operand) for operand in (spec.output, spec.left, spec.right)]
        with k.each_shared([*request.all(spec.rows), ceildiv(height, _TILE_ROWS)]) as (
            *batch,
            tile,
        ):
            output, left, right = (tensor.at(*batch) for tensor in tensors)
            # Past the matrix's end the last row repeats.
            rows = [k.min(tile * _TILE_ROWS + row, height - 1) for row in range(_TILE_ROWS)]
            for start, lanes in k.vectors(length):
                sums = [k.variable(k.vector(0, spec.output.dtype)) for _ in rows]
                with k.loop(0, depth) as i:
                    columns = right.at(i).load(start, lanes)
                    for row, total in zip(rows, sums, strict=True):
                        total.set(k.fma(left.at(row, i).pointer[0], columns, total.get()))
                for row, total in zip(rows, sums, strict=True):
                    output.at(row).store(start, lanes, total.get())
