"""Control flow. A sub-block's captured values follow the op's own inputs, and its own too."""

import itertools
from collections.abc import Sequence
from types import ModuleType

from plait.errors import InputError
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import BOOL, INT64, Array, Data, TensorType
from plait.ops.evaluate import Block
from plait.ops.registry import op
from plait.ops.shapes import Shapes

Types = list[TensorType | None]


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
    **_: object,
) -> Types:
    types = [value.type for value in inputs]
    counters = [TensorType(INT64, ()), condition.type if condition else TensorType(BOOL, ())]
    after = shapes.block_types(body, [*counters, *types])[1 : 1 + carried]
    if after != types[:carried]:
        # The state changes shape. Its rank holds if it survives a trip with any extents.
        loose = [t and TensorType(t.dtype, tuple(shapes.fresh() for _ in t.shape)) for t in types]
        after = shapes.block_types(body, [*counters, *loose[:carried], *types[carried:]])[1:]
        after = [_either(shapes, a, b) for a, b in zip(types[:carried], after, strict=False)]
        after = after if all(after) else [None] * carried
    # With no trips a stacked output has only its declared shape, so its type stays open.
    return [*after, *[None] * (len(body.outputs) - 1 - carried)]


def _stack(xp: ModuleType, items: Sequence[Array], empty: Array, axis: int = 0) -> Array:
    return xp.stack(items, axis) if items else xp.moveaxis(xp.asarray(empty), 0, axis)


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
    state, captured = inputs[:carried], inputs[carried:]
    stacks: list[list[Array]] = [[] for _ in empty_stacks]
    going = xp.array(True) if condition is None else condition
    for trip in itertools.count() if trips is None else range(trips.item()):
        if not going.item():
            break
        going, *results = body([xp.array(trip, INT64), going, *state, *captured])
        state = tuple(results[:carried])
        for stack, item in zip(stacks, results[carried:], strict=True):
            stack.append(item)
    return *state, *(_stack(xp, *pair) for pair in zip(stacks, empty_stacks, strict=True))


@op("Scan", None)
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
    def padded(options: Sequence[int]) -> itertools.chain[int]:
        return itertools.chain(options, itertools.repeat(0))

    state, captured = inputs[:carried], inputs[carried + num_scan_inputs :]
    scanned = [
        xp.moveaxis(x, axis, 0)[:: -1 if backwards else 1]
        for x, axis, backwards in zip(
            inputs[carried : carried + num_scan_inputs],
            padded(scan_input_axes),
            padded(scan_input_directions),
            strict=False,
        )
    ]
    lengths = sorted({len(x) for x in scanned})
    if len(lengths) > 1:
        raise ValueError(f"the scanned inputs must have one length, but have {lengths}")
    steps = []
    for index in range(lengths[0]):
        results = body([*state, *(x[index, ...] for x in scanned), *captured])
        state = tuple(results[:carried])
        steps.append(results[carried:])
    options = zip(
        empty_stacks, padded(scan_output_axes), padded(scan_output_directions), strict=False
    )
    return *state, *(
        _stack(xp, [step[output] for step in steps][:: -1 if backwards else 1], empty, axis)
        for output, (empty, axis, backwards) in enumerate(options)
    )


def captured_inputs(node: Node) -> list[Value]:
    """What a control-flow node hands to its sub-blocks unchanged, as their last inputs."""
    own = node.attributes.get("carried", 0) + node.attributes.get("num_scan_inputs", 0)
    own += node.attributes.get("mapped", 0)
    own += {"If": 1, "Loop": 2, "Scan": 0, "SequenceMap": 0}[node.op]
    return [value for value in node.inputs[own:] if value]
