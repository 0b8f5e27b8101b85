"""What is known about a value before it is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait.graph.dims import Dim, product

type DType = np.dtype[Any]
type Shape = tuple[Dim, ...]

type Array = Any
"""An array of whichever module an op is given: NumPy or CuPy."""

type Data = Any
"""A value at run time: an array, a list of them (a sequence), or None (an empty optional)."""

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: np.dtype[np.int64] = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
STRING: DType = np.dtype(object)
"""Text tensors hold `str` objects."""


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}{shape_text(self.shape)}"


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.name


def shape_text(shape: Sequence[object]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"
