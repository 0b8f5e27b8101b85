"""Attention, a tile of queries at a time, so that the scores never leave the first-level cache."""

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, product, unravel
from plait.backends.cpu.code import Code
from plait.backends.cpu.kernels.products import multiply_rows, row_tile
from plait.backends.cpu.kernels.rows import exponentiate, row_peak
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32
from plait.kernels import specs
from plait.kernels.formulas import render


def _transposed(vectors: list[Num]) -> list[Num]:
    """A square of vectors, turned by interleaving its halves once for each bit of its size."""
    size = len(vectors)
    half = size // 2
    zips = [[lane // 2 + side * half + lane % 2 * size for lane in range(size)] for side in (0, 1)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.shuffled(picks, b) for a, b in pairs for picks in zips]
    return vectors


def _transpose_keys(k: Code, keys: Tensor, span: Int, depth: Int, turned: Tensor) -> None:
    """Writes whole squares, so up to a vector too far in both directions."""
    with k.loop(0, span, k.lanes) as first:
        rows = [keys.at(k.min(first + row, span - 1)).pointer for row in range(k.lanes)]
        for start, lanes in k.vectors(depth):
            for offset, column in enumerate(_transposed([(r + start).load(lanes) for r in rows])):
                turned.at(start + offset).store(first, Lanes(k.lanes), column)


def attention(k: KernelCode, spec: specs.Attention) -> None:
    tile_rows = k.target.tile_rows
    inverses = k.stack_array(tile_rows, FLOAT32)
    with k.each_request() as request:
        heads = request.all(spec.rows)
        height, span, depth, length = request.all((spec.height, spec.span, spec.depth, spec.length))
        parts = (spec.output, spec.queries, spec.keys, spec.values, *spec.operands)
        tensors = [request.tensor(operand) for operand in parts]
        padded = ceildiv(span, k.lanes) * k.lanes
        # An odd number of vectors from row to row spreads the rows over the cache's sets.
        pitch = padded | k.lanes
        scores = Tensor(k, k.scratch, [pitch, 1])
        turned = Tensor(k, k.scratch + tile_rows * pitch, [pitch, 1])
        score_rows = [scores.at(row) for row in range(tile_rows)]
        tiles = ceildiv(height, tile_rows)
        begin, end = k.share(product(heads) * tiles)
        with k.loop(begin, end) as unit:
            *head, tile = unravel(unit, [*heads, tiles])
            output, queries, keys, values, *operands = (tensor.at(*head) for tensor in tensors)
            with k.when((unit == begin) | (tile == 0)):
                _transpose_keys(k, keys, span, depth, turned)
            first = tile * tile_rows
            query_rows = row_tile(k, queries, first, height)
            for row, start, lanes, total in multiply_rows(k, query_rows, turned, depth, span):
                score_rows[row].store(start, Lanes(lanes.width), total)
            with k.loop(0, tile_rows) as number:
                weights = scores.at(number)
                extras = [tensor.at(k.min(first + number, height - 1)) for tensor in operands]

                def scored(start: Int, lanes: Lanes) -> Num:
                    inputs = [tensor.load(start, lanes) for tensor in (weights, *extras)]
                    score: Num = render(k, spec.formula, inputs)
                    weights.store(start, Lanes(lanes.width), score)
                    return score

                total = exponentiate(k, span, weights, row_peak(k, span, scored), weights)
                # With no keys at all, the result is the empty sum.
                inverses[number] = k.where(total == 0, total, 1 / total)
            results = row_tile(k, output, first, height)
            for row, start, lanes, total in multiply_rows(k, score_rows, values, span, length):
                results[row].store(start, lanes, total * inverses[row])
