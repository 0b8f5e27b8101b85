"""Ragged tensors. Sequences lie end to end along the first axis, and offsets mark their bounds.

Offsets are plain data: `[0, 3, 5]` cuts five rows into sequences of three and two.
"""

from types import ModuleType

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Data, TensorType
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes

LOD_SUFFIX = ".lod"
"""`x.lod` holds the offsets that cut the rows of `x`, and `x.lod.lod` groups those sequences."""


def require_offsets(offsets: Data, total: int, name: str, unit: str = "rows") -> None:
    """Raise unless these offsets cut `total` items into sequences."""
    if getattr(offsets, "ndim", 0) != 1 or offsets.dtype.kind not in "iu" or not offsets.size:
        raise ValueError(f"{name} must be a vector of integer offsets, such as [0, {total}]")
    if offsets[0] != 0:
        raise ValueError(f"{name} must start at 0, not {offsets[0]}: it holds offsets, not lengths")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax())
        raise ValueError(f"{name} must be sorted, but {offsets[at + 1]} follows {offsets[at]}")
    if offsets[-1] != total:
        raise ValueError(f"{name} must end at the number of {unit}, {total}, not {offsets[-1]}")


def _offsets_type(shapes: Shapes, x: Value, offsets: Value, **_: object) -> TensorType:
    known = offsets.type and offsets.rank == 1
    return TensorType(INT64, offsets.shape if known else (shapes.fresh(),))


@op("Offsets", _offsets_type)
def checked_offsets(
    xp: ModuleType, x: Array, offsets: Data, *, name: str, nested: bool = False
) -> Array:
    """Offsets that fit `x`, or if `nested`, the sequences that `x` marks. None is one sequence."""
    total = len(x) - nested
    if offsets is None:
        return xp.array([0, total], INT64)
    require_offsets(offsets, total, f"'{name}'", "sequences" if nested else "rows")
    return offsets.astype(INT64)


@op("RowOwners", lambda shapes, offsets, rows: TensorType(INT64, shapes.extents(rows)))
def row_owners(xp: ModuleType, offsets: Array, rows: Array) -> Array:
    """For each of `rows` rows, the number of its sequence."""
    require_offsets(offsets, rows.item(), "the LoD")
    return xp.searchsorted(offsets[1:], xp.arange(rows.item()), "right").astype(INT64)


def _reduced_type(shapes: Shapes, x: Value, offsets: Value, **_: object) -> TensorType:
    return TensorType(x.dtype, (dims.maximum(offsets.size - 1, 0), *x.shape[1:]))


@op("ReduceSequences", _reduced_type)
def reduce_sequences(
    xp: ModuleType, x: Array, offsets: Array, *, mode: str, empty: float = 0
) -> Array:
    """One row for each sequence. Mode "sqrt" divides the sum by the root of the length."""
    require_offsets(offsets, len(x), "the LoD")
    filled = offsets[1:] > offsets[:-1]
    starts, ends = offsets[:-1][filled], offsets[1:][filled]
    y = xp.full((len(filled), *x.shape[1:]), empty, x.dtype)
    if mode in ("first", "last"):
        y[filled] = x[starts if mode == "first" else ends - 1]
    elif mode == "max":
        y[filled] = xp.maximum.reduceat(x, starts)
    else:
        sums = xp.add.reduceat(widened(x), starts)
        lengths = (ends - starts).reshape(-1, *[1] * (x.ndim - 1))
        y[filled] = sums if mode == "sum" else sums / lengths ** (0.5 if mode == "sqrt" else 1)
    return y
