"""Kernels that fold a row. Their order of summation depends on the row's length alone."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, product, unravel
from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32, DType
from plait.kernels import formulas, specs

Source = Callable[[Int, Lanes], Num]
"""Gives the vector of a row that starts at an index."""

_BLOCK = 1024
"""Sums restart after this many elements, so that rounding does not pile up in long rows."""
_MOST_COLUMN_VECTORS = 4


def fold_rows(
    k: Code,
    length: Int,
    sources: Sequence[Source],
    combine: Callable[[Num, Num], Num] = operator.add,
    neutral: float = 0,
    dtype: DType = FLOAT32,
) -> list[Num]:
    """Folding several rows side by side hides the latency of each."""

    def fold_block(first: Int, count: Int) -> list[Num]:
        blocks = [k.variable(k.vector(neutral, dtype)) for _ in sources]
        for start, lanes in k.vectors(count):
            for block, source in zip(blocks, sources, strict=True):
                part = k.masked(source(first + start, lanes), lanes, neutral)
                block.set(combine(block.get(), part))
        return [block.get() for block in blocks]

    if isinstance(length, int) and length <= _BLOCK:
        return [k.across_lanes(block, combine) for block in fold_block(0, length)]
    totals = [k.variable(k.vector(neutral, dtype)) for _ in sources]
    with k.loop(0, length, _BLOCK) as first:
        blocks = fold_block(first, k.piece(length, first, _BLOCK))
        for total, block in zip(totals, blocks, strict=True):
            total.set(combine(total.get(), block))
    return [k.across_lanes(total.get(), combine) for total in totals]


def row_sum(k: Code, length: Int, source: Source) -> Num:
    return fold_rows(k, length, [source])[0]


def row_peaks(k: Code, length: Int, sources: Sequence[Source]) -> list[Num]:
    """The greatest elements. A NaN is passed over, and spoils the sum that follows instead."""
    return fold_rows(k, length, sources, partial(formulas.at_least, k), -math.inf)


def exponentials(k: Code, row: Tensor, peak: Num, output: Tensor) -> Source:
    """exp(row - peak), which is also stored."""

    def weights(start: Int, lanes: Lanes) -> Num:
        weight: Num = formulas.exp_of_negative(k, row.load(start, lanes) - peak)
        output.store(start, lanes, weight)
        return weight

    return weights


def softmax(k: KernelCode, spec: specs.Softmax) -> None:
    with k.each_request() as request:
        length = request[spec.length]
        tensors = [request.tensor(operand) for operand in (spec.output, spec.input)]
        with k.each_shared(request.all(spec.rows)) as index:
            output, row = (tensor.at(*index) for tensor in tensors)
            (peak,) = row_peaks(k, length, [row.load])
            if spec.logarithm:
                correction = _log_of_total(k, length, row, peak)
                for start, lanes in k.vectors(length):
                    output.store(start, lanes, row.load(start, lanes) - peak - correction)
            else:
                inverse = 1 / row_sum(k, length, exponentials(k, row, peak, output))
                for start, lanes in k.vectors(length):
                    output.store(start, lanes, output.load(start, lanes) * inverse)


def _log_of_total(k: Code, length: Int, row: Tensor, peak: Num) -> Num:
    """log(sum(exp(row - peak))). The peak's own 1 would round away a tiny rest, so it stays out."""

    def ties(start: Int, lanes: Lanes) -> Num:
        return (row.load(start, lanes) - peak == 0).cast(FLOAT32)

    def others(start: Int, lanes: Lanes) -> Num:
        lowered = row.load(start, lanes) - peak
        return k.where(lowered == 0, 0, formulas.exp_of_negative(k, lowered))

    rest = row_sum(k, length, others) + (row_sum(k, length, ties) - 1)
    total = 1 + rest
    # The quotient makes up for what forming `total` rounded off.
    return k.where(total == 1, rest, k.log(total) * (rest / (total - 1)))


