"""Merges connected elementwise nodes, so that each group reads and writes memory once."""

from collections.abc import Callable

from plait.graph.ir import Graph, Node, Value
from plait.ops.fused import Formula, Term

_MOST_TERMS = 24
_MOST_INPUTS = 12


def fuse_elementwise(graph: Graph, has_formula: Callable[[Node], bool]) -> Graph:
    """Replace every node that has a formula, alone or with others, by an `Elementwise` node."""
    readers = graph.readers()
    root_of: dict[Node | None, Node] = {}
    groups: dict[Node, list[Node]] = {}
    for node in filter(has_formula, reversed(graph.nodes)):
        roots = {root_of.get(reader) for reader in readers[node.outputs[0]]}
        root = roots.pop() if len(roots) == 1 else None
        is_repeated = root and _is_stretched(node, root) and not _is_trifling(node)
        if root and not is_repeated and _fits([node, *groups[root]]):
            groups[root].insert(0, node)
        else:
            root, groups[node] = node, [node]
        root_of[node] = root
    return graph.with_nodes(_merged(groups[n]) if n in groups else n for n in graph.nodes)


def _is_stretched(node: Node, root: Node) -> bool:
    """Whether `root` broadcasts the node's result, so that fusing would repeat its work."""
    small, large = node.outputs[0].shape, root.outputs[0].shape
    small = (1,) * (len(large) - len(small)) + small
    return any(a == 1 and b != 1 for a, b in zip(small, large, strict=True))


def _is_trifling(node: Node) -> bool:
    """Whether the node costs less to repeat than a step of its own does: one op on a scalar."""
    variables = [value for value in node.operands if value.constant is None]
    return node.op in ("Add", "Cast", "Mul", "Neg", "Sub") and all(v.size == 1 for v in variables)


def _fits(group: list[Node]) -> bool:
    return len(group) <= _MOST_TERMS and len(_inputs(group)) <= _MOST_INPUTS


def _inputs(group: list[Node]) -> list[Value]:
    made = {node.outputs[0] for node in group}
    return list(dict.fromkeys(v for node in group for v in node.operands if v not in made))


def _merged(group: list[Node]) -> Node:
    inputs = _inputs(group)
    numbers: dict[Value | None, int] = {
        value: number for number, value in enumerate([*inputs, *(n.outputs[0] for n in group)])
    }
    terms = (
        Term(
            node.op,
            tuple(map(numbers.get, node.inputs)),
            node.outputs[0].dtype,
            tuple(sorted(node.attributes.items())),
        )
        for node in group
    )
    sources = tuple(dict.fromkeys(source for node in group for source in node.sources))
    formula = Formula(len(inputs), tuple(terms))
    return Node("Elementwise", list(inputs), group[-1].outputs, {"formula": formula}, sources)
