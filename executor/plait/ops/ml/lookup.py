"""Replaces categories by what a table gives for them."""

from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes, require_one_dtype


def _lookup_type(
    shapes: Shapes, x: Value, keys: Value, values: Value, default: Value | None = None
) -> TensorType:
    require_one_dtype([x, keys])
    require_one_dtype([values, default])
    shapes.require_equal(keys.size, values.size, "the numbers of keys and of values")
    return TensorType(values.dtype, x.shape)


@op("Lookup", _lookup_type)
def lookup(
    xp: ModuleType, x: Array, keys: Array, values: Array, default: Array | None = None
) -> Array:
    """NaN is a key like any other, and the last of equal keys counts.

    With no `default`, an element that is no key is an error.
    """
    wanted = x.ravel()
    order = xp.argsort(keys, kind="stable")
    nearest = order[xp.searchsorted(keys[order], wanted, side="right") - 1]
    found = (keys[nearest] == wanted) | ((keys[nearest] != keys[nearest]) & (wanted != wanted))
    if default is not None:
        return xp.where(found, values[nearest], default).reshape(x.shape)
    if not found.all():
        raise ValueError(f"{wanted[~found][:1].tolist()[0]!r} is not a known category")
    return values[nearest].reshape(x.shape)
