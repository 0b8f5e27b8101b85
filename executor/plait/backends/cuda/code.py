"""The vocabulary that CUDA kernels are written in: arguments, loops, tensors and folds.

One launch serves a whole group. `blockIdx.y` picks a member's record of arguments, which lies in
device memory, and every loop strides over the grid. So any grid is right for any shapes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from plait.backends.cuda.values import Arithmetic, Num, c_type
from plait.graph.types import BOOL, DType
from plait.kernels.specs import Address, Argument, Extent, Operand

ENTRY = "plait_kernel"
THREADS = 256
WARP = 32

type Index = int | str | Num


@dataclass(frozen=True)
class Work:
    """A kernel has a task for each tile of `extents`, and a block takes `per_block` at a time."""

    extents: tuple[Extent, ...]
    tiles: tuple[int, ...]
    per_block: int

    def blocks(self, number: Callable[[Extent], int]) -> int:
        pairs = zip(self.extents, self.tiles, strict=True)
        return -(-math.prod(-(-number(extent) // tile) for extent, tile in pairs) // self.per_block)


@dataclass(frozen=True)
class Source:
    text: str
    work: Work


@dataclass(frozen=True)
class Team:
    """Threads that fold one row between them, and lie `spacing` apart in their block."""

    size: int
    spacing: int = 1

    @property
    def rank(self) -> str:
        """This thread's place in its team."""
        return f"(threadIdx.x / {self.spacing} % {self.size})"

    @property
    def number(self) -> str:
        """The team's place in its block."""
        return f"threadIdx.x / {self.size}" if self.spacing == 1 else f"threadIdx.x % {WARP}"


