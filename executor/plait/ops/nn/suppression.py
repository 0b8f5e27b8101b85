"""Non-maximum suppression."""

import math
from collections.abc import Iterator
from itertools import islice
from types import ModuleType

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Shape, TensorType
from plait.ops.nn.windows import Require, require_now
from plait.ops.registry import op
from plait.ops.shapes import Shapes


def _check(require: Require, boxes: Shape, scores: Shape) -> None:
    message = "boxes {} and scores {} must be [batch, boxes, 4] and [batch, classes, boxes]"
    require(int(len(boxes) == len(scores) == 3), message, boxes, scores)
    for a, b in zip(boxes, (scores[0], scores[2], 4), strict=True):
        require(dims.equal(a, b), message, boxes, scores)


def _suppression_type(
    shapes: Shapes, boxes: Value, scores: Value, *_: Value | None, center_point_box: int
) -> TensorType:
    _check(shapes.require, boxes.shape, scores.shape)
    return TensorType(INT64, (shapes.fresh(), 3))


def _survivors(
    xp: ModuleType, low: Array, high: Array, ranked: Array, most_overlap: float
) -> Iterator[int]:
    """Each best remaining box in turn, which then removes those that it overlaps too much."""
    areas = (high - low).prod(1)
    while ranked.size:
        best, ranked = int(ranked[0]), ranked[1:]
        yield best
        sides = xp.minimum(high[best], high[ranked]) - xp.maximum(low[best], low[ranked])
        shared = xp.maximum(sides, 0).prod(1)
        ranked = ranked[~(shared / (areas[best] + areas[ranked] - shared) > most_overlap)]


@op("NonMaxSuppression", _suppression_type)
def non_max_suppression(
    xp: ModuleType,
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    _check(require_now, boxes.shape, scores.shape)
    most = 0 if max_output_boxes_per_class is None else max(max_output_boxes_per_class.item(), 0)
    most_overlap = 0 if iou_threshold is None else iou_threshold.item()
    passing = scores > (-math.inf if score_threshold is None else score_threshold.item())
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = xp.minimum(first, second), xp.maximum(first, second)
    selected: list[tuple[int, int, int]] = []
    for image, label in xp.argwhere(passing.any(2)).tolist():
        candidates = xp.flatnonzero(passing[image, label])
        ranked = candidates[xp.argsort(-scores[image, label, candidates], kind="stable")]
        kept = islice(_survivors(xp, low[image], high[image], ranked, most_overlap), most)
        selected.extend((image, label, box) for box in kept)
    return xp.array(selected, INT64).reshape(-1, 3)
