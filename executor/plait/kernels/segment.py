"""A segment: native steps that run in one call, with their arguments as symbolic dims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from plait.graph.dims import Dim, Expr, maximum
from plait.graph.ir import Node, Value
from plait.graph.types import Array, DType, Shape
from plait.kernels.arena import assign_slots, find_hazards, lay_out
from plait.kernels.lowering import Lowering, Tiling
from plait.kernels.specs import Address, Argument, Kernel, Operand, Slide
from plait.kernels.views import Buffer

ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
"""The bases of addresses: none, the arena, then the segment's outputs and its inputs."""


@dataclass(frozen=True)
class Location:
    """Where a step leaves its result. The offset counts bytes, and the strides elements."""

    base: int
    offset: Dim
    dtype: DType
    shape: Shape
    strides: Shape


@dataclass(frozen=True)
class Step:
    """One kernel call. Its arguments start at `start` in the table, with its cost."""

    kernel: Kernel
    start: int
    waits_for: frozenset[int]
    node: Node
    result: Location | None


@dataclass(frozen=True)
class Segment:
    """`table` holds every step's arguments. A constant's address is added at its position."""

    steps: tuple[Step, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    table: tuple[Dim, ...]
    constants: tuple[tuple[int, Array], ...]
    arena_bytes: Dim
    scratch_bytes: Dim

    @property
    def cost(self) -> Dim:
        return sum(self.table[step.start] for step in self.steps)

    @property
    def dynamic_positions(self) -> list[int]:
        return [position for position, dim in enumerate(self.table) if isinstance(dim, Expr)]


def lower_segment(
    nodes: Sequence[Node],
    readers: Mapping[Value, list[Node | None]],
    tiling: Tiling,
) -> Segment:
    inside = set(nodes)
    outputs = [v for node in nodes for v in node.outputs if not inside.issuperset(readers[v])]
    lowering = Lowering(tiling, readers, set(outputs))
    for node in nodes:
        lowering.lower(node)
    kernels = [step.kernel for step in lowering.steps]
    slots = assign_slots(kernels)
    offsets, arena_bytes = lay_out(slots)
    arrays = {value: index for index, value in enumerate(outputs)}
    table: list[Dim] = []
    constants = []

    def locate(buffer: Buffer) -> tuple[int, Dim]:
        if buffer.value is None:
            return ARENA, offsets[slots[buffer]]
        if buffer.value.constant is not None:
            constants.append((len(table) + 1, np.require(buffer.value.constant, requirements="C")))
            return ABSOLUTE, 0
        return FIRST_ARRAY + arrays.setdefault(buffer.value, len(arrays)), 0

    steps = []
    for lowered, hazards in zip(lowering.steps, find_hazards(kernels, slots), strict=True):
        arguments: list[Dim | Buffer] = [lowered.cost]
        kernel, start = _split_arguments(lowered.kernel, arguments), len(table)
        offset: Dim = 0
        for argument in arguments:
            # The offset that follows a buffer is relative to it.
            entry, offset = (
                locate(argument) if isinstance(argument, Buffer) else (argument + offset, 0)
            )
            table.append(entry)
        result = None
        if view := lowered.result:
            base, offset = locate(view.buffer)
            offset += view.offset * view.dtype.itemsize
            result = Location(base, offset, view.dtype, view.shape, view.strides)
        steps.append(
            Step(kernel, start, frozenset(hazards), _without_weights(lowered.node), result)
        )
    scratch_bytes = maximum(0, *map(tiling.scratch_bytes, kernels))
    inputs = tuple(arrays)[len(outputs) :]
    return Segment(
        tuple(steps),
        inputs,
        tuple(outputs),
        tuple(table),
        tuple(constants),
        arena_bytes,
        scratch_bytes,
    )


def _split_arguments(kernel: Kernel, arguments: list[Dim | Buffer]) -> Kernel:
    """The kernel with an `Argument` for each address and dynamic dim, which join `arguments`.

    The extents and strides of the outer loops become arguments even when they are static. That
    costs next to nothing, and lets the layers of a network share their code.
    """
    places: dict[Dim, Argument] = {}
    outer = len(kernel.rows)

    def place(dim: Any) -> Any:
        if dim not in (0, 1) and dim not in places:
            places[dim] = Argument(len(arguments))
            arguments.append(dim)
        return places.get(dim, dim)

    def erase(part: Any) -> Any:
        if isinstance(part, Address):
            arguments.extend((part.buffer, part.offset))
            return Argument(len(arguments) - 2)
        if isinstance(part, Expr):
            return place(part)
        if isinstance(part, tuple):
            return tuple(map(erase, part))
        if isinstance(part, Operand):
            part = replace(part, strides=(*map(place, part.strides[:outer]), *part.strides[outer:]))
        if isinstance(part, Kernel | Operand | Slide):
            return replace(part, **{f.name: erase(getattr(part, f.name)) for f in fields(part)})
        return part

    erased: Kernel = erase(replace(kernel, rows=tuple(map(place, kernel.rows))))
    return erased


def _without_weights(node: Node) -> Node:
    """A step keeps its node only to describe itself, and must not hold unpacked weights."""
    inputs = [v if v is None or v.constant is None else Value(v.name, v.type) for v in node.inputs]
    return Node(node.op, inputs, node.outputs, node.attributes, node.sources)
