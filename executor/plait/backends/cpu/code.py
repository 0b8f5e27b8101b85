"""The vocabulary that kernels are written in: variables, branches, loops and vector math."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from plait.backends.cpu.target import Target
from plait.backends.cpu.values import POINTER, Int, Lanes, Num, Pointer, call, llvm_type, unify
from plait.graph.types import FLOAT32, INT64, DType
from plait.kernels import formulas

ENTRY = "entry"
"""The name of the one function that a module exports."""

_INT32: DType = np.dtype(np.int32)
# 2**x on [-0.5, 0.5], to a relative error of 9e-8.
_EXP2 = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151281, 0.00132647272)
# Adding this rounds a float32 to a whole number, left in the low bits as a biased exponent.
_ROUNDER = 1.5 * 2**23 + 127


class Variable:
    def __init__(self, code: Code, initial: Num) -> None:
        self._like = initial
        self._slot = code.allocate(initial.value.type)
        self.set(initial)

    def get(self) -> Num:
        return self._like.like(self._like.builder.load(self._slot, typ=self._like.value.type))

    def set(self, number: float | Num) -> None:
        self._like.builder.store(unify(number, self._like)[0].value, self._slot)


class Code:
    """A function under construction, whose parameters are 64-bit integers.

    Python's own loops and conditions run now, and so unroll or specialise the code; `loop` and
    `when` run with it.
    """

    def __init__(self, target: Target, parameters: int) -> None:
        self.target, self.lanes = target, target.lanes
        self.module, self.builder = ir.Module(), ir.IRBuilder()
        self.parameters = self._enter(self._declare(ENTRY, parameters))

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def _declare(self, name: str, parameters: int) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [llvm_type(INT64)] * parameters)
        function = ir.Function(self.module, signature, self.module.get_unique_name(name))
        function.attributes.add("nounwind")
        return function

    def _enter(self, function: Any) -> list[Num]:
        prologue, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(prologue).branch(body)
        self.builder.position_at_end(body)
        return [Num(self.builder, argument, INT64) for argument in function.args]

    @contextmanager
    def subroutine(self, *arguments: Int) -> Iterator[list[Int]]:
        """Put the body in a function of its own, where it has all the registers to itself.

        It must use nothing from outside but what this yields in place of `arguments`.
        """
        passed = [argument.value for argument in arguments if isinstance(argument, Num)]
        function = self._declare("part", len(passed))
        function.linkage = "internal"
        function.attributes.add("noinline")
        self.builder.call(function, passed)
        caller, parameters = self.builder.block, iter(self._enter(function))
        yield [next(parameters) if isinstance(given, Num) else given for given in arguments]
        self.builder.ret_void()
        self.builder.position_at_end(caller)

    def allocate(self, type_: Any) -> Any:
        prologue = ir.IRBuilder()
        prologue.position_at_start(self.builder.function.entry_basic_block)
        slot = prologue.alloca(type_)
        slot.type = POINTER
        return slot

    def stack_array(self, length: int, dtype: DType = INT64) -> Pointer:
        slot = self.allocate(ir.ArrayType(llvm_type(dtype), length))
        slot.align = 64
        return Pointer(self.builder, slot, dtype)

    def number(self, number: float | Num, dtype: DType = INT64) -> Num:
        return number if isinstance(number, Num) else Num.constant(self.builder, number, dtype)

    def vector(self, number: float, dtype: DType = FLOAT32) -> Num:
        return self.number(number, dtype).splat(self.lanes)

    def variable(self, initial: Int) -> Variable:
        return Variable(self, self.number(initial))

    def call(self, function: str | Num, *arguments: Int) -> None:
        """Call a C function by name, or a generated one by address. Any result is dropped."""
        values = [self.number(argument).value for argument in arguments]
        if isinstance(function, str):
            call(self.builder, function, ir.VoidType(), *values)
        else:
            signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            self.builder.call(self.builder.inttoptr(function.value, signature.as_pointer()), values)

    def now(self) -> Num:
        timespec = self.stack_array(2)
        self.call("clock_gettime", time.CLOCK_MONOTONIC, timespec.address)
        return timespec[0] * 1_000_000_000 + timespec[1]

    @contextmanager
    def when(self, condition: Num | bool) -> Iterator[None]:
        with self.builder.if_then(self.number(condition, np.dtype(bool)).value):
            yield

    @contextmanager
    def while_(self, condition: Callable[[], Num]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().value, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def loop(self, start: Int, stop: Int, step: Int = 1) -> Iterator[Num]:
        counter = self.variable(start)
        with self.while_(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)

    def cases(self, number: Int, options: range) -> Iterator[int]:
        """Specialise the body of a `for` to each value that `number` may have."""
        if isinstance(number, int):
            yield number
            return
        for option in options:
            with self.when(number == option):
                yield option

    def first_lanes(self, count: Int, width: int = 0) -> Lanes:
        """The first `count` lanes: none if that is negative, all if it is large."""
        width = width or self.lanes
        if isinstance(count, int) and count >= width:
            return Lanes(width)
        limit = self.number(self.max(self.min(count, width), 0)).cast(_INT32)
        return Lanes(width, Num.constant(self.builder, list(range(width)), _INT32) < limit)

    def vectors(self, length: Int, at_once: int = 0) -> Iterator[tuple[Int, Lanes]]:
        """Cover `length` elements. The body of the `for` becomes a loop, then a masked tail.

        If `length` is `at_once`, there is one long vector, whose parts hide each other's latency.
        """
        if isinstance(length, int) and 0 < length == at_once:
            yield 0, Lanes(length)
            return
        whole = length // self.lanes * self.lanes
        if not isinstance(whole, int) or whole:
            with self.loop(0, whole, self.lanes) as start:
                yield start, Lanes(self.lanes)
        if not isinstance(length, int) or whole < length:
            with self.when(whole < length):
                yield whole, self.first_lanes(length - whole)

    def piece(self, length: Int, start: Int, size: int) -> Int:
        """The length of the piece at `start`, when `length` is cut into pieces of `size`."""
        if isinstance(length, int) and (length <= size or length % size == 0):
            return min(length, size)
        return self.min(length - start, size)

    def load(self, pointer: Pointer, stride: Int, lanes: Lanes) -> Num:
        """Elements `stride` apart. A stride of 0 gives a scalar, if that is known now."""
        if isinstance(stride, int):
            if stride == 0:
                return pointer[0]
            if stride == -1 and lanes.mask is None:
                return (pointer + (1 - lanes.width)).load(lanes).shuffled(range(lanes.width)[::-1])
            return pointer.load(lanes) if stride == 1 else pointer.gather(stride, lanes)
        result = self.variable(pointer[0].splat(lanes.width))
        with self.when(stride == 1):
            result.set(pointer.load(lanes))
        with self.when((stride != 1) & (stride != 0)):
            result.set(pointer.gather(stride, lanes))
        return result.get()

    def store(self, pointer: Pointer, stride: Int, lanes: Lanes, number: Num) -> None:
        if isinstance(stride, int) and stride == 1:
            pointer.store(number, lanes)
        else:
            pointer.scatter(number, stride, lanes)

    def masked(self, number: Num, lanes: Lanes, filler: float) -> Num:
        """`number`, with `filler` in the lanes that are masked off."""
        number = number.splat(lanes.width)
        return number if lanes.mask is None else self.where(lanes.mask, number, filler)

    def across_lanes(self, vector: Num, combine: Callable[[Num, Num], Num]) -> Num:
        """Fold a vector to a scalar, always in the same order."""
        while vector.lanes and vector.lanes > 1:
            half = vector.lanes // 2
            vector = combine(vector.shuffled(range(half)), vector.shuffled(range(half, 2 * half)))
        return vector.lane(0)

    def min(self, a: Int, b: Int) -> Int:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.where(a < b, a, b)

    def max(self, a: Int, b: Int) -> Int:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.where(a > b, a, b)

    # The primitives of `formulas.Math`.

    def where(self, condition: Any, chosen: float | Num, otherwise: float | Num) -> Num:
        chosen = chosen if isinstance(otherwise, Num) else self.number(chosen)
        a, b = (number.splat(condition.lanes) for number in unify(chosen, otherwise))
        return a.like(self.builder.select(condition.value, a.value, b.value))

    def fma(self, a: float | Num, b: float | Num, c: float | Num) -> Num:
        return self._intrinsic("fmuladd", *unify(a, b, c))

    def apply(self, function: str, x: Num) -> Num:
        return self._intrinsic(function, x)

    def cast(self, x: Num, dtype: DType) -> Num:
        return x.cast(dtype)

    def exp2_of_negative(self, x: Num) -> Num:
        rounded = x + _ROUNDER
        power: Num = formulas.polynomial(self, x - (rounded - _ROUNDER), _EXP2)
        return power * _power_of_two(rounded)

    def exp(self, x: Num) -> Num:
        x = formulas.at_most(self, formulas.at_least(self, x, -104), 89)
        whole = self.apply("rint", x * formulas.LOG2_E)
        # ln 2 in two parts, the first so short that its product with `whole` is exact.
        rest = self.fma(whole, 0.693359375 - math.log(2), self.fma(whole, -0.693359375, x))
        power: Num = formulas.polynomial(self, rest * formulas.LOG2_E, _EXP2)
        # Two factors reach the ends of the range, where one exponent would not fit.
        half = self.apply("floor", whole * 0.5)
        return power * _power_of_two(half + _ROUNDER) * _power_of_two(whole - half + _ROUNDER)

    def log(self, x: Num) -> Num:
        tiny = x < 2.0**-126
        bits = self.where(tiny, x * 2.0**24, x).reinterpreted(_INT32)
        # x is 2**exponent times a mantissa within a factor of sqrt(2) of 1.
        exponent = (bits - 0x3F3504F3) >> 23
        mantissa = (bits - (exponent << 23)).reinterpreted(FLOAT32)
        ratio = (mantissa - 1) / (mantissa + 1)
        series = ratio * formulas.polynomial(self, ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
        doublings = self.where(tiny, exponent - 24, exponent).cast(FLOAT32)
        result = self.where(x < math.inf, self.fma(doublings, math.log(2), series), x)
        return self.where(x < 0, math.nan, self.where(x == 0, -math.inf, result))

    def _intrinsic(self, name: str, *arguments: Num) -> Num:
        first = arguments[0]
        values = (argument.value for argument in arguments)
        return first.like(
            call(self.builder, f"llvm.{name}.{first.suffix}", first.value.type, *values)
        )


def _power_of_two(rounded: Num) -> Num:
    return (rounded.reinterpreted(_INT32) << 23).reinterpreted(FLOAT32)
