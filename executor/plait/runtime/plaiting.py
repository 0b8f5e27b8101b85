"""Decides which requests run together, and on which threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from plait.errors import RunError
from plait.runtime.requests import Request
from plait.runtime.run import Run
from plait.runtime.work_queue import WorkQueue, surviving

# Costs count multiply-adds. Past these limits a group gains little more, and only keeps its
# first members waiting.
_GROUP_COST = 3_000_000_000
_GROUP_BYTES = 64 << 20
_GROUP_SIZE = 64
_LONG_COST = 10_000_000_000


class Member(NamedTuple):
    request: Request
    run: Run


def run_together(group: Sequence[Member]) -> None:
    """The members must have one build."""
    if not (group := [member for member in group if member.request.claim()]):
        return
    started = time.perf_counter_ns()
    runs = [run for _, run in group]
    for run in runs:
        run.control.times.started, run.control.group_size = started, len(group)
        run.attempt(run.control.check)
    try:
        group[0].request.scheduler.finish(runs)
    except Exception as error:
        for run in runs:
            run.fail(error)
    except BaseException as error:
        # Ctrl+C, or an exit from a hook. It goes on up, but no caller is left waiting.
        for run in runs:
            run.fail(RunError(f"the run was interrupted by {type(error).__name__}"))
        raise
    finally:
        for request, run in group:
            request.end(run)


def take_groups(waiting: Iterator[Request], pace: int = 1) -> list[list[Member]]:
    """Take requests up to a budget of work and memory. One that fills it on its own runs last.

    `pace` is how many times faster than a core the place is, and scales the budget.
    """
    most_cost, most_bytes = _GROUP_COST * pace, _GROUP_BYTES * pace
    groups: dict[int, list[Member]] = {}
    cost = nbytes = size = 0
    for request in waiting:
        if (run := request.plan()) is None:
            continue
        if request.alone or run.plan.cost > most_cost or not run.executable.gains_from_groups:
            return [*groups.values(), [Member(request, run)]]
        groups.setdefault(run.executable.serial, []).append(Member(request, run))
        cost, nbytes, size = cost + run.plan.cost, nbytes + run.plan.peak_bytes, size + 1
        if cost >= most_cost or nbytes >= most_bytes or size >= _GROUP_SIZE:
            break
    return list(groups.values())


def run_here(requests: Sequence[Request], pace: int = 1) -> None:
    """Run all of them on the calling thread."""
    waiting = iter(requests)
    while groups := take_groups(waiting, pace):
        for group in groups:
            run_together(group)


class SharedQueue:
    """The queue of a place.

    Runs that are long, and runs whose length depends on their data, are each passed on to
    workers of their own. The system then shares the cores, and short runs never wait for them.
    """

    def __init__(self, threads: int, pace: int = 1) -> None:
        self.pace = pace
        self._arrivals = WorkQueue(threads, self._serve)
        self._long = WorkQueue(threads, _serve_one)
        self._open_ended = WorkQueue(threads, _serve_one)
        self.offer: Callable[[Callable[[], None]], None] = self._arrivals.offer

    def put(self, request: Request, alone: bool, priority: int) -> None:
        request.alone, request.priority = alone, priority
        _wait_in(self._arrivals, request, request)

    def _serve(self, waiting: Iterator[Request]) -> None:
        for group in take_groups(waiting, self.pace):
            request, run = group[0]
            if run.executable.is_open_ended:
                _wait_in(self._open_ended, request, group)
            elif run.plan.cost > _LONG_COST * self.pace:
                _wait_in(self._long, request, group)
            else:
                with surviving():
                    run_together(group)


def _wait_in[Job](queue: WorkQueue[Job], request: Request, job: Job) -> None:
    lane = request.entry.key, request.scheduler.order
    withdraw = queue.put(lane, job, request.priority)
    if request.fetch:
        request.fetch.waits_in(withdraw)


def _serve_one(waiting: Iterator[list[Member]]) -> None:
    if group := next(waiting, None):
        run_together(group)
