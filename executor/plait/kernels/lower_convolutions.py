"""Lowers convolutions to products. Their results lie with the channels adjacent."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.graph.types import Array
from plait.kernels import specs, winograd
from plait.kernels.geometry import by_place, image_operands, is_transposed, slides_of, sweeps_of
from plait.kernels.lower_products import emit_dense
from plait.kernels.lower_windows import emit_window
from plait.kernels.lowering import (
    MOVE_COST,
    Lowering,
    Margins,
    Tiling,
    channels_last,
    constant_address,
    lowers,
)
from plait.kernels.views import View
from plait.ops.fused import Formula
from plait.ops.nn.windows import Sweep

_MOST_PRODUCTS = 64
"""A convolution takes one product for each group, and a transposed one for each phase."""


class _Phase(NamedTuple):
    """From its `first`, every `stride`th output of a transposed convolution is a plain one's."""

    first: int
    sweep: Sweep
    taps: range


def _phases(sweep: Sweep) -> list[_Phase]:
    phases = []
    for first in range(sweep.stride):
        base, tap = divmod(first + int(sweep.before), sweep.stride)
        taps = range(tap, sweep.taps, sweep.stride)[::-1]
        count = dims.ceildiv(sweep.extent - first, sweep.stride)
        plain = Sweep(sweep.count, count, len(taps), 1, 1, len(taps) - 1 - base, 0)
        phases.append(_Phase(first, plain, taps))
    return phases


def _is_depthwise(node: Node) -> bool:
    groups = node.attributes["geometry"]["group"]
    plain = node.attributes["kind"] == "Conv"
    return bool(plain and groups > 1 and node.operands[1].shape[:2] == (groups, 1))


def _can_convolve(node: Node) -> bool:
    groups = int(node.attributes["geometry"]["group"])
    if not is_transposed(node):
        return _is_depthwise(node) or groups <= _MOST_PRODUCTS
    along = sweeps_of(node)
    plain = all(s.dilation == 1 and s.taps >= s.stride and isinstance(s.before, int) for s in along)
    return plain and groups * math.prod(sweep.stride for sweep in along) <= _MOST_PRODUCTS


def _patch_sizes(node: Node, tiling: Tiling) -> tuple[int, ...] | None:
    plain = node.attributes["kind"] == "Conv" and node.attributes["geometry"]["group"] == 1
    if not plain or specs.Winograd not in tiling.kernels:
        return None
    return winograd.patch_sizes(np.asarray(node.operands[1].constant), sweeps_of(node))


def _margin(passes: Sequence[Sweep]) -> tuple[dims.Dim, dims.Dim]:
    before = dims.maximum(0, *(sweep.before for sweep in passes))
    return before, dims.maximum(0, *(sweep.reach - sweep.before - sweep.extent for sweep in passes))


def _margins(node: Node, tiling: Tiling) -> Margins:
    """Only `Dense` reads outside the image. The other kernels mind its bounds."""
    if not _can_convolve(node) or _is_depthwise(node) or _patch_sizes(node, tiling):
        return ()
    if is_transposed(node):
        spatial = [_margin([phase.sweep for phase in _phases(s)]) for s in sweeps_of(node)]
    else:
        spatial = [(sweep.before, sweep.after) for sweep in sweeps_of(node)]
    return ((0, 0), (0, 0), *spatial) if any(margin != (0, 0) for margin in spatial) else ()


@lowers("Convolution", when=_can_convolve, margins=_margins)
def convolution(
    lowering: Lowering, x: Value, w: Value, *operands: Value, formula: Formula, **given: Any
) -> None:
    node, groups, filters = lowering.node, given["geometry"]["group"], np.asarray(w.constant)
    image = lowering.image(x, _margins(node, lowering.tiling))
    result = lowering.roomy_result(channels_last(x.rank))
    targets = [result, *(lowering.view(value).broadcast(result.shape) for value in operands)]
    if _is_depthwise(node):
        by_tap = np.ascontiguousarray(filters.reshape(groups, -1).T)
        emit_window(lowering, image, targets, "sum", by_tap, formula)
        return
    if sizes := _patch_sizes(node, lowering.tiling):
        _emit_winograd(lowering, image, targets, filters, sizes, formula)
        return
    for group, own in enumerate(np.split(filters, groups)):
        own = own.swapaxes(0, 1) if is_transposed(node) else own
        outputs, channels = own.shape[:2]
        source = image.sliced(1, group * channels, channels)
        parts = [target.sliced(1, group * outputs, outputs) for target in targets]
        if is_transposed(node):
            _emit_phases(lowering, source, parts, own, formula)
        else:
            _emit_product(lowering, source, parts, own, sweeps_of(node), formula)


