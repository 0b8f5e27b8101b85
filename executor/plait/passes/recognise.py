"""Finds the norms, softmax and gated activations where an exporter has spelled them out."""

import math

import numpy as np
from numpy.polynomial import Polynomial

from plait.graph.ir import Value
from plait.graph.types import FLOAT32
from plait.passes.rewrite import Op, Replacement, Rules

recognise = Rules()

_MOST_FACTORS = 8
_LONGEST_TRAIL = 8


def _reduced(op: Op | None, reduction: str, axis: int = -1) -> Op | None:
    """What `op` reduces along this one axis, keeping it."""
    match op:
        case Op(name, [Op() as x, Op() as axes]) if name == reduction and op["keepdims"]:
            if axes.scalar is not None and (axes.scalar - axis) % x.value.rank == 0:
                return x
    return None


def _quotient(op: Op) -> tuple[Op | None, Op | None]:
    """The numerator and denominator, however the division is written."""
    match op:
        case Op("Div", [top, bottom]):
            return top, bottom
        case Op("Mul", [Op() as left, Op() as right]):
            for top, inverse in ((left, right), (right, left)):
                match inverse:
                    case Op("Reciprocal", [bottom]):
                        return top, bottom
                    case Op("Div", [Op() as one, bottom]) if one.scalar == 1:
                        return top, bottom
    return None, None


def _follows_convolution(op: Op) -> bool:
    """Whether a convolution gave `op` its layout, through a few ops that keep the shape."""
    level = {op}
    for _ in range(_LONGEST_TRAIL):
        if any(each.name in ("Conv", "ConvInteger", "ConvTranspose") for each in level):
            return True
        keeping = (each for each in level if each.name not in ("MatMul", "Reshape", "Transpose"))
        level = {
            a for each in keeping for a in each.arguments if a and a.value.shape == op.value.shape
        }
    return False


@recognise.at("Div", "Mul")
def normalisation(root: Op) -> Replacement | None:
    """x / sqrt(mean(x * x) + epsilon), which is a layer norm if x was centred first."""
    match _quotient(root):
        case Op() as x, Op("Sqrt", [Op("Add", [mean_square, Op() as epsilon])]):
            pass
        case _:
            return None
    square = _reduced(mean_square, "ReduceMean")
    if not square or square.name != "Mul" or list(square.arguments) != [x, x]:
        return None
    if epsilon.scalar is None or root.value.type != x.value.type or x.value.dtype != FLOAT32:
        return None
    if _follows_convolution(x):
        return None  # Its rows are strided, which suits the reductions and not the norm's kernel.
    one = Op(Value.of(np.ones((), FLOAT32)))
    attributes = {"axis": -1, "epsilon": epsilon.scalar, "stash_type": 1}
    match x:
        case Op("Sub", [Op() as raw, mean]) if _reduced(mean, "ReduceMean") is raw:
            return Replacement("LayerNormalization", [raw, one], attributes)
    return Replacement("RMSNormalization", [x, one], attributes)


@recognise.at("Mul", "Add")
def normalisation_weights(root: Op) -> Replacement | None:
    """A norm takes in the scale and the bias that follow it."""
    norm, weights = root.arguments
    if not (norm and norm.node and weights) or weights.value.constant is None:
        return None
    if root.value.type != norm.value.type or any(dim != 1 for dim in weights.value.shape[:-1]):
        return None
    if weights.value.size not in (1, *root.value.shape[-1:]):
        return None
    match root.name, norm:
        case "Mul", Op("LayerNormalization" | "RMSNormalization", [x, Op() as scale]):
            inputs = [x, weights] if scale.scalar == 1 else None
        case "Add", Op("LayerNormalization", [x, scale]):
            inputs = [x, scale, weights]
        case _:
            return None
    return Replacement(norm.name, inputs, dict(norm.node.attributes)) if inputs else None


def _normalised_exponentials(
    op: str, root: Op, lowered: Op | None, total: Op | None
) -> Replacement | None:
    """`op`, if `lowered` is x - max(x) and `total` is sum(exp(lowered)), along one axis."""
    match lowered:
        case Op("Sub", [Op() as x, peak]) if x.value.type == root.value.type:
            for axis in range(x.value.rank):
                match _reduced(total, "ReduceSum", axis):
                    case Op("Exp", [same]) if (
                        same is lowered and _reduced(peak, "ReduceMax", axis) is x
                    ):
                        return Replacement(op, [x], {"axis": axis, "flatten": False})
    return None


