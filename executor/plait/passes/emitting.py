"""What decompositions share."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import INT64

Emit: TypeAlias = Callable[..., Value]
"""`(op, *inputs, **attributes)` adds a node, and gives its output."""


def per_channel(emit: Emit, vector: Value, rank: int) -> Value:
    """A vector, shaped to broadcast along axis 1 of a tensor of this rank."""
    return emit("Reshape", vector, Value.of(np.array([-1, *[1] * (rank - 2)], INT64)))
