"""Elementwise arithmetic, comparisons and matrix products."""

from collections.abc import Callable
from functools import partial

from plait.formats.emitter import extent
from plait.formats.paddle.call import Call, DTypeName, Number, known
from plait.formats.paddle.translation import Values, translation
from plait.graph.ir import Value

_BINARY = (
    ("Add", "elementwise_add", "add"),
    ("Sub", "elementwise_sub", "subtract"),
    ("Mul", "elementwise_mul", "multiply"),
    ("Div", "elementwise_div", "divide"),
    ("Mod", "elementwise_mod", "remainder"),
    ("Pow", "elementwise_pow", "elementwise_pow"),
    ("Max", "elementwise_max", "maximum"),
    ("Min", "elementwise_min", "minimum"),
    ("Equal", "equal", "equal"),
    ("Less", "less_than", "less_than"),
    ("LessOrEqual", "less_equal", "less_equal"),
    ("Greater", "greater_than", "greater_than"),
    ("GreaterOrEqual", "greater_equal", "greater_equal"),
)


def _aligned(call: Call, x: Value, y: Value, axis: int) -> tuple[Value, Value]:
    """With an `axis` other than -1, the shorter shape lines up with the longer from there."""
    if axis == -1:
        return x, y
    spare = call.rank(x) - call.rank(y)
    trailing = range(axis - abs(spare), 0)
    return (x, call.unsqueeze(y, *trailing)) if spare > 0 else (call.unsqueeze(x, *trailing), y)


def _binary(op: str, call: Call, x: Value, y: Value, axis: int = -1) -> Value:
    return call.emit(op, *_aligned(call, x, y, axis))


def _logical(op: str, call: Call, x: Value, y: Value) -> Value:
    return call.emit(op, call.cast(x, "bool"), call.cast(y, "bool"))


def _bitwise(op: str, call: Call, x: Value, y: Value) -> Value:
    return call.emit(f"Bitwise{op}" if call.results[0].dtype != bool else op, x, y)


def _register_binary(legacy: str, pir: str, function: Callable[..., Value]) -> None:
    translation(legacy=f"{legacy}(X, Y)", pir=f"{pir}(x, y)", rowwise=True)(function)


for _op, _legacy, _pir in _BINARY:
    _register_binary(_legacy, _pir, partial(_binary, _op))
for _op in ("And", "Or", "Xor"):
    for _family, _function in (("logical", _logical), ("bitwise", _bitwise)):
        _name = f"{_family}_{_op.lower()}"
        _register_binary(_name, _name, partial(_function, _op))


@translation(legacy="not_equal(X, Y)", pir="not_equal(x, y)", rowwise=True)
def not_equal(call: Call, x: Value, y: Value, axis: int = -1) -> Value:
    return call.emit("Not", _binary("Equal", call, x, y, axis))


@translation(legacy="logical_not(X)", pir="logical_not(x)", rowwise=True)
def logical_not(call: Call, x: Value) -> Value:
    return call.emit("Not", call.cast(x, "bool"))


@translation(legacy="bitwise_not(X)", pir="bitwise_not(x)", rowwise=True)
def bitwise_not(call: Call, x: Value) -> Value:
    return call.emit("BitwiseNot" if call.results[0].dtype != bool else "Not", x)


@translation(legacy="elementwise_floordiv(X, Y)", pir="floor_divide(x, y)", rowwise=True)
def floor_divide(call: Call, x: Value, y: Value, axis: int = -1) -> Value:
    is_float, (x, y) = call.is_float(x), _aligned(call, x, y, axis)
    whole = call.emit("Div", call.emit("Sub", x, call.emit("Mod", x, y)), y)
    return call.emit("Round", whole) if is_float else whole


@translation(legacy="sum(X)", pir="add_n(terms)", rowwise=True)
def add_n(call: Call, terms: Values) -> Value:
    return call.emit("Sum", *terms)


@translation(legacy="scale(X, scale=ScaleTensor)", pir="scale(x, scale)", rowwise=True)
def scale(
    call: Call, x: Value, scale: Number = 1, bias: float = 0, bias_after_scale: bool = True
) -> Value:
    if bias and not bias_after_scale:
        x = call.apply("Add", x, bias)
    if known(scale) != [1]:
        x = call.apply("Mul", x, scale)
    return call.apply("Add", x, bias) if bias and bias_after_scale else x


@translation(legacy="increment(X, value=step)", pir="increment(x)", rowwise=True)
def increment(call: Call, x: Value, value: float = 1) -> Value:
    return call.apply("Add", x, value)


@translation(legacy="pow(X, y=FactorTensor|factor)", pir="pow(x)", rowwise=True)
def power(call: Call, x: Value, y: Number = 1) -> Value:
    return call.apply("Pow", x, y)


@translation(legacy="clip(X, low=Min|min, high=Max|max)", pir="clip(x, low, high)", rowwise=True)
@translation(legacy="brelu(X, low=t_min, high=t_max)", rowwise=True)
@translation(pir="hardtanh(x, low=t_min, high=t_max)", rowwise=True)
def clip(call: Call, x: Value, low: Number, high: Number) -> Value:
    def bound(given: Number) -> Value | None:
        # "No bound" is a float, which may lie just beyond an integer type.
        is_open = not call.is_float(x) and abs((known(given) or [0])[0]) in (2**31, 2**63)
        return None if is_open else call.like(given, x)

    return call.emit("Clip", x, bound(low), bound(high))


@translation(legacy="where(Condition, X, Y)", pir="where(condition, x, y)")
def where(call: Call, condition: Value, x: Value, y: Value) -> Value:
    return call.with_lod(call.emit("Where", condition, x, y), call.lod(x))


@translation(legacy="cast(X, dtype=out_dtype)", pir="cast(x)", rowwise=True)
def cast(call: Call, x: Value, dtype: DTypeName) -> Value:
    return call.cast(x, dtype)


@translation(legacy="matmul(X, Y, transpose_x=transpose_X, transpose_y=transpose_Y)", rowwise=True)
@translation(legacy="matmul_v2|bmm(X, Y, transpose_x=trans_x, transpose_y=trans_y)", rowwise=True)
@translation(pir="matmul|bmm(x, y)", rowwise=True)
def matmul(
    call: Call,
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1,
) -> Value:
    def turned(operand: Value, transpose: bool) -> Value:
        if not transpose or (rank := call.rank(operand)) < 2:
            return operand
        return call.transpose(operand, *range(rank - 2), rank - 1, rank - 2)

    product = call.emit("MatMul", turned(x, transpose_x), turned(y, transpose_y))
    product = call.as_declared(scale(call, product, alpha))
    return call.with_lod(product, ()) if transpose_x else product


@translation(legacy="mul(X, Y)", rowwise=True)
def flattened_matmul(
    call: Call, x: Value, y: Value, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Value:
    left = call.emit("Flatten", x, axis=x_num_col_dims)
    product = call.emit("MatMul", left, call.emit("Flatten", y, axis=y_num_col_dims))
    rows = (extent(call, x, axis) for axis in range(x_num_col_dims))
    return call.reshape(product, *rows, call.emit("Shape", y, start=y_num_col_dims))


@translation(legacy="einsum(Operands)", pir="einsum(operands)")
def einsum(call: Call, operands: Values, equation: str) -> Value:
    return call.as_declared(call.emit("Einsum", *operands, equation=equation))