A_WARP, A_BLOCK = Team(WARP), Team(THREADS)
A_COLUMN = Team(THREADS // WARP, WARP)
"""One thread of each warp, so that a warp reads the same place of adjacent rows."""


class Code(Arithmetic):
    """One kernel. A step's first argument is its `note`, which is 0 if there is nothing to do."""

    note = "arguments[0]"

    def __init__(self) -> None:
        super().__init__()
        self._preamble: dict[str, str] = {}
        self._work: Work | None = None

    def finish(self) -> Source:
        assert self._work is not None
        opening = [
            f'extern "C" __global__ void __launch_bounds__({THREADS}) {ENTRY}(',
            "    const long long* records, long long pitch, long long start, float* scratch) {",
            "  const long long* arguments = records + blockIdx.y * pitch + start;",
            f"  if ({self.note} == 0) return;",
            *(f"  {declaration};" for declaration in self._preamble.values()),
        ]
        return Source("\n".join([*opening, *self.lines, "}\n"]), self._work)

    def extent(self, extent: Extent) -> str:
        if not isinstance(extent, Argument):
            return f"{extent}ll"
        name = f"n{extent.index}"
        self._preamble[name] = f"const long long {name} = arguments[{extent.index}]"
        return name

    def product(self, extents: Sequence[Extent]) -> str:
        return f"({' * '.join(map(self.extent, extents)) or '1ll'})"

    def pointer(self, address: Address | Argument, dtype: DType) -> str:
        """An address's second place holds the whole of it by the time a kernel runs."""
        assert isinstance(address, Argument)
        name, stored = f"p{address.index}", "unsigned char" if dtype == BOOL else c_type(dtype)
        self._preamble[name] = f"{stored}* {name} = ({stored}*)arguments[{address.index + 1}]"
        return name

    def shared(self, dtype: DType, *shape: int) -> str:
        name = self.fresh_name()
        extents = "".join(f"[{extent}]" for extent in shape)
        self._preamble[name] = f"__shared__ {c_type(dtype)} {name}{extents}"
        return name

    def at(self, operand: Operand, *indices: Index, beyond: Index = 0) -> str:
        """The element at one index for each loop, or `beyond` it by that many more."""
        pairs = zip(indices, operand.strides, strict=True)
        terms = [f"({index}) * {self.extent(stride)}" for index, stride in pairs if stride != 0]
        offset = " + ".join([*terms, str(beyond)] if beyond or not terms else terms)
        return f"{self.pointer(operand.address, operand.dtype)}[{offset}]"

    def load(self, operand: Operand, *indices: Index) -> Num:
        return self.value(self.at(operand, *indices), operand.dtype)

    def unravel(self, flat: Index, extents: Sequence[Extent | str]) -> list[Num]:
        indices = []
        for extent in reversed(extents[1:]):
            size = extent if isinstance(extent, str) else self.extent(extent or 1)
            indices.append(self.value(f"{flat} % {size}"))
            flat = self.value(f"{flat} / {size}")
        return [self.value(str(flat)), *reversed(indices)] if extents else []

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, first: Index, stop: Index, step: Index = 1) -> Iterator[str]:
        name = self.fresh_name()
        with self.block(f"for (long long {name} = {first}; {name} < {stop}; {name} += {step})"):
            yield name

    def barrier(self) -> None:
        self.line("__syncthreads();")

    @contextmanager
    def each_element(self, extents: Sequence[Extent]) -> Iterator[tuple[str, list[Num]]]:
        """A thread for each. Gives its flat index, and its index along each extent."""
        self._work = Work(tuple(extents), (1,) * len(extents), THREADS)
        first = f"blockIdx.x * {THREADS}ll + threadIdx.x"
        with self.loop(first, self.product(extents), f"gridDim.x * {THREADS}ll") as flat:
            yield flat, self.unravel(flat, extents)

    @contextmanager
    def each_tile(self, extents: Sequence[Extent], tiles: Sequence[int]) -> Iterator[list[Num]]:
        """A block for each tile of the last extents. Gives the indices of its first element."""
        tiles = (*[1] * (len(extents) - len(tiles)), *tiles)
        self._work = Work(tuple(extents), tiles, 1)
        pairs = zip(map(self.extent, extents), tiles, strict=True)
        counts = [f"(({extent} + {tile - 1}) / {tile})" for extent, tile in pairs]
        with self.loop("blockIdx.x", " * ".join(counts), "gridDim.x") as flat:
            indices = zip(self.unravel(flat, counts), tiles, strict=True)
            yield [self.value(f"{index} * {tile}") for index, tile in indices]

    @contextmanager
    def each_team(self, extents: Sequence[Extent], team: Team) -> Iterator[tuple[Num, list[Num]]]:
        """A team for each element. Gives whether it is real, and its indices.

        All of a block's threads must meet at each fold, so spare teams repeat the last element.
        """
        teams, count = THREADS // team.size, self.product(extents)
        self._work = Work(tuple(extents), (1,) * len(extents), teams)
        with self.loop(f"blockIdx.x * {teams}ll", count, f"gridDim.x * {teams}ll") as first:
            wanted = self.value(f"{first} + {team.number}")
            real = self.value(f"{wanted} < {count}", BOOL)
            yield real, self.unravel(self.value(f"{real} ? {wanted} : {count} - 1"), extents)

    def across(self, team: Team, part: Num, combine: Callable[[Num, Num], Num]) -> Num:
        """Each thread's part folded into one, which all of the team get."""
        distance = team.spacing
        while distance < WARP:
            other = self.value(f"__shfl_xor_sync(0xffffffffu, {part}, {distance})", part.dtype)
            part, distance = combine(part, other), distance * 2
        if team.size * team.spacing == WARP:
            return part
        parts = self.shared(part.dtype, THREADS)
        self.assign(f"{parts}[threadIdx.x]", part)
        self.barrier()
        part = self.value(f"{parts}[threadIdx.x % {WARP}]", part.dtype)
        for first in range(WARP, THREADS, WARP):
            part = combine(part, self.value(f"{parts}[{first} + threadIdx.x % {WARP}]", part.dtype))
        self.barrier()
        return part
