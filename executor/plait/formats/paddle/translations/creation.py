"""Ops that make tensors from descriptions, copy them, or keep them in arrays."""

import math
from collections.abc import Sequence

import numpy as np

from plait.formats.emitter import count_to, extent
from plait.formats.paddle.call import Call, DTypeName, Integers, Number, known, required_dtype
from plait.formats.paddle.description import dtype_of
from plait.formats.paddle.translation import Ints, Values, translation
from plait.graph.ir import Graph, Value

_MOST_FILLED_AT_LOAD = 64
"""Elements. PIR gives axes and sizes by `full`, and translations must see those."""

_LISTS = "values=fp32_values|fp64_values|int32_values|int64_values|bool_values"


def _numbers(values: object, dtype: DTypeName) -> Value:
    with np.errstate(all="ignore"):
        return Value.of(np.array(values).astype(required_dtype(dtype)))


@translation(legacy="assign|share_data(X)", rowwise=True)
@translation(pir="assign|assign_out|share_data(x, _)", rowwise=True)
def assign(call: Call, x: Value) -> Value:
    return x


@translation(legacy="fill_constant(shape=ShapeTensor|ShapeTensorList, value=ValueTensor)")
@translation(pir="full()")
@translation(pir="full_with_tensor(value, shape)")
def full(call: Call, shape: Integers = (), value: Number = 0, dtype: DTypeName = 5) -> Value:
    extents, numbers = known(shape), known(value)
    if numbers and extents is not None and 0 <= math.prod(extents) <= _MOST_FILLED_AT_LOAD:
        return _numbers(np.full(extents, numbers[0]), dtype)
    filler = call.cast(value, dtype) if isinstance(value, Value) else _numbers(value, dtype)
    return call.emit("Expand", call.reshape(filler), call.integers(shape))


@translation(legacy="fill_any_like|fill_zeros_like(X)", pir="full_like(x, value)", rowwise=True)
def full_like(call: Call, x: Value, value: Number = 0, dtype: DTypeName = -1) -> Value:
    shape = call.emit("Shape", x)
    if dtype_of(dtype) is None:
        return call.emit("Expand", call.like(value, x), shape)
    return full(call, shape, value, dtype)


