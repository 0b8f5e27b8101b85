"""The parts of CuPy that need a driver, on the simulated machine. The rest of CuPy stays real."""

# ruff: noqa: N802

import ctypes
from types import SimpleNamespace

import numpy as np
from cuda import pathfinder
from cupy import cuda
from cupy.cuda import nvrtc, runtime

from plait.backends.cuda.code import ENTRY
from tests.cuda.double import machine as status
from tests.cuda.double.blas import Blas
from tests.cuda.double.machine import Capture, Machine, Queue, no_clock

machine: Machine


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        with machine.call("Stream"):
            if null or ptds or not non_blocking:
                machine.refuse("a stream that blocks on the legacy stream")
            self.queue = Queue(machine, machine.device)
            self.ptr, self.device_id = self.queue.number, machine.device

    def synchronize(self):
        with machine.call("synchronize", waits=True):
            machine.forbid_during([self.queue.capture], "a wait for a stream")
            machine.wait_for(self.queue.clock)

    def wait_event(self, event):
        queue, capture = self.queue, event.capture
        with machine.call("wait_event"):
            if capture is None:
                what = "a wait for an outside event"
                machine.forbid_during([queue.capture], what, status.CAPTURE_ISOLATION)
                queue.clock = np.maximum(queue.clock, event.clock)
            elif capture in machine.captures:
                queue.capture = capture
                capture.reached[queue] = capture.reached.get(queue, frozenset()) | event.reached
            else:
                machine.refuse("a wait for an event of a capture that has ended")

    def begin_capture(self, mode=None):
        with machine.call("begin_capture"):
            machine.forbid_during([self.queue.capture], "another capture")
            self.queue.capture = Capture(self.queue, reached={self.queue: frozenset()})
            machine.captures.add(self.queue.capture)

    def end_capture(self):
        with machine.call("end_capture"):
            capture = self.queue.capture
            if capture is None or capture.origin is not self.queue:
                machine.refuse("the end of a capture that this stream did not begin")
            machine.captures.remove(capture)
            for queue in capture.reached:
                queue.capture = None
            if capture.is_spoilt:
                raise runtime.CUDARuntimeError(status.CAPTURE_INVALIDATED)
            if len(capture.reached[self.queue]) < len(capture.nodes):
                machine.refuse("a stream that never rejoins its capture", status.CAPTURE_UNJOINED)
            if machine.refuses_graphs:
                raise runtime.CUDARuntimeError(status.OUT_OF_MEMORY)
            return Graph(capture)


class Graph:
    def __init__(self, capture):
        self._capture = capture

    def launch(self, stream=None):
        with machine.call("Graph.launch"):
            machine.require_device("a graph", self._capture.origin.device)
            machine.forbid_during([stream.queue.capture], "a graph's launch")
            machine.replay(self._capture, stream.queue)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        with machine.call("Event"):
            self.device, self.is_timed = machine.device, not disable_timing
            self.clock, self.capture, self.reached, self.tick = no_clock(), None, None, None

    def record(self, stream=None):
        with machine.call("record"):
            machine.require_device("an event", self.device)
            self.capture, self.tick = stream.queue.capture, None
            if self.capture:
                self.reached = self.capture.reached[stream.queue]
            else:
                machine.enqueue(stream.queue, lambda: setattr(self, "tick", next(machine.ticks)))
                self.clock = stream.queue.clock

    def synchronize(self):
        with machine.call("synchronize", waits=True):
            machine.forbid_during([self.capture], "a wait for an event")
            machine.wait_for(self.clock)


def get_elapsed_time(start_event, end_event):
    """A millisecond for each event that was reached in between."""
    with machine.call("get_elapsed_time"):
        if any(not event.is_timed or event.tick is None for event in (start_event, end_event)):
            machine.refuse("the time of an event that has none")
        return float(end_event.tick - start_event.tick)


class Module:
    def load(self, cubin):
        with machine.call("Module.load"):
            machine.forbid_during(machine.captures, "loading a module")
            self.text, self.device = machine.hardware.texts[cubin], machine.device
            machine.hardware.expect(self.text)

    def get_function(self, name):
        assert name == ENTRY
        return Function(self)


