"""Cuts a typed graph into stages, and each stage into native segments and host steps."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from plait.graph.dims import Symbol, symbols_of
from plait.graph.ir import BIND, Graph, Node, Value
from plait.graph.verify import bound_symbols
from plait.kernels.formulas import is_native
from plait.kernels.lowering import RULES, Tiling
from plait.kernels.views import estimate
from plait.ops import OPS

_MOST_PRELUDE_ELEMENTS = 1 << 12


@dataclass(eq=False)
class Group:
    """The nodes of one task: any number of native ones, or one for the host."""

    native: bool
    nodes: list[Node] = field(default_factory=list)


@dataclass
class StageNodes:
    """`binds` read the symbols that the nodes after them need. `literals` are `Dims` nodes."""

    binds: list[Node] = field(default_factory=list)
    literals: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)


def split_stages(graph: Graph) -> list[StageNodes]:
    stages = [StageNodes()]
    for node in graph.nodes:
        if node.op == BIND:
            if stages[-1].nodes:
                stages.append(StageNodes())
            stages[-1].binds.append(node)
        else:
            (stages[-1].literals if node.op == "Dims" else stages[-1].nodes).append(node)
    return stages


def native_nodes(
    graph: Graph, readers: Mapping[Value, list[Node | None]], tiling: Tiling
) -> set[Node]:
    """The nodes to compile: those that have a kernel, and whose shapes are known beforehand."""
    known: set[Symbol] = set()
    native: set[Node] = set()
    made_natively: set[Value] = set()
    loose_views = []
    for node in graph.nodes:
        if node.op == BIND:
            known.update(bound_symbols(node))
        rule = RULES.get(node.op)
        if not (rule and is_native(node) and rule.suits(node, tiling)):
            continue
        if symbols_of(dim for value in node.outputs for dim in value.shape) <= known:
            if rule.only_views and node.inputs[0] not in made_natively:
                loose_views.append(node)
            else:
                native.add(node)
                made_natively.update(node.outputs)
    # A view of a host array costs nothing on the host, but a copy if it leaves a segment.
    for node in reversed(loose_views):
        if all(native.issuperset(readers[value]) for value in node.outputs):
            native.add(node)
    return native


def group_nodes(nodes: Sequence[Node], native: set[Node]) -> list[Group]:
    """Native nodes share a segment when they wait for the same host steps.

    No cycle can arise, since that set only grows along a path, and strictly through a host step.
    """
    awaited: dict[Value, int] = {}
    segments: dict[int, Group] = {}
    groups = []
    made_natively = {value for node in nodes if node in native for value in node.outputs}
    for node in nodes:
        hosts = 0
        for value in node.operands:
            hosts |= awaited.get(value, 0)
        if node not in native:
            groups.append(Group(False, [node]))
            if hosts or not _is_prelude(node, made_natively):
                hosts |= 1 << len(groups)
        elif hosts in segments:
            segments[hosts].nodes.append(node)
        else:
            groups.append(segments.setdefault(hosts, Group(True, [node])))
        awaited.update(dict.fromkeys(node.outputs, hosts))
    return list(_in_order(groups))


def _is_prelude(node: Node, made_natively: set[Value]) -> bool:
    """Whether a host step is brief and can run first, so that no segment need end for it."""
    if node.blocks or not made_natively.isdisjoint(node.operands):
        return False
    sizes = (estimate(value.size) if value.type else math.inf for value in node.operands)
    return OPS[node.op].random or sum(sizes) <= _MOST_PRELUDE_ELEMENTS


def _in_order(groups: Sequence[Group]) -> Iterator[Group]:
    """Each group after those that it reads from, and otherwise in the file's order."""
    maker = {v: index for index, group in enumerate(groups) for n in group.nodes for v in n.outputs}
    waiting = [
        {maker[value] for node in group.nodes for value in node.operands if value in maker}
        - {index}
        for index, group in enumerate(groups)
    ]
    followers = successors(waiting)
    ready = [index for index, needs in enumerate(waiting) if not needs]
    while ready:
        index = heapq.heappop(ready)
        yield groups[index]
        for follower in followers[index]:
            waiting[follower].remove(index)
            if not waiting[follower]:
                heapq.heappush(ready, follower)


def successors(dependencies: Sequence[set[int]]) -> list[list[int]]:
    followers: list[list[int]] = [[] for _ in dependencies]
    for index, needs in enumerate(dependencies):
        for need in needs:
            followers[need].append(index)
    return followers


def transitive_reduction(dependencies: Sequence[set[int]]) -> list[set[int]]:
    """Drop each edge that a longer path implies. Every edge must point to a lower index."""
    ancestors: list[int] = []
    reduced = []
    for needs in dependencies:
        reached, kept = 0, set()
        for need in sorted(needs, reverse=True):
            if not reached >> need & 1:
                kept.add(need)
                reached |= ancestors[need] | 1 << need
        ancestors.append(reached)
        reduced.append(kept)
    return reduced
