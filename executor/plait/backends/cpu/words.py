"""The words of weights that products multiply: one float, two bfloat16 numbers, or bytes.

Each meets a 32-bit word of a row, which holds as many numbers.
"""

import numpy as np
from llvmlite import ir

from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Num, call, llvm_type
from plait.graph.types import FLOAT32, INT8, INT32, DType

TWO_BFLOAT16: DType = np.dtype(np.uint32)
FOUR_BYTES: DType = np.dtype(np.int32)
TWO_BYTES: DType = np.dtype(np.int16)
HALF_WORD: DType = np.dtype(np.uint16)
_INT16: DType = np.dtype(np.int16)


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)

    def __hash__(self) -> int:
        return hash(_Bfloat)


def sum_type(word: DType) -> DType:
    return INT32 if word in (FOUR_BYTES, TWO_BYTES) else FLOAT32


def row_type(word: DType) -> DType:
    return INT32 if word == TWO_BYTES else word


def to_half_words(vector: Num) -> Num:
    """Bytes widened, or the bits of the bfloat16 numbers nearest to floats."""
    if vector.dtype != FLOAT32:
        return vector.cast(HALF_WORD)
    builder, lanes = vector.builder, vector.lanes
    rounded = builder.fptrunc(vector.value, ir.VectorType(_Bfloat(), lanes))
    return Num(builder, builder.bitcast(rounded, llvm_type(HALF_WORD, lanes)), HALF_WORD)


def multiply_add(k: Code, a: Num, b: Num, total: Num) -> Num:
    """Add to each lane of `total` the products of all the numbers in that lane's words.

    Bytes are unsigned in the row `a`, and signed in the weights `b`.
    """
    if b.dtype == TWO_BFLOAT16:
        pairs = (k.builder.bitcast(x.value, ir.VectorType(_Bfloat(), 2 * k.lanes)) for x in (a, b))
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return total.like(call(k.builder, name, total.value.type, total.value, *pairs))
    if b.dtype == FOUR_BYTES:
        return _multiply_bytes(k, a, b, total)
    if b.dtype == TWO_BYTES:
        products = a.reinterpreted(_INT16).cast(INT32) * b.reinterpreted(INT8).cast(INT32)
        return total + _sums_of_pairs(products)
    return k.fma(a, b, total)


def _multiply_bytes(k: Code, a: Num, b: Num, total: Num) -> Num:
    as_bytes = [x.reinterpreted(INT8).value for x in (a, b)]
    if k.target.has_vnni:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * k.lanes}"
        return total.like(call(k.builder, name, total.value.type, total.value, *as_bytes))
    name = "llvm.x86.avx512.pmaddubs.w.512" if k.lanes == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    pairs = call(k.builder, name, llvm_type(_INT16, 2 * k.lanes), *as_bytes)
    return total + _sums_of_pairs(Num(k.builder, pairs, _INT16).cast(INT32))


def _sums_of_pairs(vector: Num) -> Num:
    """For 16-bit numbers or their products, LLVM makes this one instruction."""
    assert vector.lanes
    even, odd = (vector.shuffled(range(n, vector.lanes, 2)) for n in (0, 1))
    return even + odd
