"""Rows times packed weights. A tile's rows may come from any requests of the group."""

import math

import numpy as np

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, nest
from plait.backends.cpu.kernels.products import Tile
from plait.backends.cpu.kernels.row_table import RowTable
from plait.backends.cpu.records import Launch
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.graph.types import FLOAT32, DType
from plait.kernels import specs
from plait.kernels.formulas import render

_BLOCK_ROWS = 288
"""The most rows that meet a panel of weights while it is in cache."""

_LINE_WORDS = 16


class _Dense:
    """Weights and rows are read as 32-bit words: one float, or four bytes."""

    def __init__(self, k: KernelCode, spec: specs.Dense) -> None:
        self.k, self.spec = k, spec
        self.word: DType = FLOAT32 if spec.input.dtype == FLOAT32 else np.dtype(np.int32)
        *self.outer_depth, inner = spec.depth
        self.inner_depth = inner * spec.input.dtype.itemsize // 4
        self.depth = math.prod(self.outer_depth) * self.inner_depth
        self.width = k.target.tile_columns(spec.length)
        self.panels = -(-spec.length // self.width)
        self.panel_size = self.depth * self.width
        self.table = RowTable(k, spec.rows, [spec.input, spec.output, *spec.operands], _BLOCK_ROWS)
        self.sums = k.stack_array(k.target.tile_rows * self.width, self.word)
        self.any_request = k.request(0)
        self.weights = self.any_request.pointer(spec.weights, self.word)

    def run(self) -> None:
        """Work is counted in (block, panel, tile of rows), and shared out in that order."""
        k, rows = self.k, self.table.count_rows()
        with k.when(rows != 0):
            all_tiles = ceildiv(rows, k.target.tile_rows)
            blocks = ceildiv(all_tiles, _BLOCK_ROWS // k.target.tile_rows)
            begin, end = k.share(all_tiles * self.panels)
            with k.loop(0, blocks) as block:
                first_tile = block * all_tiles // blocks
                tiles = (block + 1) * all_tiles // blocks - first_tile
                before = first_tile * self.panels
                low, high = k.overlap(begin, end, before, tiles * self.panels)
                with k.when(low < high):
                    first = first_tile * rows // all_tiles
                    stop = (first_tile + tiles) * rows // all_tiles
                    self.table.fill(first, stop)
                    self.run_block(stop - first, tiles, low, high, block + 1 == blocks)

    def run_block(self, rows: Num, tiles: Num, low: Num, high: Num, last: Num) -> None:
        k = self.k
        least, spare = rows // tiles, rows % tiles
        stop_panel = ceildiv(high, tiles)
        pace = k.min(ceildiv(self.width, tiles), _LINE_WORDS)
        with k.loop(low // tiles, stop_panel) as panel:
            weights = self.weights + panel * self.panel_size
            upcoming = self.upcoming(panel, last)
            with k.loop(*k.overlap(low, high, panel * tiles, tiles)) as tile:
                first = tile * least + k.min(tile, spare)
                count = k.where(tile < spare, least + 1, least)
                ahead = upcoming + tile * pace * self.depth
                for height in k.cases(count, range(1, k.target.tile_rows + 1)):
                    self.multiply(first, height, weights, ahead, pace)
                self.finish(first, count, panel * self.width)

    def upcoming(self, panel: Num, last_block: Num) -> Pointer:
        """The weights that will be wanted after this panel, even if they are another step's."""
        k = self.k
        position = k.launch[Launch.NEXT_WEIGHTS]
        following = (self.weights + (panel + 1) % self.panels * self.panel_size).address
        leaving = last_block & (panel + 1 == self.panels) & (position != 0)
        return Pointer.at(k.where(leaving, self.any_request.table[position], following), self.word)

    def multiply(
        self, first: Num, height: int, weights: Pointer, ahead: Pointer, pace: Int
    ) -> None:
        """Sum one tile, and fetch this tile's part of the upcoming panel meanwhile."""
        k = self.k
        offsets = range(0, self.width, k.lanes)
        rows = [self.table.row(first + row, self.spec.input) for row in range(height)]
        matrices = (Tensor(k, pointer, [self.width, 1]) for pointer in (weights, self.sums))
        with k.apart(rows, Tensor(k, ahead, [pace]), *matrices) as (rows, upcoming, panel, sums):
            tile = Tile(k, height, len(offsets), self.word)
            with nest(k, self.outer_depth) as (outer, turn):

                def columns(i: Num) -> list[Num]:
                    i += turn * self.inner_depth
                    upcoming.at(i).pointer.prefetch()
                    return [panel.at(i).load(offset, Lanes(k.lanes)) for offset in offsets]

                words = [row.at(*outer).as_type(self.word) for row in rows]
                tile.add_products(words, self.inner_depth, columns)
            for row, vector, total in tile.sums():
                sums.at(row).store(offsets[vector], Lanes(k.lanes), total)

    def finish(self, first: Num, count: Num, column: Num) -> None:
        """Apply the formula to a tile of sums, and store the results."""
        k, spec = self.k, self.spec
        with k.loop(0, count) as row:
            output, *operands = (
                self.table.row(first + row, x) for x in (spec.output, *spec.operands)
            )
            for start, lanes in k.vectors(k.piece(spec.length, column, self.width), self.width):
                total = (self.sums + row * self.width + start).load(Lanes(lanes.width))
                inputs = [total, *(tensor.load(column + start, lanes) for tensor in operands)]
                output.store(column + start, lanes, render(k, spec.formula, inputs))


def dense(k: KernelCode, spec: specs.Dense) -> None:
    _Dense(k, spec).run()
