"""Lowers convolution, pooling and upsampling. Their results lie with the channels adjacent."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, Array
from plait.kernels import specs
from plait.kernels.lower_products import emit_dense
from plait.kernels.lowering import (
    MOVE_COST,
    Lowering,
    Margins,
    channels_last,
    constant_address,
    loop_nest,
    lowers,
)
from plait.kernels.views import View
from plait.ops.fused import Formula, Term
from plait.ops.nn.windows import Sweep, sweeps, transposed_sweeps

_MOST_PRODUCTS = 64
"""A convolution takes one product for each group, and a transposed one for each phase."""

_GEOMETRY = (
    "auto_pad",
    "pads",
    "strides",
    "dilations",
    "ceil_mode",
    "output_padding",
    "output_shape",
)


def _already_guarded(*_: object) -> None:
    """The op's type rule has required all that the geometry needs."""


def _sweeps(node: Node) -> list[Sweep]:
    extents, given = node.operands[0].shape[2:], node.attributes.get("geometry", node.attributes)
    common = {name: given[name] for name in _GEOMETRY if name in given}
    if node.op != "Convolution":
        return sweeps(_already_guarded, extents, given["kernel_shape"], **common)
    taps = node.operands[1].shape[2:]
    if node.attributes["kind"] == "Conv":
        return sweeps(_already_guarded, extents, taps, **common)
    return transposed_sweeps(_already_guarded, extents, taps, **common)


def _phases(sweep: Sweep) -> list[tuple[Sweep, range]]:
    """A transposed convolution's every `stride`th output is a plain convolution with these taps."""
    phases = []
    for first in range(sweep.stride):
        base, tap = divmod(first + int(sweep.before), sweep.stride)
        taps = range(tap, sweep.taps, sweep.stride)[::-1]
        count = dims.ceildiv(sweep.extent - first, sweep.stride)
        phases.append((Sweep(sweep.count, count, len(taps), 1, 1, len(taps) - 1 - base, 0), taps))
    return phases


def _margin(passes: Sequence[Sweep]) -> tuple[dims.Dim, dims.Dim]:
    before = dims.maximum(0, *(sweep.before for sweep in passes))
    return before, dims.maximum(0, *(sweep.reach - sweep.before - sweep.extent for sweep in passes))


def _margins(node: Node) -> Margins:
    if not _RULE_APPLIES[node.op](node):
        return ()
    if node.attributes.get("kind") == "ConvTranspose":
        spatial = [_margin([phase for phase, _ in _phases(sweep)]) for sweep in _sweeps(node)]
    elif node.attributes.get("ceil_mode"):
        spatial = [_margin([sweep]) for sweep in _sweeps(node)]
    else:
        spatial = [(sweep.before, sweep.after) for sweep in _sweeps(node)]
    return ((0, 0), (0, 0), *spatial)


def _windows(image: View, along: Sequence[Sweep]) -> View:
    """[batch, *places, channels, *taps]"""
    batch, channels, *steps = image.strides
    pairs = list(zip(along, steps, strict=True))
    shape = (image.shape[0], *(s.count for s in along), image.shape[1], *(s.taps for s in along))
    places = (step * sweep.stride for sweep, step in pairs)
    strides = (batch, *places, channels, *(step * sweep.dilation for sweep, step in pairs))
    offset = image.offset - sum(step * sweep.before for sweep, step in pairs)
    return replace(image, shape=shape, strides=strides, offset=offset)


def _by_place(view: View) -> View:
    return view.transposed(channels_last(len(view.shape)))


def _emit_window(
    lowering: Lowering,
    targets: Sequence[View],
    windows: View,
    kind: Literal["sum", "max"],
    weights: Array | None,
    formula: Formula,
) -> None:
    """`targets` are the result and the formula's operands."""
    result, *operands = map(_by_place, targets)
    outer = len(result.shape) - 1
    taps = tuple(map(int, windows.shape[outer + 1 :]))
    rows, (output, input_, *others) = loop_nest([result, windows, *operands], outer, at_least=1)
    address = None if weights is None else constant_address(weights)
    length = result.shape[-1]
    kernel = specs.Window(rows, output, length, taps, kind, input_, address, tuple(others), formula)
    lowering.emit(kernel, result, 2 * math.prod(taps) + 2 * MOVE_COST)


def _emit_product(
    lowering: Lowering, targets: Sequence[View], windows: View, filters: Array, formula: Formula
) -> None:
    """`filters` is [outputs, channels, *taps]."""
    result, *operands = map(_by_place, targets)
    outer, rank = len(result.shape) - 1, len(windows.shape)
    source = windows.transposed([*range(outer), *range(outer + 1, rank), outer])
    source = replace(source, shape=(*source.shape[:-1], filters.shape[1]))
    matrix = np.moveaxis(filters, (0, 1), (-1, -2)).reshape(-1, len(filters))
    emit_dense(lowering, result, source, matrix, operands, formula)


def _is_depthwise(node: Node) -> bool:
    groups = node.attributes["geometry"]["group"]
    return bool(groups > 1 and node.operands[1].shape[:2] == (groups, 1))


