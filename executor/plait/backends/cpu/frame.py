"""Lays out one call of the driver: its records, each member's arena, and each thread's scratch."""

from array import array
from collections.abc import Sequence

import numpy as np

from plait.backends.backend import BadIndex, Call
from plait.backends.cpu.records import LINE, Job, Member
from plait.backends.cpu.repeater import repeat
from plait.backends.cpu.team import team_of
from plait.backends.repeating import Move, RepeatingFrame
from plait.cache.mapping import ALIGNMENT, address_of, aligned_bytes
from plait.graph.types import Array, DType
from plait.kernels.segment import ARENA, FIRST_ARRAY

_MOST_IDLE_ARENAS = 64
_LARGEST_IDLE_ARENA = 512 << 20

_idle_arenas: list[tuple[Array, int]] = []
"""Each with its address. The last one used is the first reused, since it is still in cache."""


def _take_arena(nbytes: int) -> tuple[Array, int]:
    try:
        memory, address = _idle_arenas.pop()
        if memory.size >= nbytes:
            return memory, address
    except IndexError:
        pass
    # The margin spares a run of growing shapes from allocating each time.
    return _new_arena(nbytes + nbytes // 4)


def _new_arena(nbytes: int) -> tuple[Array, int]:
    memory = aligned_bytes(nbytes)
    return memory, address_of(memory)


class CpuFrame(RepeatingFrame):
    def __init__(
        self, launches: int, steps: int, calls: Sequence[Call], threads: int, pooled: bool
    ) -> None:
        self._calls, self._steps, self._team = calls, steps, team_of(threads)
        self._drive = self._team.drive
        progress_bytes = steps * (threads + 1) * LINE * 8
        scratch_bytes = max(call.launch.scratch_bytes for call in calls)
        scratch_bytes += -scratch_bytes % ALIGNMENT
        shared_bytes = progress_bytes + scratch_bytes * threads
        nbytes = shared_bytes + sum(call.launch.arena_bytes for call in calls)
        self._arena = _take_arena(nbytes) if pooled else _new_arena(nbytes)
        progress = self._arena[1]
        arena = progress + shared_bytes
        self._members = []
        for launch, arrays, deadline_ns in calls:
            header = (launch.table_address, 0, deadline_ns or 0, 0, 0, 0)
            self._members.append(array("q", (*header, 0, arena, *map(address_of, arrays))))
            arena += launch.arena_bytes
        self._addresses = array("q", [member.buffer_info()[0] for member in self._members])
        members, scratch = self._addresses.buffer_info()[0], progress + progress_bytes
        job = (launches, 0, 0, members, len(calls), progress, scratch, scratch_bytes, threads, 0)
        self._job = array("q", job)

    def run(self, first: int, stop: int) -> None:
        job = self._job
        job[Job.FIRST], job[Job.STOP], job[Job.ABANDONED] = first, stop, 0
        self._drive(job.buffer_info()[0])

    def repeat(
        self, trips: int, before: Sequence[Move], after: Sequence[Move], going: Array | None
    ) -> int:
        self._job[Job.FIRST], self._job[Job.STOP] = 0, self._steps
        return repeat(self._team, self._job.buffer_info()[0], trips, before, after, going)

    def stop(self, member: int) -> None:
        self._members[member][Member.STOP] = 1

    def was_stopped(self, member: int) -> bool:
        return self._members[member][Member.STOP] != 0

    def bad_index(self, member: int) -> BadIndex | None:
        start, given, extent = self._members[member][Member.FAILED_STEP : Member.BASES]
        return BadIndex(start - 1, given, extent) if start else None

    def read(
        self,
        member: int,
        base: int,
        offset: int,
        dtype: DType,
        shape: Sequence[int],
        strides: Sequence[int],
    ) -> Array:
        if 0 in shape:
            return np.empty(shape, dtype)
        if base == ARENA:
            memory, address = self._arena
            offset += self._members[member][Member.BASES + ARENA] - address
        else:
            memory = self._calls[member].arrays[base - FIRST_ARRAY]
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, memory, offset, steps).copy()

    def release(self) -> None:
        if len(_idle_arenas) < _MOST_IDLE_ARENAS and self._arena[0].size <= _LARGEST_IDLE_ARENA:
            _idle_arenas.append(self._arena)
