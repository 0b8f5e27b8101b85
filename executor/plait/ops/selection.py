"""Ops that pick elements by their values."""

from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, TensorType
from plait.ops.elementwise import require_scalar
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, with_dim

_TOO_MANY = "cannot take {} elements from an axis of {}"


def _top_k_type(shapes: Shapes, x: Value, k: Value, *, axis: int, **_: int) -> list[TensorType]:
    require_scalar(shapes, k, "k")
    count = shapes.extents(k)[0] if k.size == 1 else shapes.fresh()
    extent = x.shape[normal_axis(axis, x.rank)]
    shapes.require(dims.at_most(count, extent), _TOO_MANY, count, extent)
    shape = with_dim(x.shape, axis, count)
    return [TensorType(x.dtype, shape), TensorType(INT64, shape)]


@op("TopK", _top_k_type)
def top_k(
    xp: ModuleType, x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """The result is always sorted, and of equal elements the earlier comes first."""
    count, rows = k.item(), xp.moveaxis(widened(x), axis, -1)
    extent = rows.shape[-1]
    if not 0 <= count <= extent:
        raise ValueError(_TOO_MANY.format(count, extent))
    if largest:
        # Negating would not do for integers, so sort the reversed rows and read them backwards.
        order = extent - 1 - xp.argsort(rows[..., ::-1], -1, kind="stable")[..., ::-1][..., :count]
    else:
        order = xp.argsort(rows, -1, kind="stable")[..., :count]
    order = xp.moveaxis(order, -1, axis).astype(INT64)
    return xp.take_along_axis(x, order, axis), order


@op("NonZero", lambda shapes, x: TensorType(INT64, (x.rank, shapes.fresh())))
def non_zero(xp: ModuleType, x: Array) -> Array:
    return xp.argwhere(x).T.astype(INT64)


def _thinned(shapes: Shapes, x: Value, axis: int | None) -> TensorType:
    """The type of some of the slices along an axis or, with no axis, of some of the elements."""
    count = shapes.fresh()
    return TensorType(x.dtype, (count,) if axis is None else with_dim(x.shape, axis, count))


@op("Compress", lambda shapes, x, condition, *, axis: _thinned(shapes, x, axis))
def compress(xp: ModuleType, x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return xp.compress(condition, x, axis)


def _unique_type(shapes: Shapes, x: Value, *, axis: int | None, sorted: int) -> list[TensorType]:
    unique = _thinned(shapes, x, axis)
    per_unique = TensorType(INT64, (unique.shape[axis or 0],))
    per_input = TensorType(INT64, (x.size if axis is None else x.shape[axis],))
    return [unique, per_unique, per_input, per_unique]


@op("Unique", _unique_type)
def unique(
    xp: ModuleType, x: Array, *, axis: int | None = None, sorted: int = 1
) -> tuple[Array, ...]:
    keys = x.astype(np.str_) if x.dtype.hasobject else widened(x)
    _, firsts, inverse, counts = xp.unique(keys, True, True, True, axis)
    if not sorted:
        order = xp.argsort(firsts)
        firsts, inverse, counts = firsts[order], xp.argsort(order)[inverse], counts[order]
    return xp.take(x, firsts, axis), *(a.ravel().astype(INT64) for a in (firsts, inverse, counts))
