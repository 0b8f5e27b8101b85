"""Device and pinned memory, taken straight from the runtime.

CuPy's pool hands a block out again while a graph or another stream may still use it.
"""

import ctypes
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cupy import cuda
from cupy.cuda import runtime

from plait.cache.mapping import address_of
from plait.errors import MemoryLimitError
from plait.graph.types import Array

OUT_OF_MEMORY = 2
"""The status of both cudaErrorMemoryAllocation and CUDA_ERROR_OUT_OF_MEMORY."""

EXCLUSIVE = threading.RLock()
"""Held during a capture, and by calls that may synchronise a device, which would spoil one."""

_LARGEST_COMPARED = 1 << 15
"""Larger constants are mapped once for each content, so their address identifies them."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """Whoever drops the last reference must know that the device is done with it."""

    address: int
    nbytes: int

    def as_bytes(self) -> Array:
        """For pinned memory. The array does not keep it alive."""
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.nbytes).from_address(self.address))


class Allocator:
    """`make_room` is asked to drop what is idle before an allocation is given up."""

    def __init__(self, place: str, make_room: Callable[[], None]) -> None:
        self._place, self._make_room = place, make_room
        self._chores: deque[Callable[[], object]] = deque()
        self.held = {"device": 0, "pinned": 0}

    def on_device(self, nbytes: int) -> Allocation:
        return self._allocate("device", nbytes, runtime.malloc, runtime.free)

    def pinned(self, nbytes: int) -> Allocation:
        def allocate(size: int) -> Any:
            return runtime.hostAlloc(size, runtime.hostAllocDefault)

        return self._allocate("pinned", nbytes, allocate, runtime.freeHost)

    def after(self, owner: object, chore: Callable[[], object]) -> None:
        """Do this at the first `tidy` after `owner` is gone. A finaliser could hit a capture."""
        weakref.finalize(owner, self._chores.append, chore).atexit = False

    def tidy(self) -> None:
        if self._chores:
            with EXCLUSIVE:
                while self._chores:
                    self._chores.popleft()()

    def _allocate(
        self, kind: str, nbytes: int, allocate: Callable[[int], int], free: Callable[[int], None]
    ) -> Allocation:
        nbytes = max(nbytes, 1)
        if (address := self._attempt(kind, nbytes, allocate)) is None:
            self._make_room()
            address = self._attempt(kind, nbytes, allocate)
        if address is None:
            raise MemoryLimitError(
                f"{self._place} is out of {kind} memory: {nbytes / 2**20:.1f} MiB more are needed"
            )
        allocation = Allocation(address, nbytes)
        self.after(allocation, partial(self._free, kind, nbytes, partial(free, address)))
        return allocation

    def _attempt(self, kind: str, nbytes: int, allocate: Callable[[int], int]) -> int | None:
        with EXCLUSIVE:
            self.tidy()
            try:
                address = allocate(nbytes)
            except runtime.CUDARuntimeError as error:
                if error.status == OUT_OF_MEMORY:
                    return None
                raise
            self.held[kind] += nbytes
            return address

    def _free(self, kind: str, nbytes: int, free: Callable[[], None]) -> None:
        self.held[kind] -= nbytes
        free()


@dataclass(frozen=True, eq=False)
class Weight:
    """It holds the `original`, so that no other array can come to have that address."""

    copy: Allocation
    original: Array


class Weights:
    """One copy of each constant on the device, for as long as any segment uses it."""

    def __init__(self, allocator: Allocator, stream: Any) -> None:
        self._allocator, self._stream = allocator, stream
        self._copies: weakref.WeakValueDictionary[Hashable, Weight] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def upload(self, arrays: Sequence[Array]) -> list[Weight]:
        weights: list[Weight] = []
        with self._lock:
            try:
                weights.extend(map(self._upload, arrays))
            finally:
                self._stream.synchronize()
        return weights

    def _upload(self, array: Array) -> Weight:
        source, nbytes = address_of(array), array.nbytes
        key = array.tobytes() if nbytes < _LARGEST_COMPARED else (source, nbytes)
        if (weight := self._copies.get(key)) is None:
            weight = Weight(self._allocator.on_device(nbytes), array)
            copy_async(weight.copy.address, source, nbytes, self._stream)
            self._copies[key] = weight
        return weight


@dataclass(frozen=True)
class Berth:
    """Holds a value between two segments. `filled` follows the last copy into it."""

    memory: Allocation
    filled: Any


class Berths:
    """Their sizes are powers of two, so that few ever have to be allocated."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        self._idle: defaultdict[int, deque[Berth]] = defaultdict(deque)

    def lend(self, owner: object, nbytes: int) -> Berth:
        """Until `owner` is gone. A copy into it may then still be on its way: wait for `filled`."""
        size = 1 << max(nbytes - 1, 0).bit_length()
        idle = self._idle[size]
        try:
            berth = idle.pop()
        except IndexError:
            berth = Berth(self._allocator.on_device(size), cuda.Event(disable_timing=True))
        weakref.finalize(owner, idle.append, berth).atexit = False
        return berth

    def drop_idle(self) -> None:
        for idle in list(self._idle.values()):
            try:
                while True:
                    berth = idle.pop()
                    berth.filled.synchronize()
            except IndexError:
                continue


def copy_async(target: int, source: int, nbytes: int, stream: Any) -> None:
    """The runtime tells the direction from the addresses."""
    if nbytes:
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream.ptr)
