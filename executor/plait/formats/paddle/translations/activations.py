"""Functions of one tensor, element by element or along an axis."""

import math
from functools import partial

from plait.formats.emitter import refuse
from plait.formats.paddle.call import Call
from plait.formats.paddle.translation import translation
from plait.graph.ir import Value

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Mish "
    "Reciprocal Relu Sigmoid Sign Sin Sinh Softsign Sqrt Tan Tanh"
)
_FLOAT_OF_INTEGERS = ("Exp", "Expm1", "Log", "Log1p")


def _unary(op: str, call: Call, x: Value) -> Value:
    is_promoted = op in _FLOAT_OF_INTEGERS and not call.is_float(x)
    return call.emit(op, call.cast(x, "float32") if is_promoted else x)


def _logarithm(base: int, call: Call, x: Value) -> Value:
    return call.apply("Div", _unary("Log", call, x), math.log(base))


for _op in _SAME_NAME.split():
    _name = _op.lower()
    translation(legacy=f"{_name}(X)", pir=f"{_name}(x)", rowwise=True)(partial(_unary, _op))
for _op in ("IsNaN", "IsInf"):
    _name = _op.lower()
    translation(legacy=f"{_name}_v2(X)", pir=f"{_name}(x)", rowwise=True)(partial(_unary, _op))
for _base in (2, 10):
    _name = f"log{_base}"
    translation(legacy=f"{_name}(X)", pir=f"{_name}(x)", rowwise=True)(partial(_logarithm, _base))


@translation(legacy="isfinite_v2(X)", pir="isfinite(x)", rowwise=True)
def is_finite(call: Call, x: Value) -> Value:
    return call.emit("Not", call.emit("Or", call.emit("IsNaN", x), call.emit("IsInf", x)))


@translation(legacy="square(X)", pir="square(x)", rowwise=True)
def square(call: Call, x: Value) -> Value:
    return call.emit("Mul", x, x)


@translation(legacy="rsqrt(X)", pir="rsqrt(x)", rowwise=True)
def reciprocal_root(call: Call, x: Value) -> Value:
    return call.emit("Reciprocal", call.emit("Sqrt", x))


@translation(legacy="round(X)", rowwise=True)
def round_half_away(call: Call, x: Value) -> Value:
    is_half = call.apply("Equal", call.emit("Sub", x, call.emit("Floor", x)), 0.5)
    away = call.emit("Add", x, call.apply("Mul", call.emit("Sign", x), 0.5))
    return call.emit("Where", is_half, away, call.emit("Round", x))


@translation(pir="round(x)", rowwise=True)
def round_half_even(call: Call, x: Value, decimals: int = 0) -> Value:
    """Paddle 3 changed the way that halves go."""
    refuse(decimals=decimals)
    return call.emit("Round", x)


@translation(legacy="relu6(X)", pir="relu6(x)", rowwise=True)
def relu6(call: Call, x: Value, threshold: float = 6) -> Value:
    return call.emit("Clip", x, call.like(0, x), call.like(threshold, x))


@translation(legacy="leaky_relu(X, negative_slope=alpha)", pir="leaky_relu(x)", rowwise=True)
def leaky_relu(call: Call, x: Value, negative_slope: float = 0.02) -> Value:
    return call.emit("LeakyRelu", x, alpha=negative_slope)


@translation(legacy="prelu(X, Alpha)", pir="prelu(x, slope)", rowwise=True)
def prelu(call: Call, x: Value, slope: Value, mode: str, data_format: str = "NCHW") -> Value:
    if mode == "all":
        slope = call.reshape(slope)
    elif mode == "channel":
        trailing = 0 if data_format == "NHWC" else call.rank(x) - 2
        slope = call.reshape(slope, -1, *[1] * trailing)
    return call.emit("PRelu", x, slope)


@translation(legacy="elu(X)", pir="elu(x)", rowwise=True)
def elu(call: Call, x: Value, alpha: float = 1) -> Value:
    return call.emit("Elu", x, alpha=alpha)


@translation(legacy="selu(X)", pir="selu(x)", rowwise=True)
def selu(call: Call, x: Value, scale: float, alpha: float) -> Value:
    return call.emit("Selu", x, alpha=alpha, gamma=scale)


@translation(legacy="gelu(X)", pir="gelu(x)", rowwise=True)
def gelu(call: Call, x: Value, approximate: bool = False) -> Value:
    return call.emit("Gelu", x, approximate="tanh" if approximate else "none")


@translation(legacy="swish|silu(X)", pir="swish|silu(x)", rowwise=True)
def swish(call: Call, x: Value, beta: float = 1) -> Value:
    return call.emit("Mul", x, call.emit("Sigmoid", x if beta == 1 else call.apply("Mul", x, beta)))


@translation(legacy="hard_sigmoid(X)", pir="hardsigmoid(x)", rowwise=True)
def hard_sigmoid(call: Call, x: Value, slope: float = 0.2, offset: float = 0.5) -> Value:
    return call.emit("HardSigmoid", x, alpha=slope, beta=offset)


@translation(legacy="hard_swish(X)", pir="hardswish(x)", rowwise=True)
def hard_swish(
    call: Call, x: Value, threshold: float = 6, scale: float = 6, offset: float = 3
) -> Value:
    refuse(threshold=threshold != 6, scale=scale != 6, offset=offset != 3)
    return call.emit("HardSwish", x)


@translation(legacy="softplus(X)", pir="softplus(x)", rowwise=True)
def softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = call.apply("Mul", x, beta)
    smooth = call.apply("Div", call.emit("Softplus", scaled), beta)
    return call.emit("Where", call.apply("Greater", scaled, threshold), x, smooth)


@translation(legacy="logsigmoid(X)", pir="logsigmoid(x)", rowwise=True)
def log_sigmoid(call: Call, x: Value) -> Value:
    return call.emit("Neg", call.emit("Softplus", call.emit("Neg", x)))


@translation(legacy="softmax(X)", pir="softmax(x)", rowwise=True)
def softmax(call: Call, x: Value, axis: int = -1) -> Value:
    return call.emit("Softmax", x, axis=axis)


@translation(legacy="log_softmax(X)", pir="log_softmax(x)", rowwise=True)
def log_softmax(call: Call, x: Value, axis: int = -1) -> Value:
    return call.emit("LogSoftmax", x, axis=axis)


@translation(legacy="dropout(X, p=dropout_prob, mode=dropout_implementation)", rowwise=True)
@translation(pir="dropout(x, _, p)", rowwise=True)
def dropout(
    call: Call, x: Value, p: float = 0.5, mode: str = "downgrade_in_infer", is_test: bool = True
) -> Value:
    refuse_training(p, is_test)
    return x if mode == "upscale_in_train" else call.apply("Mul", x, 1 - p)


def refuse_training(dropout_rate: float, is_test: bool) -> None:
    if dropout_rate and not is_test:
        raise ValueError("it is in training mode; call eval() on the model before the export")