def _emit_product(
    lowering: Lowering,
    image: View,
    targets: Sequence[View],
    filters: Array,
    along: Sequence[Sweep],
    formula: Formula,
) -> None:
    """`filters` is [outputs, channels, *taps]. Each place's window is one row of the product."""
    batch, channel, *steps = image.strides
    pairs = list(zip(along, steps, strict=True))
    shape = (image.shape[0], *(sweep.count for sweep in along), *filters.shape[2:])
    places = (step * sweep.stride for sweep, step in pairs)
    strides = (batch, *places, *(step * sweep.dilation for sweep, step in pairs), channel)
    offset = image.offset - sum(step * sweep.before for sweep, step in pairs)
    windows = replace(image, shape=(*shape, filters.shape[1]), strides=strides, offset=offset)
    result, *operands = map(by_place, targets)
    matrix = np.moveaxis(filters, (0, 1), (-1, -2)).reshape(-1, len(filters))
    emit_dense(lowering, result, windows, matrix, operands, formula)


def _emit_winograd(
    lowering: Lowering,
    image: View,
    targets: Sequence[View],
    filters: Array,
    sizes: tuple[int, ...],
    formula: Formula,
) -> None:
    input_, output, *others = image_operands([image, *targets])
    weights = constant_address(lowering.tiling.packed(winograd.transformed_filters(filters, sizes)))
    (length, depth), slides = filters.shape[:2], slides_of(lowering.node)
    rows, operands = targets[0].shape[:1], tuple(others)
    kernel = specs.Winograd(
        rows, output, depth, length, slides, sizes, input_, weights, operands, formula
    )
    results = math.prod(size - slide.taps + 1 for size, slide in zip(sizes, slides, strict=True))
    lowering.emit(kernel, targets[0], depth * math.prod(sizes) // results + 4 * MOVE_COST)


def _emit_phases(
    lowering: Lowering, image: View, targets: Sequence[View], filters: Array, formula: Formula
) -> None:
    *outer, inner = along = sweeps_of(lowering.node)
    choices = itertools.product(*map(_phases, outer))
    for choice, run in itertools.product(choices, _runs(_phases(inner), targets)):
        parts, chosen = [_side_by_side(target, len(run)) for target in targets], filters
        for axis, (first, sweep, _) in enumerate([*choice, run[0]], 2):
            parts = [p.sliced(axis, first, sweep.count, along[axis - 2].stride) for p in parts]
        for axis, phase in enumerate(choice, 2):
            chosen = chosen.take(phase.taps, axis)
        chosen = np.concatenate([chosen.take(phase.taps, -1) for phase in run])
        sweeps = [phase.sweep for phase in (*choice, run[0])]
        _emit_product(lowering, image, parts, chosen, sweeps, formula)


def _runs(phases: Sequence[_Phase], targets: Sequence[View]) -> Iterator[list[_Phase]]:
    """Neighbouring phases that read the same windows, and so can be one wider product."""
    can_join = all(_is_by_channel(view) or _continues(view) for view in targets)
    for _, run in itertools.groupby(phases, lambda phase: phase.sweep if can_join else phase):
        yield list(run)


def _continues(view: View) -> bool:
    """Whether the channels of one place run on into those of the next."""
    return view.shape[1] == 1 or view.strides[-1] == view.strides[1] * view.shape[1]


def _is_by_channel(view: View) -> bool:
    value = view.buffer.value
    is_whole = value is not None and value.constant is not None and value.size == view.shape[1]
    return is_whole and view.strides[1] == 1 and all(step == 0 for step in view.strides[2:])


def _side_by_side(view: View, places: int) -> View:
    """The view with the channels of this many neighbouring places as its channels."""
    shape = (view.shape[0], view.shape[1] * places, *view.shape[2:])
    if places > 1 and view.shape[1] == 1:
        view = replace(view, strides=(view.strides[0], view.strides[-1], *view.strides[2:]))
    elif places > 1 and not _continues(view):
        assert view.buffer.value is not None
        repeated = np.tile(np.asarray(view.buffer.value.constant).ravel(), places)
        view = replace(view, buffer=constant_address(repeated).buffer)
    return replace(view, shape=shape)
