"""Resize. Every mode is separable, so axes are resampled one after another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64, Array, Shape, TensorType
from plait.ops.nn.precision import like
from plait.ops.nn.windows import Ints
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axes

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _resized_axes(axes: Ints, rank: int, given: int) -> tuple[int, ...]:
    axes = normal_axes(axes or range(rank), rank)
    if given != len(axes):
        raise ValueError(f"{len(axes)} axes need as many scales or sizes, but there are {given}")
    return axes


def _scaled(extents: Sequence[Dim], scales: Array) -> list[Dim]:
    if not all(0 < scale < math.inf for scale in scales.tolist()):
        raise ValueError(f"scales must be positive, but are {scales.tolist()}")
    return [dims.scaled(*pair) for pair in zip(extents, scales.tolist(), strict=True)]


def _fitted(extents: Sequence[int], sizes: Sequence[int], policy: str) -> tuple[list[int], Array]:
    """The new extents and their scales."""
    if min(sizes) < 0 or any(new and not old for old, new in zip(extents, sizes, strict=True)):
        raise ValueError(f"cannot resize extents {list(extents)} to {list(sizes)}")
    scales = np.array(sizes, FLOAT32) / np.maximum(extents, 1).astype(FLOAT32)
    if policy == "stretch":
        return list(sizes), scales
    if policy not in ("not_larger", "not_smaller"):
        raise ValueError(f"keep_aspect_ratio_policy '{policy}' is not known")
    scales[:] = scales.min() if policy == "not_larger" else scales.max()
    return [int(scales[0] * extent + 0.5) for extent in extents], scales


def _resize_type(
    shapes: Shapes,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    **given: Any,
) -> TensorType:
    target = sizes if sizes and sizes.size else scales
    if target is None:
        raise ValueError("either scales or sizes must be given")
    axes = _resized_axes(given["axes"], x.rank, int(target.size))
    extents: Sequence[Dim]
    if target is sizes and given["keep_aspect_ratio_policy"] == "stretch":
        extents = shapes.extents(target)
        for axis, extent in zip(axes, extents, strict=True):
            filled = dims.maximum(dims.at_most(1, x.shape[axis]), dims.equal(extent, 0))
            shapes.require(filled, "cannot resize {} to {}", x.shape, extents)
    elif target is scales and target.constant is not None:
        extents = _scaled([x.shape[axis] for axis in axes], target.constant)
    else:
        extents = [shapes.fresh() for _ in axes]
    resized = dict(zip(axes, extents, strict=True))
    shape: Shape = tuple(resized.get(axis, dim) for axis, dim in enumerate(x.shape))
    return TensorType(x.dtype, shape)


@dataclass(frozen=True)
class _Axis:
    """`length` is `new` before rounding down. `start` and `end` are fractions of the input."""

    old: int
    new: int
    length: float
    scale: float
    start: float
    end: float

    def places(self, transformation: str, dtype: type) -> Array:
        """Where each output element lies in the input."""
        steps: Array = np.arange(self.new).astype(dtype)
        centred = (steps + 0.5) / self.scale - 0.5
        last = self.old - 1
        match transformation:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + self.old / 2 * (1 - self.new / self.length)
            case "pytorch_half_pixel":
                return centred if self.new > 1 else steps
            case "tf_half_pixel_for_nn":
                return (steps + 0.5) / self.scale
            case "asymmetric":
                return steps / self.scale
            case "align_corners":
                return steps * last / (self.new - 1) if self.new > 1 else steps
            case "tf_crop_and_resize" if self.new > 1:
                return self.start * last + steps * (self.end - self.start) * last / (self.new - 1)
            case "tf_crop_and_resize":
                return steps + (self.start + self.end) / 2 * last
        raise ValueError(f"coordinate_transformation_mode '{transformation}' is not known")


def cubic_weights(xp: Any, distance: Array, a: float) -> Array:
    """Keys's cubic convolution kernel. It needs only `where` of `xp`, so kernels use it too."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return xp.where(distance <= 1, near, xp.where(distance < 2, far, 0))


