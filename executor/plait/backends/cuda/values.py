"""Numbers in generated CUDA C, with Python's operators, and the primitives that formulas use."""

from __future__ import annotations

import math
from typing import final

import numpy as np

from plait.backends.comparable import Comparable
from plait.graph.types import BOOL, FLOAT32, INT64, DType

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype == FLOAT32 else "double"
    if dtype == BOOL:
        return "bool"
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"


def literal(number: float, dtype: DType) -> str:
    """NVRTC has no headers, and so no names for infinity or NaN."""
    if dtype.kind != "f":
        return f"({c_type(dtype)}){int(number) % 2**64}ull"
    with np.errstate(over="ignore"):
        rounded = float(dtype.type(number))
    if math.isfinite(rounded):
        return f"({rounded!r}{'f' * (dtype == FLOAT32)})"
    return f"({c_type(dtype)})__uint_as_float({np.float32(rounded).view(np.uint32):#x}u)"


@final
class Num(Comparable):
    """A named C value. Each operation appends the statement that computes its result."""

    def __init__(self, code: Arithmetic, name: str, dtype: DType) -> None:
        self._code, self._name, self.dtype = code, name, dtype

    def __str__(self) -> str:
        return self._name

    def _binary(self, symbol: str, a: float | Num, b: float | Num) -> Num:
        left, right = self._code.unified(a, b)
        if self.dtype.kind == "i":
            # Integers wrap around, which C promises only of unsigned ones.
            return self._code.value(f"(unsigned long long){left} {symbol} {right}", self.dtype)
        widened = "1u * " * (self.dtype.kind == "u")
        return self._code.value(f"{widened}{left} {symbol} {right}", self.dtype)

    def _compare(self, symbol: str, other: float | Num) -> Num:
        left, right = self._code.unified(self, other)
        return self._code.value(f"{left} {symbol} {right}", BOOL)

    def __add__(self, other: float | Num) -> Num:
        return self._binary("+", self, other)

    def __mul__(self, other: float | Num) -> Num:
        return self._binary("*", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: float | Num) -> Num:
        return self._binary("-", self, other)

    def __rsub__(self, other: float) -> Num:
        return self._binary("-", other, self)

    def __truediv__(self, other: float | Num) -> Num:
        return self._binary("/", self, other)

    def __rtruediv__(self, other: float) -> Num:
        return self._binary("/", other, self)

    def __and__(self, other: int | Num) -> Num:
        return self._binary("&", self, other)

    def __or__(self, other: int | Num) -> Num:
        return self._binary("|", self, other)

    def __xor__(self, other: int | Num) -> Num:
        return self._binary("^", self, other)

    def __invert__(self) -> Num:
        return self._code.value(f"{'!' if self.dtype == BOOL else '~'}{self}", self.dtype)

    def __neg__(self) -> Num:
        return self._code.value(f"-{self}", self.dtype) if self.dtype.kind == "f" else 0 - self


class Arithmetic:
    """Collects statements. It is the `Math` that formulas are rendered with."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self._names = 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def fresh_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def value(self, expression: str, dtype: DType = INT64) -> Num:
        name = self.fresh_name()
        self.line(f"const {c_type(dtype)} {name} = {expression};")
        return Num(self, name, dtype)

    def variable(self, initial: float, dtype: DType = FLOAT32) -> Num:
        name = self.fresh_name()
        self.line(f"{c_type(dtype)} {name} = {literal(initial, dtype)};")
        return Num(self, name, dtype)

    def assign(self, target: str | Num, number: str | Num) -> None:
        self.line(f"{target} = {number};")

    def unified(self, *numbers: float | Num) -> list[Num]:
        """The numbers, at least one of which is a `Num`, with that one's type."""
        dtype = next(number.dtype for number in numbers if isinstance(number, Num))
        return [n if isinstance(n, Num) else Num(self, literal(n, dtype), dtype) for n in numbers]

    def where(self, condition: Num, chosen: float | Num, otherwise: float | Num) -> Num:
        a, b = self.unified(chosen, otherwise)
        return self.value(f"{condition} ? {a} : {b}", a.dtype)

    def fma(self, a: float | Num, b: float | Num, c: float | Num) -> Num:
        return self._call("fma", a, b, c)

    def cast(self, x: Num, dtype: DType) -> Num:
        """As on the CPU: a float wraps into a narrow integer, and saturates in a wide one."""
        if x.dtype.kind != "f" or dtype.kind not in "iu":
            return self.value(f"({c_type(dtype)}){x}", dtype)
        if dtype.itemsize < 4 or dtype == np.uint32:
            wide = INT64 if dtype == np.uint32 else np.dtype(np.int32)
            # Beyond the wide type C defines nothing, and x86 gives 0.
            fits = self.apply("fabs", x) < -np.iinfo(wide).min
            return self.cast(self.value(f"{fits} ? ({c_type(wide)}){x} : 0", wide), dtype)
        limits = np.iinfo(dtype)
        low, high = (literal(limit, dtype) for limit in (limits.min, limits.max))
        below, above = x <= limits.min, x >= limits.max
        inside = f"{x} != {x} ? 0 : ({c_type(dtype)}){x}"
        return self.value(f"{below} ? {low} : {above} ? {high} : {inside}", dtype)

    def exp(self, x: Num) -> Num:
        return self._call("exp", x)

    def log(self, x: Num) -> Num:
        return self._call("log", x)

    def exp2_of_negative(self, x: Num) -> Num:
        return self.where(x <= -127, 0, self._call("exp2", x))

    def apply(self, function: str, x: Num) -> Num:
        return self._call(function, x)

    def _call(self, function: str, *arguments: float | Num) -> Num:
        numbers = self.unified(*arguments)
        dtype = numbers[0].dtype
        listed = ", ".join(map(str, numbers))
        return self.value(f"{function}{'f' * (dtype == FLOAT32)}({listed})", dtype)
