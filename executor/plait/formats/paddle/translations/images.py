"""Convolution, pooling and other ops on images, with the channels first or last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.formats.emitter import constant, count_to, extent, refuse
from plait.formats.paddle.call import Call, Integers, known
from plait.formats.paddle.translation import Ints, translation
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, Array


def channels_first(call: Call, x: Value, layout: str, op: Callable[[Value], Value]) -> Value:
    """`op(x)`, for an op that knows only that layout."""
    if not layout.endswith("C") or (rank := call.rank(x)) <= 2:
        return op(x)
    y = op(call.transpose(x, 0, rank - 1, *range(1, rank - 1)))
    return call.transpose(y, 0, *range(2, rank), 1)


def _window(strides: Ints, paddings: Ints, algorithm: str) -> dict[str, Any]:
    """`paddings` has one number for each axis, or a pair."""
    if algorithm == "SAME":
        return {"strides": tuple(strides), "auto_pad": "SAME_UPPER"}
    pads = [*paddings] * 2 if len(paddings) == len(strides) else [*paddings[::2], *paddings[1::2]]
    return {"strides": tuple(strides), "pads": None if algorithm == "VALID" else tuple(pads)}


@translation(legacy="conv2d|depthwise_conv2d|conv3d(Input, Filter) -> Output")
@translation(pir="conv2d|depthwise_conv2d|conv3d(x, weights)")
def convolution(
    call: Call,
    x: Value,
    weights: Value,
    strides: Ints,
    paddings: Ints,
    dilations: Ints = (),
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Value:
    window = _window(strides, paddings, padding_algorithm)
    if padding_algorithm != "SAME":  # With it, Paddle ignores the dilations.
        window["dilations"] = tuple(dilations) or None
    return channels_first(
        call, x, data_format, lambda x: call.emit("Conv", x, weights, group=groups, **window)
    )


@translation(legacy="conv2d_transpose|depthwise_conv2d_transpose(Input, Filter) -> Output")
@translation(pir="conv2d_transpose|depthwise_conv2d_transpose(x, weights, output_size)")
def transposed_convolution(
    call: Call,
    x: Value,
    weights: Value,
    strides: Ints,
    paddings: Ints,
    dilations: Ints = (1, 1),
    groups: int = 1,
    output_padding: Ints = (),
    output_size: Integers = (),
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Value:
    if padding_algorithm == "SAME" and max(*strides, *dilations) > 1:
        raise ValueError("'SAME' padding is supported only with strides and dilations of 1")
    is_sized = known(output_size) != []
    spare = tuple(stride - 1 for stride in strides) if is_sized else tuple(output_padding) or None
    window = _window(strides, paddings, padding_algorithm)
    window |= {"dilations": tuple(dilations), "group": groups, "output_padding": spare}

    def convolve(x: Value) -> Value:
        y = call.emit("ConvTranspose", x, weights, **window)
        if not is_sized:
            return y
        return call.emit("Slice", y, constant([0, 0]), call.integers(output_size), constant([2, 3]))

    return channels_first(call, x, data_format, convolve)


@translation(legacy="deformable_conv(Input, Offset, Filter, Mask) -> Output")
@translation(pir="deformable_conv(x, offsets, weights, mask)")
def deformable_convolution(
    call: Call,
    x: Value,
    offsets: Value,
    weights: Value,
    mask: Value | None = None,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    dilations: Ints = (1, 1),
    deformable_groups: int = 1,
    groups: int = 1,
) -> Value:
    """Samples the input under every moved tap. A 1x1 convolution then mixes the samples."""
    filters, depth, *kernel = call.shape(weights)
    taps, (height, width) = kernel[0] * kernel[1], (extent(call, offsets, axis) for axis in (2, 3))
    moves = call.reshape(offsets, -1, taps, 2, height, width)
    coordinates = []
    for axis in (1, 0):
        steps = call.cast(count_to(call, (height, width)[axis]), FLOAT32)
        starts = call.unsqueeze(call.apply("Mul", steps, strides[axis]), 1 - axis)
        within = np.indices(kernel)[axis].reshape(taps, 1, 1) * dilations[axis] - paddings[axis]
        centres = call.emit("Add", starts, constant(within + 0.5, FLOAT32))
        places = call.emit("Add", call.emit("Gather", moves, constant(axis), axis=2), centres)
        unit = call.apply("Div", call.apply("Mul", places, 2), extent(call, x, 2 + axis))
        coordinates.append(call.reshape(call.apply("Sub", unit, 1), -1, taps, height, width, 1))
    rows = call.apply("Mul", height, taps)
    grid = call.reshape(call.emit("Concat", *coordinates, axis=-1), -1, rows, width, 2)
    channels = depth * groups // deformable_groups
    planes = call.reshape(x, -1, channels, call.emit("Shape", x, start=2))
    samples = call.emit("GridSample", planes, grid)
    if mask:
        samples = call.emit("Mul", samples, call.reshape(mask, -1, 1, rows, width))
    columns = call.reshape(samples, -1, depth * groups * taps, height, width)
    return call.emit("Conv", columns, call.reshape(weights, filters, -1, 1, 1), group=groups)


@translation(legacy="pool2d|pool3d(X, kernel_size=ksize)", pir="pool2d|pool3d(x, kernel_size)")
@translation(legacy="max_pool2d_with_index(X, kernel_size=ksize)")
@translation(pir="max_pool2d_with_index(x) -> 0")
def pool(
    call: Call,
    x: Value,
    kernel_size: Ints,
    strides: Ints,
    paddings: Ints,
    pooling_type: str = "max",
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    dilations: Ints = (),
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Value:
    refuse(dilations=max(dilations, default=1) > 1)
    kind = {"max": "Max", "avg": "Average"}[pooling_type]
    window: dict[str, Any] = _window(strides, paddings, padding_algorithm) | {
        "ceil_mode": int(ceil_mode)
    }
    if kind == "Average":
        window["count_include_pad"] = int(not exclusive)

    def pooled(x: Value) -> Value:
        if global_pooling or (adaptive and max(kernel_size) == 1):
            return call.emit(f"Global{kind}Pool", x)
        if adaptive:
            return call.emit("AdaptivePool", x, bins=tuple(kernel_size), mode=pooling_type)
        if window.get("count_include_pad") and _may_be_uneven(window, kernel_size):
            # Paddle counts as much padding after the input as there is before it.
            raise ValueError("'exclusive=False' needs the same padding on both sides of an axis")
        y = call.emit(f"{kind}Pool", x, kernel_shape=tuple(kernel_size), **window)
        if not ceil_mode or "pads" not in window:
            return y
        filler = float(np.finfo(np.float32).min) if kind == "Max" else 0.0
        pads = window["pads"] or (0,) * 2 * len(strides)
        return _with_empty_windows(call, x, y, np.array([kernel_size, strides]), pads, filler)

    return channels_first(call, x, data_format, pooled)


def _may_be_uneven(window: dict[str, Any], kernel_size: Ints) -> bool:
    if "auto_pad" in window:
        pairs = zip(kernel_size, window["strides"], strict=True)
        return any(taps > 1 and (stride > 1 or taps % 2 == 0) for taps, stride in pairs)
    pads = window["pads"] or ()
    return bool(pads[: len(kernel_size)] != pads[len(kernel_size) :])


def _with_empty_windows(
    call: Call, x: Value, y: Value, window: Array, pads: Ints, filler: float
) -> Value:
    """Paddle's `ceil_mode` keeps a last window that starts past the input, and ONNX's drops it."""
    (taps, strides), (before, after) = window, np.reshape(pads, (2, -1))
    if (after + strides <= taps).all():
        return y
    room = call.emit("Add", call.emit("Shape", x, start=2), Value.of(before + after - taps))
    counts = call.emit("Div", call.emit("Add", room, Value.of(2 * strides - 1)), Value.of(strides))
    missing = call.emit("Sub", counts, call.emit("Shape", y, start=2))
    widths = call.emit("Concat", Value.of(np.zeros(len(taps) + 4, np.int64)), missing, axis=0)
    return call.emit("Pad", y, widths, call.emit("CastLike", Value.of(np.array(filler)), y))


@translation(legacy="pixel_shuffle(X)", pir="pixel_shuffle(x)")
def pixel_shuffle(call: Call, x: Value, upscale_factor: int, data_format: str = "NCHW") -> Value:
    def shuffled(x: Value) -> Value:
        return call.emit("DepthToSpace", x, blocksize=upscale_factor, mode="CRD")

    return channels_first(call, x, data_format, shuffled)


@translation(legacy="shuffle_channel|channel_shuffle(X, groups=group)", pir="channel_shuffle(x)")
def channel_shuffle(call: Call, x: Value, groups: int, data_format: str = "NCHW") -> Value:
    def shuffled(x: Value) -> Value:
        grouped = call.reshape(count_to(call, extent(call, x, 1)), groups, -1)
        return call.emit("Gather", x, call.reshape(call.transpose(grouped, 1, 0), -1), axis=1)

    return channels_first(call, x, data_format, shuffled)


@translation(legacy="grid_sampler(X, Grid) -> Output", pir="grid_sample(x, grid)")
def grid_sample(
    call: Call,
    x: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Value:
    options = {"padding_mode": padding_mode, "align_corners": int(align_corners)}
    return call.emit("GridSample", x, grid, mode=mode.removeprefix("bi"), **options)
