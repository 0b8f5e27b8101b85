"""Activation functions."""

import math
from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.elementwise import formula
from plait.ops.numeric import erf, sigmoid
from plait.ops.shapes import Shapes, require_one_dtype

formula("Sigmoid")(sigmoid)


@formula("Relu")
def relu(xp: ModuleType, x: Array) -> Array:
    return xp.maximum(x, 0)


@formula("LeakyRelu")
def leaky_relu(xp: ModuleType, x: Array, *, alpha: float = 0.01) -> Array:
    return xp.where(x < 0, x * alpha, x)


def _prelu_type(shapes: Shapes, x: Value, slope: Value) -> TensorType:
    require_one_dtype([x, slope])
    shapes.require_broadcast_to(slope.shape, x.shape)
    return x.tensor


@formula("PRelu", _prelu_type)
def prelu(xp: ModuleType, x: Array, slope: Array) -> Array:
    return xp.where(x < 0, x * xp.broadcast_to(slope, x.shape), x)


@formula("ThresholdedRelu")
def thresholded_relu(xp: ModuleType, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x > alpha, x, 0)


@formula("Elu")
def elu(xp: ModuleType, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x < 0, alpha * xp.expm1(x), x)


@formula("Selu")
def selu(
    xp: ModuleType,
    x: Array,
    *,
    alpha: float = 1.6732631921768188,
    gamma: float = 1.0507010221481323,
) -> Array:
    return gamma * elu(xp, x, alpha=alpha)


@formula("Celu")
def celu(xp: ModuleType, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.maximum(x, 0) + xp.minimum(alpha * xp.expm1(x / alpha), 0)


@formula("Gelu")
def gelu(xp: ModuleType, x: Array, *, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    if approximate != "none":
        raise ValueError(f"'{approximate}' is not a known approximation")
    return 0.5 * x * (1 + erf(xp, x * math.sqrt(0.5)))


@formula("HardSigmoid")
def hard_sigmoid(xp: ModuleType, x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return xp.clip(x * alpha + beta, 0, 1)


@formula("HardSwish")
def hard_swish(xp: ModuleType, x: Array) -> Array:
    return x * hard_sigmoid(xp, x, alpha=1 / 6)


@formula("Swish")
def swish(xp: ModuleType, x: Array, *, alpha: float = 1.0) -> Array:
    return x * sigmoid(xp, x * alpha)


@formula("Softplus")
def softplus(xp: ModuleType, x: Array) -> Array:
    return xp.logaddexp(x, 0)


@formula("Softsign")
def softsign(xp: ModuleType, x: Array) -> Array:
    return x / (1 + xp.abs(x))


@formula("Mish")
def mish(xp: ModuleType, x: Array) -> Array:
    return x * xp.tanh(softplus(xp, x))


@formula("Shrink")
def shrink(xp: ModuleType, x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return xp.where(x < -lambd, x + bias, xp.where(x > lambd, x - bias, 0))
