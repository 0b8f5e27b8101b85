"""Lowers pooling and depthwise convolution, which fold each channel's windows apart."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from plait.graph import dims
from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, Array
from plait.kernels import specs
from plait.kernels.geometry import image_operands, slides_of, sweeps_of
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
    taps = dims.product([dims.minimum(s.taps, s.extent) for s in sweeps_of(lowering.node)])
    lowering.emit(kernel, targets[0], 2 * taps + 2 * MOVE_COST)


def _counts_outside(node: Node) -> bool:
    """Whether this is an average that counts taps which lie outside the image."""
    return bool(node.attributes.get("count_include_pad")) and any(
        sweep.before != 0 or sweep.after != 0 or sweep.dilation > 1 for sweep in sweeps_of(node)
    )


def _can_pool(node: Node) -> bool:
    if len(node.outputs) > 1 or node.operands[0].dtype != FLOAT32:
        return False
    # A window that reaches past the padding would count only some of those.
    return not (node.attributes["ceil_mode"] and _counts_outside(node))


@lowers("MaxPool", "AveragePool", when=_can_pool)
def pool(lowering: Lowering, x: Value, *, kernel_shape: Sequence[int], **_: object) -> None:
    image, result = lowering.contiguous_along(x, 1), lowering.roomy_result(channels_last(x.rank))
    if lowering.node.op == "MaxPool":
        emit_window(lowering, image, [result], "max", None, Formula())
    elif not _counts_outside(lowering.node):
        emit_window(lowering, image, [result], "mean", None, Formula())
    else:
        count = lowering.view(Value.of(np.array(math.prod(kernel_shape), FLOAT32)))
        mean = Formula(2, (Term("Div", (0, 1), FLOAT32),))
        emit_window(lowering, image, [result, count.broadcast(result.shape)], "sum", None, mean)
