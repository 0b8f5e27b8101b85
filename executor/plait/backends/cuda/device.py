"""One GPU: its memory, its weights, its slots, and whether it has failed for good."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cupy import cuda
from cupy.cuda import driver, runtime

from plait.backends.backend import DeviceStats
from plait.backends.cuda import blas, compiler
from plait.backends.cuda.code import ENTRY
from plait.backends.cuda.graphs import CUDA_ERRORS
from plait.backends.cuda.memory import EXCLUSIVE, OUT_OF_MEMORY, Allocator, Berths, Weights
from plait.backends.cuda.slot import Slot
from plait.errors import MemoryLimitError, RunError
from plait.kernels.cache import LoadedCode

_MOST_SLOTS = 8
_BLOCKS_PER_PROCESSOR = 32


def count_devices() -> int:
    return int(runtime.getDeviceCount())


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.place = ordinal, f"cuda:{ordinal}"
        properties = runtime.getDeviceProperties(ordinal)
        self.architecture: int = properties["major"] * 10 + properties["minor"]
        self.most_blocks: int = properties["multiProcessorCount"] * _BLOCKS_PER_PROCESSOR
        """A larger grid would only queue."""
        self._total_bytes: int = properties["totalGlobalMem"]
        compiler.require_support(self.architecture)
        blas.library()
        runtime.setDevice(ordinal)
        self._stream = cuda.Stream(non_blocking=True)
        self.allocator = Allocator(self.place, self._make_room)
        self.weights, self.berths = Weights(self.allocator, self._stream), Berths(self.allocator)
        self.failure: str | None = None
        self._slots: list[Slot] = []
        self._idle: list[Slot] = []
        self._freed = threading.Condition(threading.Lock())

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes this the thread's device, and turns CUDA's errors into Plait's."""
        if self.failure:
            raise RunError(self.failure)
        try:
            runtime.setDevice(self.ordinal)
            yield
        except CUDA_ERRORS as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> Exception:
        """A sticky error is one that every later call gives too, so one more call tells."""
        try:
            self._stream.synchronize()
        except CUDA_ERRORS as sticky:
            self.failure = f"{self.place} has failed, and only a new process can use it: {sticky}"
            return RunError(self.failure)
        if isinstance(error, runtime.CUDARuntimeError | driver.CUDADriverError):
            is_full = error.status == OUT_OF_MEMORY
        else:
            is_full = isinstance(error, blas.BlasError) and error.is_out_of_memory
        return (MemoryLimitError if is_full else RunError)(f"{self.place}: {error}")

    def code_for(self, text: str) -> LoadedCode:
        """Its owner is the function to launch."""
        return compiler.device_code(text, self.place, self.architecture, self._load)

    def _load(self, cubin: bytes) -> LoadedCode:
        module = cuda.Module()
        with EXCLUSIVE:
            module.load(cubin)
            function = module.get_function(ENTRY)
        code = LoadedCode(function.ptr, len(cubin), function)
        # The module unloads when its last reference goes, which the chore then is.
        self.allocator.after(code, lambda: module)
        return code

    def take_slot(self) -> Slot:
        """The one used last, whose graphs are the likeliest to fit."""
        with self._freed:
            self._freed.wait_for(lambda: self._idle or len(self._slots) < _MOST_SLOTS)
            if self._idle:
                return self._idle.pop()
            self._slots.append(slot := Slot(self.allocator, self.architecture))
            return slot

    def give_back(self, slot: Slot) -> None:
        with self._freed:
            self._idle.append(slot)
            self._freed.notify()

    @property
    def slots_in_use(self) -> int:
        return len(self._slots) - len(self._idle)

    def _make_room(self) -> None:
        self.berths.drop_idle()
        with self._freed:
            for slot in self._idle:
                slot.drop_memory()

    def stats(self) -> DeviceStats:
        slots = list(self._slots)
        return DeviceStats(
            streams=len(slots),
            streams_in_use=self.slots_in_use,
            graphs=sum(slot.graphs.count() for slot in slots),
            captures=sum(slot.graphs.captures for slot in slots),
            replays=sum(slot.graphs.replays for slot in slots),
            fallbacks=sum(slot.graphs.fallbacks for slot in slots),
            busy_seconds=sum(slot.busy_ns for slot in slots) / 1e9,
            memory_bytes=self.allocator.held["device"],
            pinned_bytes=self.allocator.held["pinned"],
            total_memory_bytes=self._total_bytes,
        )
