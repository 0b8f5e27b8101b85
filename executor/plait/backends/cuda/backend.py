"""Links segments to kernels and weights on one GPU."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from cupy import cuda

from plait.backends.backend import Call, Precision
from plait.backends.cuda.blas import COMPUTE_TYPES
from plait.backends.cuda.device import Device
from plait.backends.cuda.frame import CudaFrame
from plait.backends.cuda.kernels import is_float_dense
from plait.backends.cuda.layout import Layout
from plait.backends.cuda.script import Script, ScriptWriter, rounded_rows
from plait.backends.cuda.steps import CudaLaunch, Steps, reader
from plait.backends.cuda.tiling import CudaTiling
from plait.backends.pipeline import PASSES
from plait.cache.mapping import address_of
from plait.cache.memory import MemoryCache
from plait.errors import InputError
from plait.graph.types import INT64
from plait.kernels.segment import Segment

_MOST_SCRIPTS = 512
_MOST_SCRIPTED_STEPS = 1 << 16


class CudaSegment:
    _serial_numbers = itertools.count()

    def __init__(self, segment: Segment, device: Device, compute_type: int) -> None:
        self._device, self._compute_type = device, compute_type
        with device.current():
            self._weights = device.weights.upload([array for _, array in segment.constants])
            addresses = [weight.copy.address for weight in self._weights]
            self._steps = Steps(segment, addresses, device.code_for)
        self._products = [step for step in segment.steps if is_float_dense(step.kernel)]
        size = len(segment.steps)
        self._alone: MemoryCache[tuple[Layout, Script]]
        self._alone = MemoryCache(_MOST_SCRIPTS, _MOST_SCRIPTED_STEPS, lambda _: size)
        self._together: MemoryCache[Script]
        self._together = MemoryCache(_MOST_SCRIPTS, _MOST_SCRIPTED_STEPS, lambda _: size)

    def launch(self, dynamic: Sequence[int], arena_bytes: int, scratch_bytes: int) -> CudaLaunch:
        table = self._steps.table.copy()
        table[self._steps.dynamic] += np.array(dynamic, INT64)
        numbers = table.tolist()
        counts = [math.prod(map(reader(numbers, s.start), s.kernel.rows)) for s in self._products]
        serial, rows = next(self._serial_numbers), np.array(counts, INT64)
        return CudaLaunch(table, address_of(table), arena_bytes, scratch_bytes, serial, rows)

    def frame(self, calls: Sequence[Call], threads: int, pooled: bool = True) -> CudaFrame:
        layout, script = self._for_group(calls) if len(calls) > 1 else self._for_one(calls[0])
        return CudaFrame(self._device, calls, self._steps.outputs, layout, script)

    def _for_one(self, call: Call) -> tuple[Layout, Script]:
        def make() -> tuple[Layout, Script]:
            layout = Layout(self._steps, [call])
            return layout, self._script(layout, layout.rows.tolist())

        assert isinstance(call.launch, CudaLaunch)
        return self._alone.get(call.launch.serial, make)

    def _for_group(self, calls: Sequence[Call]) -> tuple[Layout, Script]:
        layout = Layout(self._steps, calls)
        rows = tuple(map(rounded_rows, layout.rows.tolist()))
        key = layout.shape, rows
        return layout, self._together.get(key, lambda: self._script(layout, rows))

    def _script(self, layout: Layout, rows: Sequence[int]) -> Script:
        writer = ScriptWriter(self._steps, layout, self._device.most_blocks, self._compute_type)
        return writer.write(rows)


class CudaBackend:
    passes = PASSES
    tiling = CudaTiling()

    def __init__(self, device: Device, precision: Precision) -> None:
        self._device, self._compute_type = device, COMPUTE_TYPES[precision]
        self.key = f"{device.place} {precision}"

    def prepare(self, threads: int) -> None:
        with self._device.current():
            self._device.give_back(self._device.take_slot())

    def link(self, segment: Segment) -> CudaSegment:
        return CudaSegment(segment, self._device, self._compute_type)

    def require_stream(self, stream: object) -> None:
        place = self._device.place
        if not isinstance(stream, cuda.Stream):
            raise InputError(f"a stream must be a cupy.cuda.Stream, not {type(stream).__name__}")
        # A stream from another library does not know its device.
        if stream.device_id not in (-1, self._device.ordinal):
            raise InputError(f"the stream belongs to cuda:{stream.device_id}, not to {place}")
