"""Writes a stage's binder: straight-line code from its symbols to every number a plan holds."""

from collections.abc import Sequence
from typing import NamedTuple

from plait.graph.dim_code import DimCode
from plait.graph.dims import Dim, Symbol
from plait.graph.guards import Guard
from plait.graph.ir import Value
from plait.kernels.segment import Segment

Numbers = tuple[int, ...]


class BoundSegment(NamedTuple):
    dynamic: Numbers
    arena_bytes: int
    scratch_bytes: int
    cost: int
    input_shapes: tuple[Numbers, ...]
    output_shapes: tuple[Numbers, ...]


class Bound(NamedTuple):
    """The fields of the tuple that a binder returns. Each segment's are a `BoundSegment`'s."""

    guards: Numbers
    task_bytes: Numbers
    literals: tuple[Numbers, ...]
    segments: tuple[BoundSegment, ...]


def binder_source(
    guards: Sequence[Guard],
    literals: Sequence[Value],
    segments: Sequence[Segment],
    task_bytes: Sequence[Dim],
) -> tuple[tuple[Symbol, ...], str]:
    """The binder's parameters and its source."""
    code = DimCode()

    def shapes(values: Sequence[Value]) -> str:
        return code.tuple_of([code.dims(value.shape) for value in values])

    def bound_segment(segment: Segment) -> str:
        dynamic = code.dims([segment.table[position] for position in segment.dynamic_positions])
        sizes = map(code.dim, (segment.arena_bytes, segment.scratch_bytes, segment.cost))
        return code.tuple_of([dynamic, *sizes, shapes(segment.inputs), shapes(segment.outputs)])

    fields = [
        code.dims([guard.holds for guard in guards]),
        code.dims(task_bytes),
        code.tuple_of([code.dims(value.elements) for value in literals]),
        code.tuple_of([bound_segment(segment) for segment in segments]),
    ]
    source = code.returning(code.tuple_of(fields))
    return tuple(code.symbols), source
