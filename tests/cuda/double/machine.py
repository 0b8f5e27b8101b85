"""A simulated machine with two GPUs. Work waits in its stream until the host waits for it.

Every operation has a vector clock, and the hardware checks each byte that it touches against the
clocks of earlier accesses. So a missing edge is a fault whichever way the race would have gone.
"""

import ctypes
import itertools
import threading
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from cupy.cuda import runtime

from tests.cuda.double.hardware import FAULTS

INVALID_VALUE, OUT_OF_MEMORY, ILLEGAL_ADDRESS = 1, 2, 700
UNSUPPORTED_IN_CAPTURE, CAPTURE_INVALIDATED = 900, 901
CAPTURE_UNJOINED, CAPTURE_ISOLATION = 904, 905

_MOST_STREAMS = 256
_HEAP_BYTES = 1 << 31
_GAP = 512
_WORKSPACE_BYTES = 32 << 20
"""Only the start of a cuBLAS workspace is ever touched, so the rest needs no shadow."""


def no_clock():
    """Stream 0 stands for the allocator, whose one operation comes before everything."""
    return np.eye(1, _MOST_STREAMS, dtype=np.uint32)[0]


class Queue:
    """A stream. `clock` is that of the last thing put into it."""

    def __init__(self, machine, device):
        self.number, self.device = len(machine.queues), device
        self.clock, self.pending, self.capture, self.helpers = no_clock(), deque(), None, []
        machine.queues.append(self)


@dataclass(eq=False)
class Capture:
    """Each node is its stream, its work, and the nodes that it follows, as a set of indices."""

    origin: Queue
    nodes: list = field(default_factory=list)
    reached: dict = field(default_factory=dict)
    is_spoilt: bool = False


class Machine:
    """Tests set `memory_limit`, `sticky` and `refuses_graphs`, and clear `running` to hold work."""

    devices = 2

    def __init__(self, hardware):
        self.hardware, self._library = hardware, hardware.library
        self.faults, self.calls = [], Counter()
        self.memory_limit, self.sticky, self.refuses_graphs = 1 << 30, None, False
        self.running = threading.Event()
        self.running.set()
        self.queues, self.captures, self.allocations, self.pinned = [], set(), {}, {}
        self.ticks = itertools.count()
        self._lock, self._thread = threading.RLock(), threading.local()
        self._start = self._end = self._library.sim_reset()
        self._host_clock = no_clock()
        Queue(self, None)
        self._host = Queue(self, None)

    @property
    def device(self):
        return getattr(self._thread, "device", 0)

    @device.setter
    def device(self, ordinal):
        self._thread.device = ordinal

    @contextmanager
    def call(self, name, waits=False):
        if waits:
            assert self.running.wait(60)
        with self._lock:
            self.calls[name] += 1
            if self.sticky:
                raise runtime.CUDARuntimeError(self.sticky)
            yield

    def refuse(self, fault, status=INVALID_VALUE):
        self.faults.append(fault)
        raise runtime.CUDARuntimeError(status)

    def forbid_during(self, captures, what, status=UNSUPPORTED_IN_CAPTURE):
        for capture in filter(None, captures):
            capture.is_spoilt = True
            self.refuse(f"{what} during a capture", status)

    def require_device(self, what, device):
        if device != self.device:
            self.refuse(f"{what} of GPU {device} is used while GPU {self.device} is current")

    def enqueue(self, queue, work):
        self.require_device("a stream", queue.device)
        if capture := queue.capture:
            capture.nodes.append((queue, work, capture.reached[queue]))
            capture.reached[queue] |= {len(capture.nodes) - 1}
        else:
            self._append(queue, work)

    def _append(self, queue, work):
        queue.clock = np.maximum(queue.clock, self._host_clock)
        queue.clock[queue.number] += 1
        queue.pending.append((queue.clock, work))

    def replay(self, capture, queue):
        """The graph's branches go to streams of their own, which only its edges order."""
        branches = list(capture.reached)
        while len(queue.helpers) < len(branches):
            queue.helpers.append(Queue(self, queue.device))
        clocks, start = [], queue.clock
        for branch, work, earlier in capture.nodes:
            helper = queue.helpers[branches.index(branch)]
            helper.clock = np.max([helper.clock, start, *(clocks[node] for node in earlier)], 0)
            self._append(helper, work)
            clocks.append(helper.clock)
        queue.clock = np.max([start, *clocks], 0)

    def wait_for(self, clock):
        """Does what the clock covers, and no more. The host then knows of it."""
        self._complete(clock)
        self._host_clock = np.maximum(self._host_clock, clock)

    def finish(self):
        """Does all that is pending, without the host coming to know of it."""
        with self._lock:
            for queue in self.queues:
                self._complete(queue.clock)

    def _complete(self, clock):
        for queue in self.queues:
            while queue.pending and queue.pending[0][0][queue.number] <= clock[queue.number]:
                own, work = queue.pending[0]
                earlier = own.copy()
                earlier[queue.number] -= 1
                self._complete(earlier)
                queue.pending.popleft()
                self._library.sim_begin(own.ctypes.data, queue.number)
                work()
                if fault := FAULTS[self._library.sim_fault()]:
                    self.faults.append(fault)

    def touch(self, address, nbytes, writes, count=1, pitch=0):
        self._library.sim_touch(address, nbytes, count, pitch, writes)

    def owner_of(self, address):
        """The GPU whose memory this is, "pinned", or None for the host's own."""
        for start, (nbytes, device) in self.allocations.items():
            if start <= address < start + nbytes:
                return device
        if self._start <= address < self._start + _HEAP_BYTES:
            self.refuse("an address in no allocation")
        inside = (start <= address < start + len(block) for start, block in self.pinned.items())
        return "pinned" if any(inside) else None

    @property
    def used_bytes(self):
        return sum(nbytes for nbytes, _ in self.allocations.values())

    def allocate(self, nbytes):
        """No address is used twice, and memory starts as NaN."""
        if self.used_bytes + nbytes > self.memory_limit:
            raise runtime.CUDARuntimeError(OUT_OF_MEMORY)
        address = self._end + _GAP
        self._end = address + nbytes + -nbytes % _GAP
        assert self._end < self._start + _HEAP_BYTES
        self.allocations[address] = nbytes, self.device
        self._library.sim_set_allocated(address, self._shadowed(nbytes), True)
        ctypes.memset(address, 0xFF, self._shadowed(nbytes))
        return address

    def free(self, address):
        """To free memory is to write it, from the host."""
        if address not in self.allocations:
            self.refuse("a free of what is not allocated")
        nbytes = self._shadowed(self.allocations.pop(address)[0])
        self._append(self._host, lambda: self.touch(address, nbytes, True))
        self.finish()
        self._library.sim_set_allocated(address, nbytes, False)

    @staticmethod
    def _shadowed(nbytes):
        return _GAP if nbytes == _WORKSPACE_BYTES else nbytes
