"""Depthwise convolution and pooling: a vector of channels at several places of a line at a time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from plait.backends.cpu.calls import KernelCode, Request, Tensor, ceildiv
from plait.backends.cpu.kernels.panels import finish
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.graph.types import FLOAT32
from plait.kernels import formulas, specs

_PLACES = 8
"""Enough independent sums to hide the latency of a multiply-add."""

_CHANNELS = 256
"""The sums of this many channels wait on the stack for the formula."""

_UNROLLED_TAPS = 9

_MOST_PADDED_TAPS = 64
"""A longer window may lie mostly in the padding, so at an edge it skips the taps that do."""


class _Window:
    def __init__(self, k: KernelCode, spec: specs.Window, request: Request) -> None:
        self.k, self.spec, self.request = k, spec, request
        self.sums = Tensor(k, k.stack_array(_PLACES * _CHANNELS, FLOAT32), [_CHANNELS, 1])
        self.length, self.line = request[spec.length], spec.slides[-1]
        self.weights = spec.weights and request.pointer(spec.weights, FLOAT32)
        self.neutral = -math.inf if spec.kind == "max" else 0
        self.padding = k.stack_array(k.lanes, FLOAT32)
        self.padding.store(k.vector(self.neutral))
        taps = self.line.taps
        self.at_once = max(n for n in range(1, _UNROLLED_TAPS + 1) if taps % n == 0)

    def run(self) -> None:
        k, spec, request = self.k, self.spec, self.request
        source, *targets = map(request.tensor, (spec.input, spec.output, *spec.operands))
        *counts, width = (request[slide.count] for slide in spec.slides)
        tiles, parts = ceildiv(width, _PLACES), ceildiv(self.length, _CHANNELS)
        with k.each_shared([*request.all(spec.rows), *counts, parts, tiles]) as indices:
            batch, *row, part, tile = indices
            first, base = tile * _PLACES, part * _CHANNELS
            channels = k.piece(self.length, base, _CHANNELS)
            self.fold_tile(source.at(batch), row, first, base, channels)
            with k.loop(0, k.min(width - first, _PLACES)) as number:
                place = [*row, first + number]
                sums = self.sums.at(number)
                if spec.kind == "mean":
                    self.divide(sums, place, channels)
                tensors = [tensor.at(batch, *place) for tensor in targets]
                finish(k, spec.formula, sums.pointer, tensors, base, channels)

    def start(self, slide: specs.Slide, place: Int) -> Num:
        return self.k.number(place * slide.stride - self.request[slide.before])

    def taps_inside(self, slide: specs.Slide, place: Int) -> tuple[Int, Int]:
        """The first and the stop of the taps that meet the image."""
        k, start = self.k, self.start(slide, place)
        low, high = (k.max(edge - start, 0) for edge in (0, self.request[slide.extent]))
        return ceildiv(low, slide.dilation), k.min(ceildiv(high, slide.dilation), slide.taps)

    def divide(self, sums: Tensor, place: Sequence[Int], channels: Int) -> None:
        k, count = self.k, self.k.number(1)
        for slide, index in zip(self.spec.slides, place, strict=True):
            low, high = self.taps_inside(slide, index)
            count *= k.max(high - low, 1)
        with k.loop(0, channels, k.lanes) as start:
            whole = Lanes(k.lanes)
            sums.store(start, whole, sums.load(start, whole) / count.cast(FLOAT32))

    def fold_tile(
        self, image: Tensor, row: Sequence[Int], first: Int, base: Int, channels: Int
    ) -> None:
        k, line = self.k, self.line
        start = self.start(line, first)
        reach = (_PLACES - 1) * line.stride + (line.taps - 1) * line.dilation
        inside = (start >= 0) & (start + reach < self.request[line.extent])
        for at_edge in (False, True):
            with k.when(~inside if at_edge else inside):
                for offset, lanes in k.vectors(channels):
                    totals = self.fold(image, row, first, base + offset, lanes, at_edge)
                    for place, total in enumerate(totals):
                        self.sums.at(place).store(offset, Lanes(k.lanes), total)

    def taps_of_tile(self, first: Int, edge: bool) -> tuple[Int, Int]:
        """The first and the stop of the line's taps, for the tile that starts at this place."""
        line = self.line
        if not edge or line.taps <= _MOST_PADDED_TAPS:
            return 0, line.taps
        last = self.k.min(first + _PLACES, self.request[line.count]) - 1
        low, high = self.taps_inside(line, last)[0], self.taps_inside(line, first)[1]
        return low // self.at_once * self.at_once, high

    @contextmanager
    def each_run_of_taps(
        self, row: Sequence[Int], taps: tuple[Int, Int]
    ) -> Iterator[tuple[list[Int], Num, Int]]:
        """Its line in the image, its first tap along that line, and how many taps come before."""
        with ExitStack() as loops:
            position: list[Int] = []
            number: Int = 0
            for slide, place in zip(self.spec.slides, row, strict=False):
                tap = loops.enter_context(self.k.loop(*self.taps_inside(slide, place)))
                position.append(self.start(slide, place) + tap * slide.dilation)
                number = number * slide.taps + tap
            tap = loops.enter_context(self.k.loop(*taps, self.at_once))
            yield position, tap, number * self.line.taps + tap

    def fold(
        self, image: Tensor, row: Sequence[Int], first: Int, channel: Int, lanes: Lanes, edge: bool
    ) -> list[Num]:
        """Each element is loaded once, for all the places whose windows hold it."""
        k, line = self.k, self.line
        users = defaultdict(list)
        for place in range(_PLACES):
            for tap in range(self.at_once):
                users[place * line.stride + tap * line.dilation].append((place, tap))
        totals = [k.variable(k.vector(self.neutral)) for _ in range(_PLACES)]
        start, taps = self.start(line, first), self.taps_of_tile(first, edge)
        with self.each_run_of_taps(row, taps) as (position, first_tap, number):
            weights = [
                (self.weights + (number + tap) * self.length + channel).load(lanes)
                for tap in range(self.at_once if self.weights else 0)
                if self.weights
            ]
            index = start + first_tap * line.dilation
            corner = image.at(*position, index, channel).pointer
            for offset in sorted(users):
                source = corner + offset * image.strides[-2]
                x = (self.or_padding(source, index + offset) if edge else source).load(lanes)
                for place, tap in users[offset]:
                    total = totals[place].get()
                    if self.spec.kind == "max":
                        totals[place].set(formulas.maximum(k, total, x))
                    else:
                        totals[place].set(k.fma(x, weights[tap], total) if weights else total + x)
        return [total.get() for total in totals]

    def or_padding(self, source: Pointer, index: Num) -> Pointer:
        inside = self.k.is_index(index, self.request[self.line.extent])
        return Pointer.at(self.k.where(inside, source.address, self.padding.address), FLOAT32)


def window(k: KernelCode, spec: specs.Window) -> None:
    with k.each_request() as request:
        _Window(k, spec, request).run()
