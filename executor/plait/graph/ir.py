"""The graph: pure operators over values that are each assigned once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plait.graph.dims import Dim, Expr, UndecidedError
from plait.graph.guards import Guard
from plait.graph.types import Array, DType, Shape, TensorType

BIND = "Bind"
"""The node that reads symbols from its input at run time. It has no outputs and is never dead.

Attributes: `axes`, pairs of an axis and the symbol for its extent; `elements`, one symbol each.
"""


@dataclass(eq=False, repr=False)
class Value:
    """A graph input, a constant, or one output of one node.

    `type` is None until the graph is specialised, and stays None for sequences, optionals and
    tensors whose rank only a run can tell. `symbolic` holds the elements of a small integer
    tensor as dims, where shape arithmetic gives them.
    """

    name: str
    type: TensorType | None = None
    constant: Array | None = None
    symbolic: Array | None = None

    @staticmethod
    def of(array: Array, name: str = "") -> Value:
        """A constant."""
        return Value(name, TensorType(array.dtype, array.shape), array)

    @property
    def tensor(self) -> TensorType:
        if self.type is None:
            raise UndecidedError(self)
        return self.type

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return self.tensor.size

    @property
    def elements(self) -> list[Dim]:
        """The elements of a small integer tensor, if they are known before a run."""
        known = self.symbolic if self.constant is None else self.constant
        if known is None:
            raise UndecidedError(self)
        return [element if isinstance(element, Expr) else int(element) for element in known.flat]

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.type})"


@dataclass(eq=False)
class Node:
    """One operator. None stands for an optional input that was left out.

    An attribute may be a `Graph`: a sub-block. Sub-blocks are closed, so whatever they use from
    outside, constants apart, is among the node's inputs. `sources` names the nodes of the model
    file that this one stands for.
    """

    op: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    sources: tuple[str, ...] = ()

    @property
    def operands(self) -> list[Value]:
        """The inputs that were given."""
        return [value for value in self.inputs if value is not None]

    @property
    def blocks(self) -> dict[str, Graph]:
        return {name: block for name, block in self.attributes.items() if isinstance(block, Graph)}

    @property
    def label(self) -> str:
        """How messages refer to this node."""
        return f"{self.op} node '{self.sources[-1]}'" if self.sources else f"{self.op} node"


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run. Passes make new graphs and leave old ones whole."""

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]
    guards: list[Guard] = field(default_factory=list)

    def values(self) -> Iterator[Value]:
        """Every value of this block once, constants included."""
        used = (value for node in self.nodes for value in (*node.operands, *node.outputs))
        return iter(dict.fromkeys([*self.inputs, *used, *self.outputs]))

    def walk(self) -> Iterator[Node]:
        """Every node, those of sub-blocks too."""
        for node in self.nodes:
            yield node
            for block in node.blocks.values():
                yield from block.walk()

    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    def readers(self) -> defaultdict[Value, list[Node | None]]:
        """Who reads each value, once each and in order. None is the graph's caller."""
        readers: defaultdict[Value, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in dict.fromkeys(node.operands):
                readers[value].append(node)
        for value in dict.fromkeys(self.outputs):
            readers[value].append(None)
        return readers

    def between(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """The part that computes `outputs` when `inputs` are given."""
        given = set(inputs)
        needed = set(outputs) - given
        kept = []
        for node in reversed(self.nodes):
            if node.op == BIND or not needed.isdisjoint(node.outputs):
                needed.update(value for value in node.operands if value not in given)
                # A node may still be needed for one output when another is given.
                made = [Value("") if value in given else value for value in node.outputs]
                kept.append(node if made == node.outputs else replace(node, outputs=made))
        return Graph(list(inputs), kept[::-1], list(outputs), self.guards)

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        """This graph with other nodes, less those that nothing needs."""
        return replace(self, nodes=list(nodes)).between(self.inputs, self.outputs)

    def free_values(self) -> list[Value]:
        """What the graph reads that is neither an input, a constant nor computed in it."""
        defined = {*self.inputs, *self.producers()}
        return [value for value in self.values() if value not in defined and value.constant is None]

    def partial(self, start: int, stop: int) -> Graph:
        """Nodes `start` to `stop`: they take what they read and give what the rest reads."""
        nodes = self.nodes[start:stop]
        later = {value for node in self.nodes[stop:] for value in node.operands}.union(self.outputs)
        outputs = [value for node in nodes for value in node.outputs if value in later]
        return Graph(Graph([], nodes, outputs).free_values(), nodes, outputs)
