"""What upgrades work with. An upgrade rewrites a node as the file has it into our own form."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import DTypeLike

from plait.formats.emitter import Emitter, constant
from plait.graph.ir import Node, Value
from plait.graph.types import INT64


@dataclass
class Draft(Emitter):
    """A node that may still be edited. `version` is the model's opset for the node's domain."""

    op: str
    version: int
    inputs: list[Value | None]
    attributes: dict[str, Any]
    output_count: int
    sources: tuple[str, ...]
    emitted: list[Node] = field(default_factory=list)

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def set_input(self, position: int, value: Value | None) -> None:
        self.inputs += [None] * (position + 1 - len(self.inputs))
        self.inputs[position] = value

    def move_to_input(self, name: str, position: int, dtype: DTypeLike = INT64) -> None:
        """Turn an attribute, if it was given, into a constant input."""
        if name in self.attributes:
            self.set_input(position, constant(self.attributes.pop(name), dtype))


type Upgrade = Callable[[Draft], Value | Sequence[Value] | None]
"""Edits the draft and returns None, or returns the values that replace the node's outputs.

For a node that cannot be run, it raises `ValueError` with the reason.
"""

_UPGRADES: defaultdict[tuple[str, str], list[tuple[int | None, Upgrade]]] = defaultdict(list)


def upgrade(*ops: str, domain: str = "", before: int | None = None) -> Callable[[Upgrade], Upgrade]:
    """Register an upgrade for opsets below `before`, or for all. They run in this order.

    An op that ONNX does not define is accepted only if it has an upgrade, even an empty one.
    """

    def register(function: Upgrade) -> Upgrade:
        for op in ops:
            _UPGRADES[domain, op].append((before, function))
        return function

    return register


def upgrades_for(domain: str, op: str, version: int) -> list[Upgrade]:
    registered = _UPGRADES.get((domain, op), ())
    return [function for before, function in registered if before is None or version < before]
