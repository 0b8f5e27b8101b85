"""Read-only file mappings, and aligned memory."""

import ctypes
import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class _Mapping:
    """Python's `mmap` keeps a descriptor open, and a model has more weights than the limit."""

    def __init__(self, descriptor: int, length: int) -> None:
        address = _libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        # At exit other threads may still be reading, and the system unmaps it anyway.
        weakref.finalize(self, _libc.munmap, address, length).atexit = False
        self.__array_interface__ = {"shape": (length,), "typestr": "|u1", "data": (address, True)}


def map_file(descriptor: int, length: int) -> NDArray[np.uint8]:
    """The start of a file, shared with every process that maps it."""
    return np.asarray(_Mapping(descriptor, length))


def page_out(array: NDArray[np.uint8]) -> None:
    """Stop counting a mapped file against this process. What is read again comes back cheaply."""
    if isinstance(array.base, _Mapping):
        _libc.madvise(address_of(array), array.size, mmap.MADV_DONTNEED)


def frozen_copy(content: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A stand-in for a mapped file: aligned, read-only, and kept alive by any view of it."""
    memory = aligned_bytes(content.size)
    memory[:] = content
    return np.frombuffer(memory.data.toreadonly(), np.uint8)


def aligned_bytes(length: int) -> NDArray[np.uint8]:
    """Uninitialised memory that starts on a cache line."""
    memory = np.empty(length + ALIGNMENT, np.uint8)
    start = -address_of(memory) % ALIGNMENT
    return memory[start : start + length]


def address_of(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)
