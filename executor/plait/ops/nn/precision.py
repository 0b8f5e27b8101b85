"""Narrow floats are storage formats: sums over them are taken in float32."""

from plait.graph.types import FLOAT32, Array


def widened(x: Array) -> Array:
    """`x` in float32, if it is stored in fewer bits."""
    return x.astype(FLOAT32) if x.dtype.itemsize < FLOAT32.itemsize else x


def like(result: Array, x: Array) -> Array:
    """`result` in the dtype of `x`."""
    return result.astype(x.dtype, copy=False)
