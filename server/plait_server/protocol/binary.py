"""Tensors as bytes: little-endian and row-major, with text prefixed by its length."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from plait import InputError
from plait_server.protocol.datatypes import TEXT, Array, DType
from plait_server.protocol.elements import reshape

_LENGTH = struct.Struct("<I")


def from_bytes(blob: memoryview, dtype: DType, shape: Sequence[int]) -> Array:
    """Numbers are not copied: the array is a read-only view, perhaps unaligned."""
    count = math.prod(shape)
    if dtype == TEXT:
        return reshape(np.array(_read_strings(blob, count), TEXT), shape)
    if len(blob) != count * dtype.itemsize:
        raise InputError(
            f"shape {list(shape)} needs {count} elements of {dtype} "
            f"({count * dtype.itemsize} bytes), but the data has {len(blob)} bytes"
        )
    flat = np.frombuffer(blob, dtype)
    if dtype.kind == "b" and flat.view(np.uint8).max(initial=0) > 1:
        raise InputError("a BOOL byte is neither 0 nor 1")
    return reshape(flat, shape)


def to_bytes(array: Array) -> bytes | memoryview:
    if array.dtype == TEXT:
        return b"".join(_LENGTH.pack(len(item)) + item for item in map(str.encode, array.flat))
    return array.ravel().view(np.uint8).data


def _read_strings(blob: memoryview, count: int) -> list[str]:
    strings, end = [], 0
    for index in range(count):
        start = end + _LENGTH.size
        if start > len(blob) or (end := start + _LENGTH.unpack_from(blob, end)[0]) > len(blob):
            raise InputError(f"the data ends at element {index} of {count}")
        try:
            strings.append(str(blob[start:end], "utf-8"))
        except UnicodeDecodeError:
            raise InputError(f"element {index} is not UTF-8 text") from None
    if end < len(blob):
        raise InputError(f"{len(blob) - end} bytes are left after its {count} elements")
    return strings
