"""What a kernel sees when it is called: a group of requests, and its own share of their work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np

from plait.backends.cpu.code import Code
from plait.backends.cpu.records import Launch, Member
from plait.backends.cpu.target import Target
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.graph.types import FLOAT32, DType
from plait.kernels.specs import Address, Argument, Extent, Extents, Operand

_TURNS_PER_CHECK = 64


class Tensor:
    """A pointer, and a stride for each loop that is still open."""

    def __init__(self, code: Code, pointer: Pointer, strides: Sequence[Int]) -> None:
        self._code, self.pointer, self.strides = code, pointer, strides

    def at(self, *indices: Int) -> Tensor:
        """The part at these indices of the leading loops."""
        steps = (index * stride for index, stride in zip(indices, self.strides, strict=False))
        return Tensor(self._code, self.pointer + sum(steps), self.strides[len(indices) :])

    def as_type(self, dtype: DType) -> Tensor:
        return Tensor(self._code, Pointer.at(self.pointer.address, dtype), self.strides)

    def load(self, start: Int, lanes: Lanes) -> Num:
        """A vector along the first open loop."""
        return self._code.load(self.at(start).pointer, self.strides[0], lanes)

    def store(self, start: Int, lanes: Lanes, number: Num) -> None:
        self._code.store(self.at(start).pointer, self.strides[0], lanes, number)


def is_wanted(k: Code, member: Pointer) -> Num:
    """Whether a request still waits for its answer. Stops it if it is overdue."""
    with k.when(member[Member.DEADLINE] != 0), k.when(k.now() >= member[Member.DEADLINE]):
        (member + Member.STOP).update_shared("xchg", 1)
    return (member + Member.STOP).read_shared() == 0


class Request:
    """One request's arguments for this step."""

    def __init__(self, code: Code, member: Pointer, start: Num) -> None:
        self._code, self._member, self._start = code, member, start
        self.table = Pointer.at(member[Member.TABLE])
        self._arguments = self.table + start

    @property
    def cost(self) -> Num:
        return self._arguments[0]

    def __getitem__(self, extent: Extent) -> Int:
        return self._arguments[extent.index] if isinstance(extent, Argument) else int(extent)

    def all(self, extents: Extents) -> list[Int]:
        return [self[extent] for extent in extents]

    def pointer(self, address: Address | Argument, dtype: DType) -> Pointer:
        assert isinstance(address, Argument)
        base = self._member[self._arguments[address.index] + Member.BASES]
        return Pointer.at(base + self._arguments[address.index + 1], dtype)

    def tensor(self, operand: Operand) -> Tensor:
        pointer = self.pointer(operand.address, operand.dtype)
        return Tensor(self._code, pointer, self.all(operand.strides))

    @contextmanager
    def loop_while_wanted(self, start: Int, stop: Int) -> Iterator[Num]:
        """A loop that may be long, and so is left unfinished if the request is stopped."""
        k = self._code
        with (
            k.loop(start, stop, _TURNS_PER_CHECK) as first,
            k.when(is_wanted(k, self._member)),
            k.loop(first, k.min(first + _TURNS_PER_CHECK, stop)) as index,
        ):
            yield index

    def report_bad_index(self, index: Num, extent: Int) -> None:
        """Fail this request. Only the first report is kept."""
        with self._code.when((self._member + Member.STOP).update_shared("xchg", 1) == 0):
            self._member[Member.FAILED_STEP] = self._start + 1
            self._member[Member.BAD_INDEX] = index
            self._member[Member.AXIS_EXTENT] = extent


