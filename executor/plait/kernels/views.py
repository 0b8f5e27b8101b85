"""Tensors as strided windows on buffers, so that most changes of layout move no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import DType, Shape

_TYPICAL_EXTENT = 61


def estimate(dim: Dim) -> int:
    """A guess at a dim, for choices that affect only speed."""
    return dims.evaluate(dim, lambda symbol: _TYPICAL_EXTENT)


@dataclass(eq=False)
class Buffer:
    """A run of memory. With a `value` it is that value's own array; without, it is in the arena."""

    nbytes: Dim
    value: Value | None = None


@dataclass(frozen=True)
class View:
    """The offset and the strides count elements."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Dim = 0

    @staticmethod
    def dense(buffer: Buffer, dtype: DType, shape: Shape, order: Sequence[int] = ()) -> View:
        """A view with no gaps. `order` lists the axes from the outermost in memory."""
        strides: list[Dim] = [0] * len(shape)
        stride: Dim = 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], stride = stride, stride * shape[axis]
        return View(buffer, dtype, shape, tuple(strides))

    @property
    def is_row_major(self) -> bool:
        return [stride for _, (stride,) in coalesce(self.shape, [self.strides])] in ([], [1])

    def is_contiguous_along(self, axis: int) -> bool:
        return self.strides[axis] == 1 or self.shape[axis] == 1

    @property
    def order(self) -> list[int]:
        """The axes from the outermost in memory to the innermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(estimate(self.strides[axis])))

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = (
            tuple(part[axis] for axis in order) for part in (self.shape, self.strides)
        )
        return replace(self, shape=shape, strides=strides)

    def sliced(self, axis: int, first: Dim, count: Dim, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        offset = self.offset + first * self.strides[axis]
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def padded(self, widths: Sequence[tuple[Dim, Dim]]) -> View:
        """This view with a margin before and after each axis. The buffer must have room."""
        view = self
        for axis, (before, after) in enumerate(widths):
            view = view.sliced(axis, -before, before + self.shape[axis] + after)
        return view

    def broadcast(self, shape: Shape) -> View:
        """This view stretched to a shape that guards have shown it fits."""
        added = len(shape) - len(self.shape)
        strides = (
            stride if dim == target else stride * (1 - dims.equal(dim, 1))
            for dim, target, stride in zip(self.shape, shape[added:], self.strides, strict=True)
        )
        return replace(self, shape=shape, strides=(*[0] * added, *strides))

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements under a shape of equal size, if no data has to move."""
        runs = [(extent, stride) for extent, (stride,) in coalesce(self.shape, [self.strides])]
        extent, stride = runs.pop() if runs else (1, 1)
        strides: list[Dim] = []
        covered: Dim = 1
        for dim in reversed(shape):
            if runs and covered == extent:
                (extent, stride), covered = runs.pop(), 1
            strides.append(stride * covered)
            covered = covered * dim
        return None if runs else replace(self, shape=shape, strides=tuple(reversed(strides)))


def coalesce(shape: Shape, strides: Sequence[Shape]) -> list[tuple[Dim, Shape]]:
    """The fewest loops that walk `shape` in every view: each one's extent, and its strides."""
    loops: list[tuple[Dim, Shape]] = []
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        steps = tuple(view[axis] for view in strides)
        if loops and loops[-1][1] == tuple(step * extent for step in steps):
            extent = extent * loops.pop()[0]
        loops.append((extent, steps))
    return loops
