"""Winograd's minimal filtering: m results of an r-tap filter from m + r - 1 multiplications.

The filter and a patch of the input are read as polynomials and evaluated at some points: 0,
pairs of opposite numbers, and infinity. The results are sums of the products of those values.
The transforms take any numbers that have `m.fma`, so kernels can be written with them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from plait.graph.types import FLOAT32, Array
from plait.kernels.formulas import Math, Number
from plait.ops.nn.windows import Sweep

# By the size of a patch. All are exact in float32, and close to 1, which keeps the error low.
_PAIRS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}
_LEAST_CHANNELS = 16
_LEAST_SAVING = 1.45
_MOST_ADDED_BYTES = {1: 512 << 10, 2: 8 << 20}
"""By the number of axes. Transformed filters are larger, and must be read for few places too."""


def patch_sizes(filters: Array, along: Sequence[Sweep]) -> tuple[int, ...] | None:
    """A patch's size along each axis, or None if a direct convolution is better."""
    if min(filters.shape[:2]) < _LEAST_CHANNELS or any(sweep.stride != 1 for sweep in along):
        return None
    wide = [sweep.taps for sweep in along if sweep.taps > 1]
    if len(wide) not in _MOST_ADDED_BYTES:
        return None
    # Whole numbers are exact in a direct convolution, and quantised models rely on that.
    if (filters == filters.round()).all() or not np.isfinite(filters).all():
        return None
    for size in (8, 6, 4) if len(wide) == 1 else (6, 4):
        saving = math.prod(max(size - taps + 1, 0) * taps / size for taps in wide)
        added = filters.nbytes * (math.prod(size / taps for taps in wide) - 1)
        if saving >= _LEAST_SAVING and added <= _MOST_ADDED_BYTES[len(wide)]:
            return tuple(size if sweep.taps > 1 else 1 for sweep in along)
    return None


def _points(size: int) -> list[float]:
    """All but infinity, which comes last."""
    return [0, *(sign * point for point in _PAIRS[size] for sign in (1, -1))]


def transformed_filters(filters: Array, sizes: Sequence[int]) -> Array:
    """[outputs, channels, *taps] as one [channels, outputs] matrix for each point."""
    values = filters.astype(np.float64).transpose(*range(2, filters.ndim), 1, 0)
    for axis, size in enumerate(sizes):
        if size > 1:
            points, taps = _points(size), values.shape[axis]
            spreads = [math.prod(p - q for q in points if q != p) for p in points]
            powers = np.vander(points, taps, increasing=True) / np.c_[spreads]
            matrix = np.vstack([powers, np.eye(taps)[-1]])
            values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values.reshape(-1, *values.shape[-2:]).astype(FLOAT32)


def _weighted(m: Math, weights: Iterable[float], numbers: Sequence[Number]) -> Number:
    """Starts from a term of weight 1 if there is one, which saves a multiplication."""
    terms = sorted(zip(map(float, weights), numbers, strict=True), key=lambda term: term[0] != 1)
    (weight, first), *rest = terms
    start = first if weight == 1 else first * weight
    return reduce(lambda y, t: y + t[1] if t[0] == 1 else m.fma(t[1], t[0], y), rest, start)


def to_points(m: Math, patch: Sequence[Number]) -> list[Number]:
    """A line of a patch, as one value for each point. Opposite points share their terms."""
    if len(patch) == 1:
        return list(patch)
    pairs = _PAIRS[len(patch)]
    all_pairs = polyfromroots([point**2 for point in pairs])
    values = [_weighted(m, all_pairs, patch[::2])]
    for point in pairs:
        others = polyfromroots([other**2 for other in pairs if other != point])
        even, odd = (_weighted(m, others, patch[first:-1:2]) for first in (2, 1))
        values += [m.fma(odd, point, even), m.fma(odd, -point, even)]
    return [*values, _weighted(m, all_pairs, patch[1::2])]


def from_points(m: Math, products: Sequence[Number], taps: int) -> list[Number]:
    """The results along one line, from the product at each point."""
    if len(products) == 1:
        return list(products)
    at_zero, *paired, at_infinity = products
    opposites = list(zip(paired[::2], paired[1::2], strict=True))
    by_parity = [a + b for a, b in opposites], [a - b for a, b in opposites]
    last = len(products) - taps
    results = []
    for power in range(last + 1):
        ends = [at_zero] * (power == 0) + [at_infinity] * (power == last)
        weights = [point**power for point in _PAIRS[len(products)]] + [1] * len(ends)
        results.append(_weighted(m, weights, by_parity[power % 2] + ends))
    return results


def along_each_axis(
    numbers: Sequence[Number],
    shape: Sequence[int],
    transform: Callable[[int, list[Number]], list[Number]],
) -> list[Number]:
    """Apply `transform(axis, line)` to all the lines of a row-major grid, one axis at a time."""
    grid = np.array(numbers, object).reshape(shape)
    for axis in range(len(shape)):
        # The first axis is transformed and becomes the last, so in the end all are back in order.
        lines = grid.reshape(len(grid), -1).T
        done = np.array([transform(axis, list(line)) for line in lines], object)
        grid = done.reshape(*grid.shape[1:], -1)
    return list(grid.flat)