@translation(legacy="fill_constant_batch_size_like(Input)", pir="full_batch_size_like(x)")
def full_like_batch(
    call: Call,
    x: Value,
    shape: Ints,
    value: Number = 0,
    dtype: DTypeName = 5,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Value:
    batch = extent(call, x, input_dim_idx)
    if (lod := call.lod(x)) and input_dim_idx == 0:
        batch = call.apply("Sub", extent(call, lod[0], 0), 1)
    extents = [batch if axis == output_dim_idx else dim for axis, dim in enumerate(shape)]
    return full(call, extents, value, dtype)


@translation(pir="full_int_array()")
def full_int_array(call: Call, value: Ints, dtype: DTypeName = "int64") -> Value:
    return _numbers(value, dtype)


@translation(legacy=f"assign_value({_LISTS})", pir="assign_value(_)")
def assign_value(call: Call, shape: Ints, dtype: DTypeName, values: Sequence[float] = ()) -> Value:
    return _numbers(np.reshape(values, shape), dtype)


@translation(legacy="range(Start, End, Step)", pir="arange(start, end, step)")
def arange(call: Call, start: Value, end: Value, step: Value, dtype: DTypeName = -1) -> Value:
    start = start if dtype_of(dtype) is None else call.cast(start, dtype)
    start, end, step = (call.like(bound, start) for bound in (start, end, step))
    if call.results[0].dtype != "float32":
        return call.emit("Range", start, end, step)
    # Paddle counts the steps in float32. Counted exactly, 0 to 0.3 by 0.1 would have a fourth.
    count = call.cast(
        call.emit("Ceil", call.emit("Div", call.emit("Sub", end, start), step)), "int64"
    )
    return call.emit(
        "Add", start, call.emit("Mul", call.cast(count_to(call, count), "float32"), step)
    )


@translation(legacy="linspace(Start, Stop, Num)", pir="linspace(start, stop, number)")
def linspace(call: Call, start: Value, stop: Value, number: Value, dtype: DTypeName) -> Value:
    first, last = (call.cast(call.cast(end, dtype), "float64") for end in (start, stop))
    count = call.reshape(call.integers(number))
    gaps = call.like(call.apply("Max", call.apply("Sub", count, 1), 1), first)
    step = call.emit("Div", call.emit("Sub", last, first), gaps)
    distances = call.emit("Mul", call.cast(count_to(call, count), "float64"), step)
    return call.cast(call.emit("Add", first, distances), dtype)


@translation(legacy="eye()", pir="eye(num_rows, num_columns)")
def eye(call: Call, num_rows: Integers, num_columns: Integers, dtype: DTypeName = 5) -> Value:
    sides = num_rows, num_rows if known(num_columns) == [-1] else num_columns
    return call.emit("EyeLike", full(call, [call.integers(side) for side in sides], 0, dtype))


@translation(legacy="one_hot_v2(X, num_classes=depth_tensor|depth)", rowwise=True)
@translation(pir="one_hot(x, num_classes)", rowwise=True)
def one_hot(call: Call, x: Value, num_classes: Integers, dtype: DTypeName = 5) -> Value:
    classes = count_to(call, call.reshape(call.integers(num_classes)))
    return call.cast(call.emit("Equal", call.unsqueeze(call.cast(x, "int64"), -1), classes), dtype)


@translation(legacy="shape(Input)", pir="shape(x)")
def shape(call: Call, x: Value) -> Value:
    return call.cast(call.emit("Shape", x), "int32")


@translation(pir="shape64(x)")
def shape64(call: Call, x: Value) -> Value:
    return call.emit("Shape", x)


@translation(legacy="size(Input)", pir="numel(x)")
def size(call: Call, x: Value) -> Value:
    return call.as_declared(call.emit("Size", x))


@translation(pir="assert(condition, _)")
def assertion(call: Call, condition: Value) -> tuple[()]:
    """Nothing reads it, so like any such op it is not run."""
    return ()


@translation(legacy="select_input(X, Mask)")
def select_input(call: Call, choices: Values, mask: Value) -> Value:
    def select(otherwise: Value, then: Value) -> Value:
        branches = {}
        for position, name in enumerate(("else_branch", "then_branch")):
            arguments = [Value(""), Value("")]
            branches[name] = Graph(arguments, [], [arguments[position]])
        return call.emit("If", call.cast(mask, "bool"), otherwise, then, **branches)

    if len(choices) != 2:
        raise ValueError("it must choose between two inputs")
    lod = tuple(select(*pair) for pair in zip(*map(call.lod, choices), strict=False))
    return call.with_lod(select(*choices), lod)


@translation(pir="create_array()")
def create_array(call: Call) -> Value:
    return call.emit("SequenceEmpty")


@translation(legacy="write_to_array(X, I, Array)", pir="array_write(items, x, position)")
def array_write(call: Call, x: Value, position: Value, items: Value) -> Value:
    return call.emit("SequenceStore", items, x, position)


@translation(legacy="read_from_array(X, I)", pir="array_read(items, position)")
def array_read(call: Call, items: Value, position: Value) -> Value:
    return call.emit("SequenceAt", items, position)


@translation(legacy="lod_array_length(X)", pir="array_length(items)")
def array_length(call: Call, items: Value) -> Value:
    return call.as_declared(call.emit("SequenceLength", items))


@translation(legacy="tensor_array_to_tensor(X)", pir="array_to_tensor(items) -> 0")
def array_to_tensor(call: Call, items: Value, axis: int = 0, use_stack: bool = False) -> Value:
    return call.emit("ConcatFromSequence", items, axis=axis, new_axis=int(use_stack))
