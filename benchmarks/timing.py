"""Times several functions against each other, and prints tables."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

_SETTLING_SECONDS = 0.25
"""Engines leave threads spinning after a run, which would slow the next engine."""


def median_milliseconds(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.2
) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed meets them all."""
    medians: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(_SETTLING_SECONDS)
            run()
            times: list[float] = []
            end = time.perf_counter() + seconds
            while time.perf_counter() < end or len(times) < 3:
                times.append(seconds_of(run))
            medians[name].append(statistics.median(times) * 1e3)
    return {name: statistics.median(values) for name, values in medians.items()}


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, each row as soon as it is ready."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
