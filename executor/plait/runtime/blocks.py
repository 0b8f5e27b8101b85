"""Runs a sub-block for its op: once, or for many trips in one native call."""

from collections.abc import Callable, Sequence

import numpy as np

from plait.backends.backend import Call, DeviceLaunch
from plait.backends.repeating import Move, RepeatingFrame
from plait.graph.types import BOOL, Array, Data
from plait.kernels.segment import Segment
from plait.ops.evaluate import Repeatable, Repetition, Trips
from plait.runtime.run import Run

# One call ends after about this much, so that a cancelled run soon notices. Costs count
# multiply-adds.
_CALL_COST = 200_000_000
_CALL_BYTES = 4 << 20
_MOST_REFUSALS = 2
"""A state's shape may settle after the first trip. If not, it is taken never to."""


class SubBlock(Repeatable):
    """Serves one run of one op. `start` plans a run of the block, and `finish` completes it."""

    def __init__(
        self,
        start: Callable[[Sequence[Data]], Run],
        finish: Callable[[Sequence[Run]], None],
        threads: int,
    ) -> None:
        self._start, self._finish, self._threads = start, finish, threads
        self._refusals = 0

    def __call__(self, inputs: Sequence[Data]) -> list[Data]:
        run = self._start(inputs)
        self._finish([run])
        return run.outputs()

    def repeat(self, repetition: Repetition) -> Trips | None:
        if self._refusals == _MOST_REFUSALS:
            return None
        run = self._start(repetition.inputs)
        segment = _only_segment(run, repetition)
        trips = _repeat(run, segment, repetition, self._threads) if segment else None
        self._refusals += trips is None
        return trips


def _only_segment(run: Run, repetition: Repetition) -> Segment | None:
    """The block's one native call, if every trip on inputs of these shapes has the same plan."""
    executable = run.executable
    changing = [executable.entry.feeds[n].name for n in (*repetition.carried, *repetition.streams)]
    if run.control.hooks or not set(changing).isdisjoint(executable.deciding_feeds):
        return None
    if not all(value.type and value.dtype.kind in "biuf" for value in executable.build.inputs):
        return None
    match executable.works:
        case [Segment() as segment] if len(executable.build.stages) == 1:
            return None if isinstance(run.plan.segments[0].launch, DeviceLaunch) else segment
    return None


def _repeat(run: Run, segment: Segment, repetition: Repetition, threads: int) -> Trips | None:
    """Gives None for a run that fails too, since the usual way will then say why."""
    build, plan = run.executable.build, run.plan.segments[0]
    arrays = {
        v: np.empty(s, v.dtype) for v, s in zip(segment.outputs, plan.output_shapes, strict=True)
    }
    for position in (*repetition.carried, *repetition.streams):
        arrays[build.inputs[position]] = np.array(repetition.inputs[position], order="C")
    for value in (*segment.inputs, *build.outputs):
        if value not in arrays:
            arrays[value] = np.asarray(run.read(value), order="C")
    state = [arrays[build.inputs[position]] for position in repetition.carried]
    results = [arrays[value] for value in build.outputs]
    carries = [Move(new, old) for new, old in zip(results, state, strict=False) if new is not old]
    if not all(_can_carry(move, state) for move in carries) or any(
        r.dtype.hasobject for r in results
    ):
        return None
    going = state[0] if repetition.conditional else None
    if going is not None and (going.dtype != BOOL or going.size != 1):
        return None
    items = results[len(state) :]
    streamed = [arrays[build.inputs[position]] for position in repetition.streams]
    affordable = min(
        _CALL_COST // (run.plan.cost + 1),
        _CALL_BYTES // (sum(array.nbytes for array in (*items, *streamed)) + 1),
    )
    trips = min(*map(len, repetition.streams.values()), max(affordable, 1))
    streams = (np.ascontiguousarray(stream[:trips]) for stream in repetition.streams.values())
    stacks = [np.empty((trips, *item.shape), item.dtype) for item in items]
    bound = [arrays[value] for value in (*segment.outputs, *segment.inputs)]
    frame = plan.code.frame([Call(plan.launch, bound, run.control.deadline_ns)], threads)
    try:
        if not isinstance(frame, RepeatingFrame):
            return None
        before, after = list(map(Move, streams, streamed)), [*map(Move, items, stacks), *carries]
        made = frame.repeat(trips, before, after, going)
    finally:
        frame.release()
    return None if frame.was_stopped(0) else Trips(made, [*state, *(s[:made] for s in stacks)])


def _can_carry(move: Move, state: Sequence[Array]) -> bool:
    """The state must keep its types, and no part may be overwritten before another has read it."""
    new, old = move
    return (new.shape, new.dtype) == (old.shape, old.dtype) and all(new is not s for s in state)
