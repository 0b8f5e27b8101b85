"""Branches and loops. The outer variables that a block assigns become outputs of its node."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from plait.formats.emitter import closed_over, constant
from plait.formats.paddle.call import Call
from plait.formats.paddle.description import Block, Operation
from plait.formats.paddle.scope import Scope
from plait.graph.ir import Graph, Value

type ReadBlock = Callable[[Block, Scope], None]


def translate_if(operation: Operation, scope: Scope, read_block: ReadBlock) -> None:
    written = list(dict.fromkeys(n for block in operation.blocks for n in block.outer_writes()))
    branches = []
    for block in operation.blocks:
        inner = scope.inside(block)
        read_block(block, inner)
        results = [inner.read(name) for name in block.results]
        branches.append((inner, results + [_or_blank(inner, name) for name in written]))
    names = operation.assigned + written
    call = scope.call(names[0] if names else operation.type)
    (then_scope, then), (else_scope, otherwise) = branches
    levels = [min(map(len, map(call.lod, pair))) for pair in zip(then, otherwise, strict=True)]
    captured, blocks = closed_over(
        {
            "then_branch": Graph([], then_scope.nodes, _flattened(call, then, levels)),
            "else_branch": Graph([], else_scope.nodes, _flattened(call, otherwise, levels)),
        }
    )
    condition = scope.read(operation.inputs[0][0])
    outputs = call.emit_many(len(levels) + sum(levels), "If", condition, *captured, **blocks)
    _assign_all(scope, names, outputs, levels)


def translate_while(operation: Operation, scope: Scope, read_block: ReadBlock) -> None:
    [block] = operation.blocks
    written = block.outer_writes()
    condition, *initial = (scope.read(n) for names in operation.inputs.values() for n in names)
    initial += [_or_blank(scope, name) for name in written]
    names = operation.assigned + written
    call = scope.call(names[0] if names else operation.type)
    levels = [len(call.lod(value)) for value in initial]
    state = _flattened(call, initial, levels)
    inner, arguments = scope.inside(block), [Value("") for _ in state]
    _assign_all(inner, block.arguments + written, arguments, levels)
    read_block(block, inner)
    going, *following = (inner.read(name) for name in block.results + written)
    results = [going, *_flattened(call, following, levels)]
    body = Graph([Value(""), Value(""), *arguments], inner.nodes, results)
    captured, blocks = closed_over({"body": body})
    inputs = None, condition, *state, *captured
    outputs = call.emit_many(len(state), "Loop", *inputs, carried=len(state), **blocks)
    _assign_all(scope, names, outputs, levels)


def _or_blank(scope: Scope, name: str) -> Value:
    """A block that is skipped leaves its variables unset. A stand-in keeps their type known."""
    declared = scope.declared(name)
    if scope.current.get(name) or declared.is_array:
        return scope.read(name)
    call, shape = scope.call(name), constant([max(dim, 0) for dim in declared.shape or ()])
    blank = call.emit("ConstantOfShape", shape, value=np.zeros((), declared.dtype))
    return call.with_lod(blank, (constant([0]),) * declared.levels)


def _flattened(call: Call, values: Sequence[Value], levels: Sequence[int]) -> list[Value]:
    """Each value, followed by its offsets."""
    flat = []
    for value, count in zip(values, levels, strict=True):
        if len(call.lod(value)) < count:
            raise ValueError(f"'{value.name}' loses its LoD in the loop")
        flat += [value, *call.lod(value)[:count]]
    return flat


def _assign_all(scope: Scope, names: list[str], flat: list[Value], levels: list[int]) -> None:
    rest = iter(flat)
    for name, count in zip(names, levels, strict=True):
        value, *lod = islice(rest, 1 + count)
        scope.facts.lods[scope.assign(name, value)] = tuple(lod)
