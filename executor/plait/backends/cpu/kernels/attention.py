"""Attention, a tile of queries at a time, so that the scores never leave the first-level cache."""

from functools import partial
from typing import Any

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, product, unravel
from plait.backends.cpu.code import Code
from plait.backends.cpu.kernels.products import multiply_rows, row_tile
from plait.backends.cpu.kernels.rows import exponentials, fold_rows, row_peaks
from plait.backends.cpu.values import Int, Lanes, Num, transposed
from plait.graph.types import FLOAT32
from plait.kernels import specs
from plait.kernels.formulas import render
from plait.ops.fused import Formula


def _transpose_keys(k: Code, keys: Tensor, span: Int, depth: Int, turned: Tensor) -> None:
    """Writes whole squares, so up to a vector too far in both directions."""
    with k.loop(0, span, k.lanes) as first:
        rows = [keys.at(k.min(first + row, span - 1)).pointer for row in range(k.lanes)]
        for start, lanes in k.vectors(depth):
            for offset, column in enumerate(transposed([(r + start).load(lanes) for r in rows])):
                turned.at(start + offset).store(first, Lanes(k.lanes), column)


def _score(k: KernelCode, *arguments: Any) -> None:
    with k.apart(*arguments) as (scores, queries, turned, depth, span):
        for row, start, lanes, total in multiply_rows(k, queries, turned, depth, span):
            scores.at(row).store(start, Lanes(lanes.width), total)


def _weigh(k: KernelCode, formula: Formula, *arguments: Any) -> None:
    """Turn scores into weights in place, and leave the inverse of each row's sum."""
    with k.apart(*arguments) as (scores, inverses, operands, span):
        rows = [scores.at(row) for row in range(k.target.tile_rows)]

        def scored(number: int, start: Int, lanes: Lanes) -> Num:
            tensors = (rows[number], *(operand[number] for operand in operands))
            score: Num = render(k, formula, [tensor.load(start, lanes) for tensor in tensors])
            rows[number].store(start, Lanes(lanes.width), score)
            return score

        peaks = row_peaks(k, span, [partial(scored, number) for number in range(len(rows))])
        weights = [exponentials(k, row, peak, row) for row, peak in zip(rows, peaks, strict=True)]
        for number, total in enumerate(fold_rows(k, span, weights)):
            # With no keys at all, the result is the empty sum.
            inverses.pointer[number] = k.where(total == 0, total, 1 / total)


def _mix(k: KernelCode, *arguments: Any) -> None:
    with k.apart(*arguments) as (results, scores, inverses, values, span, length):
        rows = [scores.at(row) for row in range(k.target.tile_rows)]
        for row, start, lanes, total in multiply_rows(k, rows, values, span, length):
            results[row].store(start, lanes, total * inverses.pointer[row])


def attention(k: KernelCode, spec: specs.Attention) -> None:
    tile_rows = k.target.tile_rows
    inverses = Tensor(k, k.stack_array(tile_rows, FLOAT32), [1])
    with k.each_request() as request:
        heads = request.all(spec.rows)
        height, span, depth, length = request.all((spec.height, spec.span, spec.depth, spec.length))
        parts = (spec.output, spec.queries, spec.keys, spec.values, *spec.operands)
        tensors = [request.tensor(operand) for operand in parts]
        # An odd number of vectors from row to row spreads the rows over the cache's sets.
        pitch = ceildiv(span, k.lanes) * k.lanes | k.lanes
        scores = Tensor(k, k.scratch, [pitch, 1])
        turned = Tensor(k, k.scratch + tile_rows * pitch, [pitch, 1])
        tiles = ceildiv(height, tile_rows)
        begin, end = k.share(product(heads) * tiles)
        with k.loop(begin // tiles, ceildiv(end, tiles)) as head:
            index, before = unravel(head, heads), head * tiles
            output, queries, keys, values, *operands = (tensor.at(*index) for tensor in tensors)
            _transpose_keys(k, keys, span, depth, turned)
            with request.loop_while_wanted(*k.overlap(begin, end, before, tiles)) as tile:
                rows_of = partial(row_tile, k, first=tile * tile_rows, height=height)
                _score(k, scores, rows_of(queries), turned, depth, span)
                _weigh(k, spec.formula, scores, inverses, list(map(rows_of, operands)), span)
                _mix(k, rows_of(output), scores, inverses, values, span, length)
