"""Class probabilities from those of pairs of classes."""

from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes

_MOST_SWEEPS = 100
_TOLERANCE = 0.005
"""libsvm's, as is the order of the updates: its answer is where it stops, not the optimum."""


def _coupling_type(shapes: Shapes, pairwise: Value, *, classes: int) -> TensorType:
    rows, pairs = pairwise.shape
    shapes.require_equal(pairs, classes * (classes - 1) // 2, "the numbers of scores and of pairs")
    return TensorType(pairwise.dtype, (rows, classes))


@op("PairwiseCoupling", _coupling_type)
def pairwise_coupling(xp: ModuleType, pairwise: Array, *, classes: int) -> Array:
    """Wu, Lin and Weng's second method, which minimises `p @ q @ p` over distributions `p`.

    `pairwise` is [rows, pairs]: the chance that i beats j, for each i < j in order.
    """
    first, second = xp.triu_indices(classes, 1)
    wins = xp.zeros((len(pairwise), classes, classes), pairwise.dtype)
    wins[:, first, second], wins[:, second, first] = pairwise, 1 - pairwise
    q = xp.eye(classes, dtype=wins.dtype) * (wins * wins).sum(1)[:, None] - wins * wins.swapaxes(
        1, 2
    )
    p = xp.full(wins.shape[:2], 1 / classes, wins.dtype)

    def excess() -> Array:
        slopes = (q @ p[..., None])[..., 0]
        return slopes - (slopes * p).sum(1, keepdims=True)

    for _ in range(_MOST_SWEEPS):
        unsettled = abs(excess()).max(1) >= _TOLERANCE / classes
        if not unsettled.any():
            break
        for index in range(classes):
            p[:, index] -= unsettled * excess()[:, index] / q[:, index, index]
            p /= xp.where(unsettled, p.sum(1), 1)[:, None]
    return p
