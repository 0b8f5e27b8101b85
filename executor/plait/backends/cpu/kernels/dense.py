"""Rows times packed weights. A tile's rows may come from any requests of the group."""

import math
from collections.abc import Sequence

from plait.backends.cpu import words
from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, nest
from plait.backends.cpu.kernels.panels import Panel, finish, sum_tile
from plait.backends.cpu.kernels.row_table import RowTable
from plait.backends.cpu.records import Launch
from plait.backends.cpu.values import Int, Num, Pointer
from plait.graph.types import FLOAT32
from plait.kernels import specs


class _Dense:
    """Weights and rows are read as `words`, for which rows may first be converted into scratch."""

    def __init__(self, k: KernelCode, spec: specs.Dense) -> None:
        self.k, self.spec = k, spec
        self.converts = k.target.converts_rows(spec)
        if self.converts:
            self.word = words.TWO_BFLOAT16 if spec.input.dtype == FLOAT32 else words.TWO_BYTES
            self.depth = [-(-math.prod(spec.depth) // 2)]
        elif spec.input.dtype == FLOAT32:
            self.word, self.depth = FLOAT32, list(spec.depth)
        else:
            self.word, self.depth = words.FOUR_BYTES, [*spec.depth[:-1], spec.depth[-1] // 4]
        self.height, self.width = k.target.dense_rows(spec), k.target.tile_columns(spec.length)
        self.panels = -(-spec.length // self.width)
        self.few_rows = 2 if self.panels > 1 else 0
        self.panel_size = math.prod(self.depth) * self.width
        self.block_rows = k.target.block_rows(spec)
        operands = [spec.input, spec.output, *spec.operands]
        self.table = RowTable(k, spec.rows, operands, self.block_rows)
        sums = k.stack_array(self.height * 2 * self.width, words.sum_type(self.word))
        self.sums = Tensor(k, sums, [2 * self.width, 1])
        self.any_request = k.request(0)
        self.weights = self.any_request.pointer(spec.weights, self.word)

    def run(self) -> None:
        """Work is counted in (block, panel, tile of rows), and shared out in that order."""
        k, rows = self.k, self.table.count_rows()
        with k.when(rows != 0):
            all_tiles = ceildiv(rows, self.height)
            blocks = ceildiv(all_tiles, self.block_rows // self.height)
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
                    if self.converts:
                        self.convert_rows(stop - first)
                    self.run_block(stop - first, tiles, low, high, block + 1 == blocks)

    def convert_rows(self, count: Num) -> None:
        k, (*outer_depth, inner_depth) = self.k, self.spec.depth
        with k.loop(0, count) as number:
            row, converted = self.table.row(number, self.spec.input), self.row(number).pointer
            converted[self.depth[0] - 1] = 0  # An odd depth leaves half of this word.
            halves = Pointer.at(converted.address, words.HALF_WORD)
            with nest(k, outer_depth) as (outer, turn):
                for start, lanes in k.vectors(inner_depth):
                    bits = words.to_half_words(row.at(*outer).load(start, lanes))
                    (halves + turn * inner_depth + start).store(bits, lanes)

    def row(self, number: Num) -> Tensor:
        if not self.converts:
            return self.table.row(number, self.spec.input)
        start = self.k.scratch + number * self.k.target.pitch(self.depth[0])
        return Tensor(self.k, start, [1]).as_type(words.row_type(self.word))

    def run_block(self, rows: Num, tiles: Num, low: Num, high: Num, last: Num) -> None:
        k, spec = self.k, self.spec
        heights = range(self.few_rows + 1, self.height + 1)
        panel = Panel(k, self.depth, heights, self.width, rows, tiles)
        begin, end = low // tiles, ceildiv(high, tiles)
        with k.loop(begin, end) as number:
            weights, upcoming = self.weights + number * self.panel_size, self.upcoming(number, last)
            second = (rows <= self.few_rows) & ((number - begin) % 2 == 1)
            with k.when(~second):
                self.multiply_few(rows, [number, k.min(number + 1, end - 1)])
            column = number * self.width
            columns = k.piece(spec.length, column, self.width)
            with k.loop(*k.overlap(low, high, number * tiles, tiles)) as tile:
                panel.multiply(tile, self.row, weights, upcoming, self.sums)
                first, count = panel.rows_of(tile)
                with k.loop(0, count) as row:
                    targets = [
                        self.table.row(first + row, x) for x in (spec.output, *spec.operands)
                    ]
                    sums = self.sums.at(row, k.where(second, self.width, 0)).pointer
                    finish(k, spec.formula, sums, targets, column, columns, self.width)

    def multiply_few(self, rows: Num, numbers: Sequence[Int]) -> None:
        """Few rows wait for memory, which serves two streams faster than one that is prefetched."""
        k = self.k
        panels = [Tensor(k, self.weights + n * self.panel_size, [self.width, 1]) for n in numbers]
        for height in k.cases(rows, range(1, self.few_rows + 1)):
            tile = [self.row(k.number(number)) for number in range(height)]
            sum_tile(k, self.depth, tile, panels, self.sums, ahead=[])

    def upcoming(self, panel: Num, last_block: Num) -> Pointer:
        """The weights that will be wanted after this panel, even if they are another step's."""
        k = self.k
        position = k.launch[Launch.NEXT_WEIGHTS]
        following = (self.weights + (panel + 1) % self.panels * self.panel_size).address
        leaving = last_block & (panel + 1 == self.panels) & (position != 0)
        return Pointer.at(k.where(leaving, self.any_request.table[position], following), self.word)


def dense(k: KernelCode, spec: specs.Dense) -> None:
    _Dense(k, spec).run()
