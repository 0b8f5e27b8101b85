"""Keeps whole frames ready for runs so small that laying one out would take longer than they do."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plait.backends.backend import Call, DeviceLaunch
from plait.graph.ir import Value
from plait.graph.types import Array
from plait.kernels.segment import Segment
from plait.runtime.build import HostStep
from plait.runtime.executable import PLANS
from plait.runtime.run import Run

_GREATEST_COST = 4_000_000
_GREATEST_BYTES = 1 << 20
_MOST_SHORTCUTS = 64


class Labels(NamedTuple):
    """Text that a classifier picks from a table. No kernel can, but it takes no time."""

    table: Array
    indices: Value


def _labels(works: Sequence[Segment | HostStep], segment: Segment) -> dict[Value, Labels]:
    found = {}
    for node in (work.node for work in works if isinstance(work, HostStep)):
        if node.op == "Gather" and node.operands[1] in segment.outputs:
            table, indices = node.operands
            if table.constant is not None and table.rank == 1 and indices.rank:
                found[node.outputs[0]] = Labels(table.constant, indices)
    return found


class _Shortcut:
    """A frame bound to arrays of its own, which feeds are copied into and results out of."""

    def __init__(
        self, run: Run, segment: Segment, labels: Mapping[Value, Labels], fetches: Sequence[str]
    ) -> None:
        executable, plan = run.executable, run.plan.segments[0]
        shapes = (*plan.output_shapes, *plan.input_shapes)
        values = (*segment.outputs, *segment.inputs)
        arrays = {v: np.empty(shape, v.dtype) for v, shape in zip(values, shapes, strict=True)}
        feeds = zip(executable.entry.feeds, executable.build.inputs, strict=True)
        self._inputs = [(spec.name, arrays[value]) for spec, value in feeds if value in arrays]

        def reader(value: Value) -> Callable[[], Array]:
            if value in labels:
                return partial(labels[value].table.take, arrays[labels[value].indices])
            return arrays[value].copy

        outputs = executable.build.outputs
        self._outputs = [(name, reader(outputs[executable.positions[name]])) for name in fetches]
        arrays |= {value: array for value, array in run.plan.literals.items() if value in arrays}
        self._plan = plan  # It keeps alive the code and weights that the frame points at.
        self._steps = len(segment.steps)
        self._frame = plan.code.frame([Call(plan.launch, list(arrays.values()), None)], 1, False)

    def run(self, feeds: Mapping[str, object]) -> dict[str, Array] | None:
        for name, array in self._inputs:
            array[...] = feeds[name]
        self._frame.run(0, self._steps)
        if self._frame.was_stopped(0):
            return None
        try:
            return {name: read() for name, read in self._outputs}
        except IndexError:
            return None


def signature(feeds: Mapping[str, object], fetches: tuple[str, ...]) -> Hashable | None:
    """Feeds with one signature pass the same checks and, deciding feeds apart, find one plan."""
    parts: list[Hashable] = [fetches]
    for name, feed in feeds.items():
        if type(feed) is not np.ndarray:
            return None
        parts += name, feed.dtype, feed.shape
    return tuple(parts)


class Shortcuts:
    """A shortcut is out of the table while it runs, so no two threads share one."""

    def __init__(self) -> None:
        self._ready: dict[Hashable, _Shortcut] = {}
        self._lock = threading.Lock()
        self._deciding: tuple[str, ...] = ()
        """The feeds whose elements have been seen to choose a build or a plan."""

    def _with_elements(self, key: Hashable, feeds: Mapping[str, Any]) -> Hashable:
        if not (names := self._deciding) or key is None:
            return key
        return key, *[(name, feeds[name].tobytes()) for name in names if name in feeds]

    def run(self, key: Hashable, feeds: Mapping[str, object]) -> dict[str, Array] | None:
        """None if there is no shortcut, or if it fails: the usual way will then say why."""
        key = self._with_elements(key, feeds)
        if (shortcut := self._ready.pop(key, None)) is None:
            return None
        if (outputs := shortcut.run(feeds)) is not None:
            self._ready[key] = shortcut
            PLANS.count_hit()
        return outputs

    def learn(
        self, key: Hashable, feeds: Mapping[str, object], run: Run, fetches: Sequence[str]
    ) -> None:
        """Make a shortcut from a run that succeeded, if it is one small native call."""
        if run.plan.cost > _GREATEST_COST:
            return
        if deciding := run.executable.deciding_feeds:
            with self._lock:
                self._deciding = tuple(sorted({*self._deciding, *deciding}))
        if (key := self._with_elements(key, feeds)) in self._ready:
            return
        match run.executable.works:
            case [Segment() as segment, *others] if len(run.executable.build.stages) == 1:
                if isinstance(run.plan.segments[0].launch, DeviceLaunch):
                    return
                shapes = run.plan.segments[0].input_shapes
                sizes = (
                    np.prod(s) * v.dtype.itemsize
                    for v, s in zip(segment.inputs, shapes, strict=True)
                )
                fits = run.plan.peak_bytes + sum(sizes) <= _GREATEST_BYTES
                labels = _labels(others, segment)
                is_whole = set(run.executable.build.outputs) <= {*segment.outputs, *labels}
                if fits and is_whole and len(labels) == len(others):
                    self._add(key, _Shortcut(run, segment, labels, fetches))

    def _add(self, key: Hashable, shortcut: _Shortcut) -> None:
        with self._lock:
            self._ready[key] = shortcut
            for oldest in list(self._ready)[:-_MOST_SHORTCUTS]:
                self._ready.pop(oldest, None)
