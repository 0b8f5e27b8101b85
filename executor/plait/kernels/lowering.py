"""The state of lowering a run of nodes to kernels: where each value lies, and the steps so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Node, Value
from plait.graph.types import Array, Shape, TensorType
from plait.kernels import specs
from plait.kernels.specs import Address, Kernel, Operand
from plait.kernels.views import Buffer, View, coalesce, estimate
from plait.ops.fused import Formula

MOVE_COST = 6
"""Costs count multiply-adds. This is about what reading or writing one element takes."""

_SHORTEST_PLACED_ROW = 8
"""Shorter rows are faster to compute with no gaps between them, and then to copy."""

type Margins = tuple[tuple[Dim, Dim], ...]
"""The padding before and after each axis."""

type Needs = type[Kernel] | Callable[[Node], type[Kernel]]
"""A kind of kernel, or a function that tells it for a node."""


class Tiling(Protocol):
    """What lowering needs to know of a back end's kernels."""

    @property
    def kernels(self) -> Collection[type[Kernel]]:
        """The kinds of kernel that it can generate."""

    def word_depth(self, weights: Array) -> int:
        """How many of a column's weights are multiplied as one word."""

    def packed(self, weights: Array) -> Array:
        """A constant matrix as `Dense` reads it, or a stack of them as `Winograd` does."""

    def scratch_bytes(self, kernel: Kernel) -> Dim:
        """The working memory that each thread needs."""


@dataclass(frozen=True)
class Lowered:
    """One kernel call. Its cost is 0 exactly when it writes nothing.

    The last call for a node tells where the node's first output then lies.
    """

    kernel: Kernel
    cost: Dim
    node: Node
    result: View | None = None


@dataclass(frozen=True)
class Rule:
    """How one op becomes kernels. A rule that `only_views` moves no data if it can help it.

    `margins` tells how much room a node will want around its first input. On a back end that
    lacks the kind of kernel that the rule `needs`, the op runs its portable definition.
    """

    lower: Callable[..., None]
    accepts: Callable[[Node], bool]
    only_views: bool
    margins: Callable[[Node, Tiling], Margins] | None
    needs: Needs

    def suits(self, node: Node, tiling: Tiling) -> bool:
        kind = self.needs if isinstance(self.needs, type) else self.needs(node)
        return kind in tiling.kernels and self.accepts(node)


RULES: dict[str, Rule] = {}


