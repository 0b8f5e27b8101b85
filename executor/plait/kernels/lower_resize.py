"""Lowers Resize: as a copy where it repeats elements, and otherwise by resampling."""

from dataclasses import replace

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32
from plait.kernels.lower_layout import interleaved
from plait.kernels.lowering import MOVE_COST, Lowering, lowers, operand
from plait.kernels.specs import Map, Resample
from plait.ops.fused import Formula
from plait.ops.nn.resize import ROUNDINGS
from plait.ops.shapes import normal_axes

_REPEATING_MODES = {
    "asymmetric": ("floor", "legacy"),
    "half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
    "pytorch_half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
}
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
_MOST_RESAMPLED_AXES = 3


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


def _scales(node: Node) -> list[float | None]:
    """Each axis's scale, if `Resample` can do the node's work."""
    given, (x, _, scales, sizes) = node.attributes, (*node.inputs, None, None, None)[:4]
    assert x is not None
    nearest = given["mode"] == "nearest" and given["nearest_mode"] in (*ROUNDINGS, "legacy")
    cubic = given["mode"] == "cubic" and not given["exclude_outside"]
    blends = (cubic or given["mode"] == "linear") and not given["antialias"] and x.dtype == FLOAT32
    if not (nearest or blends) or given["coordinate_transformation_mode"] not in _TRANSFORMATIONS:
        return []
    found: list[float | None]
    if sizes and sizes.size != 0:
        pairs = zip(x.shape, node.outputs[0].shape, strict=True)
        found = [1.0 if old == new else None for old, new in pairs]
    elif scales and scales.constant is not None and scales.dtype == FLOAT32:
        axes = normal_axes(given["axes"] or range(x.rank), x.rank)
        listed = dict(zip(axes, scales.constant.tolist(), strict=True))
        found = [listed.get(axis, 1.0) for axis in range(x.rank)]
    else:
        return []
    is_simple = 1 in found and len(found) - found.count(1) <= _MOST_RESAMPLED_AXES
    return found if is_simple and given["keep_aspect_ratio_policy"] == "stretch" else []


@lowers(
    "Resize",
    when=lambda node: bool(_repeats(node) or _scales(node)),
    needs=lambda node: Map if _repeats(node) else Resample,
)
def resize(lowering: Lowering, x: Value, *_: object, **__: object) -> None:
    (_upsample if _repeats(lowering.node) else _resample)(lowering, x)


def _resample(lowering: Lowering, x: Value) -> None:
    given, scales = lowering.node.attributes, _scales(lowering.node)
    order = lowering.view(x).order
    unchanged = [axis for axis in order if scales[axis] == 1]
    channels = ([axis for axis in unchanged if x.shape[axis] != 1] or unchanged)[-1]
    order = [*(axis for axis in order if axis != channels), channels]
    source = lowering.contiguous_along(x, channels).transposed(order)
    result = lowering.roomy_result(order).transposed(order)
    kernel = Resample(
        result.shape[:-1],
        operand(result),
        result.shape[-1],
        operand(source),
        source.shape[:-1],
        tuple(scales[axis] for axis in order[:-1]),
        given["coordinate_transformation_mode"],
        given["nearest_mode"] if given["mode"] == "nearest" else None,
        given["cubic_coeff_a"] if given["mode"] == "cubic" else None,
    )
    lowering.emit(kernel, result, 5 * MOVE_COST)


def _upsample(lowering: Lowering, x: Value) -> None:
    source, result = lowering.view(x), lowering.roomy_result(lowering.order_like([x]))
    factors = _repeats(lowering.node)

    shape = interleaved(x.shape, factors)
    leaps = [stride * factor for stride, factor in zip(result.strides, factors, strict=True)]
    target = replace(result, shape=shape, strides=interleaved(leaps, result.strides))
    repeated = replace(source, shape=shape, strides=interleaved(source.strides, [0] * x.rank))
    lowering.map(target, [repeated], Formula())
