"""Resize to any extents, a vector of channels at a time."""

from collections.abc import Sequence

import numpy as np

from plait.backends.cpu.calls import KernelCode, Tensor
from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32, INT64
from plait.kernels.specs import Resample
from plait.ops.nn.resize import cubic_weights

Tap = tuple[Int, Num | None]
"""An index into the input, and its weight if there is more than one."""


def _place(k: Code, transformation: str, step: Num, old: Int, new: Int, scale: Num) -> Num:
    """Where an output element lies in the input, in the dtype of `step`."""
    scale = scale.cast(step.dtype)
    if transformation == "asymmetric":
        return step / scale
    if transformation == "align_corners":
        spans = (k.number(span).cast(step.dtype) for span in (old - 1, k.max(new - 1, 1)))
        return step * next(spans) / next(spans)
    centred = (step + 0.5) / scale - 0.5
    return centred if transformation == "half_pixel" else k.where(k.number(new) > 1, centred, step)


def _nearest(k: Code, rounding: str, place: Num, scale: Num) -> Num:
    if rounding == "legacy":
        return k.where(scale < 1, k.apply("ceil", place), k.apply("floor", place))
    if rounding == "round_prefer_floor":
        return k.apply("ceil", place - 0.5)
    if rounding == "round_prefer_ceil":
        return k.apply("floor", place + 0.5)
    return k.apply(rounding, place)


def _taps(
    k: Code, spec: Resample, index: Int, old: Int, new: Int, given: float | None
) -> list[Tap]:
    def inside(place: Num) -> Int:
        return k.max(k.min(place.cast(INT64), old - 1), 0)

    if given == 1:
        return [(index, None)]
    ratio = k.number(new).cast(FLOAT32) / k.number(old).cast(FLOAT32)
    scale = ratio if given is None else k.number(given, FLOAT32)
    step = k.number(index).cast(FLOAT32 if spec.rounding else np.dtype(np.float64))
    place = _place(k, spec.transformation, step, old, new, scale)
    if spec.rounding:
        return [(inside(_nearest(k, spec.rounding, place, scale)), None)]
    below = k.apply("floor", place)
    taps: list[Tap] = []
    for offset in (0, 1) if spec.cubic is None else (-1, 0, 1, 2):
        distance = k.apply("fabs", below + offset - place)
        weight = 1 - distance if spec.cubic is None else cubic_weights(k, distance, spec.cubic)
        taps.append((inside(below + offset), weight.cast(FLOAT32)))
    return taps


def _blend(k: Code, source: Tensor, axes: Sequence[list[Tap]], start: Int, lanes: Lanes) -> Num:
    if not axes:
        return source.load(start, lanes)
    total = None
    for index, weight in axes[0]:
        part = _blend(k, source.at(index), axes[1:], start, lanes)
        if weight is None:
            return part
        total = part * weight if total is None else k.fma(part, weight, total)
    assert total is not None
    return total


def resample(k: KernelCode, spec: Resample) -> None:
    with k.each_request() as request:
        rows, olds, length = request.all(spec.rows), request.all(spec.extents), request[spec.length]
        output, source = request.tensor(spec.output), request.tensor(spec.input)
        with k.each_shared(rows) as index:
            axes = [
                _taps(k, spec, *axis) for axis in zip(index, olds, rows, spec.scales, strict=True)
            ]
            for start, lanes in k.vectors(length):
                output.at(*index).store(start, lanes, _blend(k, source, axes, start, lanes))
