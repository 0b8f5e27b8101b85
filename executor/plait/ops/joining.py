"""Ops that join tensors, or cut one into parts."""

from itertools import accumulate
from types import ModuleType

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis, require_one_dtype, with_dim


def _concat_type(shapes: Shapes, first: Value, *others: Value, axis: int) -> TensorType:
    require_one_dtype([first, *others])
    axis = normal_axis(axis, first.rank)
    shape = list(first.shape)
    for other in others:
        mismatch = ("cannot join {} and {} along axis {}", first.shape, other.shape, axis)
        shapes.require(int(other.rank == first.rank), *mismatch)
        for index, dim in enumerate(other.shape):
            if index == axis:
                shape[index] += dim
            else:
                shapes.require(dims.equal(shape[index], dim), *mismatch)
                shape[index] = dim if isinstance(dim, int) else shape[index]
    return TensorType(first.dtype, tuple(shape))


@op("Concat", _concat_type, symbolic=True)
def concat(xp: ModuleType, *parts: Array, axis: int) -> Array:
    return xp.concatenate(parts, axis)


def _even_parts(extent: Dim, count: int) -> list[Dim]:
    part = dims.ceildiv(extent, count)
    return [*[part] * (count - 1), extent - part * (count - 1)]


def _split_type(
    shapes: Shapes, x: Value, split: Value | None = None, *, axis: int, num_outputs: int
) -> list[TensorType]:
    extent = x.shape[normal_axis(axis, x.rank)]
    parts = shapes.elements(split) if split else _even_parts(extent, num_outputs)
    fits = dims.equal(sum(parts), extent) * dims.at_most(0, dims.minimum(*parts))
    shapes.require(fits, "cannot split an extent of {} into {}", extent, tuple(parts))
    return [TensorType(x.dtype, with_dim(x.shape, axis, part)) for part in parts]


@op("Split", _split_type, symbolic=True)
def split_(
    xp: ModuleType, x: Array, split: Array | None = None, *, axis: int = 0, num_outputs: int
) -> tuple[Array, ...]:
    extent = x.shape[axis]
    parts = [int(n) for n in (_even_parts(extent, num_outputs) if split is None else split)]
    if sum(parts) != extent or min(parts) < 0:
        raise ValueError(f"cannot split an extent of {extent} into {parts}")
    return tuple(xp.split(x, list(accumulate(parts[:-1])), axis))
