"""Times each step of a run."""

import json
import os
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait.graph.types import Data
from plait.runtime.control import Hook, RunTimes, StepEvent, StepKind


@dataclass(frozen=True)
class StepTime:
    """A step with sub-blocks spans their steps, which have a greater `depth`."""

    op: str
    kind: StepKind
    sources: tuple[str, ...]
    depth: int
    thread: int
    started: int
    ended: int


@dataclass(frozen=True)
class Profile:
    """Times are by `time.perf_counter_ns`."""

    outputs: dict[str, Data]
    times: RunTimes
    steps: tuple[StepTime, ...]

    def chrome_trace(self) -> dict[str, Any]:
        """The steps in the Trace Event Format, which Perfetto and chrome://tracing open."""
        events = [
            {
                "name": step.op,
                "cat": step.kind,
                "ph": "X",
                "pid": os.getpid(),
                "tid": step.thread,
                "ts": (step.started - self.times.started) / 1e3,
                "dur": (step.ended - step.started) / 1e3,
                "args": {"sources": list(step.sources)},
            }
            for step in self.steps
        ]
        return {"traceEvents": events, "displayTimeUnit": "ms"}

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.chrome_trace()), encoding="utf-8")

    def __str__(self) -> str:
        """The time by op, slowest first."""
        nanoseconds: Counter[tuple[str, StepKind]] = Counter()
        counts = Counter((step.op, step.kind) for step in self.steps)
        for step in self.steps:
            nanoseconds[step.op, step.kind] += step.ended - step.started
        return "\n".join(
            f"{total / 1e6:9.3f} ms {counts[op, kind]:5} x {op} ({kind})"
            for (op, kind), total in nanoseconds.most_common()
        )


class Profiler:
    def __init__(self) -> None:
        self.hook = Hook(self._before, self._after, wants_outputs=False)
        self._open: defaultdict[int, list[int]] = defaultdict(list)
        self._steps: list[StepTime] = []

    def profile(self, outputs: dict[str, Data], times: RunTimes) -> Profile:
        return Profile(outputs, times, tuple(sorted(self._steps, key=lambda step: step.started)))

    def _before(self, event: StepEvent) -> None:
        self._open[threading.get_ident()].append(time.perf_counter_ns())

    def _after(self, event: StepEvent) -> None:
        ended, thread = time.perf_counter_ns(), threading.get_ident()
        started = self._open[thread].pop()
        if event.device_ns is not None:
            started = max(started, ended - event.device_ns)
        step = StepTime(event.op, event.kind, event.sources, event.depth, thread, started, ended)
        self._steps.append(step)
