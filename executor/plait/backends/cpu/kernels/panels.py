"""Tiles of rows times a panel of packed weights, and the formula that follows a product."""

import math
from collections.abc import Callable, Sequence

from plait.backends.cpu import words
from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, nest
from plait.backends.cpu.code import Code
from plait.backends.cpu.kernels.products import Tile
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.kernels.formulas import render
from plait.ops.fused import Formula

_LINE_WORDS = 16


def sum_tile(
    k: KernelCode,
    depth: Sequence[int],
    rows: list[Tensor],
    panels: list[Tensor],
    sums: Tensor,
    ahead: list[Tensor],
) -> None:
    """Leave the products of the nth row with the panels side by side at `sums.at(n)`.

    `depth` is a row's nest of loops, the innermost in words. Each turn prefetches from `ahead`.
    """
    with k.apart(rows, panels, sums, ahead) as (rows, panels, sums, ahead):
        word, (*outer_depth, inner_depth), whole = panels[0].pointer.dtype, depth, Lanes(k.lanes)
        vectors = [(p, start) for p in panels for start in range(0, int(p.strides[0]), k.lanes)]
        tile = Tile(k, len(rows), len(vectors), word)
        with nest(k, outer_depth) as (outer, turn):

            def columns(i: Num) -> list[Num]:
                i += turn * inner_depth
                for upcoming in ahead:
                    upcoming.at(i).pointer.prefetch()
                return [panel.at(i).load(start, whole) for panel, start in vectors]

            parts = [row.at(*outer).as_type(words.row_type(word)) for row in rows]
            tile.add_products(parts, inner_depth, columns)
        for row, vector, total in tile.sums():
            sums.at(row).store(vector * k.lanes, whole, total)


class Panel:
    """Meets `rows` rows, which are spread evenly over `tiles` tiles of one of the `heights`.

    While they work, the tiles share the fetching of the `upcoming` panel between them.
    """

    def __init__(
        self, k: KernelCode, depth: Sequence[int], heights: range, width: int, rows: Num, tiles: Int
    ) -> None:
        self._k, self._depth, self._heights, self._width = k, depth, heights, width
        self._least, self._spare = rows // tiles, rows % tiles
        self._pace = k.min(ceildiv(width, tiles), _LINE_WORDS)

    def rows_of(self, tile: Num) -> tuple[Num, Num]:
        """A tile's first row, and how many it has."""
        first = tile * self._least + self._k.min(tile, self._spare)
        return first, self._k.where(tile < self._spare, self._least + 1, self._least)

    def multiply(
        self,
        tile: Num,
        row: Callable[[Num], Tensor],
        weights: Pointer,
        upcoming: Pointer,
        sums: Tensor,
    ) -> None:
        """Leave the sums of the tile's nth row at `sums.at(n)`."""
        k, (first, count) = self._k, self.rows_of(tile)
        ahead = Tensor(k, upcoming + tile * self._pace * math.prod(self._depth), [self._pace])
        for height in k.cases(count, self._heights):
            rows = [row(first + number) for number in range(height)]
            sum_tile(k, self._depth, rows, [Tensor(k, weights, [self._width, 1])], sums, [ahead])


def finish(
    k: Code,
    formula: Formula,
    sums: Pointer,
    targets: Sequence[Tensor],
    column: Int,
    count: Int,
    at_once: int = 0,
) -> None:
    """Apply a formula to `count` sums of one row. `targets` are the result and the operands."""
    output, *operands = targets
    for start, lanes in k.vectors(count, at_once):
        inputs = [(sums + start).load(Lanes(lanes.width))]
        inputs += [operand.load(column + start, lanes) for operand in operands]
        output.store(column + start, lanes, render(k, formula, inputs))
