"""Ops that read or write elements by index."""

from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import UndecidedError
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Shape, TensorType, dtype_name, shape_text
from plait.ops.numeric import is_float, narrowed
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, require_one_dtype


def checked_indices(xp: ModuleType, indices: Array, extent: int) -> Array:
    """The indices, with negative ones counted from the end."""
    indices = indices.astype(INT64, copy=False)
    outside = (indices < -extent) | (indices >= extent)
    if outside.any():
        raise IndexError(f"index {indices[outside][0]} is out of range for an axis of {extent}")
    return xp.where(indices < 0, indices + extent, indices)


def _require_indices(indices: Value) -> None:
    if indices.dtype.name not in ("int32", "int64"):
        raise ValueError(f"indices must be int32 or int64, but are {dtype_name(indices.dtype)}")


def _require_same_shape(shapes: Shapes, updates: Shape, expected: Shape) -> None:
    mismatch = ("the updates have shape {}, but must have {}", updates, expected)
    shapes.require(int(len(updates) == len(expected)), *mismatch)
    for a, b in zip(updates, expected, strict=True):
        shapes.require(dims.equal(a, b), *mismatch)


def _gather_type(shapes: Shapes, x: Value, indices: Value, *, axis: int) -> TensorType:
    _require_indices(indices)
    axis = normal_axis(axis, x.rank)
    return TensorType(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_dims(xp: ModuleType, x: Array, indices: Array, *, axis: int) -> Array:
    if indices.dtype.hasobject:
        raise UndecidedError(indices)
    return gather(xp, x, indices, axis=axis)


@op("Gather", _gather_type, symbolic=_gather_dims)
def gather(xp: ModuleType, x: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = normal_axis(axis, x.ndim)
    taken = xp.take(x, checked_indices(xp, indices.ravel(), x.shape[axis]), axis)
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_elements_type(shapes: Shapes, x: Value, indices: Value, *, axis: int) -> TensorType:
    _require_indices(indices)
    mismatch = ("indices of shape {} do not fit data of shape {}", indices.shape, x.shape)
    shapes.require(int(indices.rank == x.rank), *mismatch)
    for other, (count, extent) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != normal_axis(axis, x.rank):
            shapes.require(dims.at_most(count, extent), *mismatch)
    return TensorType(x.dtype, indices.shape)


def _element_index(xp: ModuleType, x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices have rank {indices.ndim}, but the data has {x.ndim}")
    index = list(xp.ix_(*map(xp.arange, indices.shape)))
    index[axis] = checked_indices(xp, indices, x.shape[axis])
    return tuple(index)


@op("GatherElements", _gather_elements_type)
def gather_elements(xp: ModuleType, x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_element_index(xp, x, indices, axis)]


def _gather_nd_type(shapes: Shapes, x: Value, indices: Value, *, batch_dims: int) -> TensorType:
    _require_indices(indices)
    mismatch = ("indices of shape {} do not fit data of shape {}", indices.shape, x.shape)
    shapes.require(int(0 <= batch_dims < indices.rank), *mismatch)
    consumed = batch_dims + int(indices.shape[-1])
    shapes.require(int(consumed <= x.rank), *mismatch)
    batch = shapes.broadcast(x.shape[:batch_dims], indices.shape[:batch_dims])
    return TensorType(x.dtype, (*batch, *indices.shape[batch_dims:-1], *x.shape[consumed:]))


def _tuple_index(xp: ModuleType, x: Array, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    """An index into `x[None]`. The extra axis keeps tuples of no coordinates in shape."""
    batches = xp.ix_(*map(xp.arange, (*x.shape[:batch_dims], *indices.shape[batch_dims:-1])))
    coordinates = (
        checked_indices(xp, indices[..., position], x.shape[batch_dims + position])
        for position in range(indices.shape[-1])
    )
    return xp.zeros(indices.shape[:-1], INT64), *batches[:batch_dims], *coordinates


@op("GatherND", _gather_nd_type)
def gather_nd(xp: ModuleType, x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return x[None][_tuple_index(xp, x, indices, batch_dims)]


_COMBINERS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _scattered(
    xp: ModuleType, x: Array, index: tuple[Array, ...], updates: Array, reduction: str
) -> Array:
    expected = (*np.broadcast_shapes(*(part.shape for part in index)), *x.shape[len(index) :])
    if updates.shape != expected:
        raise ValueError(
            f"the updates have shape {shape_text(updates.shape)}, "
            f"but must have {shape_text(expected)}"
        )
    if reduction == "mean":
        # Python's integers, since the sum may overflow where the mean does not.
        wide = np.float64 if is_float(x.dtype) else object
        totals = _scattered(xp, x.astype(wide), index, updates.astype(wide), "add")
        counts = _scattered(xp, xp.ones(x.shape, INT64), index, xp.ones(expected, INT64), "add")
        return narrowed(xp, totals / counts if is_float(x.dtype) else totals // counts, x.dtype)
    result = x.copy()
    if reduction == "none":
        result[index] = updates[()]
    elif reduction in _COMBINERS:
        getattr(xp, _COMBINERS[reduction]).at(result, index, updates)
    else:
        raise ValueError(f"'{reduction}' is not a known reduction")
    return result


def _scatter_elements_type(
    shapes: Shapes, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> TensorType:
    require_one_dtype([x, updates])
    gathered = _gather_elements_type(shapes, x, indices, axis=axis)
    _require_same_shape(shapes, updates.shape, gathered.shape)
    return x.tensor


@op("ScatterElements", _scatter_elements_type)
def scatter_elements(
    xp: ModuleType,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Array:
    return _scattered(xp, x, _element_index(xp, x, indices, axis), updates, reduction)


def _scatter_nd_type(
    shapes: Shapes, x: Value, indices: Value, updates: Value, *, reduction: str
) -> TensorType:
    require_one_dtype([x, updates])
    if indices.rank and isinstance(indices.shape[-1], int):
        gathered = _gather_nd_type(shapes, x, indices, batch_dims=0)
        _require_same_shape(shapes, updates.shape, gathered.shape)
    return x.tensor


@op("ScatterND", _scatter_nd_type)
def scatter_nd(
    xp: ModuleType, x: Array, indices: Array, updates: Array, *, reduction: str = "none"
) -> Array:
    return _scattered(xp, x[None], _tuple_index(xp, x, indices, 0), updates, reduction)[0, ...]


@op("TensorScatter", lambda shapes, cache, *_, **__: cache.tensor)
def tensor_scatter(
    xp: ModuleType,
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    """Writes each batch's run of `update` into `cache`, along `axis`."""
    if mode not in ("linear", "circular") or not normal_axis(axis, cache.ndim):
        raise ValueError(f"cannot write along axis {axis} in mode '{mode}'")
    rows, runs = xp.moveaxis(cache, axis, 1), xp.moveaxis(update, axis, 1)
    batch, extent = rows.shape[:2]
    steps = xp.arange(runs.shape[1]) + (0 if starts is None else starts.reshape(batch, 1))
    steps = checked_indices(xp, steps % extent if mode == "circular" else steps, extent)
    index = (xp.arange(batch)[:, None], steps)
    return xp.moveaxis(_scattered(xp, rows, index, runs, "none"), 1, axis)