def normalise(k: KernelCode, spec: specs.Normalise) -> None:
    with k.each_request() as request:
        length = request[spec.length]
        count = k.number(length).cast(FLOAT32)
        tensors = [request.tensor(part) for part in (spec.output, spec.input, *spec.weights)]
        with k.each_shared(request.all(spec.rows)) as index:
            output, row, scale, *bias = (tensor.at(*index) for tensor in tensors)
            mean = row_sum(k, length, row.load) / count if spec.centred else 0

            def square(start: Int, lanes: Lanes) -> Num:
                deviation = row.load(start, lanes) - mean
                return deviation * deviation

            factor = 1 / k.apply("sqrt", row_sum(k, length, square) / count + spec.epsilon)
            for start, lanes in k.vectors(length):
                y = (row.load(start, lanes) - mean) * factor * scale.load(start, lanes)
                output.store(start, lanes, y + bias[0].load(start, lanes) if bias else y)


class _Reduction:
    """One kind of reduction as three functions: on each element, on pairs, and on the total."""

    def __init__(self, k: Code, kind: str) -> None:
        self._k, self._kind = k, kind
        self.neutral = {"Max": -math.inf, "Min": math.inf}.get(kind, 0)

    def prepare(self, x: Num) -> Num:
        if self._kind in ("SumSquare", "L2"):
            return x * x
        return self._k.apply("fabs", x) if self._kind == "L1" else x

    def combine(self, a: Num, b: Num) -> Num:
        extreme = {"Max": formulas.maximum, "Min": formulas.minimum}.get(self._kind)
        result: Num = extreme(self._k, a, b) if extreme else a + b
        return result

    def finish(self, total: Num, count: Int) -> Num:
        if self._kind == "Mean":
            return total / self._k.number(count).cast(total.dtype)
        return self._k.apply("sqrt", total) if self._kind == "L2" else total


def reduce(k: KernelCode, spec: specs.Reduce) -> None:
    """Vectors run along the reduced elements where those are adjacent, else along the results."""
    reduction = _Reduction(k, spec.kind)
    dtype = spec.input.dtype
    # Rounding would pile up over the many short blocks of a large image.
    wide = np.dtype(np.float64) if dtype == FLOAT32 else dtype
    with k.each_request() as request:
        rows, length, reduced = (
            request.all(spec.rows),
            request[spec.length],
            request.all(spec.reduced),
        )
        output, source = request.tensor(spec.output), request.tensor(spec.input)
        count = product(reduced)
        if spec.input.strides[-1] == 1:
            with k.each_shared([*rows, length]) as index:
                total = k.variable(k.number(reduction.neutral, wide))
                with k.loop(0, product(reduced[:-1])) as outer:
                    row = source.at(*index, *unravel(outer, reduced[:-1]))

                    def elements(start: Int, lanes: Lanes) -> Num:
                        return reduction.prepare(row.load(start, lanes))

                    (part,) = fold_rows(
                        k, reduced[-1], [elements], reduction.combine, reduction.neutral, dtype
                    )
                    total.set(reduction.combine(total.get(), part.cast(wide)))
                output.at(*index).pointer[0] = reduction.finish(total.get().cast(dtype), count)
            return
        vectors = min(-(-length // k.lanes), _MOST_COLUMN_VECTORS) if isinstance(length, int) else 1
        width, depth = max(vectors, 1) * k.lanes, _BLOCK // k.lanes
        with k.each_shared([*rows, ceildiv(length, width)]) as (*index, piece):
            start = piece * width
            lanes = k.first_lanes(k.piece(length, start, width), width)
            columns = source.at(*index)
            total = k.variable(k.number(reduction.neutral, wide).splat(width))
            with k.loop(0, product(reduced[:-1])) as outer, k.loop(0, reduced[-1], depth) as first:
                line = columns.at(start, *unravel(outer, reduced[:-1]))
                block = k.variable(k.number(reduction.neutral, dtype).splat(width))
                with k.loop(first, k.min(reduced[-1], first + depth)) as place:
                    x = reduction.prepare(k.load(line.at(place).pointer, columns.strides[0], lanes))
                    block.set(reduction.combine(block.get(), x))
                total.set(reduction.combine(total.get(), block.get().cast(wide)))
            output.at(*index).store(start, lanes, reduction.finish(total.get().cast(dtype), count))
