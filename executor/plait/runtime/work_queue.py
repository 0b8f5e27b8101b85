"""The queue that all interpreters of a place share. A free worker takes what waits."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import logging
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from operator import itemgetter

type _Rank = tuple[int, int]

_rank_of = itemgetter(0)


@contextlib.contextmanager
def surviving() -> Iterator[None]:
    """A worker that ended would leave its queue unserved, with nothing to show for it."""
    try:
        yield
    except BaseException:
        logging.getLogger("plait").exception("A worker met an error, and goes on")


class WorkQueue[Job]:
    """Jobs wait in lanes, which take turns so that a busy model does not starve another.

    A worker calls `serve` with an iterator over one lane's jobs, highest priority first and then
    oldest first. It takes as many as it likes.
    """

    def __init__(self, threads: int, serve: Callable[[Iterator[Job]], None]) -> None:
        self.threads, self._serve = threads, serve
        self._tickets = itertools.count()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lanes: OrderedDict[Hashable, deque[tuple[_Rank, Job]]] = OrderedDict()
        self._offers: deque[Callable[[], None]] = deque(maxlen=self.threads)
        self._arrived = threading.Condition(threading.Lock())
        self._workers = self._idle = 0

    def put(self, lane: Hashable, job: Job, priority: int = 0) -> Callable[[], Job | None]:
        """Returns a function that takes the job back, if it is still waiting."""
        with self._arrived:
            rank = -priority, next(self._tickets)
            jobs = self._lanes.setdefault(lane, deque())
            if jobs and rank < jobs[-1][0]:
                bisect.insort(jobs, (rank, job), key=_rank_of)
            else:
                jobs.append((rank, job))
            self._wake()
        return partial(self._withdraw, lane, rank)

    def _withdraw(self, lane: Hashable, rank: _Rank) -> Job | None:
        with self._arrived:
            jobs = self._lanes.get(lane, deque())
            index = bisect.bisect_left(jobs, rank, key=_rank_of)
            if index == len(jobs) or jobs[index][0] != rank:
                return None
            _, job = jobs[index]
            del jobs[index]
            if not jobs:
                del self._lanes[lane]
            return job

    def offer(self, assist: Callable[[], None]) -> None:
        """Work that helps a run in progress. It may be done late or never."""
        with self._arrived:
            self._offers.append(assist)
            self._wake()

    def _wake(self) -> None:
        if self._idle:
            self._idle -= 1
            self._arrived.notify()
        elif self._workers < self.threads:
            self._workers += 1
            name = f"plait-worker-{self._workers}"
            threading.Thread(target=self._work, name=name, daemon=True).start()

    def _work(self) -> None:
        while True:
            with surviving():
                self._next()()

    def _next(self) -> Callable[[], None]:
        with self._arrived:
            while not self._lanes and not self._offers:
                self._idle += 1
                self._arrived.wait()
            if not self._lanes:
                return self._offers.popleft()
            lane = next(iter(self._lanes))
            self._lanes.move_to_end(lane)
            return partial(self._serve, self._drain(lane))

    def _drain(self, lane: Hashable) -> Iterator[Job]:
        while True:
            with self._arrived:
                if (jobs := self._lanes.get(lane)) is None:
                    return
                _, job = jobs.popleft()
                if not jobs:
                    del self._lanes[lane]
            yield job
