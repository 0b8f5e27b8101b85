"""Narrow floats are storage formats: ops compute in float32, then round once."""

from plait.graph.types import Array


def like(result: Array, x: Array) -> Array:
    """`result` in the dtype of `x`."""
    return result.astype(x.dtype, copy=False)
