"""cuBLAS, called directly. CuPy's wrappers refuse to run during a capture; the library does not."""

import ctypes
from ctypes import c_char_p, c_int, c_longlong, c_size_t, c_void_p
from functools import cache
from typing import NamedTuple

from cuda import pathfinder

from plait.backends.backend import Precision

COMPUTE_TYPES: dict[Precision, int] = {"float32": 68, "bfloat16": 75, "tf32": 77}
"""CUBLAS_COMPUTE_32F, and its variants FAST_16BF and FAST_TF32."""

GREATEST_INT = 2**31 - 1
_FLOAT32, _DEFAULT_ALGORITHM, _ALLOC_FAILED = 0, -1, 3
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)

_MATRIX = (c_void_p, c_int, c_int, c_longlong)
_PROTOTYPES = {
    "cublasCreate_v2": (ctypes.POINTER(c_void_p),),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),
        *(c_int, c_int, c_int),
    ),
}


class BlasError(RuntimeError):
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed with {library().cublasGetStatusName(status).decode()}")
        self.is_out_of_memory = status == _ALLOC_FAILED


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    for name, parameters in _PROTOTYPES.items():
        getattr(loaded, name).argtypes = parameters
    loaded.cublasGetStatusName.restype = c_char_p
    return loaded


def _call(function: str, *arguments: object) -> None:
    if status := getattr(library(), function)(*arguments):
        raise BlasError(function, status)


class Matrix(NamedTuple):
    """A stack of row-major matrices. `pitch` elements part their rows, and `leap` the matrices."""

    address: int
    pitch: int
    leap: int = 0
    is_transposed: bool = False


class Blas:
    """A handle that stays with one stream and one workspace, for as long as the process lives."""

    def __init__(self, stream: int, workspace: int, workspace_bytes: int) -> None:
        self._handle = c_void_p()
        _call("cublasCreate_v2", ctypes.byref(self._handle))
        _call("cublasSetStream_v2", self._handle, stream)
        # Second, since setting the stream drops the workspace.
        _call("cublasSetWorkspace_v2", self._handle, workspace, workspace_bytes)

    def multiply(
        self,
        extents: tuple[int, int, int, int],
        left: Matrix,
        right: Matrix,
        output: Matrix,
        compute_type: int,
    ) -> None:
        """cuBLAS is column-major, so it is asked for the transpose: right times left."""
        count, height, depth, length = extents
        _call(
            "cublasGemmStridedBatchedEx",
            *(self._handle, right.is_transposed, left.is_transposed, length, height, depth),
            ctypes.addressof(_ONE),
            *(right.address, _FLOAT32, right.pitch, right.leap),
            *(left.address, _FLOAT32, left.pitch, left.leap),
            ctypes.addressof(_ZERO),
            *(output.address, _FLOAT32, output.pitch, output.leap),
            *(count, compute_type, _DEFAULT_ALGORITHM),
        )
