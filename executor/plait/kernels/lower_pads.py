"""Lowers Pad: a copy of what is kept, and then each margin."""

from dataclasses import replace

import numpy as np

from plait.graph.ir import Node, Value
from plait.graph.types import INT64, TensorType
from plait.kernels.lower_indices import count, gather_into
from plait.kernels.lowering import Lowering, Margins, allocate, lowers
from plait.kernels.specs import Count, Kernel, Map
from plait.kernels.views import View
from plait.ops.fused import Formula
from plait.ops.rearranging import PAD_MODES, kept_by_pad, pad_widths
from plait.ops.shapes import constant_ints


def _has_known_widths(node: Node) -> bool:
    pads, axes = node.inputs[1], (*node.inputs, None, None)[3]
    if node.attributes["mode"] not in PAD_MODES or not pads or (axes and axes.constant is None):
        return False
    return pads.constant is not None or pads.symbolic is not None


def _needed(node: Node) -> type[Kernel]:
    return Map if node.attributes["mode"] == "constant" else Count


@lowers("Pad", when=_has_known_widths, needs=_needed)
def pad(
    lowering: Lowering,
    x: Value,
    pads: Value,
    filler: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str,
) -> None:
    result = lowering.result(lowering.order_like([x]))
    source, inner, margins = lowering.view(x), result, []
    widths = pad_widths(pads.elements, constant_ints(axes) if axes else None, x.rank)
    for axis, (width, padded) in enumerate(zip(widths, result.shape, strict=True)):
        first, kept, leading = kept_by_pad(x.shape[axis], *width, padded)
        source, inner = source.sliced(axis, first, kept), inner.sliced(axis, leading, kept)
        margins.append((leading, padded - leading - kept))
    lowering.map(inner, [source], Formula())
    if mode == "constant":
        scalar = lowering.view(filler or Value.of(np.zeros((), x.dtype)))
        lowering.fill_margins(inner, tuple(margins), replace(scalar, shape=(), strides=()))
    else:
        _extend(lowering, inner, tuple(margins), mode)


def _extend(lowering: Lowering, inner: View, margins: Margins, mode: str) -> None:
    """Fill the margins from what lies within them, one axis after another."""
    for axis, (before, after) in enumerate(margins):
        extent = inner.shape[axis]
        for first, width in ((-before, before), (extent, after)):
            if width != 0:
                indices = allocate(TensorType(INT64, (width,)), ())
                count(lowering, indices, first, extent, mode)
                gather_into(lowering, inner.sliced(axis, first, width), inner, indices, axis)
        inner = inner.sliced(axis, -before, before + extent + after)
