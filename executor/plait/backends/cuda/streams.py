"""Spreads a segment's steps over a few streams, and finds the edges that then need an event."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

LANES = 3
"""The streams of a slot. Three are enough for queries, keys and values."""

START = -1
"""Stands for the upload, which comes before every step, on lane 0."""


@dataclass(frozen=True)
class StreamPlan:
    """Each step's lane, and the steps on other lanes whose events it waits for.

    `joins` are what lane 0 waits for at the end, before anything goes to the host.
    """

    lanes: tuple[int, ...]
    waits: tuple[tuple[int, ...], ...]
    joins: tuple[int, ...]
    signals: frozenset[int]
    """The steps that an event follows."""


def plan_streams(dependencies: Sequence[Collection[int]]) -> StreamPlan:
    """An edge gets an event only if neither a stream's order nor another event implies it."""
    # Sets of steps are bit masks, in which `START` is the lowest bit.
    ancestors, finished = {START: 1}, {START: 1}
    tails: dict[int, int] = {0: START}
    lanes, waits = [], []

    def follow(lane: int, needs: Collection[int]) -> tuple[tuple[int, ...], int]:
        known, awaited = finished[tails[lane]] if lane in tails else 0, []
        for need in sorted({*needs, START}, reverse=True):
            if not known >> need + 1 & 1:
                awaited.append(need)
                known |= finished[need]
        return tuple(awaited), known

    for step, needs in enumerate(dependencies):
        ancestors[step] = 1 << step + 1 | 1
        for need in needs:
            ancestors[step] |= ancestors[need]
        # A lane costs no parallelism if its last step has to come first anyway.
        free = [lane for lane, tail in tails.items() if ancestors[step] >> tail + 1 & 1]
        if free:
            lane = max(free, key=tails.__getitem__)
        else:
            lane = len(tails) if len(tails) < LANES else min(tails, key=tails.__getitem__)
        awaited, known = follow(lane, needs)
        finished[step], tails[lane] = known | 1 << step + 1, step
        lanes.append(lane)
        waits.append(awaited)
    joins, _ = follow(0, tails.values())
    signals = frozenset(step for awaited in (*waits, joins) for step in awaited)
    return StreamPlan(tuple(lanes), tuple(waits), joins, signals)
