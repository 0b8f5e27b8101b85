"""A build: what an entry becomes for feeds of known dtype and rank. Making one runs nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plait.backends.backend import Backend
from plait.errors import InputError
from plait.graph.dims import Dim, Symbol, symbols_of
from plait.graph.guards import Guard
from plait.graph.ir import Graph, Node, Value
from plait.graph.program import TensorSpec
from plait.graph.questions import Question
from plait.graph.verify import bound_symbols
from plait.kernels.segment import Segment, lower_segment
from plait.kernels.views import estimate
from plait.ops.control import captured_inputs
from plait.passes.foresight import Foresight, ForkError, Route
from plait.passes.specialise import specialise
from plait.runtime import partition
from plait.runtime.binder import binder_source
from plait.runtime.entry import Entry, FeedKinds
from plait.runtime.secrets import find_secrets

_HOST_COST_PER_BYTE = 40
_LEAST_PARALLEL_SAVING = 20_000_000
"""In multiply-adds. Handing work to another thread takes about this long."""
_INDEXED_BY = {
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"], 1),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], 4),
    **dict.fromkeys(["Viterbi", "RaggedViterbi"], 1),
    "RaggedRecurrence": 2,
}
"""The input whose elements a kernel checks, for each op whose kernel may refuse one."""


@dataclass(frozen=True)
class HostStep:
    """A node that runs its portable definition. Its sub-blocks get builds of their own."""

    node: Node
    blocks: Mapping[str, Entry]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(v for v in self.node.operands if v.constant is None))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return tuple(self.node.outputs)


@dataclass(frozen=True)
class Task:
    """What the scheduler hands out. Numbers are those of other tasks in the stage.

    Tasks exchange whole arrays that are written once, so a task waits only for what it reads.
    `priority` is the estimated work from its start to the stage's end.
    """

    work: Segment | HostStep
    inputs: tuple[Value, ...]
    waits_for: frozenset[int]
    followers: tuple[int, ...]
    priority: int


@dataclass(frozen=True)
class Stage:
    """Tasks whose shapes are all known once `binds` have read their symbols.

    `symbols` are those that its binder takes, whichever stage read them.
    """

    binds: tuple[Node, ...]
    symbols: tuple[Symbol, ...]
    guards: tuple[Guard, ...]
    literals: tuple[Value, ...]
    tasks: tuple[Task, ...]
    binder: str
    is_wide: bool
    """Whether running independent tasks at once is expected to pay."""


@dataclass(frozen=True)
class Build:
    """`reads` counts who needs each value, so that the last of them can free it."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    stages: tuple[Stage, ...]
    reads: Mapping[Value, int]
    origins: Mapping[Value, tuple[str, ...]]
    """For the result of each op that checks indices, the feeds that its indices come from."""
    secrets: frozenset[Value | Symbol]
    hopes: Question
    """What the feeds must satisfy. Others need the build that is not hopeful."""
    branching_feeds: frozenset[int]
    """The positions of the feeds whose elements chose this build."""


@dataclass(frozen=True)
class Fork:
    """Stands where a build would, if the feeds must first answer a `question`.

    With no question, the model cannot run as was hoped.
    """

    hopes: Question
    question: Question | None


def make_build(entry: Entry, kinds: FeedKinds, backend: Backend, route: Route) -> Build | Fork:
    foresight = Foresight(route)
    try:
        graph = specialise(entry.graph, entry.types(kinds), foresight)
    except ForkError as fork:
        return Fork(foresight.hopes, fork.question)
    except InputError:
        if not foresight.hopes.conditions:
            raise
        return Fork(foresight.hopes, None)
    key = f"{entry.key} {kinds} {route} {backend.key}"
    for run_pass in backend.passes:
        graph = run_pass(graph)
    readers = graph.readers()
    native = partition.native_nodes(graph, readers, backend.tiling)
    parts = partition.split_stages(graph)
    works: list[list[Segment | HostStep]] = []
    for number, part in enumerate(parts):
        works.append(
            [
                lower_segment(group.nodes, readers, backend.tiling)
                if group.native
                else _host_step(group.nodes[0], f"{key} {number}.{index}")
                for index, group in enumerate(partition.group_nodes(part.nodes, native))
            ]
        )
    reads = Counter(graph.outputs)
    reads.update(value for stage in works for work in stage for value in work.inputs)
    reads.update(value for part in parts for bind in part.binds for value in bind.operands)
    first_known = {
        symbol: number
        for number, part in enumerate(parts)
        for bind in part.binds
        for symbol in bound_symbols(bind)
    }
    guards: list[list[Guard]] = [[] for _ in parts]
    for guard in graph.guards:
        guards[max(first_known[symbol] for symbol in guard.symbols)].append(guard)
    stages = tuple(
        _stage(part, works[number], guards[number], reads, first_known, number)
        for number, part in enumerate(parts)
    )
    inputs, outputs = tuple(graph.inputs), tuple(graph.outputs)
    origins, secrets = _origins(graph), find_secrets(graph)
    branching = frozenset(foresight.feeds_read)
    return Build(inputs, outputs, stages, dict(reads), origins, secrets, foresight.hopes, branching)


