"""Pooling into a fixed number of bins, whatever the input's extents."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.nn.precision import like
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes


def _adaptive_type(shapes: Shapes, x: Value, *, bins: Sequence[int], mode: str) -> TensorType:
    fits = dims.at_most(1, dims.minimum(*x.shape[2:], *bins)) if x.rank == len(bins) + 2 else 0
    shapes.require(fits, "cannot pool {} into {} bins", x.shape, tuple(bins))
    return TensorType(x.dtype, (*x.shape[:2], *bins))


@op("AdaptivePool", _adaptive_type)
def adaptive_pool(xp: ModuleType, x: Array, *, bins: Sequence[int], mode: str) -> Array:
    """A bin holds every element that its share of the axis touches, so bins may overlap."""
    y = widened(x)
    for axis, count in enumerate(bins, 2):
        edges = np.arange(count + 1)[:, None] * x.shape[axis]
        starts, ends = edges[:-1] // count, -(-edges[1:] // count)
        places = starts + np.arange((ends - starts).max())
        taps = y.take(xp.asarray(np.minimum(places, ends - 1)), axis)
        if mode == "max":
            y = taps.max(axis + 1)
        else:
            shares = xp.asarray((places < ends) / (ends - starts), y.dtype)
            y = (taps * shares.reshape(*shares.shape, *[1] * (x.ndim - 1 - axis))).sum(axis + 1)
    return like(y, x)
