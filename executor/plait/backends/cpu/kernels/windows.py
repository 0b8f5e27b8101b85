"""Depthwise convolution and pooling: a vector of channels at several places at a time."""

import math

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv, nest
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32
from plait.kernels import formulas, specs

_PLACES = 8
"""Enough independent sums to hide the latency of a multiply-add."""

_CHANNELS = 256
"""The sums of this many channels wait on the stack for the formula."""


def window(k: KernelCode, spec: specs.Window) -> None:
    sums = Tensor(k, k.stack_array(_PLACES * _CHANNELS, FLOAT32), [_CHANNELS, 1])
    with k.each_request() as request:
        (*rows, width), length = request.all(spec.rows), request[spec.length]
        tensors = [request.tensor(part) for part in (spec.input, spec.output, *spec.operands)]
        weights = spec.weights and request.pointer(spec.weights, FLOAT32)

        def fold(places: list[Tensor], channel: Int, lanes: Lanes) -> list[Num]:
            neutral = k.vector(-math.inf if spec.kind == "max" else 0)
            totals = [k.variable(neutral) for _ in places]
            with nest(k, spec.taps[:-1]) as (outer, number):
                for tap in range(spec.taps[-1]):
                    position = (number * spec.taps[-1] + tap) * length + channel
                    weight = weights and (weights + position).load(lanes)
                    for place, total in zip(places, totals, strict=True):
                        x = place.at(channel, *outer, tap).pointer.load(lanes)
                        if spec.kind == "max":
                            total.set(formulas.maximum(k, total.get(), x))
                        else:
                            total.set(k.fma(x, weight, total.get()) if weight else total.get() + x)
            return [total.get() for total in totals]

        loops = [*rows, ceildiv(width, _PLACES), ceildiv(length, _CHANNELS)]
        with k.each_shared(loops) as (*row, tile, part):
            source, *targets = (tensor.at(*row) for tensor in tensors)
            first, base = tile * _PLACES, part * _CHANNELS
            channels = k.piece(length, base, _CHANNELS)
            places = [source.at(k.min(first + place, width - 1)) for place in range(_PLACES)]
            for start, lanes in k.vectors(channels):
                for place, total in enumerate(fold(places, base + start, lanes)):
                    sums.at(place).store(start, Lanes(k.lanes), total)
            with k.loop(0, k.min(width - first, _PLACES)) as number:
                output, *operands = (tensor.at(first + number) for tensor in targets)
                for start, lanes in k.vectors(channels):
                    inputs = [sums.at(number).load(start, Lanes(k.lanes))]
                    inputs += [operand.load(base + start, lanes) for operand in operands]
                    output.store(base + start, lanes, formulas.render(k, spec.formula, inputs))
