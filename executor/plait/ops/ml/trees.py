"""Ensembles of decision trees. All rows descend all trees together, one level at a time."""

import math
from types import ModuleType
from typing import Any

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes

BELOW, EQUAL, ABOVE, MISSING, MEMBER = range(5)
"""How a feature can relate to a split. A split's `routes` has a column for each."""

_MOST_GATHERED_ELEMENTS = 1 << 22


def _forest_type(shapes: Shapes, x: Value, **forest: Any) -> TensorType:
    if x.rank != 2:
        raise ValueError(f"the input must have rank 2, but has rank {x.rank}")
    needed = int(forest["features"].max(initial=-1)) + 1
    message = "the trees read {} features, but the input is {}"
    shapes.require(dims.at_most(needed, x.shape[1]), message, needed, x.shape)
    return TensorType(x.dtype, (x.shape[0], forest["leaves"].shape[1]))


def _aggregated(xp: ModuleType, votes: Array, aggregate: str) -> Array:
    """Combines votes [rows, trees, targets]. A target with no vote gets 0."""
    if aggregate in ("SUM", "AVERAGE"):
        return xp.nansum(votes, 1) / (votes.shape[1] if aggregate == "AVERAGE" else 1)
    absent = xp.isnan(votes)
    sign = {"MAX": 1, "MIN": -1}[aggregate]
    return xp.where(absent.all(1), 0, sign * xp.where(absent, -math.inf, sign * votes).max(1))


@op("Forest", _forest_type)
def forest(
    xp: ModuleType,
    x: Array,
    *,
    roots: Array,
    features: Array,
    thresholds: Array,
    routes: Array,
    members: Array,
    leaves: Array,
    aggregate: str = "SUM",
) -> Array:
    """Every tree ensemble of `ai.onnx.ml`, in one form.

    `roots` and `routes` hold the index of a split, or `~index` of a leaf. `members` lists the sets
    that splits test, as rows of a split and a value. `leaves` is [leaves, targets], with NaN where
    a leaf has no vote.
    """
    roots, features, thresholds, routes, members, leaves = map(
        xp.asarray, (roots, features, thresholds, routes, members, leaves)
    )
    # A pair as one complex number, so that one search covers the sets of all splits.
    pairs = members[:, 0] + 1j * members[:, 1]

    def descend(rows: Array) -> Array:
        reached = xp.tile(roots, len(rows))
        moving = xp.flatnonzero(reached >= 0)
        for _ in range(len(routes) + 1):
            if not moving.size:
                return reached.reshape(len(rows), len(roots))
            splits = reached[moving]
            values, limits = rows[moving // len(roots), features[splits]], thresholds[splits]
            relation = EQUAL + (values > limits).astype(int) - (values < limits)
            relation = xp.where(xp.isnan(values), MISSING, relation)
            if pairs.size:
                relation = xp.where(xp.isin(splits + 1j * values, pairs), MEMBER, relation)
            reached[moving] = following = routes[splits, relation]
            moving = moving[following >= 0]
        raise ValueError("a tree has a cycle")

    y = xp.empty((len(x), leaves.shape[1]), x.dtype)
    step = max(_MOST_GATHERED_ELEMENTS // (len(roots) * leaves.shape[1]), 1)
    for start in range(0, len(x), step):
        band = slice(start, start + step)
        y[band] = _aggregated(xp, leaves[~descend(x[band])], aggregate)
    return y
