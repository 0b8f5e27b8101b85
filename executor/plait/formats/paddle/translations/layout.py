"""Ops that move elements about and compute nothing."""

from functools import partial

from plait.formats.emitter import constant, count_to, extent
from plait.formats.paddle.call import Call, Integers, Number, known
from plait.formats.paddle.translation import Ints, Values, translation
from plait.graph.ir import Value

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _keeping_rows(call: Call, y: Value, x: Value, keeps: bool) -> Value:
    return call.with_lod(y, call.lod(x)) if keeps else y


def _is_inner(call: Call, x: Value, *axes: int) -> bool:
    """Whether a ragged `x` stays so, when an op acts on these axes."""
    return bool(call.lod(x)) and all(axis % call.rank(x) for axis in axes)


@translation(legacy="reshape2(X, shape=ShapeTensor|Shape)", pir="reshape(x, shape) -> 0")
def reshape(call: Call, x: Value, shape: Integers = ()) -> Value:
    y = call.emit("Reshape", x, call.integers(shape))
    keeps = bool(call.lod(x)) and call.shape(x)[:1] == (call.results[0].shape or ())[:1]
    return _keeping_rows(call, y, x, keeps)


@translation(legacy="flatten_contiguous_range(X)", pir="flatten(x) -> 0")
def flatten(call: Call, x: Value, start_axis: int = 1, stop_axis: int = 1) -> Value:
    if not (rank := call.rank(x)):
        return call.reshape(x, 1)
    start, stop = start_axis % rank, stop_axis % rank + 1
    merged = extent(call, x, start)
    for axis in range(start + 1, stop):
        merged = call.emit("Mul", merged, extent(call, x, axis))
    before, after = call.emit("Shape", x, end=start), call.emit("Shape", x, start=stop)
    return _keeping_rows(call, call.reshape(x, before, merged, after), x, start > 0)


@translation(legacy="flatten2(X)")
def flatten_to_matrix(call: Call, x: Value, axis: int = 1) -> Value:
    return _keeping_rows(call, call.emit("Flatten", x, axis=axis), x, axis == 1)


@translation(legacy="squeeze2(X)", pir="squeeze(x, axes) -> 0")
def squeeze(call: Call, x: Value, axes: Ints = ()) -> Value:
    """Paddle passes over an axis whose extent is not 1."""
    shape = call.shape(x)
    if not axes:
        return call.as_declared(call.emit("Squeeze", x))
    ones = sorted({axis % len(shape) for axis in axes if shape and shape[axis] in (1, -1)})
    if len(call.results[0].shape or ()) > len(shape) - len(ones):
        ones = [axis for axis in ones if shape[axis] == 1]
    return _keeping_rows(call, call.as_declared(call.squeeze(x, *ones)), x, 0 not in ones)


@translation(legacy="unsqueeze2(X, axes=AxesTensorList|AxesTensor)", pir="unsqueeze(x, axes) -> 0")
def unsqueeze(call: Call, x: Value, axes: Ints) -> Value:
    """Each axis counts those added before it."""
    y = x
    for axis in axes:
        y = call.unsqueeze(y, axis)
    return _keeping_rows(call, y, x, 0 not in axes)


@translation(legacy="transpose2(X, perm=axis)", pir="transpose(x)")
def transpose(call: Call, x: Value, perm: Ints) -> Value:
    return call.transpose(x, *(axis % len(perm) for axis in perm))


@translation(legacy="concat(X, axis=AxisTensor)", pir="concat(parts, axis)")
def concat(call: Call, parts: Values, axis: int = 0) -> Value:
    y = call.emit("Concat", *parts, axis=axis)
    return _keeping_rows(call, y, parts[0], _is_inner(call, parts[0], axis))


@translation(legacy="stack(X) -> Y", pir="stack(parts)")
def stack(call: Call, parts: Values, axis: int = 0) -> Value:
    return call.emit("Concat", *(call.unsqueeze(part, axis) for part in parts), axis=axis)


@translation(legacy="split(X, sections=SectionsTensorList, axis=AxisTensor)")
@translation(pir="split(x, sections, axis)")
@translation(pir="split_with_num(x, axis)")
def split(call: Call, x: Value, sections: Integers = (), axis: int = 0) -> list[Value]:
    count, total = len(call.results), extent(call, x, axis)
    if known(sections) == []:
        sizes = call.integers([call.apply("Div", total, count)] * count)
    else:
        given = call.each(sections, count)
        # A section of -1 takes the rest.
        rest = call.apply("Sub", total, 1)
        for size in given:
            rest = call.apply("Sub", rest, size)
        sizes = call.integers([rest if size == -1 else size for size in given])
    parts = call.emit_many(count, "Split", x, sizes, axis=axis, num_outputs=count)
    return [_keeping_rows(call, part, x, _is_inner(call, x, axis)) for part in parts]


