"""One group's run through one segment: take a slot, upload, compute, download, give it back."""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from cupy import cuda

from plait.backends.backend import BadIndex, Call
from plait.backends.cuda.device import Device
from plait.backends.cuda.layout import STATUS_WORDS, Layout
from plait.backends.cuda.memory import copy_async
from plait.backends.cuda.script import Script
from plait.cache.mapping import address_of
from plait.errors import PlaitError
from plait.graph.types import INT64, Array, DType
from plait.kernels.segment import ARENA, FIRST_ARRAY


class CudaFrame:
    """The device cannot be interrupted: a member stopped meanwhile only loses its results."""

    def __init__(
        self, device: Device, calls: Sequence[Call], outputs: int, layout: Layout, script: Script
    ) -> None:
        self._device, self._calls, self._outputs = device, calls, outputs
        self._layout, self._script = layout, script
        self._stopped = [False] * len(calls)
        self._bad_indices: dict[int, BadIndex] = {}
        self._streams: list[object] = []
        self._is_in_flight = False
        self.device_ns = 0
        with device.current():
            for call in calls:
                for number in layout.residents:
                    if number < outputs:
                        value = call.arrays[number]
                        value.berth = device.berths.lend(value, value.nbytes)
            self._slot = device.take_slot()
            try:
                self._slot.reserve(layout.nbytes, layout.download_end, script)
            except BaseException:
                device.give_back(self._slot)
                raise

    def use_stream(self, stream: object) -> None:
        self._streams.append(stream)

    def run(self, first: int, stop: int) -> None:
        self._check_deadlines()
        if all(self._stopped):
            return
        slot, is_last = self._slot, stop == len(self._script.steps)
        with self._device.current():
            self._is_in_flight = True
            if first == 0:
                self._upload()
            self._compute(first, stop)
            self._download(is_last)
            self._is_in_flight = False
            self.device_ns = round(cuda.get_elapsed_time(slot.started, slot.ended) * 1e6)
        slot.busy_ns += self.device_ns
        self._read_statuses()
        self._check_deadlines()
        if is_last:
            for call, offsets in zip(self._calls, self._layout.arrays, strict=True):
                for number in self._layout.results:
                    call.arrays[number][...] = self._staged(call.arrays[number], offsets[number])

    def _staged(self, like: Array, offset: int) -> Array:
        return np.ndarray(like.shape, like.dtype, self._slot.staging, offset)

    def _upload(self) -> None:
        slot, layout = self._slot, self._layout
        slot.switch_stream(self._streams[0] if self._streams else None)
        for other in self._streams[1:]:
            slot.order(slot.stream, other)
        layout.write_records(slot.staging, slot.memory.address)
        slot.staging[layout.statuses : layout.upload_end] = 0
        for call, offsets in zip(self._calls, layout.arrays, strict=True):
            for number in layout.feeds:
                self._staged(call.arrays[number], offsets[number])[...] = call.arrays[number]
        copy_async(slot.memory.address, slot.pinned.address, layout.upload_end, slot.stream)
        self._move_residents(outward=False)

    def _compute(self, first: int, stop: int) -> None:
        slot, script = self._slot, self._script
        is_whole = stop - first == len(script.steps)
        graph = slot.graph_of(script) if is_whole else None
        slot.started.record(slot.stream)
        if graph is not None:
            graph.launch(slot.stream)
        elif is_whole:
            slot.play(script)
        else:
            for step in range(first, stop):
                slot.play_step(script, step)
        slot.ended.record(slot.stream)

    def _download(self, is_last: bool) -> None:
        """The host waits for its own results alone. Whoever reads the rest waits for theirs."""
        slot, layout = self._slot, self._layout
        start, end = layout.statuses, layout.download_end if is_last else layout.upload_end
        copy_async(
            slot.pinned.address + start, slot.memory.address + start, end - start, slot.stream
        )
        fetched = slot.mark(spin=self._device.slots_in_use == 1)
        if is_last:
            self._move_residents(outward=True)
        slot.vacate()
        fetched.synchronize()

    def _move_residents(self, outward: bool) -> None:
        slot = self._slot
        numbers = [n for n in self._layout.residents if (n < self._outputs) == outward]
        for call, offsets in zip(self._calls, self._layout.arrays, strict=True):
            for number in numbers:
                value, inside = call.arrays[number], slot.memory.address + offsets[number]
                berth = value.berth
                slot.stream.wait_event(berth.filled)
                if outward:
                    copy_async(berth.memory.address, inside, value.nbytes, slot.stream)
                    berth.filled.record(slot.stream)
                else:
                    copy_async(inside, berth.memory.address, value.nbytes, slot.stream)

    def _read_statuses(self) -> None:
        shape = len(self._calls), STATUS_WORDS
        statuses = np.ndarray(shape, INT64, self._slot.staging, self._layout.statuses)
        for member, (start, given, extent) in enumerate(statuses.tolist()):
            if start:
                self._bad_indices[member] = BadIndex(start - 1, given, extent)
                self.stop(member)

    def _check_deadlines(self) -> None:
        now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        for member, call in enumerate(self._calls):
            if call.deadline_ns is not None and now >= call.deadline_ns:
                self.stop(member)

    def stop(self, member: int) -> None:
        self._stopped[member] = True

    def was_stopped(self, member: int) -> bool:
        return self._stopped[member]

    def bad_index(self, member: int) -> BadIndex | None:
        return self._bad_indices.get(member)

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
        slot, layout = self._slot, self._layout
        offset += (
            layout.arenas[member] if base == ARENA else layout.arrays[member][base - FIRST_ARRAY]
        )
        steps = [stride * dtype.itemsize for stride in strides]
        reaches = [(extent - 1) * step for extent, step in zip(shape, steps, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
        with self._device.current():
            copy_async(
                address_of(span), slot.memory.address + offset - before, span.size, slot.stream
            )
            slot.stream.synchronize()
        return np.ndarray(shape, dtype, span, before, steps).copy()

    def release(self) -> None:
        # An error here is that of a device that has failed, which the next run will report.
        try:
            with suppress(PlaitError), self._device.current():
                if self._is_in_flight:
                    self._slot.drain()
                self._device.allocator.tidy()
        finally:
            self._device.give_back(self._slot)
