"""What decompositions share."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64, DType

type Emit = Callable[..., Value]
"""`(op, *inputs, **attributes)` adds a node, and gives its output."""


def per_channel(emit: Emit, vector: Value, rank: int) -> Value:
    """A vector, shaped to broadcast along axis 1 of a tensor of this rank."""
    return emit("Reshape", vector, integers([-1, *[1] * (rank - 2)]))


def integers(numbers: int | Sequence[int]) -> Value:
    return Value.of(np.array(numbers, INT64))


def real(number: float) -> Value:
    return Value.of(np.array(number, FLOAT32))


def extents(emit: Emit, x: Value, groups: Iterable[Sequence[int]]) -> Value:
    """A shape, with the product of the extents of `x` along each group of axes."""
    shape = emit("Shape", x)
    products = (emit("ReduceProd", emit("Gather", shape, integers(axes))) for axes in groups)
    return emit("Concat", integers([]), *products, axis=0)


def as_scalar(emit: Emit, parameter: Value, dtype: DType) -> Value:
    return emit("Cast", emit("Reshape", parameter, integers([])), to=dtype)
