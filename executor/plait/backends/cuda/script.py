"""The launches and cuBLAS calls that run a segment, on whichever slot.

A lone request's script fits its shapes exactly, and cuBLAS works on its tensors where they lie.
A group's depends only on rounded counts of members and rows, so that other groups can replay it:
each product's rows are listed in scratch, and one cuBLAS call takes them all.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from plait.backends.cuda.blas import GREATEST_INT, Matrix
from plait.backends.cuda.kernels import is_float_dense
from plait.backends.cuda.layout import Layout, aligned
from plait.backends.cuda.steps import Compiled, Steps, reader
from plait.backends.cuda.streams import LANES, StreamPlan
from plait.errors import MemoryLimitError
from plait.graph.types import FLOAT32
from plait.kernels import specs
from plait.kernels.cache import LoadedCode
from plait.kernels.segment import ABSOLUTE, Step
from plait.kernels.specs import Address, Argument, Operand
from plait.kernels.views import coalesce

_LEAST_ROW_STEP = 16
_MOST_MATRICES = 65535


class Region(Enum):
    """What an address counts from."""

    ANYWHERE = "nothing"
    MEMORY = "the slot's memory"
    SCRATCH = "the lane's scratch"


type Factor = tuple[Region, Matrix]


class Gemm(NamedTuple):
    """`extents` are the count, height, depth and length; `matrices` the left, right and output."""

    extents: tuple[int, int, int, int]
    matrices: tuple[Factor, Factor, Factor]
    compute_type: int


class KernelLaunch(NamedTuple):
    code: LoadedCode
    grid: tuple[int, int]
    pitch: int
    start: int
    scratch_offset: int


type Command = Gemm | KernelLaunch


@dataclass(frozen=True)
class Script:
    """Each step's commands, and what they need of each lane. `serial` names its graphs."""

    steps: Sequence[Sequence[Command]]
    streams: StreamPlan
    scratch_bytes: Sequence[int]
    blas_lanes: Collection[int]
    serial: int = field(default_factory=itertools.count().__next__)


def rounded_rows(rows: int) -> int:
    """Up to the next of eight sizes in each doubling."""
    step = max(_LEAST_ROW_STEP, 1 << max(rows.bit_length() - 4, 0))
    return rows + -rows % step


def _pitch(rows: int, columns: int, row_stride: int, column_stride: int) -> int | None:
    """The leading dimension under which cuBLAS can read such a matrix, if there is one."""
    pitch = row_stride if rows > 1 else columns
    fits = (column_stride == 1 or columns == 1) and columns <= pitch <= GREATEST_INT
    return pitch if fits else None


