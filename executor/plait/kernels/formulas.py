"""Each elementwise op as arithmetic on a few primitives, which every back end renders its own way.

The polynomials are minimax fits; each comment gives the fit's range and greatest error.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np

from plait.graph.ir import Node
from plait.graph.types import FLOAT32, DType
from plait.ops.fused import Formula, Term

type Number = Any
"""A back end's value. It has Python's arithmetic, comparison and bitwise operators."""

NATIVE_DTYPES = frozenset(
    ["bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]
)
LOG2_E = math.log2(math.e)

_MOST_OPERANDS = 256
"""Of a Sum, Max or Min. A kernel's stack, and the time to compile it, grow with each."""


class Math(Protocol):
    """A plain Python number among the arguments takes the type of the others."""

    def where(self, condition: Number, chosen: Number, otherwise: Number) -> Number: ...
    def fma(self, a: Number, b: Number, c: Number) -> Number: ...
    def cast(self, x: Number, dtype: DType) -> Number: ...
    def exp(self, x: Number) -> Number: ...
    def log(self, x: Number) -> Number: ...

    def exp2_of_negative(self, x: Number) -> Number:
        """2**x for x in [-127, 0]. It is 0 at -127."""

    def apply(self, function: str, x: Number) -> Number:
        """One of C's `fabs`, `sqrt`, `floor`, `ceil` and `rint`."""


def polynomial(m: Math, x: Number, coefficients: Sequence[float]) -> Number:
    """The coefficients start with the constant."""
    return reduce(lambda total, term: m.fma(total, x, term), reversed(coefficients))


def at_least(m: Math, x: Number, low: Number) -> Number:
    """Keeps a NaN in `x`."""
    return m.where(x < low, low, x)


def at_most(m: Math, x: Number, high: Number) -> Number:
    """Keeps a NaN in `x`."""
    return m.where(x > high, high, x)


def maximum(m: Math, a: Number, b: Number) -> Number:
    return m.where((a < b) | (b != b), b, a)


def minimum(m: Math, a: Number, b: Number) -> Number:
    return m.where((a > b) | (b != b), b, a)


def exp_of_negative(m: Math, x: Number) -> Number:
    """A cheaper exp for x <= 0 that gives 0 below 1e-38, for weights that are summed with a 1."""
    return m.exp2_of_negative(at_least(m, x * LOG2_E, -127))


_TAIL_END = 6
# log2 of the normal distribution's tail, on [0, 6]; 1.2e-7 in the tail itself.
_LOG_TAIL = (
    *(-1.0, -1.151117, -0.459085628, -0.0529027011),
    *(0.00766987392, -0.000598418138, -1.49475705e-06, 2.65945645e-06),
)
# erf(x) / x in x * x, on [0, 0.5]; 7e-10.
_ERF = (1.12837917, -0.376126281, 0.112835368, -0.0268441054, 0.00513699642, -0.0006937276)
# tanh(x) / x in x * x, on [0, 0.25]; 1.4e-8.
_TANH = (1.0, -0.333331484, 0.133259873, -0.0530529503, 0.0172569901)


def _normal_tail(m: Math, x: Number) -> Number:
    return m.exp2_of_negative(polynomial(m, x, _LOG_TAIL))


def _erf(m: Math, x: Number) -> Number:
    far = 1 - 2 * _normal_tail(m, at_most(m, m.apply("fabs", x) * math.sqrt(2), _TAIL_END))
    return m.where(x * x < 0.5, x * polynomial(m, x * x, _ERF), m.where(x < 0, -far, far))


def _tanh(m: Math, x: Number) -> Number:
    decay = exp_of_negative(m, m.apply("fabs", x) * -2)
    far = (1 - decay) / (1 + decay)
    return m.where(x * x < 0.25, x * polynomial(m, x * x, _TANH), m.where(x < 0, -far, far))


def _sigmoid(m: Math, x: Number) -> Number:
    decay = exp_of_negative(m, -m.apply("fabs", x))
    return m.where(x < 0, decay, 1) / (1 + decay)


