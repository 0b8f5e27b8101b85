"""The simulated cuBLAS, behind the C entry points that the back end calls."""

import ctypes
from dataclasses import dataclass

import numpy as np
from cupy.cuda import runtime

from tests.cuda.double.hardware import BlasHandler

_INVALID_VALUE, _EXECUTION_FAILED = 7, 13
_KEPT_BITS = {68: 23, 77: 10, 75: 7}
"""How much of a factor's mantissa each compute type keeps."""


@dataclass
class _Handle:
    queue: object = None
    workspace: int = 0


def _stack(address, count, leap, rows, columns, pitch):
    """Column-major matrices."""
    span = (count - 1) * leap + (columns - 1) * pitch + rows
    memory = (ctypes.c_float * span).from_address(address)
    return np.ndarray((count, rows, columns), np.float32, memory, 0, (4 * leap, 4, 4 * pitch))


def _rounded(matrix, bits):
    dropped = 23 - bits
    return (matrix.view(np.uint32) + (1 << dropped >> 1) >> dropped << dropped).view(np.float32)


class Blas:
    def __init__(self, machine):
        self._machine, self._handles, self.products = machine, [None], []
        self._handler = BlasHandler(self._dispatch)
        machine.hardware.library.sim_set_blas(self._handler)

    def _dispatch(self, number, words):
        functions = (self._create, 1), (self._set_stream, 2), (self._set_space, 3), (self._gemm, 23)
        function, count = functions[number]
        try:
            with self._machine.call(f"cublas{function.__name__}"):
                function(*words[:count])
        except runtime.CUDARuntimeError as error:
            return _INVALID_VALUE if error.status == 1 else _EXECUTION_FAILED
        return 0

    def _create(self, result):
        self._machine.forbid_during(self._machine.captures, "making a cuBLAS handle")
        ctypes.c_void_p.from_address(result).value = len(self._handles)
        self._handles.append(_Handle())

    def _set_stream(self, handle, stream):
        """As in cuBLAS, this drops the workspace."""
        self._handles[handle] = _Handle(self._machine.queues[stream])

    def _set_space(self, handle, address, nbytes):
        if address % 256 or self._machine.allocations[address][0] < nbytes:
            self._machine.refuse("a workspace that is misaligned or too small")
        self._handles[handle].workspace = address

    def _gemm(self, handle, turn_a, turn_b, m, n, k, alpha, *rest):
        machine, handle = self._machine, self._handles[handle]
        a, b, beta, c, (count, compute, algorithm) = (
            rest[:4],
            rest[4:8],
            rest[8],
            rest[9:13],
            rest[13:],
        )
        if not handle.workspace:
            machine.forbid_during([handle.queue.capture], "cuBLAS without a workspace")
        scales = [ctypes.c_float.from_address(address).value for address in (alpha, beta)]
        shapes = ((k, m) if turn_a else (m, k), (n, k) if turn_b else (k, n), (m, n))
        matrices = list(zip((a, b, c), shapes, strict=True))
        is_sound = min(m, n, k, count) > 0 and (scales, algorithm) == ([1, 0], -1)
        for (address, dtype, pitch, leap), (rows, _) in matrices:
            if not is_sound or dtype or pitch < rows or leap < 0 or address % 4:
                machine.refuse("arguments that cuBLAS refuses, or that are not simulated")
            machine.require_device("memory", machine.owner_of(address))
        self.products.append((count, n, k, m, compute))

        def work():
            stacks = []
            for number, ((address, _, pitch, leap), (rows, columns)) in enumerate(matrices):
                for index in range(count):
                    machine.touch(
                        address + 4 * index * leap, 4 * rows, number == 2, columns, 4 * pitch
                    )
                stacks.append(_stack(address, count, leap, rows, columns, pitch))
            if handle.workspace:
                machine.touch(handle.workspace, 256, True)
            left, right = (
                _rounded(stack.mT if turned else stack, _KEPT_BITS[compute])
                for stack, turned in zip(stacks, (turn_a, turn_b), strict=False)
            )
            with np.errstate(all="ignore"):
                stacks[2][...] = left.astype(float) @ right

        machine.enqueue(handle.queue, work)
