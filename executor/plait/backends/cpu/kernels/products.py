"""The inner loop of every matrix product, and the product of two computed matrices."""

from collections.abc import Callable, Iterator, Sequence

from plait.backends.cpu import words
from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv
from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32, DType
from plait.kernels import specs


class Tile:
    """Sums in registers: `vectors` of them for each of `height` rows.

    Each is one chain of multiply-adds over the depth, so its bits do not depend on the tile's
    shape, on what else is in the tile, or on who computes it.
    """

    def __init__(self, k: Code, height: int, vectors: int, word: DType = FLOAT32) -> None:
        self._k, dtype = k, words.sum_type(word)
        self._sums = [
            [k.variable(k.vector(0, dtype)) for _ in range(vectors)] for _ in range(height)
        ]

    def add_products(
        self, rows: Sequence[Tensor], depth: Int, columns: Callable[[Num], list[Num]]
    ) -> None:
        """Add `rows` times a matrix whose row i is `columns(i)`."""
        k = self._k
        with k.loop(0, depth) as i:
            right = columns(i)
            for row, totals in zip(rows, self._sums, strict=True):
                left = row.at(i).pointer[0].splat(k.lanes)
                for vector, total in zip(right, totals, strict=True):
                    total.set(words.multiply_add(k, left, vector, total.get()))

    def sums(self) -> Iterator[tuple[int, int, Num]]:
        """Each row number, vector number and sum."""
        for row, totals in enumerate(self._sums):
            for vector, total in enumerate(totals):
                yield row, vector, total.get()


def row_tile(k: Code, matrix: Tensor, first: Int, height: Int) -> list[Tensor]:
    """A tile's rows. Past the matrix's end the last row repeats, which spares a second loop."""
    return [matrix.at(k.min(first + row, height - 1)) for row in range(k.target.tile_rows)]


def column_tiles(k: Code, length: Int) -> Iterator[list[tuple[Int, Lanes]]]:
    """Cover `length` columns: the body of the `for` gets each vector's start and lanes."""
    width = k.target.tile_columns(length)
    whole = length // width * width
    if not isinstance(whole, int) or whole:
        with k.loop(0, whole, width) as first:
            yield [(first + offset, Lanes(k.lanes)) for offset in range(0, width, k.lanes)]
    rest = ceildiv(length - whole, k.lanes)
    for vectors in k.cases(rest, range(1, width // k.lanes + 1)):
        starts = [whole + index * k.lanes for index in range(vectors)]
        if starts:
            full = [(start, Lanes(k.lanes)) for start in starts[:-1]]
            yield [*full, (starts[-1], k.first_lanes(length - starts[-1]))]


def multiply_rows(
    k: Code, rows: Sequence[Tensor], right: Tensor, depth: Int, length: Int
) -> Iterator[tuple[int, Int, Lanes, Num]]:
    """`rows` times a matrix with adjacent columns: each row number, start, lanes and result."""
    for vectors in column_tiles(k, length):

        def columns(i: Num, vectors: list[tuple[Int, Lanes]] = vectors) -> list[Num]:
            return [(right.at(i).pointer + start).load(lanes) for start, lanes in vectors]

        tile = Tile(k, len(rows), len(vectors))
        tile.add_products(rows, depth, columns)
        for row, vector, total in tile.sums():
            yield row, *vectors[vector], total


def matmul(k: KernelCode, spec: specs.MatMul) -> None:
    with k.each_request() as request:
        height, depth, length = request.all((spec.height, spec.depth, spec.length))
        tensors = [request.tensor(operand) for operand in (spec.output, spec.left, spec.right)]
        tiles = ceildiv(height, k.target.tile_rows)
        with k.each_shared([*request.all(spec.rows), tiles]) as (*batch, tile):
            output, left, right = (tensor.at(*batch) for tensor in tensors)
            first = tile * k.target.tile_rows
            rows, results = (row_tile(k, matrix, first, height) for matrix in (left, output))
            for row, start, lanes, total in multiply_rows(k, rows, right, depth, length):
                results[row].store(start, lanes, total)
