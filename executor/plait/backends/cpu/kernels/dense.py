"""Rows times packed weights. A tile's rows may come from any requests of the group."""

from plait.backends.cpu.calls import KernelCode, Request, Tensor, ceildiv, product, unravel
from plait.backends.cpu.kernels.products import multiply_tile
from plait.backends.cpu.records import Launch
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.graph.types import FLOAT32
from plait.kernels import specs
from plait.kernels.formulas import render

_BLOCK_ROWS = 288
"""The most rows that meet a panel of weights while it is in cache."""

_LINE_FLOATS = 16


class _RowTable:
    """For each row of a block and each operand: the row's address, and its stride."""

    def __init__(self, k: KernelCode, spec: specs.Dense) -> None:
        self._k, self._spec = k, spec
        self._operands = (spec.input, spec.output, *spec.operands)
        self._words = k.stack_array(_BLOCK_ROWS * 2 * len(self._operands))

    def _entry(self, row: Int, operand: int) -> Pointer:
        return self._words + (row * len(self._operands) + operand) * 2

    def fill(self, first: Num, stop: Num) -> None:
        """Take rows `first` to `stop`, counted through the whole group."""
        k = self._k
        passed = k.variable(0)
        with k.each_request() as request:
            extents, before = request.all(self._spec.rows), passed.get()
            passed.set(before + product(extents))
            tensors = [request.tensor(operand) for operand in self._operands]
            with k.loop(k.max(first, before), k.min(stop, passed.get())) as row:
                index = unravel(row - before, extents)
                for number, tensor in enumerate(tensors):
                    entry = self._entry(row - first, number)
                    entry[0] = tensor.at(*index).pointer.address
                    if isinstance(tensor.strides[-1], Num):
                        entry[1] = tensor.strides[-1]

    def input(self, row: Int) -> Tensor:
        return Tensor(self._k, Pointer.at(self._entry(row, 0)[0], FLOAT32), [1])

    def output_and_operands(self, row: Int) -> list[Tensor]:
        tensors = []
        for number, operand in enumerate(self._operands[1:], 1):
            entry, stride = self._entry(row, number), operand.strides[-1]
            strides = [stride if isinstance(stride, int) else entry[1]]
            tensors.append(Tensor(self._k, Pointer.at(entry[0], operand.dtype), strides))
        return tensors


class _Dense:
    def __init__(self, k: KernelCode, spec: specs.Dense) -> None:
        self.k, self.spec = k, spec
        self.width = k.target.tile_columns(spec.length)
        self.panels = -(-spec.length // self.width)
        self.panel_size = spec.depth * self.width
        self.table = _RowTable(k, spec)
        self.sums = k.stack_array(k.target.tile_rows * self.width, FLOAT32)
        self.any_request: Request = k.request(0)
        self.weights = self.any_request.pointer(spec.weights, FLOAT32)

    def run(self) -> None:
        """Work is counted in (block, panel, tile of rows), and shared out in that order."""
        k = self.k
        counted = k.variable(0)
        with k.each_request() as request:
            counted.set(counted.get() + product(request.all(self.spec.rows)))
        rows = counted.get()
        with k.when(rows != 0):
            all_tiles = ceildiv(rows, k.target.tile_rows)
            blocks = ceildiv(all_tiles, _BLOCK_ROWS // k.target.tile_rows)
            begin, end = k.share(all_tiles * self.panels)
            with k.loop(0, blocks) as block:
                first_tile = block * all_tiles // blocks
                tiles = (block + 1) * all_tiles // blocks - first_tile
                before = first_tile * self.panels
                low, high = k.max(begin - before, 0), k.min(end - before, tiles * self.panels)
                with k.when(low < high):
                    first = first_tile * rows // all_tiles
                    stop = (first_tile + tiles) * rows // all_tiles
                    self.table.fill(first, stop)
                    self.run_block(
                        stop - first, tiles, k.number(low), k.number(high), block + 1 == blocks
                    )

    def run_block(self, rows: Num, tiles: Num, low: Num, high: Num, last: Num) -> None:
        k = self.k
        least, spare = rows // tiles, rows % tiles
        stop_panel = ceildiv(high, tiles)
        pace = ceildiv(self.width, tiles)
        with k.loop(low // tiles, stop_panel) as panel:
            weights = self.weights + panel * self.panel_size
            upcoming = self.upcoming(panel, last)
            before = panel * tiles
            with k.loop(k.max(low - before, 0), k.min(high - before, tiles)) as tile:
                first = tile * least + k.min(tile, spare)
                count = k.where(tile < spare, least + 1, least)
                ahead = upcoming + tile * pace * self.spec.depth
                for height in k.cases(count, range(1, k.target.tile_rows + 1)):
                    self.multiply(first, height, weights, ahead, pace)
                self.finish(first, count, panel * self.width)

    def upcoming(self, panel: Num, last_block: Num) -> Pointer:
        """The weights that will be wanted after this panel, even if they are another step's."""
        k = self.k
        position = k.launch[Launch.NEXT_WEIGHTS]
        following = (self.weights + (panel + 1) % self.panels * self.panel_size).address
        leaving = last_block & (panel + 1 == self.panels) & (position != 0)
        return Pointer.at(k.where(leaving, self.any_request.table[position], following), FLOAT32)

    def multiply(
        self, first: Num, height: int, weights: Pointer, ahead: Pointer, pace: Int
    ) -> None:
        """Sum one tile, and fetch this tile's part of the upcoming panel meanwhile."""
        k = self.k
        offsets = range(0, self.width, k.lanes)

        def columns(i: Num) -> list[Num]:
            for line in range(0, max(self.width // 2, 1), _LINE_FLOATS):
                (ahead + i * pace + line).prefetch()
            return [(weights + i * self.width + offset).load(Lanes(k.lanes)) for offset in offsets]

        inputs = [self.table.input(first + row) for row in range(height)]
        for row, sums in enumerate(
            multiply_tile(k, inputs, self.spec.depth, len(offsets), columns)
        ):
            for offset, total in zip(offsets, sums, strict=True):
                (self.sums + row * self.width + offset).store(total)

    def finish(self, first: Num, count: Num, column: Num) -> None:
        """Apply the formula to a tile of sums, and store the results."""
        k, length = self.k, self.spec.length
        columns = k.min(length - column, self.width) if length % self.width else self.width
        with k.loop(0, count) as row:
            output, *operands = self.table.output_and_operands(first + row)
            for start, lanes in k.vectors(columns):
                total = (self.sums + row * self.width + start).load(Lanes(k.lanes))
                inputs = [total, *(tensor.load(column + start, lanes) for tensor in operands)]
                output.store(column + start, lanes, render(k, self.spec.formula, inputs))


def dense(k: KernelCode, spec: specs.Dense) -> None:
    _Dense(k, spec).run()
