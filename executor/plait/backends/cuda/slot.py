"""All that one request or group needs on the device: streams, memory, staging and graphs."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from cupy import cuda

from plait.backends.cuda.blas import Blas, Matrix
from plait.backends.cuda.code import THREADS
from plait.backends.cuda.graphs import Graphs
from plait.backends.cuda.memory import EXCLUSIVE, Allocation, Allocator
from plait.backends.cuda.script import Command, Factor, Gemm, Region, Script
from plait.backends.cuda.streams import LANES, START
from plait.errors import MemoryLimitError

_NOTHING = Allocation(0, 0)


class _Lane:
    """A stream. Its steps run in turn, so they can share scratch and a cuBLAS workspace."""

    def __init__(self) -> None:
        self.stream = cuda.Stream(non_blocking=True)
        self.scratch = self.workspace = _NOTHING
        self.blas: Blas | None = None


class Slot:
    """One thread uses it at a time. `staging` is pinned, and mirrors the start of `memory`."""

    def __init__(self, allocator: Allocator, architecture: int) -> None:
        self._allocator = allocator
        self._workspace_bytes = 32 << 20 if architecture >= 90 else 4 << 20
        self._lanes = [_Lane() for _ in range(LANES)]
        self._events: defaultdict[int, Any] = defaultdict(partial(cuda.Event, disable_timing=True))
        self._link, self._vacated = (cuda.Event(disable_timing=True) for _ in range(2))
        self._spinning = cuda.Event(disable_timing=True)
        self._sleeping = cuda.Event(block=True, disable_timing=True)
        self.started, self.ended = cuda.Event(), cuda.Event()
        self.stream = self._lanes[0].stream
        """Where copies and graphs go: the first lane, unless the caller has chosen another."""
        self.memory = self.pinned = _NOTHING
        self.staging = np.empty(0, np.uint8)
        self.graphs = Graphs()
        self.busy_ns = 0

    def switch_stream(self, stream: Any | None) -> None:
        stream = self._lanes[0].stream if stream is None else stream
        if stream is not self.stream:
            stream.wait_event(self._vacated)
            self.stream = stream

    def order(self, later: Any, earlier: Any) -> None:
        """What goes to one stream from now on waits for what has gone to the other."""
        if later is not earlier:
            self._link.record(earlier)
            later.wait_event(self._link)

    def mark(self, spin: bool) -> Any:
        """An event for the host to wait on. Spinning sees it sooner, but takes a core."""
        event = self._spinning if spin else self._sleeping
        event.record(self.stream)
        return event

    def vacate(self) -> None:
        """Note the end of this use, which the host need not have waited for."""
        self._vacated.record(self.stream)

    def drain(self) -> None:
        """After an error, when the lanes may not have been joined."""
        for stream in (self.stream, *(lane.stream for lane in self._lanes)):
            stream.synchronize()

    def reserve(self, memory_bytes: int, staging_bytes: int, script: Script) -> None:
        try:
            # The margin spares a run of growing shapes from losing its graphs each time.
            self._grow(memory_bytes, staging_bytes, script, margin=1.5)
        except MemoryLimitError:
            self.drop_memory()
            self._grow(memory_bytes, staging_bytes, script, margin=1)
        for number in script.blas_lanes:
            if (lane := self._lanes[number]).blas is None:
                space = lane.workspace = self._allocator.on_device(self._workspace_bytes)
                with EXCLUSIVE:
                    lane.blas = Blas(lane.stream.ptr, space.address, space.nbytes)

    def _grow(self, memory_bytes: int, staging_bytes: int, script: Script, margin: float) -> None:
        if self.memory.nbytes < memory_bytes:
            self._retire()
            self.memory = _NOTHING
            self.memory = self._allocator.on_device(int(memory_bytes * margin))
        if self.pinned.nbytes < staging_bytes:
            self.pinned = self._allocator.pinned(int(staging_bytes * margin))
            self.staging = self.pinned.as_bytes()
        for lane, nbytes in zip(self._lanes, script.scratch_bytes, strict=True):
            if lane.scratch.nbytes < nbytes:
                self._retire()
                lane.scratch = _NOTHING
                lane.scratch = self._allocator.on_device(int(nbytes * margin))

    def _retire(self) -> None:
        self._vacated.synchronize()
        self.graphs.clear()

    def drop_memory(self) -> None:
        self._retire()
        self.memory = self.pinned = _NOTHING
        self.staging = np.empty(0, np.uint8)
        for lane in self._lanes:
            lane.scratch = _NOTHING

    def graph_of(self, script: Script) -> Any | None:
        first = self._lanes[0].stream
        return self.graphs.find(script.serial, first, partial(self._issue_all, script))

    def play(self, script: Script) -> None:
        """Every step, by plain launches."""
        self.order(self._lanes[0].stream, self.stream)
        self._issue_all(script)
        self.order(self.stream, self._lanes[0].stream)

    def play_step(self, script: Script, step: int) -> None:
        lane = self._lanes[script.streams.lanes[step]]
        self.order(lane.stream, self.stream)
        for command in script.steps[step]:
            self._issue(command, lane)
        self.order(self.stream, lane.stream)

    def _issue_all(self, script: Script) -> None:
        plan, events, first = script.streams, self._events, self._lanes[0].stream
        if START in plan.signals:
            events[START].record(first)
        for step, commands in enumerate(script.steps):
            lane = self._lanes[plan.lanes[step]]
            for earlier in plan.waits[step]:
                lane.stream.wait_event(events[earlier])
            for command in commands:
                self._issue(command, lane)
            if step in plan.signals:
                events[step].record(lane.stream)
        for earlier in plan.joins:
            first.wait_event(events[earlier])

    def _issue(self, command: Command, lane: _Lane) -> None:
        if isinstance(command, Gemm):
            assert lane.blas is not None
            left, right, output = (self._resolve(factor, lane) for factor in command.matrices)
            lane.blas.multiply(command.extents, left, right, output, command.compute_type)
            return
        scratch = lane.scratch.address + command.scratch_offset
        numbers = (self.memory.address, command.pitch, command.start, scratch)
        launch: Any = command.code.owner
        launch(command.grid, (THREADS,), tuple(map(np.int64, numbers)), stream=lane.stream)

    def _resolve(self, factor: Factor, lane: _Lane) -> Matrix:
        region, matrix = factor
        if region is Region.ANYWHERE:
            return matrix
        base = self.memory if region is Region.MEMORY else lane.scratch
        return matrix._replace(address=base.address + matrix.address)
