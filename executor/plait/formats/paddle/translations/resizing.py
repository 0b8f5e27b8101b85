"""The interpolation ops."""

from collections.abc import Sequence

from plait.formats.emitter import constant, count_to, extent
from plait.formats.paddle.call import Call, Integers, known
from plait.formats.paddle.translation import translation
from plait.formats.paddle.translations.images import channels_first
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64

_METHODS = ("nearest", "linear", "bilinear", "trilinear", "bicubic")
_LEGACY = "|".join(["nearest_interp", "bilinear_interp", *(f"{m}_interp_v2" for m in _METHODS)])
_PIR = "|".join(f"{method}_interp" for method in _METHODS)
_POWERS_OF_TWO = {2.0**power for power in range(7)}


@translation(legacy=f"{_LEGACY}(X, OutSize, SizeTensor, Scale, data_format=data_layout)")
@translation(pir=f"{_PIR}(x, size, size_list, scale_tensor)")
def interpolate(
    call: Call,
    x: Value,
    size: Value | None = None,
    size_list: Integers = (),
    scale_tensor: Value | None = None,
    scale: float | Sequence[float] = (),
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Value:
    count = call.rank(x) - 2
    mode = interp_method.removeprefix("bi").removeprefix("tri")
    if align_corners:
        mapping = "align_corners"
    elif mode == "cubic" or (mode == "linear" and align_mode == 0):
        mapping = "pytorch_half_pixel"
    else:
        mapping = "asymmetric"
    options = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": "floor"}
    given_scales = None if size_list or size else _scales(call, scale_tensor or scale, count)
    # In the first version of these ops, whose scale is one number, it only gives the new size.
    maps_by_scale = given_scales is not None and not isinstance(scale, float)
    has_no_ties = not align_corners and set(known(given_scales) or [None]) <= _POWERS_OF_TWO

    def resized(x: Value) -> Value:
        scales = given_scales and _unless_same_size(call, x, given_scales)
        if scales and (has_no_ties if mode == "nearest" else maps_by_scale):
            factors = call.emit("Concat", constant([1, 1], FLOAT32), scales, axis=0)
            return call.emit("Resize", x, None, factors, **options)
        old = call.cast(call.emit("Shape", x, start=2), FLOAT32)
        if scales:
            sizes = call.cast(call.emit("Mul", old, scales), INT64)
        else:
            sizes = call.integers(size_list or size or [out_d, out_h, out_w][-count:])
        if mode == "nearest":
            return _nearest(call, x, count, sizes, scales if maps_by_scale else None, align_corners)
        if mode == "cubic" and not align_corners and 1 in (known(sizes) or ()):
            raise ValueError("bicubic resizing to an extent of 1 is not supported")
        shape = call.integers([call.emit("Shape", x, end=2), sizes])
        return call.emit("Resize", x, None, None, shape, **options)

    return channels_first(call, x, data_format, resized)


def _scales(call: Call, given: Value | float | Sequence[float], count: int) -> Value | None:
    """A float32 vector with one for each axis. A scale that is not positive stands for none."""
    if (numbers := known(given)) is None:
        assert isinstance(given, Value)
        return call.emit("Expand", call.cast(given, FLOAT32), constant([count]))
    if min(numbers, default=0) <= 0:
        return None
    return constant(numbers * count if len(numbers) == 1 else numbers, FLOAT32)


def _unless_same_size(call: Call, x: Value, scales: Value) -> Value:
    """Paddle copies the input if the scales are too near 1 to change any extent."""
    numbers = known(scales)
    if numbers and not (min(numbers) >= 1 and 1 < max(numbers) < 2):
        return scales
    old = call.cast(call.emit("Shape", x, start=2), FLOAT32)
    is_same = call.emit("Equal", call.emit("Floor", call.emit("Mul", old, scales)), old)
    return call.emit("Where", call.emit("ReduceMin", is_same), call.like(1, scales), scales)


def _nearest(
    call: Call, x: Value, count: int, sizes: Value, scales: Value | None, align_corners: bool
) -> Value:
    """Paddle multiplies by a ratio where Resize divides by a scale, and ties fall differently."""
    old, new = (call.cast(v, FLOAT32) for v in (call.emit("Shape", x, start=2), sizes))
    if align_corners:
        gaps = call.apply("Max", call.apply("Sub", new, 1), 1)
        ratios = call.emit("Div", call.apply("Sub", old, 1), gaps)
    else:
        ratios = call.emit("Reciprocal", scales) if scales else call.emit("Div", old, new)
    for axis in range(count):
        size, ratio = (call.emit("Gather", vector, constant(axis)) for vector in (sizes, ratios))
        places = call.emit("Mul", call.cast(count_to(call, size), FLOAT32), ratio)
        indices = call.cast(call.apply("Add", places, 0.5) if align_corners else places, INT64)
        last = call.apply("Sub", extent(call, x, 2 + axis), 1)
        x = call.emit("Gather", x, call.emit("Min", indices, last), axis=2 + axis)
    return x
