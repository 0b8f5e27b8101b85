"""The memory that a run may ask for, and the checks for what its plans cannot foresee."""

from collections.abc import Mapping, Sequence

import numpy as np

from plait.errors import InputError, MemoryLimitError
from plait.graph.dims import Symbol, symbols_of
from plait.graph.ir import Node, Value
from plait.graph.types import Data, TensorType
from plait.ops import OPS
from plait.ops.evaluate import Block, Repeatable, Repetition, Trips
from plait.passes.builder import Builder
from plait.runtime.machine import usable_memory

_ARRAY_OVERHEAD_BYTES = 128
# They pick among their inputs, and no type rule can tell how many, so asking is time lost.
_SELECTIONS = frozenset({"Compress", "NonMaxSuppression", "NonZero", "Unique"})

_chosen: int | None = None


def memory_limit() -> int:
    """The most bytes that one step of a run may allocate, or one loop collect."""
    return _chosen or usable_memory() // 2


def choose_memory_limit(nbytes: int | None) -> None:
    global _chosen
    if nbytes is not None and not (isinstance(nbytes, int) and nbytes > 0):
        raise InputError(f"the memory limit must be a positive count of bytes, not {nbytes!r}")
    _chosen = nbytes


def require_memory(nbytes: int) -> None:
    if nbytes > (limit := memory_limit()):
        raise MemoryLimitError(
            f"these inputs need {nbytes >> 20} MiB at once; a run may use {limit >> 20} MiB"
        )


def require_room(node: Node, inputs: Sequence[Data], symbols: Mapping[Symbol, int]) -> None:
    """Before a host step. Where its plan left a result's size open, the real inputs now tell it."""
    if node.blocks or node.op in _SELECTIONS:
        return
    if all(v.type and symbols_of(v.shape) <= symbols.keys() for v in node.outputs):
        return
    sizes = (type_.nbytes for type_ in _result_types(node, inputs) if type_)
    require_memory(sum(size for size in sizes if isinstance(size, int)))


def _result_types(node: Node, inputs: Sequence[Data]) -> Sequence[TensorType | None]:
    rule = OPS[node.op].infer
    if rule is None or not all(x is None or isinstance(x, np.ndarray) for x in inputs):
        return []
    values = [Value.of(x) if isinstance(x, np.ndarray) else None for x in inputs]
    try:
        types = rule(Builder(), *values, **node.attributes)
    except Exception:
        return []  # The computation will say what is wrong with its inputs.
    return types if isinstance(types, Sequence) else [types]


def metered(node: Node, blocks: Mapping[str, Block]) -> Mapping[str, Block]:
    """The node's blocks, with a loop's body made to stop once it has collected too much."""
    if (body := blocks.get("body")) is None:
        return blocks
    replaced = node.attributes.get("carried", 0) + (node.op == "Loop")
    return {**blocks, "body": _MeteredBody(body, replaced)}


class _MeteredBody(Repeatable):
    """The first `replaced` results of a trip take the place of the last one's."""

    def __init__(self, body: Block, replaced: int) -> None:
        self._body, self._replaced, self._collected = body, replaced, 0

    def __call__(self, inputs: Sequence[Data]) -> list[Data]:
        return self._counted(self._body(inputs))

    def repeat(self, repetition: Repetition) -> Trips | None:
        trips = self._body.repeat(repetition) if isinstance(self._body, Repeatable) else None
        return trips and Trips(trips.made, self._counted(trips.results))

    def _counted(self, results: list[Data]) -> list[Data]:
        self._collected += _bytes_of(results[self._replaced :])
        # Stacking copies what was collected.
        require_memory(2 * self._collected + _bytes_of(results[: self._replaced]))
        return results


def _bytes_of(data: Data) -> int:
    if isinstance(data, list):
        return sum(map(_bytes_of, data))
    return 0 if data is None else _ARRAY_OVERHEAD_BYTES + data.nbytes
