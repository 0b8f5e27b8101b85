"""Lowers ensembles of decision trees."""

from typing import Any

import numpy as np

from plait.graph.ir import Node, Value
from plait.graph.types import Array
from plait.kernels.lowering import Lowering, constant_address, lowers, operand
from plait.kernels.specs import SPLIT, Forest
from plait.ops.ml.trees import MEMBER

_MOST_ABREAST = 8
_SPLIT_COST = 100


def _depth(roots: Array, routes: Array) -> int | None:
    """The most splits on a path, or None if there is a cycle."""
    reached = roots
    for depth in range(len(routes) + 1):
        if not (reached := np.unique(reached[reached >= 0])).size:
            return depth
        reached = routes[reached].ravel()
    return None


def _sums_plain_splits(node: Node) -> bool:
    given = node.attributes
    if given["aggregate"] not in ("SUM", "AVERAGE") or given["members"].size:
        return False
    if node.operands[0].dtype != np.float64 or not given["roots"].size:
        return False
    return _depth(given["roots"], given["routes"]) is not None


@lowers("Forest", when=_sums_plain_splits, needs=Forest)
def forest(
    lowering: Lowering, x: Value, *, roots: Array, leaves: Array, aggregate: str, **given: Any
) -> None:
    splits = np.zeros(max(len(given["features"]), 1), SPLIT)
    listed = splits[: len(given["features"])]
    listed["threshold"], listed["feature"] = given["thresholds"], given["features"]
    listed["routes"] = given["routes"][:, :MEMBER]
    # The last group is filled up with trees that are one leaf with no vote.
    abreast = min(len(roots), _MOST_ABREAST)
    tops = np.append(roots, [~len(leaves)] * (-len(roots) % abreast)).astype(np.int64)
    votes = np.pad(np.where(np.isnan(leaves), 0.0, leaves), ((0, 1), (0, 0)))
    tables = (
        constant_address(tops),
        constant_address(splits.view(np.int64)),
        constant_address(votes),
    )
    result, length = lowering.result(), leaves.shape[1]
    output, rows = operand(result), operand(lowering.view(x))
    divisor = len(roots) if aggregate == "AVERAGE" else 1
    groups = len(tops) // abreast
    kernel = Forest(x.shape[:1], output, length, rows, groups, abreast, *tables, divisor)
    steps = len(roots) * (_depth(roots, given["routes"]) or 1)
    lowering.emit(kernel, result, steps * _SPLIT_COST // length + len(roots))
