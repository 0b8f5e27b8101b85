"""Arithmetic, comparisons and logic, element by element."""

import functools
import operator
from collections.abc import Callable
from types import ModuleType

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, UndecidedError
from plait.graph.ir import Value
from plait.graph.types import BOOL, Array, TensorType, dtype_name
from plait.ops.numeric import erf, is_float, narrowed, on_dims, widened
from plait.ops.registry import Compute, TypeRule, op
from plait.ops.shapes import Shapes, require_one_dtype, same_type


def broadcast_type(shapes: Shapes, *inputs: Value, **_: object) -> TensorType:
    require_one_dtype(inputs)
    return TensorType(inputs[0].dtype, shapes.broadcast(*(value.shape for value in inputs)))


def _predicate_type(shapes: Shapes, *inputs: Value, **_: object) -> TensorType:
    return TensorType(BOOL, broadcast_type(shapes, *inputs).shape)


def _require_bool(value: Value) -> None:
    if value.dtype != BOOL:
        raise ValueError(f"a condition must be bool, but is {dtype_name(value.dtype)}")


def _logic_type(shapes: Shapes, *inputs: Value) -> TensorType:
    _require_bool(inputs[0])
    return broadcast_type(shapes, *inputs)


def formula(name: str, infer: TypeRule = same_type) -> Callable[[Compute], Compute]:
    """Register an op that is computed in at least float32, and has its first input's dtype."""

    def register(function: Compute) -> Compute:
        @functools.wraps(function)
        def compute(xp: ModuleType, *inputs: Array, **attributes: object) -> Array:
            result = function(xp, *map(widened, inputs), **attributes)
            return narrowed(xp, result, inputs[0].dtype)

        op(name, infer)(compute)
        return function

    return register


def _function(name: str, ufunc: str) -> None:
    formula(name)(lambda xp, x: getattr(xp, ufunc)(x))


def _unary(name: str, ufunc: str, infer: TypeRule, on_dim: Callable[[Dim], Dim] | None) -> None:
    symbolic = on_dims(on_dim) if on_dim else False
    op(name, infer, symbolic=symbolic)(lambda xp, x: getattr(xp, ufunc)(x))


def _binary(name: str, ufunc: str, infer: TypeRule, on_dim: Callable[..., Dim] | None) -> None:
    symbolic = on_dims(on_dim) if on_dim else False
    op(name, infer, symbolic=symbolic)(lambda xp, a, b: getattr(xp, ufunc)(a, b))


for _name in ("Ceil", "Cos", "Cosh", "Exp", "Expm1", "Floor", "Log", "Log1p", "Sign", "Sin"):
    _function(_name, _name.lower())
for _name in ("Reciprocal", "Sinh", "Sqrt", "Tan", "Tanh"):
    _function(_name, _name.lower())
for _name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"):
    _function(_name, f"arc{_name[1:]}")
_function("Round", "rint")
formula("Erf")(erf)

_unary("Abs", "abs", same_type, lambda a: dims.maximum(a, -a))
_unary("Neg", "negative", same_type, operator.neg)
_unary("Not", "logical_not", _logic_type, lambda a: 1 - a)
_unary("BitwiseNot", "invert", same_type, None)
_unary("IsNaN", "isnan", _predicate_type, None)

_binary("Add", "add", broadcast_type, operator.add)
_binary("Sub", "subtract", broadcast_type, operator.sub)
_binary("Mul", "multiply", broadcast_type, operator.mul)
_binary("BitwiseAnd", "bitwise_and", broadcast_type, None)
_binary("BitwiseOr", "bitwise_or", broadcast_type, None)
_binary("BitwiseXor", "bitwise_xor", broadcast_type, None)
_binary("And", "logical_and", _logic_type, dims.minimum)
_binary("Or", "logical_or", _logic_type, dims.maximum)
_binary("Xor", "logical_xor", _logic_type, lambda a, b: 1 - dims.equal(a, b))
_binary("Equal", "equal", _predicate_type, dims.equal)
_binary("Less", "less", _predicate_type, lambda a, b: dims.at_most(a + 1, b))
_binary("LessOrEqual", "less_equal", _predicate_type, dims.at_most)
_binary("Greater", "greater", _predicate_type, lambda a, b: dims.at_most(b + 1, a))
_binary("GreaterOrEqual", "greater_equal", _predicate_type, lambda a, b: dims.at_most(b, a))


@op("IsInf", _predicate_type)
def is_inf(
    xp: ModuleType, x: Array, *, detect_negative: int = 1, detect_positive: int = 1
) -> Array:
    x = widened(x)
    return xp.isinf(x) & xp.where(x < 0, bool(detect_negative), bool(detect_positive))


