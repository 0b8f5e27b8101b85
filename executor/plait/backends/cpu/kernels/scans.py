"""Kernels that search a row, or that accumulate along one."""

import math
from functools import partial

import numpy as np

from plait.backends.cpu.calls import KernelCode
from plait.backends.cpu.kernels.rows import fold_rows
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import BOOL, FLOAT32, INT64
from plait.kernels import formulas
from plait.kernels.specs import Calibrate, Position, RunningSum

_CHAINS = 4
"""Vectors that are folded side by side, to hide each other's latency."""


def position(k: KernelCode, spec: Position) -> None:
    dtype = spec.input.dtype
    limits = (
        (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    extreme = partial(formulas.maximum if spec.greatest else formulas.minimum, k)
    with k.each_request() as request:
        length = request[spec.length]
        tensors = [request.tensor(operand) for operand in (spec.output, spec.input)]
        with k.each_shared(request.all(spec.rows)) as index:
            output, row = (tensor.at(*index) for tensor in tensors)
            (peak,) = fold_rows(k, length, [row.load], extreme, limits[not spec.greatest], dtype)
            nowhere = -1 if spec.last else np.iinfo(INT64).max

            def places(start: Int, lanes: Lanes) -> Num:
                x = row.load(start, lanes).splat(lanes.width)
                here = Num.constant(k.builder, list(range(lanes.width)), INT64) + start
                return k.where((x == peak) | (x != x), here, nowhere)

            choose = partial(formulas.at_least if spec.last else formulas.at_most, k)
            output.pointer[0] = fold_rows(k, length, [places], choose, nowhere, INT64)[0]


def running_sum(k: KernelCode, spec: RunningSum) -> None:
    with k.each_request() as request:
        tensors = [request.tensor(operand) for operand in (spec.output, spec.input)]
        with k.each_shared(request.all(spec.rows)) as index:
            output, row = (tensor.at(*index) for tensor in tensors)
            total = k.variable(k.number(0, spec.input.dtype))
            with k.loop(0, request[spec.length]) as place:
                before = total.get()
                total.set(before + row.at(place).pointer[0])
                output.at(place).pointer[0] = before if spec.exclusive else total.get()


def calibrate(k: KernelCode, spec: Calibrate) -> None:
    width = _CHAINS * k.lanes
    with k.each_request() as request, k.when(k.tile == 0):
        length = request[spec.length]
        output, source = request.tensor(spec.output), request.tensor(spec.input)
        lows, highs = (k.variable(k.number(0, FLOAT32).splat(width)) for _ in range(2))
        spoilt = k.variable(k.number(0, BOOL).splat(width))

        def include(x: Num) -> None:
            x = x.splat(width)
            lows.set(formulas.at_most(k, lows.get(), x))
            highs.set(formulas.at_least(k, highs.get(), x))
            spoilt.set(spoilt.get() | (x != x))

        whole = length // width * width
        with k.loop(0, whole, width) as start:
            include(source.load(start, Lanes(width)))
        with k.loop(whole, length) as place:
            include(source.at(place).pointer[0])
        low, high = (
            k.across_lanes(k.where(spoilt.get(), math.nan, ends.get()), partial(extreme, k))
            for ends, extreme in ((lows, formulas.minimum), (highs, formulas.maximum))
        )
        scale = k.where(high == low, 1, (high - low) / 255)
        zero = k.apply("rint", -low / scale)
        output.pointer[0] = scale
        output.pointer[1] = k.where(zero > 0, formulas.at_most(k, zero, 255), 0)
