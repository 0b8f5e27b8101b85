"""Selects a detector's results, image by image. Boxes are (left, top, right, bottom).

A limit of -1 is none. A box `in_pixels` includes its far edge, so it is one wider and taller.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import ModuleType

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.ragged import require_offsets
from plait.ops.registry import op
from plait.ops.shapes import Shapes

_INT32 = np.dtype(np.int32)
_FIELDS = 6
"""A detection is its class, its score and its box."""


def _overlaps(xp: ModuleType, a: Array, b: Array, in_pixels: bool) -> Array:
    """Intersection over union, with broadcasting."""

    def area(low: Array, high: Array) -> Array:
        return xp.where((high < low).any(-1), 0, (high - low + in_pixels).prod(-1))

    shared = area(xp.maximum(a[..., :2], b[..., :2]), xp.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return xp.where(shared > 0, shared / union, 0)


def _ranked(xp: ModuleType, scores: Array, least: float = -np.inf, most: int = -1) -> Array:
    """The indices of the best scores above `least`, from the best."""
    passing = xp.flatnonzero(scores > least)
    return passing[xp.argsort(-scores[passing], kind="stable")][: most if most >= 0 else None]


def _survivors(
    xp: ModuleType, boxes: Array, ranked: Array, limits: tuple[int, float, float], in_pixels: bool
) -> Array:
    """Keeps the best box that remains, drops those that it overlaps too much, and repeats."""
    most, most_overlap, tightening = limits
    kept: list[int] = []
    worst = xp.zeros(len(ranked), boxes.dtype)
    while ranked.size and len(kept) != most:
        kept.append(int(ranked[0]))
        if tightening < 1 and most_overlap > 0.5:
            most_overlap *= tightening
        worst = xp.maximum(worst[1:], _overlaps(xp, boxes[kept[-1]], boxes[ranked[1:]], in_pixels))
        ranked, worst = ranked[1:][worst <= most_overlap], worst[worst <= most_overlap]
    return xp.array(kept, np.intp)


def _detections_type(
    shapes: Shapes, boxes: Value, scores: Value, offsets: Value | None = None, **_: object
) -> list[TensorType]:
    count, images = shapes.fresh(), shapes.fresh() if offsets else scores.shape[0]
    rows = TensorType(boxes.dtype, (count, _FIELDS))
    return [rows, TensorType(_INT32, (count, 1)), TensorType(_INT32, (images,))]


def _images(
    xp: ModuleType, boxes: Array, scores: Array, offsets: Array | None
) -> Iterator[tuple[Array, Array, Array]]:
    """Each image's boxes, scores and the boxes' indices in the input: all [classes, boxes, ...].

    With offsets, the inputs are [boxes, classes, ...], and each class has boxes of its own.
    """
    wanted = scores.shape if offsets is not None else scores.shape[::2]
    if boxes.shape != (*wanted, 4) or scores.ndim != (3 if offsets is None else 2):
        raise ValueError(f"boxes {list(boxes.shape)} do not fit scores {list(scores.shape)}")
    indices = xp.arange(boxes.size // 4).reshape(wanted)
    if offsets is None:
        for own, scored, numbers in zip(boxes, scores, indices, strict=True):
            shape = scored.shape
            yield xp.broadcast_to(own, (*shape, 4)), scored, xp.broadcast_to(numbers, shape)
    else:
        require_offsets(offsets, len(boxes), "the LoD of the boxes")
        for start, end in pairwise(offsets.tolist()):
            yield boxes[start:end].swapaxes(0, 1), scores[start:end].T, indices[start:end].T


def _classes(xp: ModuleType, scores: Array, least: float, background: int) -> list[int]:
    return [n for n in xp.flatnonzero((scores > least).any(1)).tolist() if n != background]


def _joined(xp: ModuleType, parts: Sequence[Array], dtype: object, *shape: int) -> Array:
    return xp.concatenate([xp.zeros((0, *shape), dtype), *parts]).astype(dtype)


def _rows(xp: ModuleType, label: int, scores: Array, boxes: Array, indices: Array) -> Array:
    """Detections, each followed by its index. Float64 holds every field exactly."""
    return xp.column_stack([xp.full(len(scores), float(label)), scores, boxes, indices])


def _results(xp: ModuleType, images: Sequence[Array], dtype: object) -> tuple[Array, Array, Array]:
    rows = _joined(xp, images, np.float64, _FIELDS + 1)
    counts = xp.array([len(image) for image in images], _INT32)
    return rows[:, :_FIELDS].astype(dtype), rows[:, _FIELDS:].astype(_INT32), counts


@op("MulticlassNms", _detections_type)
def multiclass_nms(
    xp: ModuleType,
    boxes: Array,
    scores: Array,
    offsets: Array | None = None,
    *,
    least_score: float,
    most_tried: int,
    most_kept: int,
    most_overlap: float,
    tightening: float,
    in_pixels: bool,
    background: int,
) -> tuple[Array, Array, Array]:
    """The detections by image and class, the index of each one's box, and each image's count."""
    images, limits = [], (most_kept, most_overlap, tightening)
    for own, scored, indices in _images(xp, boxes, scores, offsets):
        found = []
        for n in _classes(xp, scored, least_score, background):
            ranked = _ranked(xp, scored[n], least_score, most_tried)
            kept = _survivors(xp, own[n], ranked, limits, in_pixels)
            kept = kept if offsets is None else xp.sort(kept)
            found.append(_rows(xp, n, scored[n, kept], own[n, kept], indices[n, kept]))
        rows = _joined(xp, found, np.float64, _FIELDS + 1)
        images.append(rows[xp.sort(_ranked(xp, rows[:, 1], most=most_kept))])
    return _results(xp, images, boxes.dtype)


@op("MatrixNms", _detections_type)
def matrix_nms(
    xp: ModuleType,
    boxes: Array,
    scores: Array,
    *,
    least_score: float,
    least_decayed: float,
    most_tried: int,
    most_kept: int,
    sigma: float | None,
    in_pixels: bool,
    background: int,
) -> tuple[Array, Array, Array]:
    """Lowers a box's score by its overlap with better ones, unless those are overlapped too."""
    images = []
    for own, scored, indices in _images(xp, boxes, scores, None):
        found = []
        for n in _classes(xp, scored, least_score, background):
            ranked = _ranked(xp, scored[n], least_score, most_tried)
            tried = own[n, ranked]
            overlaps = xp.tril(_overlaps(xp, tried[:, None], tried, in_pixels), -1)
            worst = overlaps.max(1, initial=0)
            if sigma is None:
                decays = (1 - overlaps) / (1 - worst)
            else:
                decays = xp.exp((worst**2 - overlaps**2) * sigma)
            decayed = scored[n, ranked] * xp.fmin(decays, 1).min(1, initial=1)
            found.append(_rows(xp, n, decayed, tried, indices[n, ranked]))
        rows = _joined(xp, found, np.float64, _FIELDS + 1)
        images.append(rows[_ranked(xp, rows[:, 1], least_decayed, most_kept)])
    return _results(xp, images, boxes.dtype)