def lowers(
    *ops: str,
    when: Callable[[Node], bool] = lambda node: True,
    only_views: bool = False,
    margins: Callable[[Node, Tiling], Margins] | None = None,
    needs: Needs = specs.Map,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register `(lowering, *inputs, **attributes)` for nodes whose values all have native types."""

    def register(lower: Callable[..., None]) -> Callable[..., None]:
        RULES.update(dict.fromkeys(ops, Rule(lower, when, only_views, margins, needs)))
        return lower

    return register


class Lowering:
    def __init__(
        self, tiling: Tiling, readers: Mapping[Value, list[Node | None]], exports: Collection[Value]
    ) -> None:
        self.tiling = tiling
        self.steps: list[Lowered] = []
        self.node = Node("", [], [])
        self._readers = readers
        self._exports = exports
        self._views: dict[Value, View] = {}
        self._roomy: dict[Value, View] = {}
        self._reserved: dict[Value, View] = {}
        self._unfilled: dict[Value, Margins] = {}

    def lower(self, node: Node) -> None:
        self.node = node
        RULES[node.op].lower(self, *node.inputs, **node.attributes)
        for value in node.outputs:
            if value in self._exports:
                self._export(value)
        if self.steps and self.steps[-1].node is node:
            self.steps[-1] = replace(self.steps[-1], result=self._views[self.output])

    @property
    def output(self) -> Value:
        return self.node.outputs[0]

    def sole_reader(self, value: Value) -> Node | None:
        readers = self._readers[value]
        return readers[0] if len(readers) == 1 else None

    def view(self, value: Value) -> View:
        """Where a value lies. One from outside the segment is a row-major array."""
        if value not in self._views:
            buffer = Buffer(value.tensor.nbytes, value)
            self._views[value] = View.dense(buffer, value.dtype, value.shape)
        return self._views[value]

    def contiguous_along(self, value: Value, axis: int = -1) -> View:
        """A view of `value` whose elements are adjacent along `axis`, by a copy if need be."""
        view = self.view(value)
        if not view.is_contiguous_along(axis):
            self._views[value] = view = self.copied(view, axis_last(value.rank, axis))
        return view

    def alias(self, view: View, output: int = 0) -> None:
        """The node's output is an existing view."""
        self._views[self.node.outputs[output]] = view

    def reshaped(self, view: View, shape: Shape) -> View:
        result = view.reshaped(shape) or self.copied(view).reshaped(shape)
        assert result is not None
        return result

    def order_like(self, values: Sequence[Value]) -> Sequence[int]:
        """The layout of the largest of `values`, which a result can keep to save a transpose."""
        candidates = [value for value in values if value.rank == self.output.rank]
        if not candidates:
            return ()
        view = self.view(max(candidates, key=lambda value: estimate(value.size)))
        return () if view.is_row_major or 0 in view.strides else view.order

    def result(self, order: Sequence[int] = ()) -> View:
        """New memory for the node's output, with its axes in `order` if that is ours to choose."""
        view = allocate(self.output.tensor, () if self.output in self._exports else order)
        self.alias(view)
        return view

    def roomy_result(self, order: Sequence[int]) -> View:
        """Like `result`, placed so that readers need not copy it. It may have gaps."""
        # Each of these lies within the next. An unrolled loop can make the list very long.
        nested = [self.output]
        while nested[-1] not in self._reserved and (concat := self._joiner(nested[-1], order)):
            nested.append(concat.outputs[0])
        for value in reversed(nested):
            if value not in self._reserved:
                self._reserved[value] = self._room_for(value, order)
        self.alias(view := self._reserved[self.output])
        return view

    def _wanted_margins(self, value: Value) -> Margins:
        """The widest that any reader will want."""
        wanted = [
            margins
            for reader in self._readers[value]
            if reader and reader.inputs[0] is value
            if (rule := RULES.get(reader.op)) and rule.margins
            if (margins := rule.margins(reader, self.tiling))
        ]
        return tuple(
            (dims.maximum(*(b for b, _ in axis)), dims.maximum(*(a for _, a in axis)))
            for axis in zip(*wanted, strict=True)
        )

    def _joiner(self, value: Value, order: Sequence[int]) -> Node | None:
        """A Concat within whose result `value` might lie."""
        concat = next((r for r in self._readers[value] if r and r.op == "Concat"), None)
        if concat is None or value in self._exports or self._wanted_margins(value):
            return None
        is_long = estimate(value.shape[order[-1] if order else -1]) >= _SHORTEST_PLACED_ROW
        return concat if is_long else None

    def _room_for(self, value: Value, order: Sequence[int]) -> View:
        """With the margins that readers will want, or else within the Concat that it joins."""
        if value in self._exports:
            return allocate(value.tensor, ())
        if margins := self._wanted_margins(value):
            view = allocate(value.tensor, channels_last(value.rank), margins)
            self._roomy[value], self._unfilled[value] = view, margins
            return view
        if concat := self._joiner(value, order):
            axis, parts = concat.attributes["axis"], concat.operands
            first = sum(other.shape[axis] for other in parts[: parts.index(value)])
            part = self._reserved[concat.outputs[0]].sliced(axis, first, value.shape[axis])
            if part.is_contiguous_along(order[-1] if order else -1):
                return replace(part, shape=value.shape)
        return allocate(value.tensor, order)

    def image(self, value: Value, margins: Margins) -> View:
        """A view of `value` with its channels adjacent, and zeros in any margins around it."""
        if not margins:
            return self.contiguous_along(value, 1)
        if view := self._roomy.get(value):
            margins = self._unfilled.pop(value, ())
        else:
            view = allocate(value.tensor, channels_last(value.rank), margins)
            self.map(view, [self.view(value)], Formula())
        if margins:
            self.fill_margins(view, margins, self.view(Value.of(np.zeros((), value.dtype))))
        return view

    def fill_margins(self, inner: View, margins: Margins, filler: View) -> None:
        whole = inner.padded(margins)
        for axis, (before, after) in enumerate(margins):
            extent = inner.shape[axis]
            for first, count in ((0, before), (before + extent, after)):
                if count != 0:
                    self.map(whole.sliced(axis, first, count), [filler], Formula())
            whole = whole.sliced(axis, before, extent)

    def copied(self, view: View, order: Sequence[int] = ()) -> View:
        copy = allocate(TensorType(view.dtype, view.shape), order)
        self.map(copy, [view], Formula())
        return copy

    def map(self, result: View, inputs: Sequence[View], formula: Formula) -> None:
        """Apply a formula, walking the result in the order of its memory."""
        views = [
            view.broadcast(result.shape).transposed(result.order) for view in (result, *inputs)
        ]
        loops, (output, *operands) = loop_nest(views, len(result.shape), at_least=1)
        kernel = specs.Map(loops[:-1], output, loops[-1], tuple(operands), formula)
        self.emit(kernel, result, MOVE_COST * len(views) + 2 * len(formula.terms))

    def emit(self, kernel: Kernel, result: View, cost_per_element: Dim) -> None:
        cost = dims.product(result.shape) * cost_per_element
        self.steps.append(Lowered(kernel, cost, self.node))

    def _export(self, value: Value) -> None:
        """Leave `value` in an array of its own, which outlives the segment."""
        view = self._views[value]
        whole = view.is_row_major and view.offset == 0 and view.buffer.nbytes == value.tensor.nbytes
        if view.buffer.value or not whole:
            view = self._views[value] = self.copied(view)
        view.buffer.value = value


def axis_last(rank: int, axis: int) -> list[int]:
    return [*(other for other in range(rank) if other != axis % rank), axis % rank]


def channels_last(rank: int) -> list[int]:
    return axis_last(rank, 1)


def allocate(type_: TensorType, order: Sequence[int], margins: Margins = ()) -> View:
    margins = margins or ((0, 0),) * len(type_.shape)
    pairs = zip(type_.shape, margins, strict=True)
    whole = TensorType(type_.dtype, tuple(before + dim + after for dim, (before, after) in pairs))
    view = View.dense(Buffer(whole.nbytes), whole.dtype, whole.shape, order)
    return view.padded([(-before, -after) for before, after in margins])


def constant_address(array: Array) -> Address:
    return Address(Buffer(array.nbytes, Value.of(array)))


def operand(view: View) -> Operand:
    address = Address(view.buffer, view.offset * view.dtype.itemsize)
    value = view.buffer.value
    is_constant = value is not None and value.constant is not None and isinstance(view.offset, int)
    return Operand(address, view.dtype, view.strides, is_constant)


def loop_nest(views: Sequence[View], outer: int, at_least: int = 0) -> tuple[Shape, list[Operand]]:
    """Merge the first `outer` axes, which the views share, into the fewest loops.

    Gives those loops' extents, and each view with a stride for each loop and remaining axis.
    """
    loops = coalesce(views[0].shape[:outer], [view.strides for view in views])
    loops += [(1, (1,) * len(views))] * (at_least - len(loops))
    operands = [
        operand(replace(view, strides=(*(steps[i] for _, steps in loops), *view.strides[outer:])))
        for i, view in enumerate(views)
    ]
    return tuple(extent for extent, _ in loops), operands
