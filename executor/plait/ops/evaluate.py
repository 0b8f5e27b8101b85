"""Runs nodes and graphs on their portable definitions, with no build."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from plait.errors import InputError, MemoryLimitError, PlaitError, RunError
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import Data
from plait.ops.registry import OPS

Block: TypeAlias = Callable[[Sequence[Data]], list[Data]]
"""How a control-flow op sees a sub-block: a function from its inputs to its outputs."""


def compute_node(
    node: Node, inputs: Sequence[Data], blocks: Mapping[str, Block] | None = None
) -> list[Data]:
    """The node's outputs. Any failure names the node."""
    if blocks is None:
        blocks = {name: partial(evaluate, block) for name, block in node.blocks.items()}
    try:
        # Overflow and NaN are results in a graph, not events.
        with np.errstate(all="ignore"):
            results = OPS[node.op].compute(np, *inputs, **{**node.attributes, **blocks})
    except PlaitError:
        raise
    except MemoryError as error:
        raise MemoryLimitError(f"{node.label}: {error or 'out of memory'}") from error
    except (ValueError, IndexError) as error:
        raise InputError(f"{node.label}: {error}") from error
    except Exception as error:
        raise RunError(f"{node.label} failed: {error}") from error
    results = results if isinstance(results, tuple) else (results,)
    if len(results) < len(node.outputs):
        raise RunError(f"{node.label} gives {len(results)} outputs, not {len(node.outputs)}")
    return [_as_data(result) for result in results[: len(node.outputs)]]


def _as_data(result: Data) -> Data:
    # NumPy turns results of rank 0 into scalars.
    if isinstance(result, str):
        return np.array(result, object)
    return np.asarray(result) if isinstance(result, np.generic | bool) else result


def evaluate(graph: Graph, inputs: Sequence[Data]) -> list[Data]:
    """The outputs of a graph as it was read, node by node: the oracle for every optimisation."""
    known: dict[Value | None, Data] = {None: None}
    known.update(zip(graph.inputs, inputs, strict=True))

    def read(value: Value | None) -> Data:
        return known[value] if value is None or value in known else value.constant

    for node in graph.nodes:
        results = compute_node(node, [read(value) for value in node.inputs])
        known.update(zip(node.outputs, results, strict=True))
    return [read(value) for value in graph.outputs]
