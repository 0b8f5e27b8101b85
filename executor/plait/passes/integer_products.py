"""Brings quantised products and convolutions to the form that kernels have: unsigned bytes times
signed ones, with no zero points. All of it is exact."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, INT8, INT32, UINT8, Array
from plait.passes.emitting import Emit, as_scalar, integers, per_channel

_MOST_PARTS = 16
_DEEPEST = 2**15
"""No sum of so many products of bytes overflows 32 bits."""


def _unsigned(emit: Emit, x: Value, zero: Value | None) -> tuple[Value, Value | None]:
    """Bytes and their zero point, with 128 added to both if they are signed."""
    zero = zero and as_scalar(emit, zero, INT32)
    if x.dtype == UINT8:
        return x, zero
    shift = Value.of(np.array(128, INT32))
    shifted = emit("Cast", emit("Add", emit("Cast", x, to=INT32), shift), to=UINT8)
    return shifted, emit("Add", zero, shift) if zero else shift


def _have_plain_zeros(x: Value, w: Value, x_zero: Value | None, w_zero: Value | None) -> bool:
    """Whether these are bytes and constant weights, with a zero point for at most each output."""
    if not {x.dtype, w.dtype} <= {UINT8, INT8} or w.constant is None or w.size == 0:
        return False
    if x_zero and x_zero.size != 1:
        return False
    return not w_zero or (w_zero.constant is not None and w_zero.rank <= 1)


def product(
    emit: Emit, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value | None:
    """(a - p)(b - q) is ab - p * sum(b - q) - sum(a) * q, which leaves a product of plain bytes."""
    if a.rank < 2 or b.rank != 2 or not _have_plain_zeros(a, b, a_zero, b_zero):
        return None
    if (a.dtype, b.dtype, a_zero, b_zero) == (UINT8, INT8, None, None):
        return None
    a, a_zero = _unsigned(emit, a, a_zero)
    shift = 128 if b.dtype == UINT8 else 0
    signed = (np.asarray(b.constant, np.int16) - shift).astype(np.int8)
    zeros = np.asarray(b_zero.constant if b_zero else 0, INT32) - np.int32(shift)
    result = emit("MatMulInteger", a, Value.of(signed))
    if a_zero:
        columns = Value.of(signed.sum(0, INT32) - zeros * np.int32(len(signed)))
        result = emit("Sub", result, emit("Mul", a_zero, columns))
    if zeros.any():
        rows = emit("ReduceSum", emit("Cast", a, to=INT32), integers([-1]))
        result = emit("Sub", result, emit("Mul", rows, Value.of(np.asarray(zeros))))
    return result


def is_bytewise(x: Value, w: Value, geometry: Mapping[str, Any]) -> bool:
    """Whether a ConvInteger without zero points can be a product of its windows."""
    plain = geometry["group"] == 1 and geometry["auto_pad"] in ("NOTSET", "VALID")
    return plain and (x.dtype, w.dtype) == (UINT8, INT8) and w.shape[1] % 4 == 0


def convolution(
    emit: Emit,
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    **geometry: Any,
) -> Value | None:
    if not _have_plain_zeros(x, w, x_zero, w_zero):
        return None
    if not x_zero and not w_zero and is_bytewise(x, w, geometry):
        return None
    zeros = np.asarray(w_zero.constant if w_zero else 0, np.int16)
    filters = np.asarray(w.constant, np.int16) - zeros.reshape(-1, *[1] * (w.rank - 1))
    fits = (filters == filters.astype(INT8)).all()
    if fits and geometry["group"] == 1 and geometry["auto_pad"] == "NOTSET":
        return _convolve_bytes(emit, *_unsigned(emit, x, x_zero), filters.astype(INT8), geometry)
    return _convolve_floats(emit, x, x_zero, filters.astype(FLOAT32), geometry)


def _convolve_bytes(
    emit: Emit, x: Value, zero: Value | None, filters: Array, geometry: Mapping[str, Any]
) -> Value:
    """The padding holds the zero point, so that one correction serves every place."""
    spatial, added = x.rank - 2, -filters.shape[1] % 4
    pads = geometry["pads"] or [0] * 2 * spatial
    widths = np.array([0, 0, *pads[:spatial], 0, added, *pads[spatial:]])
    if widths.any():
        x = emit("Pad", x, Value.of(widths), zero and emit("Cast", zero, to=UINT8))
    padded = np.pad(filters, [(0, 0), (0, added), *[(0, 0)] * spatial])
    sums = emit("ConvInteger", x, Value.of(padded), **{**geometry, "pads": None})
    if not zero:
        return sums
    totals = Value.of(filters.reshape(len(filters), -1).sum(1, INT32))
    return emit("Sub", sums, per_channel(emit, emit("Mul", zero, totals), x.rank))


def _convolve_floats(
    emit: Emit, x: Value, zero: Value | None, filters: Array, geometry: Mapping[str, Any]
) -> Value | None:
    """Float convolutions, each over so few channels that float32 holds all its sums exactly."""
    for count in range(1, 1 + min(filters.shape[1], _MOST_PARTS) if geometry["group"] == 1 else 2):
        parts = np.array_split(filters, count, 1)
        if all(abs(part).reshape(len(part), -1).sum(1).max() * 255 < 2**24 for part in parts):
            break
    else:
        return None
    centred = emit("Cast", x, to=FLOAT32)
    if zero:
        centred = emit("Sub", centred, as_scalar(emit, zero, FLOAT32))
    sums, first = [], 0
    for part in parts:
        stop = first + part.shape[1] * geometry["group"]
        channels = emit("Slice", centred, *(integers([n]) for n in (first, stop, 1)))
        sums.append(
            emit("Cast", emit("Conv", channels, Value.of(part.copy()), **geometry), to=INT32)
        )
        first = stop
    return reduce(partial(emit, "Add"), sums)


def on_codes(emit: Emit, node: Node, left: Node, right: Node) -> Value | None:
    """A Conv or MatMul of the results of two DequantizeLinear nodes, computed on their inputs."""
    (x, x_scale, x_zero), (w, w_scale, w_zero) = ((*n.inputs, None)[:3] for n in (left, right))
    assert x and w and x_scale and w_scale  # noqa: PT018
    outputs = 0 if node.op == "Conv" else 1
    if not _have_plain_zeros(x, w, x_zero, w_zero) or node.operands[0].dtype != FLOAT32:
        return None
    if x_scale.size != 1 or w_scale.rank > 1 or x_scale.dtype != FLOAT32 or x.rank < 2:
        return None
    if w_scale.dtype != FLOAT32 or (node.op == "MatMul" and w.rank != 2):
        return None
    if w_scale.size != 1 and right.attributes["axis"] % w.rank != outputs:
        return None
    # A grouped convolution would be done in floats all the same.
    if node.attributes.get("group", 1) != 1 or int(w.size // w.shape[outputs]) >= _DEEPEST:
        return None
    sums = emit(f"{node.op}Integer", x, w, x_zero, w_zero, **node.attributes)
    scale = emit("Mul", as_scalar(emit, x_scale, FLOAT32), w_scale)
    scale = per_channel(emit, scale, x.rank) if node.op == "Conv" else scale
    y = emit("Mul", emit("Cast", sums, to=FLOAT32), scale)
    bias = (*node.inputs, None)[2]
    return emit("Add", y, per_channel(emit, bias, x.rank)) if bias else y
