"""Ops that pad, repeat, mask or reorder elements."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, UndecidedError
from plait.graph.ir import Value
from plait.graph.types import STRING, Array, TensorType
from plait.ops.elementwise import require_scalar
from plait.ops.registry import op
from plait.ops.shapes import Shapes, constant_ints, normal_axes, require_one_dtype

PAD_MODES = ("constant", "reflect", "edge", "wrap")

_OVERCROPPED = "cannot pad an extent of {} by {} and {}"


def _zero(xp: ModuleType, x: Array) -> Array:
    return np.array("", STRING) if x.dtype == STRING else xp.zeros((), x.dtype)


def pad_widths(pads: Sequence[Dim], axes: Sequence[int] | None, rank: int) -> list[tuple[Dim, Dim]]:
    """What a Pad adds before and after every axis. A negative width crops."""
    axes = normal_axes(range(rank) if axes is None else axes, rank)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"{len(axes)} axes need {2 * len(axes)} pads, not {len(pads)}")
    given = {axis: (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    return [given.get(axis, (0, 0)) for axis in range(rank)]


def kept_by_pad(extent: Dim, before: Dim, after: Dim, padded: Dim) -> tuple[Dim, Dim, Dim]:
    """Along one axis: the first element that is kept, how many are, and the margin before them."""
    if dims.bounds(before)[0] >= 0 and dims.bounds(after)[0] >= 0:
        return 0, extent, before
    first, leading = dims.maximum(-before, 0), dims.minimum(dims.maximum(before, 0), padded)
    return first, dims.maximum(dims.minimum(extent - first, padded - leading), 0), leading


def _pad_type(
    shapes: Shapes,
    x: Value,
    pads: Value,
    filler: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str,
) -> TensorType:
    require_one_dtype([x, filler])
    require_scalar(shapes, filler, "the value to pad with")
    if (axes and axes.constant is None) or not isinstance(pads.size, int):
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in x.shape))
    widths = pad_widths(shapes.elements(pads), constant_ints(axes) if axes else None, x.rank)
    shape = []
    for extent, (before, after) in zip(x.shape, widths, strict=True):
        padded = extent + before + after
        shapes.require(dims.at_most(0, padded), _OVERCROPPED, extent, before, after)
        shape.append(padded if shapes.hope(dims.at_most(0, padded)) else dims.maximum(padded, 0))
        if mode != "constant":
            kept = kept_by_pad(extent, before, after, shape[-1])[1]
            has_source = dims.at_most(dims.minimum(shape[-1], 1), kept)
            shapes.require(has_source, "cannot extend an empty axis of {}", x.shape)
    return TensorType(x.dtype, tuple(shape))


@op("Pad", _pad_type)
def pad(
    xp: ModuleType,
    x: Array,
    pads: Array,
    filler: Array | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> Array:
    if mode not in PAD_MODES:
        raise ValueError(f"'{mode}' is not a known mode")
    widths = pad_widths(pads.ravel().tolist(), None if axes is None else axes.tolist(), x.ndim)
    crops, margins = [], []
    for extent, (before, after) in zip(x.shape, widths, strict=True):
        padded = int(extent + before + after)
        if padded < 0:
            raise ValueError(_OVERCROPPED.format(extent, before, after))
        start, kept, leading = map(int, kept_by_pad(extent, before, after, padded))
        crops.append(slice(start, start + kept))
        margins.append((leading, padded - leading - kept))
    x = x[(*crops, ...)]
    if not x.ndim:
        return x
    if mode != "constant":
        return xp.pad(x, margins, mode)
    shape = [sum(margin) + extent for margin, extent in zip(margins, x.shape, strict=True)]
    result = xp.full(shape, _zero(xp, x) if filler is None else filler.reshape(()), x.dtype)
    result[tuple(slice(a, a + n) for (a, _), n in zip(margins, x.shape, strict=True))] = x
    return result


def _check_repeats(count: int, rank: int) -> None:
    if count != rank:
        raise ValueError(f"an input of rank {rank} needs {rank} repeats, not {count}")


def _tile_type(shapes: Shapes, x: Value, repeats: Value) -> TensorType:
    if not isinstance(repeats.size, int):
        return TensorType(x.dtype, tuple(shapes.fresh() for _ in x.shape))
    _check_repeats(repeats.size, x.rank)
    pairs = zip(x.shape, shapes.extents(repeats), strict=True)
    return TensorType(x.dtype, tuple(extent * count for extent, count in pairs))


@op("Tile", _tile_type, symbolic=True)
def tile(xp: ModuleType, x: Array, repeats: Array) -> Array:
    if repeats.dtype.hasobject:
        raise UndecidedError(repeats)
    _check_repeats(repeats.size, x.ndim)
    return xp.tile(x, repeats.ravel().tolist())


def _trilu_type(shapes: Shapes, x: Value, k: Value | None = None, *, upper: int) -> TensorType:
    shapes.require(int(x.rank >= 2), "shape {} holds no matrix", x.shape)
    require_scalar(shapes, k, "the diagonal")
    return x.tensor


@op("Trilu", _trilu_type)
def trilu(xp: ModuleType, x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    rows, columns = x.shape[-2:]
    diagonals, limit = xp.arange(columns) - xp.arange(rows)[:, None], 0 if k is None else k.item()
    return xp.where(diagonals >= limit if upper else diagonals <= limit, x, _zero(xp, x))


def _image_shape(x: Value, blocksize: int) -> tuple[Dim, ...]:
    if x.rank != 4 or blocksize < 1:
        raise ValueError(f"cannot move blocks of {blocksize} in an input of rank {x.rank}")
    return x.shape


def _divided(shapes: Shapes, extent: Dim, divisor: int) -> Dim:
    shapes.require(dims.equal(extent % divisor, 0), "{} is not a multiple of {}", extent, divisor)
    return extent // divisor


def _is_depth_first(mode: str) -> bool:
    if mode not in ("DCR", "CRD"):
        raise ValueError(f"'{mode}' is not a known mode")
    return mode == "DCR"


def _depth_to_space_type(shapes: Shapes, x: Value, *, blocksize: int, mode: str) -> TensorType:
    batch, channels, height, width = _image_shape(x, blocksize)
    channels = _divided(shapes, channels, blocksize**2)
    return TensorType(x.dtype, (batch, channels, height * blocksize, width * blocksize))


@op("DepthToSpace", _depth_to_space_type)
def depth_to_space(xp: ModuleType, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, depth, h, w), b = x.shape, blocksize
    c = depth // (b * b)
    if _is_depth_first(mode):
        blocks = x.reshape(n, b, b, c, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c, h * b, w * b)


def _space_to_depth_type(shapes: Shapes, x: Value, *, blocksize: int, mode: str) -> TensorType:
    batch, channels, *space = _image_shape(x, blocksize)
    space = [_divided(shapes, extent, blocksize) for extent in space]
    return TensorType(x.dtype, (batch, channels * blocksize**2, *space))


@op("SpaceToDepth", _space_to_depth_type)
def space_to_depth(xp: ModuleType, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if _is_depth_first(mode) else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(order)
    return blocks.reshape(n, c * b * b, h // b, w // b)


def _reverse_sequence_type(
    shapes: Shapes, x: Value, lengths: Value, *, batch_axis: int, time_axis: int
) -> TensorType:
    batch, _ = normal_axes((batch_axis, time_axis), x.rank)
    shapes.require_equal(lengths.size, x.shape[batch], "the count of lengths and the batch")
    return x.tensor


@op("ReverseSequence", _reverse_sequence_type)
def reverse_sequence(
    xp: ModuleType, x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0
) -> Array:
    rows = xp.moveaxis(x, (batch_axis, time_axis), (0, 1))
    batch, steps = rows.shape[:2]
    lengths, time = lengths.reshape(batch, 1), xp.arange(steps)
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise ValueError(f"length {wrong[0]} is out of range for {steps} steps")
    picked = rows[xp.arange(batch)[:, None], xp.where(time < lengths, lengths - 1 - time, time)]
    return xp.moveaxis(picked, (0, 1), (batch_axis, time_axis))