def _nearest(places: Array, axis: _Axis, rounding: str) -> Array:
    if rounding == "legacy":
        rounding = "ceil" if axis.scale < 1 else "floor"
    if rounding not in ROUNDINGS:
        raise ValueError(f"nearest_mode '{rounding}' is not known")
    return ROUNDINGS[rounding](places).astype(INT64)


def _filter(places: Array, mode: str, narrowing: float, a: float) -> tuple[Array, Array]:
    """The elements that each output blends, and their weights: both [taps, outputs]."""
    if mode not in ("linear", "cubic"):
        raise ValueError(f"mode '{mode}' is not known")
    radius = math.ceil((1 if mode == "linear" else 2) / narrowing)
    indices = np.floor(places).astype(INT64) + np.arange(1 - radius, radius + 1)[:, None]
    distance = abs(indices - places) * narrowing
    weights = np.maximum(1 - distance, 0) if mode == "linear" else cubic_weights(np, distance, a)
    return indices, weights


@op("Resize", _resize_type)
def resize(
    xp: ModuleType,
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Ints = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    """`nearest_mode="legacy"` is opset 10's: up when shrinking, and down otherwise."""
    target = sizes if sizes is not None and sizes.size else scales
    if target is None:
        raise ValueError("either scales or sizes must be given")
    axes = _resized_axes(axes, x.ndim, target.size)
    old = [x.shape[index] for index in axes]
    if sizes is not None and sizes.size:
        new, factors = _fitted(old, sizes.tolist(), keep_aspect_ratio_policy)
    else:
        new, factors = [int(extent) for extent in _scaled(old, target)], target
    stretched = target is sizes and keep_aspect_ratio_policy == "stretch"
    cropping = coordinate_transformation_mode == "tf_crop_and_resize"
    corners = roi.tolist() if cropping and roi is not None else []
    box = np.reshape(corners, (2, len(axes))).T.tolist() if corners else []
    if not x.size or 0 in new:
        resized = dict(zip(axes, new, strict=True))
        return xp.zeros([resized.get(index, dim) for index, dim in enumerate(x.shape)], x.dtype)

    y = x if mode == "nearest" else widened(x)
    outside = xp.zeros((), bool)
    # Axes shrink before others grow, so that nothing on the way is larger than both ends.
    for scale, at, index in sorted(zip(factors.tolist(), range(len(axes)), axes, strict=True)):
        length = new[at] if stretched else old[at] * scale
        axis = _Axis(old[at], new[at], length, scale, *(box[at] if box else (0, 1)))
        if scale == 1 and (axis.start, axis.end) == (0, 1):
            continue
        along = (-1, *[1] * (x.ndim - 1 - index))
        # Frameworks pick the nearest element in float32, and ties must fall as they do there.
        precision = np.float32 if mode == "nearest" else np.float64
        places = axis.places(coordinate_transformation_mode, precision)
        if cropping:
            outside = outside | xp.asarray((places < 0) | (places > axis.old - 1)).reshape(along)
        if mode == "nearest":
            y = y.take(
                xp.asarray(_nearest(places, axis, nearest_mode).clip(0, axis.old - 1)), index
            )
            continue
        indices, weights = _filter(places, mode, min(scale, 1) if antialias else 1, cubic_coeff_a)
        inside = indices.clip(0, axis.old - 1)
        weights = weights * (inside == indices) if exclude_outside else weights
        weights = xp.asarray(weights / weights.sum(0), xp.result_type(y.dtype, FLOAT32))
        taps = zip(xp.asarray(inside), weights, strict=True)
        y = sum(y.take(tap, index) * weight.reshape(along) for tap, weight in taps)
    if cropping:
        y = xp.where(outside, xp.asarray(extrapolation_value).astype(y.dtype), y)
    if x.dtype.kind in "iu" and y.dtype.kind == "f":
        y = xp.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return like(y, x)
