"""Lists the rows of a whole group of requests, so that one tile can hold rows of several."""

from collections.abc import Sequence

from plait.backends.cpu.calls import KernelCode, Tensor, product
from plait.backends.cpu.values import Int, Num, Pointer
from plait.kernels.specs import Argument, Extents, Operand


class RowTable:
    """For each row and operand it holds an address, then the inner strides that are not static."""

    def __init__(
        self, k: KernelCode, rows: Extents, operands: Sequence[Operand], capacity: int
    ) -> None:
        self._k, self._rows = k, rows
        self._columns: dict[Operand, int] = {}
        self._width = 0
        for operand in dict.fromkeys(filter(self._varies, operands)):
            self._columns[operand] = self._width
            self._width += 1 + len(self._dynamic_strides(operand))
        self._words = k.stack_array(capacity * self._width)
        self._shared = {
            part: k.request(0).tensor(part) for part in operands if not self._varies(part)
        }

    def _varies(self, operand: Operand) -> bool:
        moves = any(stride != 0 for stride in operand.strides[: len(self._rows)])
        return moves or not operand.is_constant or bool(self._dynamic_strides(operand))

    def _dynamic_strides(self, operand: Operand) -> list[Argument]:
        return [s for s in operand.strides[len(self._rows) :] if isinstance(s, Argument)]

    def count_rows(self) -> Num:
        total = self._k.variable(0)
        with self._k.each_request() as request:
            total.set(total.get() + product(request.all(self._rows)))
        return total.get()

    def fill(self, first: Num, stop: Num) -> None:
        """Take rows `first` to `stop`, counted through the whole group."""
        k = self._k
        passed, entry = k.variable(0), k.variable(0)
        with k.each_request() as request:
            extents, before = request.all(self._rows), passed.get()
            passed.set(before + product(extents))
            tensors = {operand: request.tensor(operand) for operand in self._columns}
            low, high = k.overlap(first, stop, before, product(extents))
            with k.when(low < high), k.each_between(extents, low, high) as index:
                for operand, column in self._columns.items():
                    words = self._words + entry.get() + column
                    words[0] = tensors[operand].at(*index).pointer.address
                    for offset, stride in enumerate(self._dynamic_strides(operand), 1):
                        words[offset] = request[stride]
                entry.set(entry.get() + self._width)

    def row(self, number: Int, operand: Operand) -> Tensor:
        """The operand's part for one row of the table, with its inner loops open."""
        if operand in self._shared:
            return self._shared[operand].at(*[0] * len(self._rows))
        words = self._words + number * self._width + self._columns[operand]
        stored = {s: words[offset] for offset, s in enumerate(self._dynamic_strides(operand), 1)}
        inner = operand.strides[len(self._rows) :]
        strides = [stored[s] if isinstance(s, Argument) else int(s) for s in inner]
        return Tensor(self._k, Pointer.at(words[0], operand.dtype), strides)
