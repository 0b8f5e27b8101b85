"""Times several functions against each other, and prints tables."""

import statistics
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial

_BURST_SECONDS = 0.2
_SETTLING_SECONDS = 0.25
"""Engines leave threads spinning after a run, which would slow the next engine."""


def burst_milliseconds(run: Callable[[], object]) -> float:
    """The median of a short burst of runs."""
    time.sleep(_SETTLING_SECONDS)
    run()
    times: list[float] = []
    end = time.perf_counter() + _BURST_SECONDS
    while time.perf_counter() < end or len(times) < 3:
        times.append(seconds_of(run))
    return statistics.median(times) * 1e3


def in_turns(timers: Mapping[Hashable, Callable[[], float]], rounds: int) -> dict[Hashable, float]:
    """Each timer's median. They take turns, so that a drift in the machine's speed meets all."""
    figures = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, map(statistics.median, zip(*figures, strict=True)), strict=True))


def median_milliseconds(
    contenders: Mapping[Hashable, Callable[[], object]], rounds: int = 5
) -> dict[Hashable, float]:
    return in_turns({n: partial(burst_milliseconds, run) for n, run in contenders.items()}, rounds)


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


def shown(figure: float | None) -> str:
    """To three digits, with no exponent."""
    return "" if figure is None else f"{float(f'{figure:.3g}'):g}"