_ZERO_DIVISOR = "an integer is divided by zero"


def _division_type(shapes: Shapes, a: Value, b: Value, **_: object) -> TensorType:
    for divisor in () if b.symbolic is None else b.symbolic.flat:
        shapes.require(1 - dims.equal(divisor, 0), _ZERO_DIVISOR)
    return broadcast_type(shapes, a, b)


def _check_divisor(a: Array, b: Array) -> None:
    if a.size and not is_float(b.dtype) and not b.all():
        raise ValueError(_ZERO_DIVISOR)


def _truncated_quotient(a: Dim, b: Dim) -> Dim:
    if b == 0 or dims.bounds(b)[0] < 0 < dims.bounds(b)[1]:
        raise UndecidedError(b)
    if dims.bounds(b)[0] < 0:
        a, b = -a, -b
    return dims.select(dims.at_most(0, a), a // b, -(-a // b))


def _remainder(a: Dim, b: Dim, *, fmod: int) -> Dim:
    if b == 0:
        raise UndecidedError(b)
    return a - _truncated_quotient(a, b) * b if fmod else a % b


@op("Div", _division_type, symbolic=on_dims(_truncated_quotient))
def div(xp: ModuleType, a: Array, b: Array) -> Array:
    if is_float(a.dtype):
        return a / b
    _check_divisor(a, b)
    return (a - xp.fmod(a, b)) // b


@op("Mod", _division_type, symbolic=on_dims(_remainder))
def mod(xp: ModuleType, a: Array, b: Array, *, fmod: int = 0) -> Array:
    _check_divisor(a, b)
    return narrowed(xp, (xp.fmod if fmod else xp.mod)(widened(a), widened(b)), a.dtype)


@formula("Pow", lambda shapes, x, y: TensorType(x.dtype, shapes.broadcast(x.shape, y.shape)))
def power(xp: ModuleType, x: Array, y: Array) -> Array:
    if is_float(x.dtype) or is_float(y.dtype):
        return xp.power(x, y)
    # A negative power truncates to 0, unless the base is 1 or -1.
    whole = xp.power(x.astype(np.int64), xp.abs(y.astype(np.int64)))
    return xp.where((y < 0) & (xp.abs(x) != 1), 0, whole)


@op("BitShift", broadcast_type)
def bit_shift(xp: ModuleType, x: Array, y: Array, *, direction: str) -> Array:
    if direction not in ("LEFT", "RIGHT"):
        raise ValueError(f"'{direction}' is not a direction")
    return x << y if direction == "LEFT" else x >> y


@op("Min", broadcast_type, symbolic=on_dims(dims.minimum))
def minimum(xp: ModuleType, first: Array, *others: Array) -> Array:
    return functools.reduce(xp.minimum, others, first)


@op("Max", broadcast_type, symbolic=on_dims(dims.maximum))
def maximum(xp: ModuleType, first: Array, *others: Array) -> Array:
    return functools.reduce(xp.maximum, others, first)


@formula("Sum", broadcast_type)
def total(xp: ModuleType, first: Array, *others: Array) -> Array:
    return functools.reduce(xp.add, others, first)


@formula("Mean", broadcast_type)
def mean(xp: ModuleType, first: Array, *others: Array) -> Array:
    return total(xp, first, *others) / (1 + len(others))


def _where_type(shapes: Shapes, condition: Value, x: Value, y: Value) -> TensorType:
    _require_bool(condition)
    require_one_dtype([x, y])
    return TensorType(x.dtype, shapes.broadcast(condition.shape, x.shape, y.shape))


@op("Where", _where_type, symbolic=on_dims(dims.select))
def where(xp: ModuleType, condition: Array, x: Array, y: Array) -> Array:
    return xp.where(condition, x, y)


def require_scalar(shapes: Shapes, value: Value | None, what: str) -> None:
    """Exporters give scalars rank 0 or 1, so only the count of elements is held to."""
    if value:
        message = f"{what} must be one number, but has shape {{}}"
        shapes.require(dims.equal(value.size, 1), message, value.shape)


def _clip_type(
    shapes: Shapes, x: Value, low: Value | None = None, high: Value | None = None
) -> TensorType:
    require_one_dtype([x, low, high])
    require_scalar(shapes, low, "the lower bound")
    require_scalar(shapes, high, "the upper bound")
    return x.tensor


@op("Clip", _clip_type)
def clip(xp: ModuleType, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else xp.maximum(x, low.reshape(()))
    return x if high is None else xp.minimum(x, high.reshape(()))
