"""Runs nodes and graphs on their portable definitions, with no build."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from plait.errors import InputError, MemoryLimitError, PlaitError, RunError
from plait.graph.ir import Graph, Node, Value
from plait.graph.types import Array, Data
from plait.ops.registry import OPS

type Block = Callable[[Sequence[Data]], list[Data]]
"""How a control-flow op sees a sub-block: a function from its inputs to its outputs."""


class Repetition(NamedTuple):
    """How the trips of a loop follow from `inputs`, which are those of the first.

    The first outputs become the next trip's inputs at `carried`, and the others are stacked.
    `streams` has, by position, inputs with an item for each trip that may be made. If it is
    `conditional`, the loop ends once its first output is false.
    """

    inputs: Sequence[Data]
    carried: range
    streams: Mapping[int, Array]
    conditional: bool


class Trips(NamedTuple):
    """`results` are the last state, then each stacked output with an item for each trip."""

    made: int
    results: list[Data]


class Repeatable(ABC):
    """A block that may have a faster way to make many trips."""

    @abstractmethod
    def __call__(self, inputs: Sequence[Data]) -> list[Data]: ...

    @abstractmethod
    def repeat(self, repetition: Repetition) -> Trips | None:
        """At least one trip, or None if they must be made one by one."""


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