class KernelCode(Code):
    """The driver calls a kernel once for each of `tiles` tiles, in any order and on any thread."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, 6)
        members, self.count, launch, self.tile, self.tiles, scratch = self.parameters
        self._members, self.launch = Pointer.at(members), Pointer.at(launch)
        self.scratch = Pointer.at(scratch, FLOAT32)

    def request(self, index: Int) -> Request:
        return Request(self, Pointer.at(self._members[index]), self.launch[Launch.START])

    @contextmanager
    def each_request(self) -> Iterator[Request]:
        """Every request whose result is not empty."""
        with self.loop(0, self.count) as index:
            request = self.request(index)
            with self.when(request.cost != 0):
                yield request

    @contextmanager
    def apart(self, *arguments: Any) -> Iterator[list[Any]]:
        """A `subroutine` that takes integers, tensors and lists of them."""

        def taken_apart(item: Any) -> list[Int]:
            if isinstance(item, Tensor):
                return [item.pointer.address, *item.strides]
            return (
                [w for part in item for w in taken_apart(part)]
                if isinstance(item, list)
                else [item]
            )

        def rebuilt(item: Any, words: Iterator[Int]) -> Any:
            if isinstance(item, Tensor):
                pointer = Pointer.at(self.number(next(words)), item.pointer.dtype)
                return Tensor(self, pointer, [next(words) for _ in item.strides])
            return (
                [rebuilt(part, words) for part in item] if isinstance(item, list) else next(words)
            )

        with self.subroutine(*taken_apart(list(arguments))) as words:
            yield rebuilt(list(arguments), iter(words))

    def is_index(self, index: Int, extent: Int) -> Num:
        """Whether it is in `range(extent)`. Unsigned, a negative number is too large."""
        unsigned = np.dtype(np.uint64)
        return self.number(index).cast(unsigned) < self.number(extent).cast(unsigned)

    def share(self, total: Int) -> tuple[Num, Num]:
        """This tile's part of `range(total)`."""
        return self.tile * total // self.tiles, (self.tile + 1) * total // self.tiles

    def overlap(self, begin: Int, end: Int, before: Int, size: Int) -> tuple[Num, Num]:
        """What `range(begin, end)` has of the `size` items after `before`, counted from there."""
        return self.number(self.max(begin - before, 0)), self.number(self.min(end - before, size))

    def each_shared(self, extents: Sequence[Int]) -> AbstractContextManager[list[Int]]:
        """This tile's part of a nest of loops, as their indices."""
        return self.each_between(extents, *self.share(product(extents)))

    @contextmanager
    def each_between(self, extents: Sequence[Int], begin: Int, end: Int) -> Iterator[list[Int]]:
        """Turns `begin` to `end` of a nest of loops."""
        # The innermost loop that turns at all runs without dividing.
        turning = [
            n for n, extent in enumerate(extents) if not isinstance(extent, int) or extent > 1
        ]
        if len(turning) < 2:
            with self.loop(begin, end) as flat:
                yield [flat if n in turning else 0 for n in range(len(extents))]
            return
        outer, (inner, *ones) = extents[: turning[-1]], extents[turning[-1] :]
        with self.loop(begin // inner, ceildiv(end, inner)) as line:
            indices, before = unravel(line, outer), line * inner
            with self.loop(*self.overlap(begin, end, before, inner)) as index:
                yield [*indices, index, *[0] * len(ones)]


def product(extents: Sequence[Int]) -> Int:
    total: Int = 1
    for extent in extents:
        total = total * extent
    return total


def unravel(flat: Int, extents: Sequence[Int]) -> list[Int]:
    """The indices of the `flat`th turn of a nest of loops."""
    indices: list[Int] = []
    for extent in reversed(extents[1:]):
        indices.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(indices)] if extents else []


def ceildiv(a: Int, b: Int) -> Int:
    return (a + b - 1) // b


@contextmanager
def nest(code: Code, extents: Sequence[int]) -> Iterator[tuple[list[Int], Int]]:
    """Nested loops: their indices, and how many turns of the innermost came before."""
    with ExitStack() as loops:
        indices: list[Int] = [loops.enter_context(code.loop(0, extent)) for extent in extents]
        turn: Int = 0
        for index, extent in zip(indices, extents, strict=True):
            turn = turn * extent + index
        yield indices, turn
