"""Lowers Resize."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.kernels.lowering import Lowering, lowers
from plait.ops.fused import Formula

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
