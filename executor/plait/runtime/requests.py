"""A caller's request, from its arrival to its answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from plait.graph.types import Data
from plait.runtime.control import Control, RunTimes
from plait.runtime.entry import Entry
from plait.runtime.run import Run
from plait.runtime.scheduler import Scheduler

Outputs = dict[str, Data]


class Fetch(Future[Outputs]):
    """The outputs of a submitted run. `cancel` stops the run even if it has started.

    A run that is stopped that way ends with `plait.CancelledError`.
    """

    def __init__(self, control: Control) -> None:
        super().__init__()
        self._control = control
        self._withdrawals: list[Callable[[], object | None]] = []

    @property
    def times(self) -> RunTimes:
        return self._control.times

    @property
    def group_size(self) -> int:
        """How many requests ran together with this one, itself included."""
        return self._control.group_size

    def cancel(self) -> bool:
        if not super().cancel():
            self._control.cancel()
            return False
        # Left in a queue, the request would keep its feeds alive until its turn.
        if any(withdraw() for withdraw in self._withdrawals):
            self.set_running_or_notify_cancel()
        return True

    def waits_in(self, withdraw: Callable[[], object | None]) -> None:
        """`withdraw` takes the request out of a queue, and gives None if it has left already."""
        self._withdrawals.append(withdraw)


@dataclass(eq=False)
class Request:
    """`collect` turns the finished run into its answer. Either that or the error is kept here."""

    scheduler: Scheduler
    entry: Entry
    feeds: Sequence[Data]
    control: Control
    collect: Callable[[Run], Outputs]
    fetch: Fetch | None = None
    outcome: Outputs | Exception | None = None
    alone: bool = False
    priority: int = 0

    def plan(self) -> Run | None:
        """Its run, ready to start, unless it has been cancelled, has expired or does not fit."""
        if self.fetch and self.fetch.cancelled():
            self.claim()
            return None
        self.control.times.started = time.perf_counter_ns()
        try:
            return self.scheduler.start(self.entry, self.feeds, self.control)
        except Exception as error:
            if self.claim():
                self._settle(error)
            return None

    def claim(self) -> bool:
        """Call once, as it starts. False if it was cancelled while it waited."""
        return self.fetch is None or self.fetch.set_running_or_notify_cancel()

    def end(self, run: Run) -> None:
        self.control.times.ended = time.perf_counter_ns()
        try:
            outputs = self.collect(run)
        except Exception as error:
            self._settle(error)
        else:
            self._settle(outputs)

    def result(self) -> Outputs:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome

    def _settle(self, outcome: Outputs | Exception) -> None:
        self.control.times.ended = self.control.times.ended or time.perf_counter_ns()
        if self.fetch is None:
            self.outcome = outcome
        elif isinstance(outcome, Exception):
            self.fetch.set_exception(outcome)
        else:
            self.fetch.set_result(outcome)