@recognise.at("Div", "Mul")
def softmax(root: Op) -> Replacement | None:
    match _quotient(root):
        case Op("Exp", [lowered]), total:
            return _normalised_exponentials("Softmax", root, lowered, total)
    return None


@recognise.at("Sub")
def log_softmax(root: Op) -> Replacement | None:
    match root.arguments:
        case [lowered, Op("Log", [total])]:
            return _normalised_exponentials("LogSoftmax", root, lowered, total)
    return None


def _factors(root: Op) -> tuple[float, list[Op]]:
    """A product as one number and its other factors, in whatever order it was multiplied."""
    number, others, pending = 1.0, [], [root]
    for _ in range(_MOST_FACTORS):
        match pending.pop() if pending else None:
            case Op() as factor if factor.scalar is not None:
                number *= factor.scalar
            case Op("Mul", [Op() as left, Op() as right]) as product if product is root or any(
                side.scalar is not None or _gate(side) or _ramp(side) for side in (left, right)
            ):
                pending += [left, right]
            case Op("Div", [Op() as top, Op() as bottom]) if bottom.scalar:
                number /= bottom.scalar
                pending.append(top)
            case Op() as factor:
                others.append(factor)
    return number, others + pending


def _gate(op: Op) -> Op | None:
    """The erf or tanh in `1 + erf(...)` or `1 + tanh(...)`."""
    match op:
        case Op("Add", [Op("Erf" | "Tanh") as curve, Op() as one]) if one.scalar == 1:
            return curve
    return None


def _ramp(op: Op) -> Op | None:
    """The x in `clip(x + 3, 0, 6)`."""
    match op:
        case Op("Clip", [Op("Add", [x, Op(scalar=3)]), Op(scalar=0), Op(scalar=6)]):
            return x
    return None


def _polynomial(op: Op | None, x: Op, depth: int = _MOST_FACTORS) -> Polynomial | None:
    """`op` as a polynomial in `x`, if it is one."""
    if op is x:
        return Polynomial([0, 1])
    if op and op.scalar is not None:
        return Polynomial([op.scalar])
    if not op or not depth or op.name not in ("Add", "Mul", "Div"):
        return None
    left, right = (_polynomial(argument, x, depth - 1) for argument in op.arguments)
    if left is None or right is None:
        return None
    if op.name == "Div":
        return left * (1 / right.coef[0]) if right.degree() == 0 and right.coef[0] else None
    return left + right if op.name == "Add" else left * right


_GELU_CURVES = {
    "Erf": ("none", (0, math.sqrt(0.5))),
    "Tanh": ("tanh", (0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi))),
}


@recognise.at("Mul", "Div")
def gelu(root: Op) -> Replacement | None:
    """x * (1 + erf(x / sqrt 2)) / 2, or its approximation by tanh."""
    number, factors = _factors(root)
    if len(factors) != 2 or number != 0.5 or root.value.dtype != FLOAT32:
        return None
    for x, gate in (factors, factors[::-1]):
        if (curve := _gate(gate)) and x.value.type == root.value.type:
            approximate, expected = _GELU_CURVES[curve.name]
            found = _polynomial(curve.arguments[0], x)
            coefficients = [] if found is None else list(found.coef)
            if len(coefficients) == len(expected) and np.allclose(coefficients, expected, 1e-6, 0):
                return Replacement("Gelu", [x], {"approximate": approximate})
    return None


@recognise.at("Mul", "Div")
def hard_swish(root: Op) -> Replacement | None:
    """x * clip(x + 3, 0, 6) / 6"""
    number, factors = _factors(root)
    if len(factors) != 2 or np.float32(number) != np.float32(1 / 6) or root.value.dtype != FLOAT32:
        return None
    for x, ramp in (factors, factors[::-1]):
        if _ramp(ramp) is x and x.value.type == root.value.type:
            return Replacement("HardSwish", [x])
    return None
