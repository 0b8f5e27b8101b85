"""Plain counters, cheap enough for every request. Only the event loop touches them."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

BUCKET_SECONDS = tuple(
    round(step * 10.0**power, 6) for power in range(-4, 2) for step in (1, 2.5, 5)
)
_BUCKET_NS = tuple(round(seconds * 1e9) for seconds in BUCKET_SECONDS)


@dataclass(slots=True)
class Durations:
    """A histogram, with one more count than buckets for what lies beyond the last."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    total_ns: int = 0

    def add(self, nanoseconds: int) -> None:
        self.counts[bisect_left(_BUCKET_NS, nanoseconds)] += 1
        self.total_ns += nanoseconds


@dataclass(slots=True)
class ModelStatistics:
    statuses: Counter[int] = field(default_factory=lambda: Counter({200: 0}))
    in_flight: int = 0
    request: Durations = field(default_factory=Durations)
    queue: Durations = field(default_factory=Durations)
    run: Durations = field(default_factory=Durations)
