"""What a translation works with: it emits nodes, and asks what the file says of a value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plait.formats.emitter import Emitter, constant
from plait.formats.paddle.description import Variable, dtype_of
from plait.graph.ir import Node, Value
from plait.graph.types import INT64, DType

type Number = float | Value
type Integers = int | Value | Sequence[int | Value]
"""Paddle gives a shape as an attribute, as one tensor, or as a tensor for each element."""

type DTypeName = int | str

type Lod = tuple[Value, ...]
"""The offsets of each level. The first cut the rows into sequences, and the next group those."""


@dataclass
class Facts:
    """Each version of a variable is a value of its own, so these are kept by value."""

    declared: dict[Value, Variable] = field(default_factory=dict)
    lods: dict[Value, Lod] = field(default_factory=dict)


@dataclass
class Call(Emitter):
    """One operation. `results` declares the variables of the first output that it translates."""

    sources: tuple[str, ...]
    emitted: list[Node]
    facts: Facts
    results: Sequence[Variable] = ()

    def shape(self, x: Value) -> tuple[int, ...]:
        if x.constant is not None:
            return tuple(x.constant.shape)
        if (shape := self.facts.declared.get(x, Variable()).shape) is None:
            raise ValueError(f"the file declares no shape for '{x.name}'")
        return shape

    def rank(self, x: Value) -> int:
        return len(self.shape(x))

    def is_float(self, x: Value) -> bool:
        dtype = self.facts.declared.get(x, Variable()).dtype
        return dtype is None or dtype.kind not in "biu"

    def lod(self, x: Value) -> Lod:
        return self.facts.lods.get(x, ())

    def with_lod(self, x: Value, lod: Lod) -> Value:
        """`x` must be a value that this call has emitted."""
        self.facts.lods[x] = lod
        return x

    def cast(self, x: Value, dtype: DTypeName | DType) -> Value:
        return self.emit("Cast", x, to=required_dtype(dtype))

    def reshape(self, x: Value, *shape: int | Value) -> Value:
        """An extent of 0 is just that, unless there is a -1 too."""
        return self.emit("Reshape", x, self.integers(shape), allowzero=int(-1 not in shape))

    def squeeze(self, x: Value, *axes: int) -> Value:
        return self.emit("Squeeze", x, constant(axes)) if axes else x

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        return self.emit("Unsqueeze", x, constant(axes)) if axes else x

    def transpose(self, x: Value, *order: int) -> Value:
        return self.emit("Transpose", x, perm=order)

    def slice(self, x: Value, axis: int, start: int | Value, end: int | Value = 2**63 - 1) -> Value:
        return self.emit("Slice", x, self.integers(start), self.integers(end), constant([axis]))

    def like(self, number: Number | Sequence[float], x: Value) -> Value:
        """A number with the dtype of `x`."""
        value = self.reshape(number) if isinstance(number, Value) else Value.of(np.array(number))
        return self.emit("CastLike", value, x)

    def apply(self, op: str, x: Value, number: Number | Sequence[float]) -> Value:
        return self.emit(op, x, self.like(number, x))

    def integers(self, given: Integers) -> Value:
        """An int64 vector."""
        if (numbers := known(given)) is not None:
            return constant(numbers)
        parts = [
            self.reshape(self.cast(part, INT64), -1)
            if isinstance(part, Value)
            else constant([part])
            for part in (given if isinstance(given, Sequence) else [given])
        ]
        return self.emit("Concat", *parts, axis=0)

    def each(self, given: Integers, count: int) -> list[int | Value]:
        """The elements: numbers where they are known, and otherwise int64 scalars."""
        if (numbers := known(given)) is not None:
            return [int(number) for number in numbers]
        if isinstance(given, Sequence) and len(given) == count > 1:
            return [self.each(part, 1)[0] for part in given]
        vector = self.integers(given)
        return [self.emit("Gather", vector, constant(index)) for index in range(count)]

    def as_declared(self, y: Value) -> Value:
        """Paddle had no scalars before 2.5, and gave a vector of one element instead."""
        return self.reshape(y, -1) if self.results and self.results[0].shape == (1,) else y


def known(given: Any) -> list[Any] | None:
    """The elements of an attribute, a constant or a list of those."""
    if isinstance(given, Value):
        return None if given.constant is None else list(given.constant.ravel().tolist())
    if not isinstance(given, list | tuple):
        return [given]
    parts = [known(part) for part in given]
    return None if None in parts else [number for part in parts for number in part or ()]


def required_dtype(spelling: DTypeName | DType) -> DType:
    dtype = spelling if isinstance(spelling, np.dtype) else dtype_of(spelling)
    if dtype is None:
        raise ValueError(f"dtype '{spelling}' is not supported")
    return dtype
