"""Links segments to machine code for one processor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plait.backends.backend import Call, Launch, Precision
from plait.backends.cpu import jit
from plait.backends.cpu.frame import CpuFrame
from plait.backends.cpu.kernels import generate
from plait.backends.cpu.target import Target
from plait.backends.cpu.team import team_of
from plait.backends.pipeline import PASSES
from plait.cache.mapping import address_of
from plait.graph.types import INT64
from plait.kernels.segment import Segment, Step
from plait.kernels.specs import Argument, Dense, Winograd


def _next_weights(steps: Sequence[Step]) -> list[int]:
    """For each step, the position in the table of the next packed weights' address, or 0."""
    positions, upcoming = [], 0
    for step in reversed(steps):
        positions.append(upcoming)
        if isinstance(step.kernel, Dense | Winograd) and isinstance(step.kernel.weights, Argument):
            upcoming = step.start + step.kernel.weights.index + 1
    return positions[::-1]


class CpuSegment:
    def __init__(self, segment: Segment, target: Target) -> None:
        # The tables hold bare addresses, so the constants and the code must be kept alive here.
        self._segment = segment
        self._code = {
            kernel: jit.native_code(repr(kernel), target, partial(generate, kernel, target))
            for kernel in dict.fromkeys(step.kernel for step in segment.steps)
        }
        launches = [
            (
                self._code[step.kernel].address,
                step.start,
                max(step.waits_for, default=-1) + 1,
                ahead,
            )
            for step, ahead in zip(segment.steps, _next_weights(segment.steps), strict=True)
        ]
        self._launches = np.array(launches, INT64)
        self._launches_address = address_of(self._launches)
        self._dynamic = np.array(segment.dynamic_positions, INT64)
        self._table = np.array([dim if isinstance(dim, int) else 0 for dim in segment.table], INT64)
        for position, constant in segment.constants:
            self._table[position] += address_of(constant)

    def launch(self, dynamic: Sequence[int], arena_bytes: int, scratch_bytes: int) -> Launch:
        table = self._table.copy()
        table[self._dynamic] += np.array(dynamic, INT64)
        return Launch(table, address_of(table), arena_bytes, scratch_bytes)

    def frame(self, calls: Sequence[Call], threads: int, pooled: bool = True) -> CpuFrame:
        return CpuFrame(self._launches_address, len(self._launches), calls, threads, pooled)


class CpuBackend:
    passes = PASSES

    def __init__(self, target: Target, precision: Precision = "float32") -> None:
        self.tiling = replace(target, bfloat16=precision == "bfloat16" and target.has("avx512bf16"))
        self.key = repr(self.tiling)

    def prepare(self, threads: int) -> None:
        team_of(threads)

    def link(self, segment: Segment) -> CpuSegment:
        return CpuSegment(segment, self.tiling)