def _gelu(m: Math, x: Number, approximate: str) -> Number:
    if approximate == "tanh":
        slope = 2 * math.sqrt(2 / math.pi)
        return x * _sigmoid(m, x * m.fma(x * x, 0.044715 * slope, slope))
    distance = at_most(m, m.apply("fabs", x), _TAIL_END)
    return m.fma(-distance, _normal_tail(m, distance), at_least(m, x, 0))


def _clip(m: Math, x: Number, low: Number = None, high: Number = None) -> Number:
    x = x if low is None else at_least(m, x, low)
    return x if high is None else at_most(m, x, high)


def _leaky_relu(m: Math, x: Number, alpha: Number) -> Number:
    return m.where(x < 0, x * alpha, x)


def _log1p(m: Math, x: Number) -> Number:
    """The quotient makes up for what forming the sum rounded off."""
    total = 1 + x
    return m.where(total == 1, x, m.log(total) * (x / (total - 1)))


def _softplus(m: Math, x: Number) -> Number:
    return at_least(m, x, 0) + _log1p(m, m.exp(-m.apply("fabs", x)))


def _elu(m: Math, x: Number, alpha: float) -> Number:
    # exp(x) - 1 would cancel near 0, and this form of it does not.
    slope = _tanh(m, x * 0.5)
    return m.where(x < 0, slope * (2 * alpha) / (1 - slope), x)


# 2**224 / (2 * pi), cut into parts so short that their products with any float32 are exact.
_TURN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EA
_TURN_PARTS = [(_TURN_BITS >> (224 - end) & 2**28 - 1) / 2**end for end in range(28, 225, 28)]
# Taylor's series of sin(x) / x in x * x; 7e-10 on a quarter turn.
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]


def _turns(m: Math, x: Number) -> Number:
    """An angle as a float64 fraction of a turn, from -0.5 to 0.5."""

    def fraction(number: Number) -> Number:
        return number - m.apply("rint", number)

    wide = m.cast(x, np.dtype(np.float64))
    return fraction(reduce(operator.add, (fraction(wide * part) for part in _TURN_PARTS)))


def _sine_of_quarter(m: Math, turns: Number) -> Number:
    angle = turns * math.tau
    return m.cast(angle * polynomial(m, angle * angle, _SINE), FLOAT32)


def _sin(m: Math, x: Number) -> Number:
    turns = _turns(m, x)
    folded = m.where(turns > 0.25, 0.5 - turns, m.where(turns < -0.25, -0.5 - turns, turns))
    return m.where(x == 0, x, _sine_of_quarter(m, folded))


def _wide_exp(m: Math, x: Number) -> Number:
    """In float64, by Taylor's series within a factor of sqrt(2) of a power of two."""
    x = _clip(m, x, -746, 710)
    whole = m.apply("rint", x * LOG2_E)
    # ln 2 in two parts, the first so short that its product with `whole` is exact.
    rest = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10
    y = polynomial(m, rest, [1 / math.factorial(n) for n in range(14)])
    doublings = m.apply("fabs", whole)
    for count in (512, *(2**bit for bit in reversed(range(10)))):
        y = m.where(doublings < count, y, m.where(whole < 0, y * 2.0**-count, y * 2.0**count))
        doublings = m.where(doublings < count, doublings, doublings - count)
    return y