class Function:
    def __init__(self, module):
        self.module, self.ptr = module, id(self)

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        text, hardware = self.module.text, machine.hardware
        with machine.call("launch"):
            machine.require_device("a kernel", self.module.device)
            machine.require_device("memory", machine.owner_of(args[0]))
            (x, y), (threads,) = grid, block
            if not (0 < x < 2**31 and 0 < y < 2**16 and 0 < threads <= 1024):
                machine.refuse("a grid or a block beyond the limits")
            assert [type(argument) for argument in args] == [np.int64] * 4
            words, meets = np.array(args), "__syncthreads" in text or "__shfl" in text

            def work():
                code = hardware.function(text)
                hardware.library.sim_launch(code, x, y, threads, words.ctypes.data, meets)

            machine.enqueue(stream.queue, work)


class Runtime:
    """The functions of `cupy.cuda.runtime`, under its names."""

    @staticmethod
    def getDeviceCount():
        return machine.devices

    @staticmethod
    def getDeviceProperties(device):
        return {"major": 9, "minor": 0, "multiProcessorCount": 1, "totalGlobalMem": 1 << 30}

    @staticmethod
    def setDevice(device):
        machine.device = device

    @staticmethod
    def malloc(size):
        with machine.call("malloc"):
            machine.forbid_during(machine.captures, "an allocation")
            return machine.allocate(size)

    @staticmethod
    def free(ptr):
        with machine.call("free"):
            machine.forbid_during(machine.captures, "a free")
            machine.free(ptr)

    @staticmethod
    def hostAlloc(size, flags):
        with machine.call("hostAlloc"):
            machine.forbid_during(machine.captures, "an allocation")
            block = np.full(size, 0xFF, np.uint8)
            machine.pinned[block.ctypes.data] = block
            return block.ctypes.data

    @staticmethod
    def freeHost(ptr):
        with machine.call("freeHost"):
            machine.forbid_during(machine.captures, "a free")
            machine.pinned[ptr][:] = 0xFF  # A copy that is still to come notices this.
            machine.finish()
            del machine.pinned[ptr]

    @staticmethod
    def memcpyAsync(dst, src, size, kind, stream):
        with machine.call("memcpyAsync"):
            assert kind == runtime.memcpyDefault
            _copy(dst, src, size, machine.queues[stream])


def _copy(target, source, nbytes, queue):
    """Pinned memory is read late, and must not change meanwhile. Other host memory is read now."""
    origin, destination = machine.owner_of(source), machine.owner_of(target)
    if None in (origin, destination):
        machine.forbid_during([queue.capture], "a copy of pageable memory")
    for owner in {origin, destination} - {None, "pinned"}:
        machine.require_device("memory", owner)
    sent = None if isinstance(origin, int) else ctypes.string_at(source, nbytes)

    def work():
        if origin == "pinned" and ctypes.string_at(source, nbytes) != sent:
            machine.faults.append("a pinned buffer that was reused before its copy")
        machine.touch(source, nbytes, False)
        machine.touch(target, nbytes, True)
        ctypes.memmove(target, source if sent is None else sent, nbytes)

    machine.enqueue(queue, work)


RUNTIME = {name: getattr(Runtime, name) for name in vars(Runtime) if not name.startswith("_")}
CUDA = {part.__name__: part for part in (Stream, Event, Module, get_elapsed_time)}


def install(patch, hardware):
    """Puts a new machine under CuPy, and returns it. NVRTC stays real, and is only listened to."""
    global machine
    machine = Machine(hardware)
    machine.blas = Blas(machine)
    for module, parts in ((runtime, RUNTIME), (cuda, CUDA)):
        for name, part in parts.items():
            patch.setattr(module, name, part)
    loaded = {"cublas": SimpleNamespace(abs_path=hardware.path)}
    find = pathfinder.load_nvidia_dynamic_lib
    patch.setattr(
        pathfinder, "load_nvidia_dynamic_lib", lambda name: loaded.get(name) or find(name)
    )
    create, get_cubin, texts = nvrtc.createProgram, nvrtc.getCUBIN, {}

    def create_program(text, *rest):
        texts[program := create(text, *rest)] = text
        return program

    def note_cubin(program):
        hardware.texts[cubin := get_cubin(program)] = texts.pop(program)
        return cubin

    patch.setattr(nvrtc, "createProgram", create_program)
    patch.setattr(nvrtc, "getCUBIN", note_cubin)
    return machine
