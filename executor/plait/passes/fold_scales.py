"""Folds constant factors and shifts, such as a batch norm's, into the convolution before them."""

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32, Array
from plait.passes.rewrite import Op, Replacement, Rules

fold_scales = Rules()

_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


@fold_scales.at(*_ARITHMETIC)
def into_convolution(root: Op) -> Replacement | None:
    match root.arguments:
        case [Op("Conv" | "ConvTranspose", [x, Op() as w, *given]) as convolution, Op() as other]:
            pass
        case _:
            return None
    numbers, filters = _by_channel(other.value, root.value), w.value.constant
    bias = given[0].value.constant if given and given[0] else np.zeros((), FLOAT32)
    if numbers is None or filters is None or bias is None or not convolution.node:
        return None
    if root.value.type != convolution.value.type or root.value.dtype != FLOAT32 or not filters.size:
        return None
    apply = _ARITHMETIC[root.name]
    with np.errstate(all="ignore"):
        bias = apply(bias, numbers)
        if root.name in ("Mul", "Div"):
            filters = apply(filters, _by_filter(numbers, convolution))
            w = Op(Value.of(filters))
    if not (np.isfinite(bias).all() and np.isfinite(filters).all()):
        return None
    inputs = [x, w, Op(Value.of(bias))]
    return Replacement(convolution.name, inputs, dict(convolution.node.attributes))


def _by_channel(value: Value, image: Value) -> Array | None:
    """One number for each of the image's channels, if `value` is a constant that holds no more."""
    shape = (1,) * (image.rank - value.rank) + value.shape
    if value.constant is None or not isinstance(channels := image.shape[1], int):
        return None
    if any(dim != 1 for axis, dim in enumerate(shape) if axis != 1):
        return None
    return np.broadcast_to(value.constant.reshape(-1), channels)


def _by_filter(numbers: Array, convolution: Op) -> Array:
    """Numbers by output channel, shaped to broadcast over the filters."""
    filters = convolution.arguments[1]
    assert filters is not None
    if convolution.name == "ConvTranspose":
        groups = convolution["group"]
        numbers = numbers.reshape(groups, -1).repeat(filters.value.shape[0] // groups, axis=0)
    return numbers.reshape(*numbers.shape, *[1] * (filters.value.rank - numbers.ndim))