def _can_convolve(node: Node) -> bool:
    groups = int(node.attributes["geometry"]["group"])
    if node.attributes["kind"] == "Conv":
        return _is_depthwise(node) or groups <= _MOST_PRODUCTS
    along = _sweeps(node)
    plain = all(s.dilation == 1 and s.taps >= s.stride and isinstance(s.before, int) for s in along)
    return plain and groups * math.prod(sweep.stride for sweep in along) <= _MOST_PRODUCTS


@lowers("Convolution", when=_can_convolve, margins=_margins)
def convolution(
    lowering: Lowering, x: Value, w: Value, *operands: Value, formula: Formula, **given: Any
) -> None:
    node, groups, filters = lowering.node, given["geometry"]["group"], np.asarray(w.constant)
    image = lowering.image(x, _margins(node), 0)
    result = lowering.roomy_result(channels_last(x.rank))
    targets = [result, *(lowering.view(value).broadcast(result.shape) for value in operands)]
    if given["kind"] == "Conv" and _is_depthwise(node):
        by_tap = np.ascontiguousarray(filters.reshape(groups, -1).T)
        _emit_window(lowering, targets, _windows(image, _sweeps(node)), "sum", by_tap, formula)
        return
    for group, own in enumerate(np.split(filters, groups)):
        own = own if given["kind"] == "Conv" else own.swapaxes(0, 1)
        outputs, channels = own.shape[:2]
        source = image.sliced(1, group * channels, channels)
        parts = [target.sliced(1, group * outputs, outputs) for target in targets]
        if given["kind"] == "Conv":
            _emit_product(lowering, parts, _windows(source, _sweeps(node)), own, formula)
        else:
            _emit_phases(lowering, parts, source, own, formula)


def _emit_phases(
    lowering: Lowering, targets: Sequence[View], image: View, filters: Array, formula: Formula
) -> None:
    along = _sweeps(lowering.node)
    for choice in itertools.product(*(enumerate(_phases(sweep)) for sweep in along)):
        parts, chosen = list(targets), filters
        for axis, (first, (phase, taps)) in enumerate(choice, 2):
            parts = [
                part.sliced(axis, first, phase.count, along[axis - 2].stride) for part in parts
            ]
            chosen = chosen.take(taps, axis)
        windows = _windows(image, [phase for _, (phase, _) in choice])
        _emit_product(lowering, parts, windows, chosen, formula)


def _can_pool(node: Node) -> bool:
    if len(node.outputs) > 1 or node.operands[0].dtype != FLOAT32:
        return False
    if node.op == "MaxPool":
        return True
    # Every window must count the same number of elements.
    padded = any(sweep.before != 0 or sweep.after != 0 for sweep in _sweeps(node))
    return not node.attributes["ceil_mode"] and (node.attributes["count_include_pad"] or not padded)


_RULE_APPLIES = {"Convolution": _can_convolve, "MaxPool": _can_pool, "AveragePool": _can_pool}


@lowers("MaxPool", "AveragePool", when=_can_pool, margins=_margins)
def pool(lowering: Lowering, x: Value, *, kernel_shape: Sequence[int], **_: object) -> None:
    node = lowering.node
    image = lowering.image(x, _margins(node), -math.inf if node.op == "MaxPool" else 0)
    result, windows = lowering.roomy_result(channels_last(x.rank)), _windows(image, _sweeps(node))
    if node.op == "MaxPool":
        _emit_window(lowering, [result], windows, "max", None, Formula())
        return
    count = lowering.view(Value.of(np.array(math.prod(kernel_shape), FLOAT32)))
    mean = Formula(2, (Term("Div", (0, 1), FLOAT32),))
    _emit_window(lowering, [result, count.broadcast(result.shape)], windows, "sum", None, mean)


_REPEATING_MODES = {
    "asymmetric": ("floor", "legacy"),
    "half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
    "pytorch_half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
}


def _repeats(node: Node) -> list[int]:
    """How often a Resize repeats each element along each axis, if that is all that it does."""
    given, scales = node.attributes, (*node.inputs, None, None)[2]
    roundings = _REPEATING_MODES.get(given["coordinate_transformation_mode"], ())
    if given["mode"] != "nearest" or given["nearest_mode"] not in roundings:
        return []
    if scales and (scales.constant is None or (scales.constant % 1).any()):
        return []
    pairs = zip(node.operands[0].shape, node.outputs[0].shape, strict=True)
    factors = [dims.exact_quotient(new, old) for old, new in pairs]
    whole = [factor for factor in factors if isinstance(factor, int) and factor > 0]
    return whole if whole == factors and given["keep_aspect_ratio_policy"] == "stretch" else []


@lowers("Resize", when=lambda node: bool(_repeats(node)))
def upsample(lowering: Lowering, x: Value, *_: object, **__: object) -> None:
    source, result = lowering.view(x), lowering.roomy_result(lowering.order_like([x]))
    factors = _repeats(lowering.node)

    def interleaved(outer: Sequence[dims.Dim], inner: Sequence[dims.Dim]) -> tuple[dims.Dim, ...]:
        return tuple(itertools.chain(*zip(outer, inner, strict=True)))

    shape = interleaved(x.shape, factors)
    leaps = [stride * factor for stride, factor in zip(result.strides, factors, strict=True)]
    target = replace(result, shape=shape, strides=interleaved(leaps, result.strides))
    repeated = replace(source, shape=shape, strides=interleaved(source.strides, [0] * x.rank))
    lowering.map(target, [repeated], Formula())