_ON_ANY: dict[str, Callable[..., Number]] = {
    "Cast": lambda m, x, to, **_: m.cast(x, to),
    "Where": lambda m, condition, a, b: m.where(condition, a, b),
    "Equal": lambda m, a, b: a == b,
    "Not": lambda m, x: ~x,
    "And": lambda m, a, b: a & b,
    "Or": lambda m, a, b: a | b,
    "Xor": lambda m, a, b: a ^ b,
}
_ON_NUMBERS: dict[str, Callable[..., Number]] = {
    "Add": lambda m, a, b: a + b,
    "Sub": lambda m, a, b: a - b,
    "Mul": lambda m, a, b: a * b,
    "Neg": lambda m, x: -x,
    "Less": lambda m, a, b: a < b,
    "LessOrEqual": lambda m, a, b: a <= b,
    "Greater": lambda m, a, b: a > b,
    "GreaterOrEqual": lambda m, a, b: a >= b,
    "Sum": lambda m, *parts: reduce(lambda a, b: a + b, parts),
    "Max": lambda m, *parts: reduce(lambda a, b: maximum(m, a, b), parts),
    "Min": lambda m, *parts: reduce(lambda a, b: minimum(m, a, b), parts),
    "Relu": lambda m, x: at_least(m, x, 0),
    "Clip": _clip,
    "PRelu": _leaky_relu,
}
_ON_FLOATS: dict[str, Callable[..., Number]] = {
    "Div": lambda m, a, b: a / b,
    "Reciprocal": lambda m, x: 1 / x,
    "Abs": lambda m, x: m.apply("fabs", x),
    "Sqrt": lambda m, x: m.apply("sqrt", x),
    "Floor": lambda m, x: m.apply("floor", x),
    "Ceil": lambda m, x: m.apply("ceil", x),
    "Round": lambda m, x: m.apply("rint", x),
    "Sign": lambda m, x: m.where(x > 0, 1, m.where(x < 0, -1, x)),
    "IsNaN": lambda m, x: x != x,
    "Softsign": lambda m, x: x / (1 + m.apply("fabs", x)),
    "ThresholdedRelu": lambda m, x, alpha: m.where(x > alpha, x, 0),
    "LeakyRelu": _leaky_relu,
    "HardSigmoid": lambda m, x, alpha, beta: _clip(m, m.fma(x, alpha, beta), 0, 1),
    "HardSwish": lambda m, x: x * _clip(m, m.fma(x, 1 / 6, 0.5), 0, 1),
}
_ON_FLOAT32: dict[str, Callable[..., Number]] = {
    "Exp": lambda m, x: m.exp(x),
    "Log": lambda m, x: m.log(x),
    "Sin": _sin,
    "Cos": lambda m, x: _sine_of_quarter(m, 0.25 - m.apply("fabs", _turns(m, x))),
    "Erf": _erf,
    "Tanh": _tanh,
    "Sigmoid": _sigmoid,
    "Swish": lambda m, x, alpha: x * _sigmoid(m, x * alpha),
    "Gelu": _gelu,
    "Softplus": _softplus,
    "Mish": lambda m, x: x * _tanh(m, _softplus(m, x)),
    "Elu": _elu,
    "Selu": lambda m, x, alpha, gamma: _elu(m, x, alpha) * gamma,
}
_ON_FLOAT64: dict[str, Callable[..., Number]] = {"Exp": _wide_exp}
FORMULAS = _ON_ANY | _ON_NUMBERS | _ON_FLOATS | _ON_FLOAT32


def is_native(node: Node) -> bool:
    """Whether all of the node's values are tensors of types that kernels handle."""
    values = (*node.operands, *node.outputs)
    return all(value.type and value.dtype.name in NATIVE_DTYPES for value in values)


def has_formula(node: Node) -> bool:
    if node.op not in FORMULAS or len(node.operands) > _MOST_OPERANDS or not is_native(node):
        return False
    if any(value.rank > node.outputs[0].rank for value in node.operands):
        return False  # A Clip's bounds do not broadcast its result.
    dtype = node.operands[0].dtype
    if node.op in _ON_ANY:
        return True
    if any(value.dtype != dtype for value in node.operands):
        return False
    if node.op in _ON_NUMBERS:
        return dtype.kind != "b"
    return dtype.kind == "f" if node.op in _ON_FLOATS | _ON_FLOAT64 else dtype == FLOAT32


def render(m: Math, formula: Formula, inputs: Sequence[Number]) -> Number:
    def compute(term: Term, arguments: list[Number]) -> Number:
        is_wide = term.dtype == np.float64 and term.op in _ON_FLOAT64
        return (_ON_FLOAT64 if is_wide else FORMULAS)[term.op](
            m, *arguments, **dict(term.attributes)
        )

    return formula.apply(inputs, compute)
