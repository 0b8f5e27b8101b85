"""Applies rules that replace a node, and the nodes that only it reads, with one other node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from plait.graph.ir import Graph, Node, Value

_COMMUTATIVE = ("Add", "Mul")


@dataclass(eq=False)
class Op:
    """A value, seen as the op that makes it, for `match` statements.

    `Op("Div", [x, Op("Sqrt", [y])])` matches x / sqrt(y). The constant argument of a commutative
    op comes last. A value that no single-output node makes has the name "".
    """

    __match_args__ = ("name", "arguments")

    value: Value
    name: str = ""
    arguments: Sequence[Op | None] = ()
    node: Node | None = None

    def __getitem__(self, attribute: str) -> Any:
        assert self.node is not None
        return self.node.attributes[attribute]

    @property
    def scalar(self) -> float | None:
        """The number, if this is a constant with one element."""
        constant = self.value.constant
        if constant is None or constant.size != 1 or constant.dtype.kind not in "fiu":
            return None
        return float(constant.item())


@dataclass(frozen=True)
class Replacement:
    """A node that computes the matched value, which keeps its type."""

    op: str
    inputs: Sequence[Op | None]
    attributes: dict[str, Any] = field(default_factory=dict)


type Rule = Callable[[Op], Replacement | None]


class Rules:
    """A pass made of rules, which are indexed by the op at their root."""

    def __init__(self) -> None:
        self._by_root: defaultdict[str, list[Rule]] = defaultdict(list)

    def at(self, *roots: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for root in roots:
                self._by_root[root].append(rule)
            return rule

        return register

    def __call__(self, graph: Graph) -> Graph:
        readers = {value: set(nodes) for value, nodes in graph.readers().items()}
        seen: dict[Value, Op] = {}

        def view(node: Node) -> Op:
            arguments = [seen.setdefault(v, Op(v)) if v else None for v in node.inputs]
            if node.op in _COMMUTATIVE:
                arguments.sort(key=lambda a: a is not None and a.value.constant is not None)
            return Op(node.outputs[0], node.op, arguments, node)

        nodes = []
        for node in graph.nodes:
            if len(node.outputs) == 1 and all(v.type for v in (*node.operands, *node.outputs)):
                root = view(node)
                for rule in self._by_root[node.op]:
                    if (found := rule(root)) and (fused := _fuse(root, found, readers)):
                        node, root = fused, view(fused)
                        break
                seen[root.value] = root
            nodes.append(node)
        return graph.with_nodes(nodes)


def _fuse(
    root: Op, replacement: Replacement, readers: dict[Value, set[Node | None]]
) -> Node | None:
    """The replacing node, unless a value that it swallows is needed elsewhere."""
    inputs = [argument.value if argument else None for argument in replacement.inputs]
    covered: dict[Node, None] = {}
    pending = [root]
    while pending:
        inner = pending.pop()
        if inner.node and inner.node not in covered and inner.value not in inputs:
            covered[inner.node] = None
            pending.extend(argument for argument in inner.arguments if argument)
    if any(readers[node.outputs[0]] - covered.keys() for node in covered if node is not root.node):
        return None
    sources = dict.fromkeys(source for node in reversed(covered) for source in node.sources)
    fused = Node(replacement.op, inputs, [root.value], replacement.attributes, tuple(sources))
    for node in covered:
        for value in node.operands:
            readers[value].discard(node)
    for value in fused.operands:
        readers.setdefault(value, set()).add(fused)
    return fused
