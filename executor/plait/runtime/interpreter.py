"""Runs a program. Interpreters are cheap: builds, weights and the work queue are shared."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import get_args

from plait.backends.backend import DeviceBackend, Precision
from plait.errors import InputError
from plait.graph.program import Program
from plait.graph.types import Data
from plait.runtime import report
from plait.runtime.control import Control, Hook, RunTimes, StepEvent
from plait.runtime.entry import Entry
from plait.runtime.executable import executable_for, prepare
from plait.runtime.feeds import as_feed, as_result
from plait.runtime.places import default_threads, open_place, resolve_place
from plait.runtime.plaiting import run_here
from plait.runtime.profile import Profile, Profiler
from plait.runtime.requests import Fetch, Outputs, Request
from plait.runtime.run import Run
from plait.runtime.scheduler import Order, Scheduler
from plait.runtime.shortcuts import Shortcuts, signature

Feeds = Mapping[str, object]
Names = Sequence[str] | str | None

_MOST_THREADS = 1024
_SHORTEST_IGNORED_TIMEOUT = 0.001


class Interpreter:
    """Any number of threads may use one interpreter at once.

    `place` defaults to the first GPU if there is one, and `threads` to the cores that this
    process may use. `order` overrides the build's choice between one fixed order of steps
    ("trace") and running independent ones at once ("parallel"). The values named in `keep` are
    left in `scope` after each run.
    """

    def __init__(
        self,
        program: Program,
        threads: int | None = None,
        place: str | None = None,
        *,
        precision: Precision = "float32",
        order: Order = "auto",
        keep: Iterable[str] = (),
    ) -> None:
        if not isinstance(program, Program):
            raise InputError("an interpreter needs a program, as `plait.load` returns")
        self.program, self.place = program, resolve_place(place)
        self.threads = default_threads(self.place) if threads is None else threads
        if not isinstance(self.threads, int) or not 1 <= self.threads <= _MOST_THREADS:
            raise InputError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}")
        if order not in get_args(Order.__value__):
            known = ", ".join(get_args(Order.__value__))
            raise InputError(f"order must be one of {known}, not '{order}'")
        if precision not in get_args(Precision.__value__):
            known = ", ".join(get_args(Precision.__value__))
            raise InputError(f"precision must be one of {known}, not '{precision}'")
        self.precision = precision
        backend, self._queue = open_place(self.place, precision, self.threads)
        self._scheduler = Scheduler(backend, self.threads, order, self._queue.offer)
        self._entry = lru_cache(64)(partial(Entry.of, program))
        self._outputs = tuple(spec.name for spec in program.outputs)
        self._keep = (keep,) if isinstance(keep, str) else tuple(keep)
        self._shortcuts = Shortcuts()
        self._usage = report.Usage()
        self._own_state()

    def _own_state(self) -> None:
        self.scope: Outputs = {}
        """The kept values of the run that ended last."""
        self.last_times: RunTimes | None = None
        """When the run that ended last was submitted, started and ended."""
        self._hooks: tuple[Hook, ...] = ()
        self._stream: object = None

    def clone(self) -> Interpreter:
        """A twin with the same builds, weights and queue, and its own scope, hooks and stream."""
        twin = copy.copy(self)
        twin._own_state()
        return twin

    def switch_stream(self, stream: object) -> None:
        """Put later runs on this `cupy.cuda.Stream`, or with None, on Plait's own again.

        They then wait for whatever the stream waits for. Nothing is built or captured anew.
        """
        if stream is not None:
            if not isinstance(backend := self._scheduler.backend, DeviceBackend):
                raise InputError(f"only a GPU has streams, and this interpreter is on {self.place}")
            backend.require_stream(stream)
        self._stream = stream

    def prepare(self) -> None:
        """Build and compile for the declared inputs now, so that no request has to."""
        self._scheduler.backend.prepare(self.threads)
        for executable in prepare(self._declared_entry(), self._scheduler.backend):
            self._usage.note_build(executable)

    def run(self, feeds: Feeds, fetch: Names = None, timeout: float | None = None) -> Outputs:
        """Run on this thread, with help from idle cores. The results are the caller's to keep.

        Any named value can be fed or fetched. Without `fetch`, all declared outputs are.
        """
        outputs = self.run_if_cheap(feeds, fetch, timeout)
        return outputs or self._run_now(self._request(feeds, fetch, timeout, self._hooks))

    def run_if_cheap(
        self, feeds: Feeds, fetch: Names = None, timeout: float | None = None
    ) -> Outputs | None:
        """Like `run`, if feeds like these are known to take only microseconds. Otherwise None.

        For event loops, which must not block but would lose more by a hand-off to a thread.
        """
        if self._hooks or self._keep or type(feeds) is not dict:
            return None
        if timeout is not None and not timeout >= _SHORTEST_IGNORED_TIMEOUT:
            return None
        started = time.perf_counter_ns()
        outputs = self._shortcuts.run(signature(feeds, self._fetches(fetch)), feeds)
        if outputs is not None:
            self.last_times = RunTimes(started, started, time.perf_counter_ns())
            self._usage.note_run(self.last_times, succeeded=True, group_size=1)
        return outputs

    def run_many(
        self, requests: Iterable[Feeds], fetch: Names = None, timeout: float | None = None
    ) -> list[Outputs]:
        """Run requests of any shapes in shared passes over the weights. No answer changes."""
        pending = [self._request(feeds, fetch, timeout, self._hooks) for feeds in requests]
        run_here(pending, self._queue.pace)
        return [request.result() for request in pending]

    def submit(
        self,
        feeds: Feeds,
        fetch: Names = None,
        timeout: float | None = None,
        *,
        alone: bool = False,
        priority: int = 0,
    ) -> Fetch:
        """Run on the shared queue. The feeds must stay unchanged until the fetch is done.

        Requests that wait together run together, unless they are to run `alone`. Among those
        for one model, a higher `priority` starts sooner.
        """
        request = self._request(feeds, fetch, timeout, self._hooks)
        request.fetch = Fetch(request.control)
        self._queue.put(request, alone, priority)
        return request.fetch

    def add_hook(
        self,
        before: Callable[[StepEvent], object] | None = None,
        after: Callable[[StepEvent], object] | None = None,
    ) -> Callable[[], None]:
        """Call these around every step of later runs. Returns a function that removes them."""
        hook = Hook(before, after)
        self._hooks += (hook,)

        def remove() -> None:
            self._hooks = tuple(other for other in self._hooks if other is not hook)

        return remove

    def profile(self, feeds: Feeds, fetch: Names = None) -> Profile:
        """Run once, and time each step."""
        profiler = Profiler()
        request = self._request(feeds, fetch, None, (profiler.hook,))
        return profiler.profile(self._run_now(request), request.control.times)

    def describe(self, feeds: Feeds | None = None, fetch: Names = None) -> report.BuildReport:
        """How these feeds would run, or without any, those that the model declares."""
        if feeds is not None:
            request = self._request(feeds, fetch, None, ())
            run = self._scheduler.start(request.entry, request.feeds, request.control)
            return report.describe(run.executable, run.plan)
        entry = self._declared_entry()
        if (kinds := entry.declared_kinds()) is None:
            raise InputError("the model leaves an input's dtype or rank open, so feeds are needed")
        executable = executable_for(entry, kinds, self._scheduler.backend)
        is_static = not executable.build.stages[0].symbols
        return report.describe(executable, executable.plan(0, {}) if is_static else None)

    def report(self) -> report.Report:
        """The builds and runs of this interpreter and its clones."""
        return self._usage.report(self.place, self.threads)

    def _declared_entry(self) -> Entry:
        names = tuple(spec.name for spec in self.program.inputs)
        return self._entry(names, self._outputs + self._keep)

    def _fetches(self, fetch: Names) -> tuple[str, ...]:
        return (fetch,) if isinstance(fetch, str) else tuple(fetch or self._outputs)

    def _request(
        self, feeds: Feeds, fetch: Names, timeout: float | None, hooks: Sequence[Hook]
    ) -> Request:
        if not isinstance(feeds, Mapping):
            raise InputError("the feeds must be a mapping from names to arrays")
        names = self._fetches(fetch)
        entry = self._entry(tuple(feeds), names + self._keep)
        arrays = [as_feed(spec, feeds.get(spec.name)) for spec in entry.feeds]
        collect = partial(self._collect, names, signature(feeds, names), dict(feeds))
        control = Control(timeout, hooks, self._stream)
        return Request(self._scheduler, entry, arrays, control, collect)

    @staticmethod
    def _run_now(request: Request) -> Outputs:
        run_here([request])
        return request.result()

    def _collect(
        self, names: Sequence[str], key: Hashable | None, feeds: Feeds, run: Run
    ) -> Outputs:
        self.last_times = run.control.times
        self._usage.note_build(run.executable)
        self._usage.note_run(run.control.times, run.error is None, run.control.group_size)
        executable, results = run.executable, run.outputs()
        if key is not None:
            self._shortcuts.learn(key, feeds, run, names)

        def own(name: str) -> Data:
            position = executable.positions[name]
            return (
                results[position] if executable.is_fresh[position] else as_result(results[position])
            )

        if self._keep:
            self.scope = {
                name: as_result(results[executable.positions[name]]) for name in self._keep
            }
        return {name: own(name) for name in names}
