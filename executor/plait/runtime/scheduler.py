"""Takes runs through their stages: in one fixed order, or with independent tasks at once."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from plait.backends.backend import Backend
from plait.graph.types import Data
from plait.kernels.segment import Segment
from plait.runtime.blocks import SubBlock
from plait.runtime.build import Task
from plait.runtime.control import Control
from plait.runtime.entry import Entry
from plait.runtime.executable import GENERAL, LostWagerError, executable_for
from plait.runtime.openings import open_run
from plait.runtime.run import Run
from plait.runtime.steps import run_host_step, run_segment

type Order = Literal["auto", "trace", "parallel"]


@dataclass(frozen=True)
class Scheduler:
    """`offer` gives a function to an idle worker of the shared queue, if one turns up."""

    backend: Backend
    threads: int
    order: Order
    offer: Callable[[Callable[[], None]], None]

    def start(self, entry: Entry, feeds: Sequence[Data], control: Control, depth: int = 0) -> Run:
        control.check()
        return open_run(entry, self.backend, feeds, control, depth)

    def finish(self, runs: Sequence[Run]) -> None:
        """Advance runs of one build together. Each ends with its outputs or its own error."""
        for number, stage in enumerate(runs[0].executable.build.stages):
            if number:
                for run in _unfailed(runs):
                    run.attempt(run.enter_stage, number)
            wide = self.order == "parallel" or (self.order == "auto" and stage.is_wide)
            if wide and len(runs) == 1 and self.threads > 1:
                _ParallelStage(self, stage.tasks, runs[0]).lead()
                continue
            for index, task in enumerate(stage.tasks):
                self.run_task(task, index, _unfailed(runs))
                for run in _unfailed(runs):
                    run.done_reading(task.inputs)
        for run in runs:
            if isinstance(run.error, LostWagerError):
                run.error = None
                run.attempt(self._start_again, run)

    def _start_again(self, run: Run) -> None:
        entry, kinds = run.executable.entry, run.executable.key.kinds
        run.begin(executable_for(entry, kinds, self.backend, run.feeds, GENERAL))
        self.finish([run])

    def run_task(self, task: Task, index: int, runs: Sequence[Run]) -> None:
        if isinstance(task.work, Segment):
            run_segment(task.work, index, runs, self.threads)
            return
        for run in runs:
            blocks = {n: self._block(run, e) for n, e in task.work.blocks.items()}
            run.attempt(run_host_step, task.work, run, blocks)

    def _block(self, outer: Run, entry: Entry) -> SubBlock:
        start = partial(self.start, entry, control=outer.control, depth=outer.depth + 1)
        return SubBlock(start, self.finish, self.threads)


def _unfailed(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.error is None]


class _ParallelStage:
    """The caller works too and needs no one else, so a full queue cannot deadlock a run."""

    def __init__(self, scheduler: Scheduler, tasks: Sequence[Task], run: Run) -> None:
        self._scheduler, self._tasks, self._run = scheduler, tasks, run
        self._waiting = [len(task.waits_for) for task in tasks]
        self._ready = [(-task.priority, n) for n, task in enumerate(tasks) if not task.waits_for]
        heapq.heapify(self._ready)
        self._running = self._helpers = 0
        self._changed = threading.Condition()

    def lead(self) -> None:
        while True:
            self._work()
            with self._changed:
                self._changed.wait_for(lambda: self._has_work() or not self._running)
                if not self._has_work():
                    return

    def _help(self) -> None:
        self._work()
        with self._changed:
            self._helpers -= 1

    def _has_work(self) -> bool:
        return bool(self._ready) and self._run.error is None

    def _work(self) -> None:
        while (index := self._take()) is not None:
            task = self._tasks[index]
            try:
                self._run.attempt(self._scheduler.run_task, task, index, [self._run])
            finally:
                self._complete(task)

    def _take(self) -> int | None:
        with self._changed:
            if not self._has_work():
                return None
            _, index = heapq.heappop(self._ready)
            self._running += 1
            while self._helpers < min(len(self._ready), self._scheduler.threads - 1):
                self._helpers += 1
                self._scheduler.offer(self._help)
            return index

    def _complete(self, task: Task) -> None:
        with self._changed:
            self._running -= 1
            if self._run.error is None:
                self._run.done_reading(task.inputs)
            for follower in task.followers:
                self._waiting[follower] -= 1
                if not self._waiting[follower]:
                    heapq.heappush(self._ready, (-self._tasks[follower].priority, follower))
            self._changed.notify_all()