class ScriptWriter:
    def __init__(self, steps: Steps, layout: Layout, most_blocks: int, compute_type: int) -> None:
        self._steps, self._shape = steps, layout.shape
        self._most_blocks, self._compute_type = most_blocks, compute_type
        self._is_alone = layout.shape[0] == 1
        # Of a group's table, only the addresses of weights are read, and all members share those.
        self._table = layout.first_record()
        self._scratch_bytes = [0] * LANES

    def write(self, rows: Sequence[int]) -> Script:
        """`rows` has the height of each float `Dense`'s product."""
        steps, lanes = self._steps, self._steps.streams.lanes
        counts = dict(zip(steps.products.tolist(), rows, strict=True))
        commands = [
            self._commands(step, steps.compiled[step.kernel], counts.get(step.start, 0), lane)
            for step, lane in zip(steps.steps, lanes, strict=True)
        ]
        blas_lanes = {
            lane
            for lane, own in zip(lanes, commands, strict=True)
            if any(isinstance(command, Gemm) for command in own)
        }
        return Script(commands, steps.streams, self._scratch_bytes, blas_lanes)

    def _commands(self, step: Step, code: list[Compiled], rows: int, lane: int) -> list[Command]:
        if self._is_alone and not self._table[step.start]:
            return []
        if is_float_dense(step.kernel):
            return self._dense(step, code, rows, lane) if rows else []
        if self._is_alone and (gemm := self._matmul(step)):
            return [gemm]
        return [self._launch(step, code[0])]

    def _launch(self, step: Step, compiled: Compiled, scratch_offset: int = 0) -> KernelLaunch:
        members, pitch = self._shape
        blocks = max(self._most_blocks // members, 1)
        if self._is_alone:
            blocks = max(1, min(blocks, compiled.work.blocks(reader(self._table, step.start))))
        return KernelLaunch(compiled.code, (blocks, members), pitch, step.start, scratch_offset)

    def _factor(
        self,
        step: Step,
        address: Address | Argument,
        pitch: int,
        leap: int = 0,
        turned: bool = False,
    ) -> Factor:
        assert isinstance(address, Argument)
        place = step.start + address.index
        base, matrix = self._table[place], Matrix(self._table[place + 1], pitch, leap, turned)
        return Region.ANYWHERE if base == ABSOLUTE else Region.MEMORY, matrix

    def _dense(self, step: Step, code: list[Compiled], rows: int, lane: int) -> list[Command]:
        spec = step.kernel
        assert isinstance(spec, specs.Dense)
        depth, length = math.prod(spec.depth), spec.length
        if max(rows, depth, length) > GREATEST_INT:
            raise MemoryLimitError(f"{step.node.label}: {rows} rows are more than cuBLAS can take")
        before: list[Command] = []
        after: list[Command] = []
        used = 0
        if (left := self._in_place(step, spec.input, spec.depth)) is None:
            left, used = (
                (Region.SCRATCH, Matrix(0, depth)),
                aligned(rows * depth * FLOAT32.itemsize),
            )
            before.append(self._launch(step, code[0]))
        output = None if spec.formula.terms else self._in_place(step, spec.output, (length,))
        if output is None:
            output = Region.SCRATCH, Matrix(used, length)
            after.append(self._launch(step, code[1], used))
            used += rows * length * FLOAT32.itemsize
        self._scratch_bytes[lane] = max(self._scratch_bytes[lane], used)
        matrices = left, self._factor(step, spec.weights, length), output
        return [*before, Gemm((1, rows, depth, length), matrices, self._compute_type), *after]

    def _in_place(self, step: Step, operand: Operand, columns: Sequence[int]) -> Factor | None:
        """The operand of a `Dense` as a matrix, if its rows and its columns are evenly spaced."""
        if not self._is_alone:
            return None
        number, outer = reader(self._table, step.start), len(step.kernel.rows)
        strides = tuple(map(number, operand.strides))
        down = _one_loop(tuple(map(number, step.kernel.rows)), [strides[:outer]])
        along = _one_loop(tuple(columns), [strides[outer:]])
        pitch = down and along and _pitch(down[0], along[0], down[1], along[1])
        return self._factor(step, operand.address, pitch) if pitch else None

    def _matmul(self, step: Step) -> Gemm | None:
        """None unless this is a `MatMul` that one cuBLAS call can do."""
        if not isinstance(spec := step.kernel, specs.MatMul):
            return None
        number = reader(self._table, step.start)
        height, depth, length = map(number, (spec.height, spec.depth, spec.length))
        operands = spec.left, spec.right, spec.output
        strides = [tuple(map(number, operand.strides)) for operand in operands]
        batch = _one_loop(tuple(map(number, spec.rows)), [own[:-2] for own in strides])
        if not batch or min(batch) < 0 or batch[0] > _MOST_MATRICES:
            return None
        if not depth or max(height, depth, length) > GREATEST_INT:
            return None
        upright = _pitch(height, depth, *strides[0][-2:])
        pitches = (
            upright or _pitch(depth, height, strides[0][-1], strides[0][-2]),
            _pitch(depth, length, *strides[1][-2:]),
            _pitch(height, length, *strides[2][-2:]),
        )
        turned = (not upright, False, False)
        factors = [
            self._factor(step, operand.address, pitch, leap, is_turned)
            for operand, pitch, leap, is_turned in zip(
                operands, pitches, batch[1:], turned, strict=True
            )
            if pitch
        ]
        if len(factors) < len(operands):
            return None
        left, right, output = factors
        return Gemm((batch[0], height, depth, length), (left, right, output), self._compute_type)


def _one_loop(extents: tuple[int, ...], strides: Sequence[tuple[int, ...]]) -> list[int] | None:
    """The extent, then each view's stride, of the single loop that walks `extents`."""
    loops = coalesce(extents, strides) or [(1, (0,) * len(strides))]
    return [int(n) for n in (loops[0][0], *loops[0][1])] if len(loops) == 1 else None
