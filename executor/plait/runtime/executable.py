"""A build that is ready to run in this process, and the plans that bind it to shapes."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plait.backends.backend import Backend, Launch, LinkedSegment
from plait.cache.memory import MemoryCache
from plait.cache.store import store
from plait.errors import InputError, MemoryLimitError
from plait.graph.dim_code import compile_dim_code
from plait.graph.dims import Symbol, evaluate
from plait.graph.guards import Guard
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, Data, shape_text
from plait.kernels.segment import Segment
from plait.kernels.specs import Dense
from plait.passes.foresight import Route
from plait.runtime.binder import Bound, BoundSegment, Numbers
from plait.runtime.build import Build, Fork, HostStep, make_build
from plait.runtime.entry import Entry, FeedKinds
from plait.runtime.memory_limit import require_memory
from plait.runtime.secrets import without_numbers

_PLAN_OVERHEAD_BYTES = 1024


class LostWagerError(Exception):
    """The run has met shapes that its build took not to occur, and must start again."""


class BuildKey(NamedTuple):
    entry: str
    kinds: FeedKinds
    backend: str
    route: Route


class SegmentPlan(NamedTuple):
    code: LinkedSegment
    launch: Launch
    input_shapes: tuple[Numbers, ...]
    output_shapes: tuple[Numbers, ...]


@dataclass(frozen=True)
class Plan:
    """One stage at one set of shapes. `segments` go by the numbers of their tasks.

    `peak_bytes` is the most that any one task allocates, and `cost` the native multiply-adds.
    """

    owner: int
    literals: Mapping[Value, Array]
    segments: Mapping[int, SegmentPlan]
    peak_bytes: int
    cost: int

    @property
    def nbytes(self) -> int:
        tables = (segment.launch.table.nbytes for segment in self.segments.values())
        return _PLAN_OVERHEAD_BYTES * (1 + len(self.segments)) + sum(tables)


class Executable:
    """Immutable, and shared by all interpreters."""

    _serial_numbers = itertools.count()

    def __init__(self, key: BuildKey, entry: Entry, build: Build, backend: Backend) -> None:
        self.key, self.entry, self.build, self._backend = key, entry, build, backend
        self.serial = next(self._serial_numbers)
        self._binders = [compile_dim_code(stage.binder) for stage in build.stages]
        self._code: list[dict[int, LinkedSegment]] = []
        self._linking = threading.Lock()
        self.positions = {name: position for position, name in enumerate(entry.fetches)}
        native = {v for work in self.works if isinstance(work, Segment) for v in work.outputs}
        self.is_fresh = [v in native and build.outputs.count(v) == 1 for v in build.outputs]
        """Whether each output's array is made for the run, and so can be given away uncopied."""

    @property
    def works(self) -> list[Segment | HostStep]:
        return [task.work for stage in self.build.stages for task in stage.tasks]

    def link(self) -> list[dict[int, LinkedSegment]]:
        """Each stage's segments. Compiled late, so that a failed guard compiles nothing."""
        with self._linking:
            self._code = self._code or [
                {
                    number: self._backend.link(task.work)
                    for number, task in enumerate(stage.tasks)
                    if isinstance(task.work, Segment)
                }
                for stage in self.build.stages
            ]
            return self._code

    @cached_property
    def deciding_feeds(self) -> tuple[str, ...]:
        """The feeds whose elements, and not only shapes, chose this build or its first plan."""
        build = self.build
        read = {bind.operands[0] for bind in build.stages[0].binds if bind.attributes["elements"]}
        return tuple(
            spec.name
            for position, spec in enumerate(self.entry.feeds)
            if position in build.branching_feeds or build.inputs[position] in read
        )

    @cached_property
    def is_open_ended(self) -> bool:
        """Whether the first plan leaves out work: that of later stages and of sub-blocks."""
        has_blocks = any(isinstance(work, HostStep) and work.blocks for work in self.works)
        return has_blocks or len(self.build.stages) > 1

    @cached_property
    def gains_from_groups(self) -> bool:
        """Members of a group wait for each other, so their work must be known and shared."""
        steps = (step for work in self.works if isinstance(work, Segment) for step in work.steps)
        return not self.is_open_ended and any(isinstance(step.kernel, Dense) for step in steps)

    @property
    def nbytes(self) -> int:
        """The size of its tables. Weights are mapped, and belong to no one build."""
        tables = sum(8 * len(work.table) for work in self.works if isinstance(work, Segment))
        return tables + sum(len(stage.binder) for stage in self.build.stages)

    def plan(self, stage: int, symbols: Mapping[Symbol, int]) -> Plan:
        numbers = tuple(map(symbols.__getitem__, self.build.stages[stage].symbols))
        return PLANS.get((self.serial, stage, numbers), lambda: self._bind(stage, numbers, symbols))

    def _bind(self, number: int, numbers: Numbers, symbols: Mapping[Symbol, int]) -> Plan:
        stage = self.build.stages[number]
        try:
            bound = Bound(*self._binders[number](*numbers))
            if not all(bound.guards):
                guard = stage.guards[bound.guards.index(0)]
                if guard.is_wager:
                    raise LostWagerError
                raise InputError(self._explain(guard, symbols))
            peak = max(bound.task_bytes, default=0)
            require_memory(peak)
            segments = [BoundSegment(*segment) for segment in bound.segments]
            plans = {
                task: SegmentPlan(code, code.launch(*segment[:3]), *segment[-2:])
                for (task, code), segment in zip(self.link()[number].items(), segments, strict=True)
            }
            literals = {
                value: np.array(elements, INT64).astype(value.dtype).reshape(value.shape)
                for value, elements in zip(stage.literals, bound.literals, strict=True)
            }
        except OverflowError as error:
            raise MemoryLimitError(
                "these inputs lead to a size that does not fit 64 bits"
            ) from error
        PLANS.count_origin(from_disk=False)
        return Plan(self.serial, literals, plans, peak, sum(segment.cost for segment in segments))

    def _explain(self, guard: Guard, symbols: Mapping[Symbol, int]) -> str:
        involved = {feed for symbol in guard.symbols for feed in symbol.feeds}
        value_of = symbols.__getitem__
        feeds = [
            f"'{spec.name}' {shape_text([evaluate(dim, value_of) for dim in value.shape])}"
            for spec, value in zip(self.entry.feeds, self.build.inputs, strict=True)
            if spec.name in involved and value.type
        ]
        reason = guard.explain(value_of)
        if guard.symbols & self.build.secrets:
            reason = without_numbers(reason)
        return f"the model cannot take {', '.join(feeds)}: {reason}" if feeds else reason


