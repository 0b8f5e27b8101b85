"""Winograd convolution, a block of patches at a time, so that their transforms stay in cache."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import reduce

from plait.backends.cpu.calls import KernelCode, Request, Tensor, ceildiv, nest, product, unravel
from plait.backends.cpu.kernels.panels import Panel, finish
from plait.backends.cpu.values import Int, Lanes, Num, Pointer
from plait.graph.types import FLOAT32
from plait.kernels import specs, winograd


class _Patches:
    """In scratch, each patch of a block has its values at all points, then one panel's products."""

    def __init__(self, k: KernelCode, spec: specs.Winograd, request: Request) -> None:
        self.k, self.spec, self.request = k, spec, request
        self.points = math.prod(spec.patch)
        self.results = [n - s.taps + 1 for n, s in zip(spec.patch, spec.slides, strict=True)]
        self.width = k.target.tile_columns(spec.length)
        self.panels = -(-spec.length // self.width)
        pitch = k.target.patch_pitch(spec)
        self.values = Tensor(k, k.scratch, [pitch, k.target.whole_vectors(spec.depth), 1])
        self.products = Tensor(k, self.values.at(0, self.points).pointer, [pitch, self.width, 1])
        self.weights = request.pointer(spec.weights, FLOAT32)
        self.counts = request.all(spec.rows) + [
            self.patches_along(slide, results)
            for slide, results in zip(spec.slides, self.results, strict=True)
        ]
        self.zeros = k.stack_array(k.target.whole_vectors(spec.depth), FLOAT32)
        with k.loop(0, spec.depth, k.lanes) as start:
            (self.zeros + start).store(k.vector(0))

    def patches_along(self, slide: specs.Slide, results: int) -> Int:
        """Dilated patches interleave, and the last set has only those that hold a result."""
        count, span = self.request[slide.count], results * slide.dilation
        return count // span * slide.dilation + self.k.min(count % span, slide.dilation)

    def run(self) -> None:
        """Work is counted in (block, panel). There are as many blocks as all threads need."""
        k, patches = self.k, self.k.number(product(self.counts))
        blocks = k.max(ceildiv(patches, k.target.block_patches(self.spec)), k.tiles // self.panels)
        begin, end = k.share(blocks * self.panels)
        with k.loop(begin // self.panels, ceildiv(end, self.panels)) as block:
            first = block * patches // blocks
            count = (block + 1) * patches // blocks - first
            low, high = k.overlap(begin, end, block * self.panels, self.panels)
            with k.when((low < high) & (count > 0)):
                with k.loop(0, count) as number:
                    self.transform(first + number, self.values.at(number))
                with k.loop(low, high) as panel:
                    self.multiply(panel, count)
                    with k.loop(0, count) as number:
                        self.restore(first + number, self.products.at(number), panel * self.width)

    def corner(self, patch: Num) -> list[Int]:
        """The batch and the place of a patch's first result."""
        batch, *indices = unravel(patch, self.counts)
        return [batch] + [
            index // slide.dilation * (results * slide.dilation) + index % slide.dilation
            for index, slide, results in zip(indices, self.spec.slides, self.results, strict=True)
        ]

    def transform(self, patch: Num, values: Tensor) -> None:
        k, spec, request = self.k, self.spec, self.request
        (batch, *corner), image = self.corner(patch), request.tensor(spec.input)
        lines = [
            [k.number(place - request[slide.before] + n * slide.dilation) for n in range(size)]
            for place, slide, size in zip(corner, spec.slides, spec.patch, strict=True)
        ]
        sources = []
        for position in itertools.product(*lines):
            inside = self.all_below(position, tuple(slide.extent for slide in spec.slides))
            address = image.at(batch, *position).pointer.address
            sources.append(Pointer.at(k.where(inside, address, self.zeros.address), FLOAT32))
        with k.loop(0, spec.depth, k.lanes) as start:
            lanes = k.first_lanes(k.piece(spec.depth, start, k.lanes))
            pixels = [(source + start).load(lanes) for source in sources]
            at_points = winograd.along_each_axis(
                pixels, spec.patch, lambda _, line: winograd.to_points(k, line)
            )
            for point, value in enumerate(at_points):
                values.at(point).store(start, Lanes(k.lanes), value)

    def all_below(self, position: Sequence[Int], extents: specs.Extents) -> Num:
        return reduce(operator.and_, map(self.k.is_index, position, self.request.all(extents)))

    def multiply(self, number: Num, patches: Num) -> None:
        k, size = self.k, self.spec.depth * self.width
        tiles = ceildiv(patches, k.target.tile_rows)
        heights = range(1, k.target.tile_rows + 1)
        panel = Panel(k, [self.spec.depth], heights, self.width, patches, tiles)
        with k.loop(0, self.points) as point, k.loop(0, tiles) as tile:
            index = number * self.points + point
            upcoming = self.weights + (index + 1) % (self.panels * self.points) * size
            sums = self.products.at(panel.rows_of(tile)[0], point).pointer
            panel.multiply(
                tile,
                lambda patch: self.values.at(patch, point),
                self.weights + index * size,
                upcoming,
                Tensor(k, sums, self.products.strides[::2]),
            )

    def restore(self, patch: Num, products: Tensor, column: Num) -> None:
        """The results take the place of the first products, until the formula reads them."""
        k, spec, whole = self.k, self.spec, Lanes(self.k.lanes)
        with k.loop(0, self.width, k.lanes) as start:
            results = winograd.along_each_axis(
                [products.at(point).load(start, whole) for point in range(self.points)],
                spec.patch,
                lambda axis, line: winograd.from_points(k, line, spec.slides[axis].taps),
            )
            for number, result in enumerate(results):
                products.at(number).store(start, whole, result)
        batch, *corner = self.corner(patch)
        tensors = [self.request.tensor(part).at(batch) for part in (spec.output, *spec.operands)]
        columns = k.piece(spec.length, column, self.width)
        with nest(k, self.results) as (steps, turn):
            place = [c + n * s.dilation for c, n, s in zip(corner, steps, spec.slides, strict=True)]
            with k.when(self.all_below(place, tuple(slide.count for slide in spec.slides))):
                targets, sums = [tensor.at(*place) for tensor in tensors], products.at(turn).pointer
                finish(k, spec.formula, sums, targets, column, columns, self.width)


def convolve(k: KernelCode, spec: specs.Winograd) -> None:
    with k.each_request() as request:
        _Patches(k, spec, request).run()
