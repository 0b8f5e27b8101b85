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
    if a.dtype == TWO_BFLOAT16:
        pairs = (k.builder.bitcast(x.value, ir.VectorType(_Bfloat(), 2 * k.lanes)) for x in (a, b))
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return total.like(call(k.builder, name, total.value.type, total.value, *pairs))
    return _multiply_bytes(k, a, b, total) if a.dtype == FOUR_BYTES else k.fma(a, b, total)


def _multiply_bytes(k: Code, a: Num, b: Num, total: Num) -> Num:
    """Those of `a` are unsigned, and those of `b` signed."""
    if k.target.has("avx512vnni" if k.lanes == 16 else "avxvnni"):
        name = f"llvm.x86.avx512.vpdpbusd.{32 * k.lanes}"
        as_bytes = (x.reinterpreted(np.dtype(np.int8)).value for x in (a, b))
        return total.like(call(k.builder, name, total.value.type, total.value, *as_bytes))
    # Pairs of 16-bit products, which cannot saturate. LLVM knows the instruction for these.
    a, b = (x.reinterpreted(np.dtype(np.int16)) for x in (a, b))
    for left, right in ((a & 0xFF, b << 8 >> 8), (a >> 8 & 0xFF, b >> 8)):
        products = left.cast(total.dtype) * right.cast(total.dtype)
        even, odd = (products.shuffled(range(n, 2 * k.lanes, 2)) for n in (0, 1))
        total = total + (even + odd)
    return total