BUILDS: MemoryCache[Executable] = MemoryCache(256, 256 << 20, lambda executable: executable.nbytes)
PLANS: MemoryCache[Plan] = MemoryCache(4096, 16 << 20, lambda plan: plan.nbytes)
_FORKS: MemoryCache[Fork | None] = MemoryCache(4096, 4096, lambda fork: 1)
"""For each route, the fork that it has come to, or None if it ends in a build."""

_MOST_PREPARED = 4
_USUAL = Route()
GENERAL = Route(hopeful=False)


def _follow(entry: Entry, kinds: FeedKinds, backend: Backend, route: Route) -> Executable | Fork:
    key = BuildKey(entry.key, kinds, backend.key, route)

    def load() -> tuple[Build | Fork, bool]:
        text = f"build {entry.key} {kinds} {route} {backend.key}"
        return store().get_or_put(text, lambda: make_build(entry, kinds, backend, route))

    def executable(build: Build | Fork, from_disk: bool) -> Executable:
        assert isinstance(build, Build)
        BUILDS.count_origin(from_disk)
        return Executable(key, entry, build, backend)

    first_load: list[tuple[Build | Fork, bool]] = []

    def fork() -> Fork | None:
        first_load.append(load())
        return found if isinstance(found := first_load[0][0], Fork) else None

    return _FORKS.get(key, fork) or BUILDS.get(
        key, lambda: executable(*(first_load[0] if first_load else load()))
    )


def _every_route(
    entry: Entry, kinds: FeedKinds, backend: Backend, route: Route = _USUAL
) -> Iterator[Executable | InputError]:
    try:
        found = _follow(entry, kinds, backend, route)
    except InputError as error:
        yield error
        return
    if isinstance(found, Executable):
        yield found
    elif found.question is None:
        yield from _every_route(entry, kinds, backend, GENERAL)
    else:
        for answer in (True, False):
            yield from _every_route(entry, kinds, backend, route.then(answer))


def _usual_builds(entry: Entry, kinds: FeedKinds, backend: Backend) -> Iterator[Executable]:
    """A branch that was written for other shapes fails only if it is taken, or if all do."""
    errors, works = [], False
    for found in _every_route(entry, kinds, backend):
        if isinstance(found, InputError):
            errors.append(found)
        else:
            works = True
            yield found
    if not works:
        raise errors[0]


def executable_for(
    entry: Entry,
    kinds: FeedKinds,
    backend: Backend,
    feeds: Sequence[Data] | None = None,
    route: Route = _USUAL,
) -> Executable:
    """The build for the branches that these feeds take, or without any, for the first branches."""
    if feeds is None:
        return next(_usual_builds(entry, kinds, backend))
    while True:
        found = _follow(entry, kinds, backend, route)
        hopes = found.hopes if isinstance(found, Fork) else found.build.hopes
        if hopes.conditions and not hopes.answer(feeds):
            route = GENERAL
        elif isinstance(found, Executable):
            return found
        elif found.question is None:
            route = GENERAL
        else:
            route = route.then(found.question.answer(feeds))


def prepare(entry: Entry, backend: Backend) -> list[Executable]:
    """Compile an entry for its declared feeds, and the sub-blocks whose inputs are then known."""
    variants = dict.fromkeys(entry.declared_kinds(optionals) for optionals in (False, True))
    prepared = [
        executable
        for kinds in variants
        if kinds
        for executable in itertools.islice(_usual_builds(entry, kinds, backend), _MOST_PREPARED)
    ]
    for executable in prepared:
        executable.link()
    for work in [work for executable in prepared for work in executable.works]:
        for block in work.blocks.values() if isinstance(work, HostStep) else ():
            # A branch that was written for other shapes fails only if it is taken.
            with contextlib.suppress(InputError):
                prepared += prepare(block, backend)
    return prepared
