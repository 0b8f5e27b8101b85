"""Ops that read an image at fractional coordinates."""

import itertools
import math
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, TensorType
from plait.ops.nn.precision import like
from plait.ops.nn.resize import cubic_weights
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes

_FARTHEST = 2.0**40
"""Coordinates are held to this, so that they convert to integers."""

_MOST_OVERHANG = 256
"""How much longer than twice the image a region may be, since its size sets the work."""


def _affine_grid_type(shapes: Shapes, theta: Value, size: Value, **_: object) -> TensorType:
    batch, _channels, *space = shapes.extents(size)
    wanted = (batch, len(space), len(space) + 1)
    fits = dims.minimum(int(theta.rank == 3), *map(dims.equal, theta.shape, wanted))
    shapes.require(fits, "theta must have shape {}, not {}", wanted, theta.shape)
    return TensorType(theta.dtype, (batch, *space, len(space)))


@op("AffineGrid", _affine_grid_type)
def affine_grid(xp: ModuleType, theta: Array, size: Array, *, align_corners: int = 0) -> Array:
    """ONNX's function body fails on a batch of one. A lone place lies at 0, as in PyTorch."""
    space = size.tolist()[2:]
    lines = [(2 * xp.arange(n) + 1 - n) / max(n - bool(align_corners), 1) for n in space]
    matrices = widened(theta)
    places = xp.stack(xp.meshgrid(*lines, indexing="ij")[::-1], -1).astype(matrices.dtype)
    turned = places.reshape(-1, len(space)) @ matrices[..., :-1].swapaxes(1, 2)
    return like((turned + matrices[:, None, :, -1]).reshape(len(theta), *places.shape), theta)


def _grid_sample_type(shapes: Shapes, x: Value, grid: Value, **_: object) -> TensorType:
    message = "grid {} does not fit input {}"
    fits = dims.equal(grid.shape[-1], x.rank - 2) if grid.rank == x.rank > 2 else 0
    shapes.require(fits, message, grid.shape, x.shape)
    batch = shapes.require_equal(x.shape[0], grid.shape[0], "the batches of input and grid")
    return TensorType(x.dtype, (batch, x.shape[1], *grid.shape[1:-1]))


def _neighbours(xp: ModuleType, places: Array, mode: str) -> list[tuple[Array, Array]]:
    """The elements around each place on one axis, with their weights."""
    if mode == "nearest":
        return [(xp.rint(places), xp.ones_like(places))]
    low = xp.floor(places)
    if mode == "linear":
        return [(low, 1 - (places - low)), (low + 1, places - low)]
    if mode == "cubic":
        return [(low + k, cubic_weights(xp, abs(places - low - k), -0.75)) for k in range(-1, 3)]
    raise ValueError(f"mode '{mode}' is not known")


def _reflected(xp: ModuleType, indices: Array, extent: int, align_corners: int) -> Array:
    """The mirrors stand on the end elements if corners are aligned, and else just beyond them."""
    period = max(2 * (extent - 1), 1) if align_corners else 2 * extent
    indices = indices % period
    return xp.where(indices < extent, indices, period - indices - (0 if align_corners else 1))


@op("GridSample", _grid_sample_type)
def grid_sample(
    xp: ModuleType,
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"padding_mode '{padding_mode}' is not known")

    def taps(unit: Array, extent: int) -> list[tuple[Array, Array]]:
        places = (unit + 1) / 2 * (extent - 1) if align_corners else ((unit + 1) * extent - 1) / 2
        result = []
        for neighbour, weights in _neighbours(xp, places.clip(-_FARTHEST, _FARTHEST), mode):
            indices = xp.nan_to_num(neighbour).astype(INT64)
            if padding_mode == "reflection":
                indices = _reflected(xp, indices, extent, align_corners)
            inside = indices.clip(0, extent - 1)
            counts = inside == indices if padding_mode == "zeros" else True
            result.append((inside, weights * counts))
        return result

    # The grid lists the last axis first.
    axes = [taps(widened(grid[..., -1 - axis]), extent) for axis, extent in enumerate(x.shape[2:])]
    batch = xp.arange(len(x)).reshape(len(x), *[1] * len(axes))
    pixels = xp.moveaxis(widened(x), 1, -1)
    y = sum(
        pixels[batch, *(indices for indices, _ in corner)]
        * math.prod(weights[..., None] for _, weights in corner)
        for corner in itertools.product(*axes)
    )
    return like(xp.moveaxis(y, -1, 1), x)


def _roi_align_type(
    shapes: Shapes,
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    output_height: int,
    output_width: int,
    **_: object,
) -> TensorType:
    if (x.rank, rois.rank, batch_indices.rank) != (4, 2, 1):
        raise ValueError("the input, the regions and their images must have ranks 4, 2 and 1")
    shapes.require(dims.equal(rois.shape[1], 4), "regions {} must have 4 columns", rois.shape)
    count = shapes.require_equal(rois.shape[0], batch_indices.size, "regions and batch indices")
    return TensorType(x.dtype, (count, x.shape[1], output_height, output_width))


def _bin_taps(
    start: float, length: float, bins: int, samples: int, extent: int
) -> tuple[Array, Array]:
    """The elements that each bin blends on one axis, and their weights: [bins, 2 * samples]."""
    if not abs(length) < (math.inf if samples else 2 * extent + _MOST_OVERHANG):
        raise ValueError(f"a region's side of {length} is too long")
    samples = samples or max(math.ceil(length / bins), 0)
    steps = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples
    places = start + steps * length / bins
    near = (places >= -1) & (places <= extent)
    places = places.clip(0, extent - 1)
    low = np.floor(places)
    indices = np.hstack([low, np.minimum(low + 1, extent - 1)]).astype(INT64)
    return indices, np.hstack([(1 - (places - low)) * near, (places - low) * near])


@op("RoiAlign", _roi_align_type)
def roi_align(
    xp: ModuleType,
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    if mode not in ("avg", "max"):
        raise ValueError(f"mode '{mode}' is not known")
    centred = coordinate_transformation_mode == "half_pixel"
    corners = widened(rois) * spatial_scale - (0.5 if centred else 0)
    sides = corners[:, 2:] - corners[:, :2]
    regions = xp.hstack([corners[:, :2], sides if centred else xp.maximum(sides, 1)]).tolist()
    pixels = xp.moveaxis(widened(x), 1, -1)
    y = xp.zeros((len(rois), output_height, output_width, x.shape[1]), pixels.dtype)
    # Each region has a number of samples of its own.
    for at, (image, (left, top, width, height)) in enumerate(
        zip(batch_indices.tolist(), regions, strict=True)
    ):
        if not 0 <= image < len(x):
            raise ValueError(f"batch index {image} is out of range for {len(x)} images")
        rows, down = _bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns, across = _bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        weights = xp.asarray(np.multiply.outer(down, across)[..., None], y.dtype)
        taps = pixels[image][xp.asarray(rows)[:, :, None, None], xp.asarray(columns)] * weights
        if taps.size:
            samples = rows.shape[1] * columns.shape[1] // 4
            y[at] = taps.max((1, 3)) if mode == "max" else taps.sum((1, 3)) / samples
    return like(xp.moveaxis(y, -1, 1), x)