@translation(legacy="unstack(X) -> Y", pir="unstack|unbind(x)")
@translation(legacy="unbind(X)")
def unstack(call: Call, x: Value, axis: int = 0) -> list[Value]:
    count = len(call.results)
    parts = call.emit_many(count, "Split", x, constant([1] * count), axis=axis, num_outputs=count)
    return [call.as_declared(call.squeeze(part, axis)) for part in parts]


@translation(legacy="expand_v2(X, shape=Shape|expand_shapes_tensor)", pir="expand(x, shape)")
def expand(call: Call, x: Value, shape: Integers) -> Value:
    """An extent of -1 keeps the input's, as 1 does when broadcasting."""
    extents = call.each(shape, len(call.results[0].shape or ()))
    sizes = [abs(size) if isinstance(size, int) else call.emit("Abs", size) for size in extents]
    return call.emit("Expand", x, call.integers(sizes))


@translation(legacy="expand_as_v2(X, Y)", pir="expand_as(x, y)")
def expand_as(call: Call, x: Value, y: Value | None = None, target_shape: Ints = ()) -> Value:
    return expand(call, x, call.emit("Shape", y) if y else target_shape)


@translation(legacy="tile(X, repeats=RepeatTimes|repeat_times_tensor|repeat_times)")
@translation(legacy="expand(X, repeats=ExpandTimes|expand_times_tensor|expand_times)")
@translation(pir="tile(x, repeats)")
def tile(call: Call, x: Value, repeats: Integers) -> Value:
    rank = len(call.results[0].shape or ())
    padded = call.slice(call.integers([*[1] * rank, call.integers(repeats)]), 0, -rank)
    return call.emit("Tile", call.unsqueeze(x, *range(rank - call.rank(x))), padded)


@translation(legacy="repeat_interleave(X, repeats=Repeats, axis=dim)", pir="repeat_interleave(x)")
def repeat_interleave(call: Call, x: Value, repeats: int, axis: int = 0) -> Value:
    places = count_to(call, call.apply("Mul", extent(call, x, axis), repeats))
    return call.emit("Gather", x, call.apply("Div", places, max(repeats, 1)), axis=axis)


@translation(legacy="meshgrid(X)", pir="meshgrid(vectors)")
def meshgrid(call: Call, vectors: Values) -> list[Value]:
    shape = call.integers([call.emit("Size", vector) for vector in vectors])
    return [
        call.emit("Expand", call.reshape(vector, -1, *[1] * (len(vectors) - 1 - axis)), shape)
        for axis, vector in enumerate(vectors)
    ]


@translation(legacy="flip(X)", pir="flip(x)")
def flip(call: Call, x: Value, axis: Ints) -> Value:
    back, far = constant([-1] * len(axis)), constant([-(2**63)] * len(axis))
    return call.emit("Slice", x, back, far, constant(axis), back)


@translation(legacy="roll(X, shifts=ShiftsTensor)", pir="roll(x, shifts)")
def roll(call: Call, x: Value, shifts: Integers, axis: Ints = ()) -> Value:
    y, axes = (x, axis) if axis else (call.reshape(x, -1), [0])
    for along, shift in zip(axes, call.each(shifts, len(axes)), strict=True):
        length = extent(call, y, along)
        places = call.apply("Sub", count_to(call, length), shift)
        y = call.emit("Gather", y, call.emit("Mod", places, length), axis=along)
    return y if axis else call.reshape(y, call.emit("Shape", x))


@translation(legacy="tril_triu(X)")
def triangle(call: Call, x: Value, lower: bool, diagonal: int = 0) -> Value:
    return call.emit("Trilu", x, constant(diagonal), upper=int(not lower))


translation(pir="tril(x)")(partial(triangle, lower=True))
translation(pir="triu(x)")(partial(triangle, lower=False))


@translation(legacy="pad(X)", pir="pad(x, pad_value)")
def pad(call: Call, x: Value, paddings: Ints, pad_value: Number = 0) -> Value:
    pads = constant([*paddings[::2], *paddings[1::2]])
    return call.emit("Pad", x, pads, call.like(pad_value, x))


@translation(legacy="pad3d(X, paddings=Paddings, pad_value=value)", pir="pad3d(x, paddings)")
def pad3d(
    call: Call,
    x: Value,
    paddings: Integers,
    mode: str = "constant",
    pad_value: float = 0,
    data_format: str = "NCDHW",
) -> Value:
    """The paddings come in pairs, from the last axis to the first."""
    sides = call.each(paddings, 6)
    pads = call.integers([*sides[::2], *sides[1::2]])
    axes = constant([4, 3, 2] if data_format == "NCDHW" else [3, 2, 1])
    return call.emit("Pad", x, pads, call.like(pad_value, x), axes, mode=_PAD_MODES[mode])