def _stage(
    part: partition.StageNodes,
    works: Sequence[Segment | HostStep],
    guards: Sequence[Guard],
    reads: Mapping[Value, int],
    first_known: Mapping[Symbol, int],
    number: int,
) -> Stage:
    literals = tuple(node.outputs[0] for node in part.literals if node.outputs[0] in reads)

    def planned_bytes(work: Segment | HostStep) -> Dim:
        """What a task allocates, as far as that is known before it runs."""
        sizes = (value.tensor.nbytes for value in work.outputs if value.type)
        known = (s for s in sizes if all(first_known[x] <= number for x in symbols_of([s])))
        return sum(known) + (work.arena_bytes if isinstance(work, Segment) else 0)

    segments = [work for work in works if isinstance(work, Segment)]
    symbols, binder = binder_source(guards, literals, segments, list(map(planned_bytes, works)))
    tasks, is_wide = _schedule(works)
    return Stage(tuple(part.binds), symbols, tuple(guards), literals, tasks, binder, is_wide)


def _schedule(works: Sequence[Segment | HostStep]) -> tuple[tuple[Task, ...], bool]:
    maker = {value: index for index, work in enumerate(works) for value in work.outputs}
    reads = [{maker[value] for value in work.inputs if value in maker} for work in works]
    needs = partition.transitive_reduction(reads)
    followers = partition.successors(needs)
    costs = [_estimated_cost(work) for work in works]
    remaining = list(costs)
    for index in reversed(range(len(works))):
        remaining[index] += max((remaining[other] for other in followers[index]), default=0)
    tasks = tuple(
        Task(work, work.inputs, frozenset(needs[index]), tuple(followers[index]), remaining[index])
        for index, work in enumerate(works)
    )
    saving = sum(costs) - max(remaining, default=0)
    return tasks, saving > max(_LEAST_PARALLEL_SAVING, sum(costs) // 4)


def _estimated_cost(work: Segment | HostStep) -> int:
    if isinstance(work, Segment):
        return estimate(work.cost)
    values = (*work.node.operands, *work.outputs)
    return _HOST_COST_PER_BYTE * sum(estimate(v.tensor.nbytes) for v in values if v.type)


def _host_step(node: Node, key: str) -> HostStep:
    def entry(name: str, block: Graph) -> Entry:
        captured = captured_inputs(node)
        own = block.inputs[: len(block.inputs) - len(captured)]
        specs = [TensorSpec(f"{value.name}:{n}", None, None) for n, value in enumerate(own)]
        specs += [_spec_of(value, len(own) + n) for n, value in enumerate(captured)]
        return Entry(f"{key} {name}", block, tuple(specs), tuple(v.name for v in block.outputs))

    blocks = {name: entry(name, block) for name, block in node.blocks.items()}
    return HostStep(node, blocks)


def _spec_of(value: Value, position: int) -> TensorSpec:
    """What a sub-block may assume of a captured value."""
    name = f"{value.name}:{position}"
    if value.type is None:
        return TensorSpec(name, None, None)
    return TensorSpec(
        name, value.dtype, tuple(d if isinstance(d, int) else str(d) for d in value.shape)
    )


def _origins(graph: Graph) -> dict[Value, tuple[str, ...]]:
    feeds: dict[Value, frozenset[str]] = {value: frozenset([value.name]) for value in graph.inputs}
    indices = {}
    for node in graph.nodes:
        upstream = frozenset[str]().union(*(feeds.get(value, ()) for value in node.operands))
        feeds.update(dict.fromkeys(node.outputs, upstream))
        if node.op in _INDEXED_BY:
            for index in filter(None, node.inputs[_INDEXED_BY[node.op] :][:1]):
                indices[node.outputs[0]] = tuple(sorted(feeds.get(index, ())))
    return indices
