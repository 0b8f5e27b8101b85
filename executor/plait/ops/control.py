"""Control flow. A sub-block's captured values follow the op's own inputs, and its own too."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from plait.errors import InputError
from plait.graph import dims
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import BOOL, INT64, Array, Data, TensorType
from plait.ops.evaluate import Block, Repeatable, Repetition, Trips
from plait.ops.registry import op
from plait.ops.shapes import Shapes, normal_axis

Types = list[TensorType | None]

_MOST_TRIPS_AT_ONCE = 1024


def _either(shapes: Shapes, a: TensorType | None, b: TensorType | None) -> TensorType | None:
    """A type that covers both."""
    if a is None or b is None or a.dtype != b.dtype or len(a.shape) != len(b.shape):
        return None
    pairs = zip(a.shape, b.shape, strict=True)
    return TensorType(a.dtype, tuple(x if x == y else shapes.fresh() for x, y in pairs))


def _if_type(shapes: Shapes, condition: Value, *captured: Value, **branches: Graph) -> Types:
    possible = []
    for branch in branches.values():
        try:
            possible.append(shapes.block_types(branch, [value.type for value in captured]))
        except InputError:
            continue  # A branch written for other ranks gives nothing: it fails if it is taken.
    if not possible:
        return [None] * len(branches["then_branch"].outputs)
    return [_either(shapes, a, b) for a, b in zip(possible[0], possible[-1], strict=True)]


@op("If", _if_type)
def if_(
    xp: ModuleType, condition: Array, *captured: Data, then_branch: Block, else_branch: Block
) -> tuple[Data, ...]:
    return tuple((then_branch if condition.item() else else_branch)(captured))


def _loop_type(
    shapes: Shapes,
    trips: Value | None,
    condition: Value | None,
    *inputs: Value,
    body: Graph,
    carried: int,
    empty_stacks: Sequence[Array],
) -> Types:
    types = [value.type for value in inputs]
    counters = [TensorType(INT64, ()), condition.type if condition else TensorType(BOOL, ())]
    results = shapes.block_types(body, [*counters, *types])[1:]
    after, items = results[:carried], results[carried:]
    if after != types[:carried]:
        items = [None] * len(items)
        # The state changes shape. Its rank holds if it survives a trip with any extents.
        loose = [t and TensorType(t.dtype, tuple(shapes.fresh() for _ in t.shape)) for t in types]
        after = shapes.block_types(body, [*counters, *loose[:carried], *types[carried:]])[1:]
        after = [_either(shapes, a, b) for a, b in zip(types[:carried], after, strict=False)]
        after = after if all(after) else [None] * carried
    return [*after, *map(partial(_stack_of_any_length, shapes), items, empty_stacks)]


def _stack_of_any_length(
    shapes: Shapes, item: TensorType | None, empty: Array
) -> TensorType | None:
    """With no trips a stacked output has only its declared shape, so the type must cover that."""
    stack = item and TensorType(item.dtype, (1, *item.shape))
    return _either(shapes, stack, TensorType(empty.dtype, empty.shape))


def _some_trips(body: Block, repetition: Repetition) -> Trips:
    if isinstance(body, Repeatable) and (trips := body.repeat(repetition)):
        return trips
    results, carried = body(repetition.inputs), len(repetition.carried)
    return Trips(1, [*results[:carried], *(item[None] for item in results[carried:])])


def _stacks(
    xp: ModuleType, parts: Sequence[Sequence[Array]], empty: Sequence[Array]
) -> list[Array]:
    """Each stacked output, from what each run of trips gave."""
    return [xp.concatenate(runs) for runs in zip(*parts, strict=True)] or [*map(xp.asarray, empty)]


@op("Loop", _loop_type)
def loop(
    xp: ModuleType,
    trips: Array | None,
    condition: Array | None,
    *inputs: Data,
    body: Block,
    carried: int,
    empty_stacks: Sequence[Array] = (),
) -> tuple[Data, ...]:
    """`empty_stacks` holds what each stacked output is after no trips."""
    state = [xp.array(True) if condition is None else condition, *inputs[:carried]]
    limit, done, parts = math.inf if trips is None else trips.item(), 0, []
    while done < limit and state[0].item():
        numbers = xp.arange(done, min(limit, done + _MOST_TRIPS_AT_ONCE), dtype=INT64)
        first = [numbers[0, ...], *state, *inputs[carried:]]
        made, results = _some_trips(
            body, Repetition(first, range(1, 2 + carried), {0: numbers}, True)
        )
        state, done = results[: 1 + carried], done + made
        parts += [results[1 + carried :]] if empty_stacks else []
    return *state[1:], *_stacks(xp, parts, empty_stacks)


def _padded(options: Sequence[int]) -> Iterator[int]:
    return itertools.chain(options, itertools.repeat(0))


def _scan_type(shapes: Shapes, *inputs: Value, body: Graph, carried: int, **given: Any) -> Types:
    """Known if the state keeps its types, and there is at least one trip."""
    types, length = [value.type for value in inputs], None
    scanned = range(carried, carried + given["num_scan_inputs"])
    for position, axis in zip(scanned, _padded(given["scan_input_axes"]), strict=False):
        shape = list(inputs[position].shape)
        length = shape.pop(normal_axis(axis, len(shape)))
        types[position] = TensorType(inputs[position].dtype, tuple(shape))
    if length is None or not shapes.hope(dims.at_most(1, length)):
        return []
    results = shapes.block_types(body, types)
    if results[:carried] != types[:carried]:
        return []

    def stack(item: TensorType | None, axis: int) -> TensorType | None:
        if item is None:
            return None
        axis = normal_axis(axis, len(item.shape) + 1)
        return TensorType(item.dtype, (*item.shape[:axis], length, *item.shape[axis:]))

    return [*results[:carried], *map(stack, results[carried:], _padded(given["scan_output_axes"]))]


@op("Scan", _scan_type)
def scan(
    xp: ModuleType,
    *inputs: Data,
    body: Block,
    carried: int,
    num_scan_inputs: int,
    empty_stacks: Sequence[Array] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Data, ...]:
    state, captured = inputs[:carried], inputs[carried + num_scan_inputs :]
    scanned = [
        xp.moveaxis(x, axis, 0)[:: -1 if backwards else 1]
        for x, axis, backwards in zip(
            inputs[carried : carried + num_scan_inputs],
            _padded(scan_input_axes),
            _padded(scan_input_directions),
            strict=False,
        )
    ]
    lengths = sorted({len(x) for x in scanned})
    if len(lengths) > 1:
        raise ValueError(f"the scanned inputs must have one length, but have {lengths}")
    done, parts = 0, []
    while done < lengths[0]:
        streams = {carried + n: x[done:] for n, x in enumerate(scanned)}
        first = [*state, *(x[done, ...] for x in scanned), *captured]
        made, results = _some_trips(body, Repetition(first, range(carried), streams, False))
        state, done = tuple(results[:carried]), done + made
        parts.append(results[carried:])
    stacks = _stacks(xp, parts, empty_stacks)
    options = zip(stacks, _padded(scan_output_axes), _padded(scan_output_directions), strict=False)
    return *state, *(
        xp.moveaxis(stack[:: -1 if backwards else 1], 0, axis) for stack, axis, backwards in options
    )


def captured_inputs(node: Node) -> list[Value]:
    """What a control-flow node hands to its sub-blocks unchanged, as their last inputs."""
    own = node.attributes.get("carried", 0) + node.attributes.get("num_scan_inputs", 0)
    own += node.attributes.get("mapped", 0)
    own += {"If": 1, "Loop": 2, "Scan": 0, "SequenceMap": 0}[node.op]
    return [value for value in node.inputs[own:] if value]
