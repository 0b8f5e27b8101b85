"""What a caller can do to a run while it lasts: stop it, limit it and watch it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from plait.errors import CancelledError, DeadlineError, InputError
from plait.graph.ir import Node
from plait.graph.types import Data

type StepKind = Literal["native", "portable", "borrowed"]


def describe_step(node: Node, native: bool) -> tuple[str, StepKind]:
    """The op that a step runs, and whose code runs it."""
    if node.op == "Borrowed":
        return node.attributes["op_type"], "borrowed"
    return node.op, "native" if native else "portable"


@dataclass(frozen=True)
class StepEvent:
    """`sources` are the model's nodes that the step stands for. `depth` counts enclosing blocks.

    After the step, `outputs` holds copies of its results by name, and `device_ns` how long it
    took by device events, if it ran on a GPU.
    """

    op: str
    kind: StepKind
    sources: tuple[str, ...]
    depth: int
    outputs: Mapping[str, Data] = field(default_factory=dict)
    device_ns: int | None = None


@dataclass(frozen=True, eq=False)
class Hook:
    """Called on the thread that runs the step. An exception from either fails that run."""

    before: Callable[[StepEvent], object] | None = None
    after: Callable[[StepEvent], object] | None = None
    wants_outputs: bool = True


@dataclass
class RunTimes:
    """By `time.perf_counter_ns`. Each is 0 until it has happened."""

    submitted: int
    started: int = 0
    ended: int = 0
    device_ns: int = 0
    """Not a moment: how long a GPU computed for the run's group, by device events."""


class Control:
    """Belongs to one request, and is shared with the runs of its sub-blocks."""

    def __init__(self, timeout: float | None, hooks: Sequence[Hook], stream: object = None) -> None:
        self.hooks, self.stream = hooks, stream
        self.times = RunTimes(time.perf_counter_ns())
        self.deadline_ns: int | None = None
        if timeout is not None:
            if not timeout >= 0:
                raise InputError(f"the timeout must be a number of seconds, not {timeout}")
            self.deadline_ns = _now_ns() + int(min(timeout, 1e9) * 1e9)
        self.stoppers: set[Callable[[], None]] = set()
        """How to interrupt each piece of native code that is running for this request."""
        self.cancelled = False
        self.group_size = 1

    def cancel(self) -> None:
        self.cancelled = True
        for stop in self.stoppers.copy():
            stop()

    def check(self) -> None:
        """Raise if nobody wants the answer any more."""
        if self.cancelled:
            raise CancelledError("the run was cancelled")
        if self.deadline_ns is not None and _now_ns() >= self.deadline_ns:
            raise DeadlineError("the run passed its deadline")


def _now_ns() -> int:
    """The clock that the native driver reads."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)
