"""Ops that read or write a part of a tensor."""

from collections.abc import Sequence
from functools import partial

from plait.formats.emitter import constant, count_to, extent
from plait.formats.paddle.call import Call, Integers, known
from plait.formats.paddle.translation import Ints, Values, translation
from plait.graph.ir import Value

_FAR = 2**63 - 1
_BOUNDS = "starts=StartsTensor|StartsTensorList, ends=EndsTensor|EndsTensorList"
_STEPS = "steps=StridesTensor|StridesTensorList|StepsTensorList|strides"


def _bound(index: int | Value) -> int | Value:
    """An open end is written as int32's limit, which the extent is not known to stay below."""
    if isinstance(index, int) and abs(index) >= 2**31 - 1:
        return _FAR if index > 0 else -_FAR
    return index


@translation(legacy=f"slice(Input, {_BOUNDS})")
@translation(pir="slice|strided_slice(x, starts, ends, steps)")
def slice_(
    call: Call,
    x: Value,
    axes: Ints,
    starts: Integers,
    ends: Integers,
    steps: Integers = (),
    decrease_axis: Ints = (),
) -> Value:
    if call.facts.declared[x].is_array:
        if call.results[0].is_array:
            raise ValueError("it can take only one item of a tensor array")
        return array_item(call, x, starts)
    y = _sliced(call, x, axes, starts, ends, steps, decrease_axis)
    return call.with_lod(call.as_declared(y), call.lod(x) if 0 not in axes else ())


@translation(legacy=f"strided_slice(Input, {_BOUNDS}, {_STEPS})")
def old_strided_slice(
    call: Call,
    x: Value,
    axes: Ints,
    starts: Integers,
    ends: Integers,
    steps: Integers,
    decrease_axis: Ints = (),
) -> Value:
    """Only an end of -1 lies before the first element. Any other stops at it."""
    if _may_go_back(steps):
        extents = call.emit("Gather", call.emit("Shape", x), constant(axes))
        stops = call.integers(ends)
        is_before = call.emit("Less", stops, call.emit("Neg", extents))
        ends = _old_ends(call, call.emit("Where", is_before, constant(0), stops), steps)
    return slice_(call, x, axes, starts, ends, steps, decrease_axis)


def _may_go_back(steps: Integers) -> bool:
    return (numbers := known(steps)) is None or min(numbers, default=0) < 0


def _old_ends(call: Call, ends: Integers, steps: Integers) -> Value:
    """Before Paddle 3, a backward slice that ends at -1 takes the first element too."""
    stops, is_backward = call.integers(ends), call.apply("Less", call.integers(steps), 0)
    is_whole = call.emit("And", is_backward, call.apply("Equal", stops, -1))
    return call.emit("Where", is_whole, constant(-_FAR), stops)


def _sliced(
    call: Call, x: Value, axes: Ints, starts: Integers, ends: Integers, steps: Integers, drop: Ints
) -> Value:
    bounds = (call.each(given, len(axes)) for given in (starts, ends, steps or [1] * len(axes)))
    for axis, start, end, step in zip(axes, *bounds, strict=True):
        if axis in drop and (isinstance(start, Value) or start == -1):
            # The end is written as the start plus one, which for -1 would select nothing.
            x = call.emit("Gather", x, call.integers(start), axis=axis)
        else:
            first, last = call.integers(_bound(start)), call.integers(_bound(end))
            x = call.emit("Slice", x, first, last, constant([axis]), call.integers(step))
    return call.squeeze(x, *drop)


@translation(pir="slice_array_dense(items, position)")
def array_item(call: Call, items: Value, position: Integers) -> Value:
    return call.emit("SequenceAt", items, call.integers(position))


@translation(pir="set_value(x, starts, ends, steps)")
@translation(pir="set_value_with_tensor(x, values, starts, ends, steps)")
def set_value(
    call: Call,
    x: Value,
    values: Value | Sequence[float],
    axes: Ints = (),
    starts: Integers = (),
    ends: Integers = (),
    steps: Integers = (),
    decrease_axes: Ints = (),
    none_axes: Ints = (),
    shape: Ints = (),
    has_old_ends: bool = False,
) -> Value:
    """The same slice of the elements' positions tells where the values go."""
    if has_old_ends and _may_go_back(steps):
        ends = _old_ends(call, ends, steps)
    if not isinstance(values, Value):
        values = call.reshape(call.like(values, x), *shape)
    whole = call.emit("Shape", x)
    positions = call.reshape(count_to(call, call.emit("Size", x)), whole)
    targets = _sliced(call, positions, axes, starts, ends, steps, decrease_axes)
    for added, axis in enumerate(none_axes):
        dropped = sum(other < axis - added for other in decrease_axes)
        targets = call.unsqueeze(targets, axis - dropped)
    spread = call.emit("Expand", call.emit("CastLike", values, x), call.emit("Shape", targets))
    flat = (call.reshape(value, -1) for value in (x, targets, spread))
    return call.reshape(call.emit("ScatterElements", *flat), whole)


