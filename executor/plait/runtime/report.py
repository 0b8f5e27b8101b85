"""Plain descriptions of builds and runs, for people and for the server."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from plait.graph.ir import Node, Value
from plait.kernels.segment import Segment
from plait.runtime.build import Build
from plait.runtime.control import RunTimes, StepKind, describe_step
from plait.runtime.executable import PLANS, Executable, Plan
from plait.runtime.partition import transitive_reduction


@dataclass(frozen=True)
class StepReport:
    """Steps with the same `task` run in one native call.

    `waits_for` holds the indices of the steps that must come first, because they write what this
    one reads or use memory that it overwrites, less those that the others imply.
    """

    index: int
    op: str
    kind: StepKind
    task: int
    sources: tuple[str, ...]
    outputs: dict[str, str]
    waits_for: tuple[int, ...]


@dataclass(frozen=True)
class BuildReport:
    """A new stage begins wherever a shape depends on data.

    `planned_bytes` is the most that any task of the first stage allocates for the given feeds.
    `plans` counts those now cached, and `largest_arena_bytes` is the most that one of them needs.
    """

    feeds: dict[str, str]
    fetches: dict[str, str]
    order: str
    stages: int
    guards: int
    steps: tuple[StepReport, ...]
    planned_bytes: int | None
    plans: int
    largest_arena_bytes: int


@dataclass(frozen=True)
class RunsReport:
    """Runs that started. `executions` counts a group of them once."""

    succeeded: int
    failed: int
    executions: int
    queue_seconds: float
    run_seconds: float
    last_run_seconds: float


@dataclass(frozen=True)
class Report:
    place: str
    threads: int
    builds: tuple[BuildReport, ...]
    runs: RunsReport


def describe(executable: Executable, plan: Plan | None = None) -> BuildReport:
    entry, build = executable.entry, executable.build
    plans = [cached for cached in PLANS.values() if cached.owner == executable.serial]
    arenas = (segment.launch.arena_bytes for p in plans for segment in p.segments.values())
    return BuildReport(
        feeds=_types([spec.name for spec in entry.feeds], build.inputs),
        fetches=_types(entry.fetches, build.outputs),
        order="parallel" if any(stage.is_wide for stage in build.stages) else "trace",
        stages=len(build.stages),
        guards=sum(len(stage.guards) for stage in build.stages),
        steps=tuple(_steps(build)),
        planned_bytes=plan.peak_bytes if plan else None,
        plans=len(plans),
        largest_arena_bytes=max(arenas, default=0),
    )


def _types(names: Sequence[str], values: Sequence[Value]) -> dict[str, str]:
    return {name: str(value.type or "unknown") for name, value in zip(names, values, strict=True)}


def _steps(build: Build) -> Iterator[StepReport]:
    nodes: list[tuple[Node, bool, int]] = []
    needs: list[set[int]] = []
    maker: dict[Value, int] = {}
    for number, task in enumerate(task for stage in build.stages for task in stage.tasks):
        first, work = len(nodes), task.work
        outside = {maker[value] for value in task.inputs if value in maker}
        if isinstance(work, Segment):
            for step in work.steps:
                nodes.append((step.node, True, number))
                needs.append({first + other for other in step.waits_for} or outside)
        else:
            nodes.append((work.node, False, number))
            needs.append(outside)
        maker.update(dict.fromkeys(work.outputs, len(nodes) - 1))
    for index, waits in enumerate(transitive_reduction(needs)):
        node, native, number = nodes[index]
        outputs = _types([value.name for value in node.outputs], node.outputs)
        op, kind = describe_step(node, native)
        yield StepReport(index, op, kind, number, node.sources, outputs, tuple(sorted(waits)))


class Usage:
    """What an interpreter and its clones have done."""

    def __init__(self) -> None:
        self._builds: weakref.WeakValueDictionary[int, Executable] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._succeeded = self._failed = self._queue_ns = self._run_ns = self._last_ns = 0
        self._executions = 0.0

    def note_build(self, executable: Executable) -> None:
        if executable.serial not in self._builds:
            with self._lock:
                self._builds[executable.serial] = executable

    def note_run(self, times: RunTimes, succeeded: bool, group_size: int) -> None:
        with self._lock:
            self._succeeded += succeeded
            self._failed += not succeeded
            self._executions += 1 / group_size
            self._queue_ns += times.started - times.submitted
            self._last_ns = times.ended - times.started
            self._run_ns += self._last_ns

    def report(self, place: str, threads: int) -> Report:
        with self._lock:
            seconds = (ns / 1e9 for ns in (self._queue_ns, self._run_ns, self._last_ns))
            runs = RunsReport(self._succeeded, self._failed, round(self._executions), *seconds)
            builds = list(self._builds.values())
        return Report(place, threads, tuple(map(describe, builds)), runs)
