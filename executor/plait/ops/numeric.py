"""Arithmetic that several families of ops share."""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

from plait.graph.dims import Dim, Expr
from plait.graph.types import FLOAT32, Array, DType
from plait.ops.registry import Compute


def is_float(dtype: DType) -> bool:
    """True of the narrow floats too, which NumPy does not count as such."""
    return "float" in dtype.name


def widened(x: Array) -> Array:
    """`x` in the type in which sums and transcendental functions of it are computed."""
    return x.astype(FLOAT32) if x.dtype.itemsize < 4 and is_float(x.dtype) else x


def narrowed(xp: ModuleType, result: Array, dtype: DType) -> Array:
    return xp.asarray(result).astype(dtype, copy=False)


def dims_of(x: Array) -> Array:
    """An array of integers, booleans or dims, as an object array of dims."""
    return x if x.dtype.hasobject else x.astype(np.int64).astype(object)


def on_dims(function: Callable[..., Dim]) -> Compute:
    """The symbolic form of an elementwise op, from what it does to single dims."""

    def compute(xp: ModuleType, *inputs: Array, **attributes: object) -> Array:
        operands = np.broadcast_arrays(*map(dims_of, inputs))
        result = np.empty(operands[0].shape, object)
        for index in np.ndindex(result.shape):
            dim = function(*(operand[index] for operand in operands), **attributes)
            result[index] = dim if isinstance(dim, Expr) else int(dim)
        return result

    return compute


_KNOTS_PER_UNIT = 128
_LAST_KNOT = 6
"""From here on, erf is 1 to the last bit of a float64."""


@cache
def _erf_series(dtype: DType) -> Array:
    """Taylor coefficients of erf around each knot, highest power first."""
    knots = np.arange(_LAST_KNOT * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    rows = [np.vectorize(math.erf)(knots), np.exp(-knots * knots) * 2 / math.sqrt(math.pi)]
    # Each next one follows from erf'' = -2 x erf'.
    for n in range(2, 7 if dtype.itemsize > 4 else 4):
        rows.append(-2 * (knots * rows[-1] + rows[-2] * (n - 2) / (n - 1)) / n)
    return np.array(rows[::-1], dtype)


def erf(xp: ModuleType, x: Array) -> Array:
    """The error function, to the precision of float32 or float64."""
    x = widened(x) if is_float(x.dtype) else x.astype(np.float64)
    magnitude = xp.minimum(xp.abs(x), _LAST_KNOT)
    knot = xp.rint(xp.fmin(magnitude, _LAST_KNOT) * _KNOTS_PER_UNIT)
    offset, index = magnitude - knot / _KNOTS_PER_UNIT, knot.astype(np.intp)
    highest, *others = xp.asarray(_erf_series(x.dtype))
    total = highest[index]
    for row in others:
        total = total * offset + row[index]
    return xp.copysign(total, x)


def sigmoid(xp: ModuleType, x: Array) -> Array:
    small = xp.exp(-xp.abs(x))
    return xp.where(x < 0, small, 1) / (1 + small)