translation(
    legacy=f"set_value(Input, values=ValueTensor|fp32_values|int64_values, {_BOUNDS}, {_STEPS})"
)(partial(set_value, has_old_ends=True))


@translation(legacy="index_put(x, indices, value) -> out", pir="index_put(x, indices, value)")
def index_put(
    call: Call, x: Value, indices: Values, value: Value, accumulate: bool = False
) -> Value:
    vectors: list[Value] = []
    for index in indices:
        if call.facts.declared[index].dtype == "bool":
            found = call.emit("NonZero", index)
            vectors += (call.emit("Gather", found, constant(n)) for n in range(call.rank(index)))
        else:
            vectors.append(call.cast(index, "int64"))
    shape = call.emit("Shape", call.emit("Sum", *vectors))
    columns = (call.unsqueeze(call.emit("Expand", vector, shape), -1) for vector in vectors)
    places = call.emit("Concat", *columns, axis=-1)
    each = call.emit("Shape", x, start=len(vectors))
    updates = call.emit("Expand", value, call.integers([shape, each]))
    return call.emit("ScatterND", x, places, updates, reduction="add" if accumulate else "none")


@translation(legacy="gather(X, Index, axis=Axis)", pir="gather(x, index, axis)")
@translation(legacy="index_select(X, Index, axis=dim)", pir="index_select(x, index)")
def gather(call: Call, x: Value, index: Value, axis: int = 0) -> Value:
    index = call.squeeze(index, 1) if call.rank(index) == 2 else index
    return call.emit("Gather", x, index, axis=axis)


@translation(legacy="gather_nd(X, Index)", pir="gather_nd(x, index)")
def gather_nd(call: Call, x: Value, index: Value) -> Value:
    return call.as_declared(call.emit("GatherND", x, call.cast(index, "int64")))


@translation(legacy="take_along_axis(Input, Index, axis=Axis) -> Result")
@translation(legacy="index_sample(X, Index)", pir="take_along_axis|index_sample(x, index)")
def take_along_axis(call: Call, x: Value, index: Value, axis: int = 1) -> Value:
    return call.emit("GatherElements", x, index, axis=axis)


@translation(legacy="lookup_table_v2(Ids, W)", pir="embedding(ids, table)", rowwise=True)
def embedding(call: Call, ids: Value, table: Value, padding_idx: int = -1) -> Value:
    # Gather counts a negative index from the end. Paddle refuses it, so it is put out of range.
    beyond = call.apply("Sub", ids, extent(call, table, 0))
    rows = call.emit("Gather", table, call.emit("Where", call.apply("Less", ids, 0), beyond, ids))
    if padding_idx < 0:
        return rows
    is_padding = call.unsqueeze(call.apply("Equal", ids, padding_idx), -1)
    return call.emit("Where", is_padding, call.like(0, rows), rows)


@translation(legacy="lookup_table(Ids, W)", rowwise=True)
def embedding_of_column(call: Call, ids: Value, table: Value, padding_idx: int = -1) -> Value:
    return embedding(call, call.squeeze(ids, -1), table, padding_idx)


@translation(legacy="scatter(X, Ids, Updates)", pir="scatter(x, index, updates)")
def scatter(call: Call, x: Value, index: Value, updates: Value, overwrite: bool = True) -> Value:
    """Without `overwrite`, a row becomes the sum of its updates."""
    rows = call.reshape(call.cast(index, "int64"), -1, 1)
    updates = call.slice(updates, 0, 0, extent(call, rows, 0)) if call.rank(index) else updates
    updates = call.reshape(updates, extent(call, rows, 0), call.emit("Shape", x, start=1))
    if overwrite:
        return call.emit("ScatterND", x, rows, updates)
    zeros = call.emit("Expand", call.like(0, x), call.emit("Shape", updates))
    cleared = call.emit("ScatterND", x, rows, zeros)
    return call.emit("ScatterND", cleared, rows, updates, reduction="add")


@translation(legacy="scatter_nd_add(X, Index, Updates)", pir="scatter_nd_add(x, index, updates)")
def scatter_nd_add(call: Call, x: Value, index: Value, updates: Value) -> Value:
    return call.emit("ScatterND", x, call.cast(index, "int64"), updates, reduction="add")


@translation(legacy="where_index(Condition)", pir="nonzero(x)")
def nonzero(call: Call, x: Value) -> Value:
    return call.transpose(call.emit("NonZero", x), 1, 0)


@translation(legacy="masked_select(X, Mask) -> Y", pir="masked_select(x, mask)")
def masked_select(call: Call, x: Value, mask: Value) -> Value:
    x = call.emit("Expand", x, call.emit("Shape", mask))
    mask = call.emit("Expand", mask, call.emit("Shape", x))
    return call.emit("Compress", x, call.reshape(mask, -1))
