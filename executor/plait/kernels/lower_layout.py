"""Lowers the ops that only pick or rearrange elements. Most become views and cost nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plait.graph.dims import Dim, bounds
from plait.graph.ir import Node, Value
from plait.kernels import specs
from plait.kernels.lowering import MOVE_COST, Lowering, loop_nest, lowers
from plait.kernels.views import View
from plait.ops.fused import Formula
from plait.ops.layout import permutation, slice_windows
from plait.ops.rearranging import pad_widths
from plait.ops.shapes import constant_ints


@lowers("Reshape", "Flatten", "Squeeze", "Unsqueeze", only_views=True)
def reshape(lowering: Lowering, x: Value, *_: object, **__: object) -> None:
    lowering.alias(lowering.reshaped(lowering.view(x), lowering.output.shape))


@lowers("Transpose", only_views=True)
def transpose(lowering: Lowering, x: Value, *, perm: Sequence[int] | None) -> None:
    lowering.alias(lowering.view(x).transposed(permutation(perm, x.rank)))


@lowers("Expand", only_views=True)
def expand(lowering: Lowering, x: Value, shape: Value) -> None:
    lowering.alias(lowering.view(x).broadcast(lowering.output.shape))


@lowers("Slice", only_views=True)
def slice_(lowering: Lowering, x: Value, starts: Value, ends: Value, *rest: Value | None) -> None:
    axes, steps = (constant_ints(value) if value else None for value in (*rest, None, None)[:2])
    view = lowering.view(x)
    windows = slice_windows(x.shape, starts.elements, ends.elements, axes, steps)
    for axis, window in enumerate(windows):
        view = view.sliced(axis, *window)
    lowering.alias(replace(view, shape=lowering.output.shape))


def _parts(whole: View, axis: int, parts: Sequence[Value]) -> list[View]:
    views = []
    first: Dim = 0
    for part in parts:
        views.append(whole.sliced(axis, first, part.shape[axis]))
        first += part.shape[axis]
    return views


@lowers("Split", only_views=True)
def split(lowering: Lowering, x: Value, *_: object, axis: int, num_outputs: int) -> None:
    for index, part in enumerate(_parts(lowering.view(x), axis, lowering.node.outputs)):
        lowering.alias(part, index)


@lowers("Concat")
def concat(lowering: Lowering, *parts: Value, axis: int) -> None:
    result = lowering.roomy_result(lowering.order_like(parts))
    for part, target in zip(parts, _parts(result, axis, parts), strict=True):
        lowering.map(target, [replace(lowering.view(part), shape=target.shape)], Formula())


def _pads_with_a_constant(node: Node) -> bool:
    pads, axes = node.inputs[1], (*node.inputs, None, None)[3]
    if not pads or (axes and axes.constant is None) or node.attributes["mode"] != "constant":
        return False
    known = pads.constant is not None or pads.symbolic is not None
    return known and all(bounds(pad)[0] >= 0 for pad in pads.elements)


@lowers("Pad", when=_pads_with_a_constant)
def pad(
    lowering: Lowering,
    x: Value,
    pads: Value,
    filler: Value | None = None,
    axes: Value | None = None,
    **_: object,
) -> None:
    margins = tuple(pad_widths(pads.elements, constant_ints(axes) if axes else None, x.rank))
    result = lowering.result(lowering.order_like([x]))
    inner = replace(result.padded([(-before, -after) for before, after in margins]), shape=x.shape)
    lowering.map(inner, [lowering.view(x)], Formula())
    scalar = lowering.view(filler or Value.of(np.zeros((), x.dtype)))
    lowering.fill_margins(inner, margins, replace(scalar, shape=(), strides=()))


@lowers("Elementwise")
def elementwise(lowering: Lowering, *inputs: Value, formula: Formula) -> None:
    result = lowering.roomy_result(lowering.order_like(inputs))
    lowering.map(result, [lowering.view(value) for value in inputs], formula)


def _has_integer_indices(node: Node) -> bool:
    return node.operands[1].dtype.kind == "i"


@lowers("Gather", when=_has_integer_indices)
def gather(lowering: Lowering, x: Value, indices: Value, *, axis: int) -> None:
    axis %= x.rank
    data, extent = lowering.view(x), x.shape[axis]
    if indices.constant is not None and indices.size == 1 and isinstance(extent, int):
        index = indices.constant.item()
        if -extent <= index < extent:
            picked = data.sliced(axis, index % extent, 1)
            lowering.alias(lowering.reshaped(picked, lowering.output.shape))
            return
    before, after = data.strides[:axis], data.strides[axis + 1 :]
    data_strides = (*before, *[0] * indices.rank, *after)
    index_strides = (*[0] * len(before), *lowering.view(indices).strides, *[0] * len(after))
    result = lowering.result()
    views = [
        result,
        replace(data, shape=result.shape, strides=data_strides),
        replace(lowering.view(indices), shape=result.shape, strides=index_strides),
    ]
    loops, (output, source, places) = loop_nest(views, len(result.shape))
    if not loops or places.strides[-1] != 0:
        # The index changes with every element, so each row is one element long.
        padded = (replace(part, strides=(*part.strides, 1)) for part in (output, source, places))
        loops, (output, source, places) = (*loops, 1), list(padded)
    kernel = specs.Gather(loops[:-1], output, loops[-1], source, places, extent, data.strides[axis])
    lowering.emit(kernel, result, 3 * MOVE_COST)
