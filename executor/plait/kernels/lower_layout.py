"""Lowers the ops that only pick or rearrange elements. Most become views and cost nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Node, Value
from plait.kernels.lowering import Lowering, lowers
from plait.kernels.views import View
from plait.ops.fused import Formula
from plait.ops.layout import permutation, slice_windows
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
        if (source := replace(lowering.view(part), shape=target.shape)) != target:
            lowering.map(target, [source], Formula())


def _has_known_repeats(node: Node) -> bool:
    return node.operands[1].constant is not None or node.operands[1].symbolic is not None


@lowers("Tile", when=_has_known_repeats)
def tile(lowering: Lowering, x: Value, repeats: Value) -> None:
    source, result = lowering.view(x), lowering.result(lowering.order_like([x]))
    counts = [dims.maximum(count, 0) for count in repeats.elements]
    shape = interleaved(counts, x.shape)
    leaps = [stride * extent for stride, extent in zip(result.strides, x.shape, strict=True)]
    target = replace(result, shape=shape, strides=interleaved(leaps, result.strides))
    repeated = replace(source, shape=shape, strides=interleaved([0] * x.rank, source.strides))
    lowering.map(target, [repeated], Formula())


def interleaved(outer: Sequence[Dim], inner: Sequence[Dim]) -> tuple[Dim, ...]:
    return tuple(itertools.chain(*zip(outer, inner, strict=True)))


@lowers("Elementwise")
def elementwise(lowering: Lowering, *inputs: Value, formula: Formula) -> None:
    result = lowering.roomy_result(lowering.order_like(inputs))
    lowering.map(result, [lowering.view(value) for value in inputs], formula)
