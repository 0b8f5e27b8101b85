"""Numbers and pointers in generated code, with Python's operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, final

import numpy as np
from llvmlite import ir

from plait.backends.comparable import Comparable
from plait.graph.types import BOOL, INT64, DType

POINTER = ir.PointerType()
INT32 = ir.IntType(32)
MOST_SCALAR_LOADS = 4
"""So few elements are quicker to load one by one than by a gather."""
_BYTE: DType = np.dtype(np.uint8)


def llvm_type(dtype: DType, lanes: int | None = None) -> Any:
    if dtype.kind == "f":
        scalar = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        scalar = ir.IntType(1 if dtype == BOOL else dtype.itemsize * 8)
    return ir.VectorType(scalar, lanes) if lanes else scalar


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an intrinsic or a function of the C library."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


@final
class Num(Comparable):
    """A scalar, or a vector of `lanes`. In arithmetic a scalar stretches to match a vector."""

    def __init__(self, builder: Any, value: Any, dtype: DType) -> None:
        self.builder, self.value, self.dtype = builder, value, dtype
        self.lanes: int | None = getattr(value.type, "count", None)

    @staticmethod
    def constant(builder: Any, number: float | Sequence[int], dtype: DType) -> Num:
        lanes = len(number) if isinstance(number, Sequence) else None
        literal = (
            float(number) if dtype.kind == "f" and not isinstance(number, Sequence) else number
        )
        return Num(builder, ir.Constant(llvm_type(dtype, lanes), literal), dtype)

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        scalar = f"{'f' if self.dtype.kind == 'f' else 'i'}{self.dtype.itemsize * 8}"
        return f"v{self.lanes}{scalar}" if self.lanes else scalar

    def like(self, value: Any) -> Num:
        return Num(self.builder, value, self.dtype)

    def splat(self, lanes: int | None) -> Num:
        if self.lanes or not lanes:
            return self
        empty = ir.Constant(llvm_type(self.dtype, lanes), None)
        return self.like(self.builder.insert_element(empty, self.value, INT32(0))).shuffled(
            [0] * lanes
        )

    def shuffled(self, picks: Sequence[int], other: Num | None = None) -> Num:
        """Lanes picked from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return self.like(self.builder.shuffle_vector(self.value, (other or self).value, mask))

    def lane(self, index: int) -> Num:
        return self.like(self.builder.extract_element(self.value, INT32(index)))

    def reinterpreted(self, dtype: DType) -> Num:
        """The same bits, in as many lanes as they fill."""
        lanes = self.lanes and self.lanes * self.dtype.itemsize // dtype.itemsize
        return Num(self.builder, self.builder.bitcast(self.value, llvm_type(dtype, lanes)), dtype)

    def cast(self, dtype: DType) -> Num:
        """As in C. A float wraps into a narrow integer, and saturates in a wide one."""
        old, new, target = self.dtype.kind, dtype.kind, llvm_type(dtype, self.lanes)
        if new == "b":
            return self if old == "b" else self != 0
        if old == "f" and new != "f":
            if dtype.itemsize < 4 or dtype == np.uint32:
                return self._truncated(INT64 if dtype == np.uint32 else np.dtype(np.int32)).cast(
                    dtype
                )
            return self._saturated(dtype)
        wider = dtype.itemsize > self.dtype.itemsize or old == "b"
        if new == "f":
            name = {"f": "fpext" if wider else "fptrunc", "i": "sitofp"}.get(old, "uitofp")
        else:
            name = ("sext" if old == "i" else "zext") if wider else "trunc"
        return Num(self.builder, getattr(self.builder, name)(self.value, target), dtype)

    def _truncated(self, dtype: DType) -> Num:
        """Out of range, some number or other. Unfrozen, it would be undefined behaviour."""
        convert = self.builder.fptosi if dtype.kind == "i" else self.builder.fptoui
        whole = convert(self.value, llvm_type(dtype, self.lanes))
        frozen = ir.Instruction(self.builder.block, whole.type, "freeze", [whole])
        self.builder._insert(frozen)
        return Num(self.builder, frozen, dtype)

    def _saturated(self, dtype: DType) -> Num:
        """LLVM's own saturating conversion would go lane by lane."""
        limits, result = np.iinfo(dtype), self._truncated(dtype)
        for outside, number in (
            (self <= float(limits.min), limits.min),
            (self >= float(limits.max + 1), limits.max),
            (self != self, 0),
        ):
            limit = unify(number, result)[0]
            result = result.like(self.builder.select(outside.value, limit.value, result.value))
        return result

    def _binary(
        self, other: float | Num, on_ints: str, on_floats: str = "", swap: bool = False
    ) -> Num:
        a, b = unify(other, self) if swap else unify(self, other)
        name = on_floats if self.dtype.kind == "f" else on_ints
        return self.like(getattr(self.builder, name)(a.value, b.value))

    def _compare(self, symbol: str, other: float | Num) -> Num:
        a, b = unify(self, other)
        on_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": on_floats, "i": "icmp_signed"}.get(self.dtype.kind, "icmp_unsigned")
        return Num(self.builder, getattr(self.builder, name)(symbol, a.value, b.value), BOOL)

    def __add__(self, other: float | Num) -> Num:
        return self._binary(other, "add", "fadd")

    def __mul__(self, other: float | Num) -> Num:
        return self._binary(other, "mul", "fmul")

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: float | Num) -> Num:
        return self._binary(other, "sub", "fsub")

    def __rsub__(self, other: float) -> Num:
        return self._binary(other, "sub", "fsub", swap=True)

    def __truediv__(self, other: float | Num) -> Num:
        return self._binary(other, "", "fdiv")

    def __rtruediv__(self, other: float) -> Num:
        return self._binary(other, "", "fdiv", swap=True)

    def __floordiv__(self, other: Int) -> Num:
        """For counts: both sides are positive, or the left is 0."""
        return self._binary(other, "udiv")

    def __rfloordiv__(self, other: int) -> Num:
        return self._binary(other, "udiv", swap=True)

    def __mod__(self, other: Int) -> Num:
        return self._binary(other, "urem")

    def __rmod__(self, other: int) -> Num:
        return self._binary(other, "urem", swap=True)

    def __lshift__(self, other: Int) -> Num:
        return self._binary(other, "shl")

    def __rshift__(self, other: Int) -> Num:
        return self._binary(other, "ashr")

    def __and__(self, other: Int) -> Num:
        return self._binary(other, "and_")

    def __or__(self, other: Int) -> Num:
        return self._binary(other, "or_")

    def __xor__(self, other: Int) -> Num:
        return self._binary(other, "xor")

    def __invert__(self) -> Num:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __neg__(self) -> Num:
        return self.like(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self


type Int = int | Num
"""An integer, which is plain when it is known while the code is generated."""


def unify(*numbers: float | Num) -> list[Num]:
    """The numbers, at least one of which is a `Num`, with one type and one width."""
    typed = [number for number in numbers if isinstance(number, Num)]
    lanes = max(number.lanes or 0 for number in typed)
    builder, dtype = typed[0].builder, typed[0].dtype
    return [
        (n if isinstance(n, Num) else Num.constant(builder, n, dtype)).splat(lanes) for n in numbers
    ]


def transposed(vectors: list[Num]) -> list[Num]:
    """A square of vectors, turned by interleaving its halves once for each bit of its size."""
    size = len(vectors)
    half = size // 2
    zips = [[lane // 2 + side * half + lane % 2 * size for lane in range(size)] for side in (0, 1)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.shuffled(picks, b) for a, b in pairs for picks in zips]
    return vectors


@dataclass(frozen=True)
class Lanes:
    """The `width` lanes of a vector. With a mask, only those that it marks touch memory."""

    width: int
    mask: Num | None = None


class Pointer:
    """Points at elements of one dtype. Nothing is assumed about alignment."""

    def __init__(self, builder: Any, value: Any, dtype: DType) -> None:
        self.builder, self.value, self.dtype = builder, value, dtype
        self._stored = _BYTE if dtype == BOOL else dtype

    @staticmethod
    def at(address: Num, dtype: DType = INT64) -> Pointer:
        return Pointer(address.builder, address.builder.inttoptr(address.value, POINTER), dtype)

    @property
    def address(self) -> Num:
        return Num(self.builder, self.builder.ptrtoint(self.value, llvm_type(INT64)), INT64)

    def __add__(self, elements: Int) -> Pointer:
        index = elements.value if isinstance(elements, Num) else llvm_type(INT64)(elements)
        moved = self.builder.gep(self.value, [index], source_etype=llvm_type(self._stored))
        return Pointer(self.builder, moved, self.dtype)

    def __getitem__(self, index: Int) -> Num:
        return (self + index)._load(None)

    def __setitem__(self, index: Int, number: float | Num) -> None:
        (self + index).store(self._typed(number))

    def load(self, lanes: Lanes) -> Num:
        """Adjacent elements. Masked lanes are 0."""
        if lanes.mask is None:
            return self._load(lanes.width)
        return self._masked_load("load", "p0", self.value, lanes)

    def gather(self, stride: Int, lanes: Lanes) -> Num:
        if lanes.mask is None and lanes.width <= MOST_SCALAR_LOADS:
            vector = self[0].splat(lanes.width)
            for lane in range(1, lanes.width):
                element = self[stride * lane].value
                vector = vector.like(
                    self.builder.insert_element(vector.value, element, INT32(lane))
                )
            return vector
        return self._masked_load("gather", f"v{lanes.width}p0", self._spread(stride, lanes), lanes)

    def store(self, number: Num, lanes: Lanes | None = None) -> None:
        number = number.splat(lanes.width if lanes else None).cast(self._stored)
        if lanes is None or lanes.mask is None:
            self.builder.store(number.value, self.value, align=1)
        else:
            self._masked_store("store", "p0", self.value, number, lanes)

    def scatter(self, number: Num, stride: Int, lanes: Lanes) -> None:
        number = number.splat(lanes.width).cast(self._stored)
        self._masked_store(
            "scatter", f"v{lanes.width}p0", self._spread(stride, lanes), number, lanes
        )

    def prefetch(self) -> None:
        """Start to bring this line into the second-level cache. Any address is harmless."""
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.value, *map(INT32, (0, 2, 1)))

    def read_shared(self) -> Num:
        """A word that other threads write."""
        word = self.builder.load_atomic(self.value, "seq_cst", 8, typ=llvm_type(INT64))
        return Num(self.builder, word, INT64)

    def update_shared(self, operation: str, operand: Int) -> Num:
        """Atomically `add` or `xchg`, and give the old word."""
        value = self._typed(operand).value
        return Num(
            self.builder, self.builder.atomic_rmw(operation, self.value, value, "seq_cst"), INT64
        )

    def _typed(self, number: float | Num) -> Num:
        return number if isinstance(number, Num) else Num.constant(self.builder, number, self.dtype)

    def _load(self, width: int | None) -> Num:
        raw = self.builder.load(self.value, align=1, typ=llvm_type(self._stored, width))
        return Num(self.builder, raw, self._stored).cast(self.dtype)

    def _spread(self, stride: Int, lanes: Lanes) -> Any:
        steps = Num.constant(self.builder, list(range(lanes.width)), INT64) * stride
        addresses = steps * self.dtype.itemsize + self.address
        return self.builder.inttoptr(addresses.value, ir.VectorType(POINTER, lanes.width))

    def _mask(self, lanes: Lanes) -> Any:
        return (lanes.mask or Num.constant(self.builder, [1] * lanes.width, BOOL)).value

    def _masked_load(self, kind: str, pointer_suffix: str, where: Any, lanes: Lanes) -> Num:
        zeros = Num.constant(self.builder, 0, self._stored).splat(lanes.width)
        name = f"llvm.masked.{kind}.{zeros.suffix}.{pointer_suffix}"
        arguments = where, INT32(1), self._mask(lanes), zeros.value
        return zeros.like(call(self.builder, name, zeros.value.type, *arguments)).cast(self.dtype)

    def _masked_store(
        self, kind: str, pointer_suffix: str, where: Any, number: Num, lanes: Lanes
    ) -> None:
        name = f"llvm.masked.{kind}.{number.suffix}.{pointer_suffix}"
        call(self.builder, name, ir.VoidType(), number.value, where, INT32(1), self._mask(lanes))
