"""Closes sub-blocks over what they use from outside, and completes control-flow nodes."""

from collections.abc import Callable

import numpy as np

from plait.formats.emitter import closed_over
from plait.formats.onnx.draft import Draft
from plait.graph.ir import Graph
from plait.graph.program import TensorSpec
from plait.graph.types import FLOAT32, Array


def close_blocks(node: Draft, declared_output: Callable[[int], TensorSpec]) -> None:
    """`declared_output` gives what the file says of an output of the node's body."""
    blocks = {name: block for name, block in node.attributes.items() if isinstance(block, Graph)}
    if not blocks:
        return
    if node.op == "If":
        for block in blocks.values():
            _require_arity(block, 0, node.output_count)
    elif node.op == "SequenceMap":
        node.attributes |= {"mapped": len(node.inputs), "output_count": node.output_count}
        _require_arity(blocks["body"], len(node.inputs), node.output_count)
    elif node.op in ("Loop", "Scan"):
        _describe_state(node, blocks["body"], declared_output)
    captured, closed = closed_over(blocks)
    node.inputs += captured
    node.attributes |= closed


def _describe_state(node: Draft, body: Graph, declared_output: Callable[[int], TensorSpec]) -> None:
    if node.op == "Loop":
        node.set_input(1, node.input(1))
        carried, conditions = len(node.inputs) - 2, 1
    else:
        carried, conditions = len(node.inputs) - node.attributes["num_scan_inputs"], 0
    _require_arity(body, len(node.inputs), conditions + max(carried, node.output_count))
    stacked = range(conditions + carried, len(body.outputs))
    node.attributes["carried"] = carried
    node.attributes["empty_stacks"] = tuple(_empty_stack(declared_output(i)) for i in stacked)


def _require_arity(block: Graph, inputs: int, outputs: int) -> None:
    if len(block.inputs) != inputs or len(block.outputs) < outputs:
        raise ValueError(
            f"its sub-graph must have {inputs} inputs and {outputs} outputs, "
            f"but has {len(block.inputs)} and {len(block.outputs)}"
        )


def _empty_stack(item: TensorSpec) -> Array:
    extents = (dim if isinstance(dim, int) else 0 for dim in item.shape or ())
    return np.empty((0, *extents), FLOAT32 if item.dtype is None else item.dtype)
