"""The 32-bit words that products multiply: one float, two bfloat16 numbers, or four bytes."""

import numpy as np
from llvmlite import ir

from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Num, call, llvm_type
from plait.graph.types import FLOAT32, DType

TWO_BFLOAT16: DType = np.dtype(np.uint32)
FOUR_BYTES: DType = np.dtype(np.int32)
BFLOAT16_BITS: DType = np.dtype(np.uint16)


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)

    def __hash__(self) -> int:
        return hash(_Bfloat)


def sum_type(word: DType) -> DType:
    return word if word == FOUR_BYTES else FLOAT32


def to_bfloat16(vector: Num) -> Num:
    """The bits of the nearest bfloat16 numbers."""
    builder, lanes = vector.builder, vector.lanes
    rounded = builder.fptrunc(vector.value, ir.VectorType(_Bfloat(), lanes))
    return Num(builder, builder.bitcast(rounded, llvm_type(BFLOAT16_BITS, lanes)), BFLOAT16_BITS)


def multiply_add(k: Code, a: Num, b: Num, total: Num) -> Num:
    """Add to each lane of `total` the products of all the numbers in that lane's words."""
    if a.dtype != TWO_BFLOAT16:
        return k.multiply_add(a, b, total)
    halves = (k.builder.bitcast(x.value, ir.VectorType(_Bfloat(), 2 * k.lanes)) for x in (a, b))
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    return total.like(call(k.builder, name, total.value.type, total.value, *halves))