def _proposals_type(shapes: Shapes, boxes: Value, *_: Value, **__: object) -> list[TensorType]:
    count = shapes.fresh()
    rows = [TensorType(boxes.dtype, (count, width)) for width in (4, 1)]
    return [*rows, TensorType(_INT32, boxes.shape[:1])]


@op("SelectProposals", _proposals_type)
def select_proposals(
    xp: ModuleType,
    boxes: Array,
    scores: Array,
    image_sizes: Array,
    *,
    most_tried: int,
    most_kept: int,
    most_overlap: float,
    tightening: float,
    least_side: float,
    in_pixels: bool,
) -> tuple[Array, Array, Array]:
    """The best boxes, clipped to their images, with their scores and each image's count.

    An image with no box that is large enough gets one of zeros.
    """
    images, limits = [], (most_kept, most_overlap, tightening)
    for own, scored, size in zip(boxes, scores, image_sizes[:, 1::-1], strict=True):
        own = own.clip(0, xp.tile(size, 2) - in_pixels)
        ranked = _ranked(xp, scored, most=most_tried)
        sides = own[ranked, 2:] - own[ranked, :2] + in_pixels
        kept = _survivors(xp, own, ranked[(sides >= least_side).all(1)], limits, in_pixels)
        images.append(xp.column_stack([own[kept], scored[kept]]) if kept.size else xp.zeros((1, 5)))
    rows = _joined(xp, images, boxes.dtype, 5)
    return rows[:, :4], rows[:, 4:], xp.array([len(image) for image in images], _INT32)
