"""Lowers pooling and depthwise convolution, which fold each channel's windows apart."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, Array
from plait.kernels import specs
from plait.kernels.geometry import image_operands, slides_of
from plait.kernels.lowering import MOVE_COST, Lowering, channels_last, constant_address, lowers
from plait.kernels.views import View
from plait.ops.fused import Formula, Term


def emit_window(
    lowering: Lowering,
    image: View,
    targets: Sequence[View],
    kind: Literal["sum", "mean", "max"],
    weights: Array | None,
    formula: Formula,
) -> None:
    """`targets` are the result and the formula's operands."""
    input_, output, *others = image_operands([image, *targets])
    address = None if weights is None else constant_address(weights)
    (batch, channels), slides = targets[0].shape[:2], slides_of(lowering.node)
    kernel = specs.Window(
        (batch,), output, channels, slides, kind, input_, address, tuple(others), formula
    )
    lowering.emit(kernel, targets[0], math.prod(slide.taps for slide in slides) + 2 * MOVE_COST)


def _can_pool(node: Node) -> bool:
    if len(node.outputs) > 1 or node.operands[0].dtype != FLOAT32:
        return False
    # A window that reaches past the padding counts some of what lies outside the image.
    return not (node.attributes["ceil_mode"] and node.attributes.get("count_include_pad"))


@lowers("MaxPool", "AveragePool", when=_can_pool)
def pool(lowering: Lowering, x: Value, *, kernel_shape: Sequence[int], **given: object) -> None:
    image, result = lowering.contiguous_along(x, 1), lowering.roomy_result(channels_last(x.rank))
    if lowering.node.op == "MaxPool":
        emit_window(lowering, image, [result], "max", None, Formula())
    elif not given["count_include_pad"]:
        emit_window(lowering, image, [result], "mean", None, Formula())
    else:
        count = lowering.view(Value.of(np.array(math.prod(kernel_shape), FLOAT32)))
        mean = Formula(2, (Term("Div", (0, 1), FLOAT32),))
        emit_window(lowering, image, [result, count.broadcast(result.shape)], "sum", None, mean)
