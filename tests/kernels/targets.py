"""Runs models on processors other than the host, and with fences around their memory."""

import ctypes
import mmap
from dataclasses import astuple, replace

import numpy as np
import pytest

import plait
from plait.backends.cpu.backend import CpuBackend
from plait.backends.cpu.jit import compile_object
from plait.backends.cpu.target import Target
from plait.cache.mapping import address_of
from plait.runtime.entry import Entry
from plait.runtime.executable import executable_for


class _WithWideTiles(Target):
    """AVX-512's vectors and tiles, which LLVM splits to fit the processor."""

    def has(self, feature):
        return feature == "avx512f" or super().has(feature)


HOST = Target.host()
AVX2 = Target(HOST.triple, "haswell", "+avx,+avx2,+fma")
AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
ELF_AARCH64 = 183
RUNNABLE = [pytest.param(HOST, id="host")]
if HOST.has("avx512f"):
    RUNNABLE.append(pytest.param(AVX2, id="avx2"))
elif HOST.has("avx2"):
    RUNNABLE.append(pytest.param(_WithWideTiles(*astuple(AVX2)), id="wide"))


def interpreter_for(program, target, threads=2):
    interpreter = plait.Interpreter(program, threads)
    interpreter._scheduler = replace(interpreter._scheduler, backend=CpuBackend(target))
    return interpreter


def fenced(nbytes, at_end):
    """Memory with a forbidden page right after it, or right before it."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 0xFF  # Whatever is read before it is written is NaN.
    for start in (0, page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address_of(memory) + start), page, 0) == 0
    start = page + (inner - nbytes if at_end else 0)
    return memory[start : start + nbytes]


def fenced_array(shape, dtype, at_end):
    return fenced(int(np.prod(shape)) * np.dtype(dtype).itemsize, at_end).view(dtype).reshape(shape)


def run_fenced(interpreter, feeds, at_end):
    """Any access beyond a feed, a result or the arena ends the process."""

    def arena(nbytes):
        memory = fenced(nbytes, at_end)
        return memory, address_of(memory)

    copies = {name: fenced_array(feed.shape, feed.dtype, at_end) for name, feed in feeds.items()}
    for name, feed in feeds.items():
        copies[name][...] = feed
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plait.backends.cpu.frame._take_arena", arena)
        patch.setattr("plait.backends.cpu.frame._MOST_IDLE_ARENAS", 0)
        patch.setattr("plait.runtime.steps.empty", lambda s, t: fenced_array(s, t, at_end))
        return interpreter.run_many([copies])[0]


def steps_of(program, target=HOST):
    """The native steps of the build for the declared inputs."""
    entry = Entry.of(program, [spec.name for spec in program.inputs], [])
    executable = executable_for(entry, entry.declared_kinds(), CpuBackend(target))
    return [step for work in executable.works for step in getattr(work, "steps", ())]


def kernels_of(program, target=HOST):
    return {step.kernel for step in steps_of(program, target)}


def assert_compiles_for_aarch64(text):
    assert np.frombuffer(compile_object(text, AARCH64), np.uint16, 1, 18) == ELF_AARCH64
