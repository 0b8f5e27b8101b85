"""Plain counters, cheap enough for every request. Only the event loop touches them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from operator import add
from typing import Self

from plait import RunTimes

BUCKET_SECONDS = tuple(
    round(step * 10.0**power, 6) for power in range(-4, 2) for step in (1, 2.5, 5)
)
_BUCKET_NS = tuple(round(seconds * 1e9) for seconds in BUCKET_SECONDS)


@dataclass(slots=True)
class Durations:
    """A histogram, with one more count than buckets for what lies beyond the last."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    total_ns: int = 0

    def __iadd__(self, other: Self) -> Self:
        self.counts = list(map(add, self.counts, other.counts, strict=True))
        self.total_ns += other.total_ns
        return self


@dataclass(slots=True)
class GroupFigures:
    """The successful requests that ran in groups of one size."""

    requests: int = 0
    run_ns: int = 0


@dataclass(slots=True)
class ModelStatistics:
    """`rows` are of successes, `failures` by HTTP status, and `last_ns` by `perf_counter_ns`."""

    in_flight: int = 0
    rows: int = 0
    failures: Counter[int] = field(default_factory=Counter)
    failure_ns: int = 0
    last_ns: int = 0
    request: Durations = field(default_factory=Durations)
    queue: Durations = field(default_factory=Durations)
    run: Durations = field(default_factory=Durations)
    groups: defaultdict[int, GroupFigures] = field(
        default_factory=partial(defaultdict, GroupFigures)
    )

    def note_success(
        self, rows: int, arrived: int, times: RunTimes, group_size: int, encoded: int
    ) -> None:
        # Written out, since three more calls would be felt by the smallest models.
        request, queue, run, group = self.request, self.queue, self.run, self.groups[group_size]
        elapsed = encoded - arrived
        request.counts[bisect_left(_BUCKET_NS, elapsed)] += 1
        request.total_ns += elapsed
        elapsed = times.started - times.submitted
        queue.counts[bisect_left(_BUCKET_NS, elapsed)] += 1
        queue.total_ns += elapsed
        elapsed = times.ended - times.started
        run.counts[bisect_left(_BUCKET_NS, elapsed)] += 1
        run.total_ns += elapsed
        group.run_ns += elapsed
        group.requests += 1
        self.rows += rows
        self.last_ns = encoded

    def note_failure(self, arrived: int, status: int, failed: int) -> None:
        self.failures[status] += 1
        self.failure_ns += failed - arrived

    @property
    def successes(self) -> int:
        return sum(self.request.counts)

    @property
    def executions(self) -> dict[int, int]:
        """By group size. Rounded up, since some members of a group may have failed."""
        return {size: -(-group.requests // size) for size, group in sorted(self.groups.items())}

    def __iadd__(self, other: Self) -> Self:
        self.in_flight += other.in_flight
        self.rows += other.rows
        self.failures += other.failures
        self.failure_ns += other.failure_ns
        self.last_ns = max(self.last_ns, other.last_ns)
        self.request += other.request
        self.queue += other.queue
        self.run += other.run
        for size, group in other.groups.items():
            self.groups[size].requests += group.requests
            self.groups[size].run_ns += group.run_ns
        return self
