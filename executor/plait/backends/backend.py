"""What the runtime asks of a back end."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from plait.graph.ir import Graph
from plait.graph.types import Array, DType
from plait.kernels.lowering import Tiling
from plait.kernels.segment import Segment

type Pass = Callable[[Graph], Graph]
type Precision = Literal["float32", "tf32", "bfloat16"]
"""What the factors of float32 products are rounded to. Sums and results stay float32."""


@dataclass(frozen=True)
class Launch:
    """A segment with the shapes of one plan: all that a frame needs besides the arrays."""

    table: Array
    table_address: int
    arena_bytes: int
    scratch_bytes: int


@dataclass(frozen=True)
class DeviceLaunch(Launch):
    """A launch on a GPU. Its frames are `DeviceFrame`s, and take `Resident`s among the arrays."""


@dataclass(eq=False)
class Resident:
    """Stands for an array that stays on the device. The frame that writes it sets its `berth`."""

    shape: tuple[int, ...]
    dtype: DType
    berth: object = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Call(NamedTuple):
    """One request's part in a run of a segment. `arrays` are its outputs, then its inputs."""

    launch: Launch
    arrays: Sequence[Array]
    deadline_ns: int | None


class BadIndex(NamedTuple):
    """`start` is the `Step.start` of the step that met it."""

    start: int
    given: int
    extent: int


class Frame(Protocol):
    """All the state of one group's run through one segment. Members are numbered as given."""

    def run(self, first: int, stop: int) -> None:
        """Run these steps for every member, with the GIL released."""

    def stop(self, member: int) -> None:
        """Give up on a member. Any thread may call this."""

    def was_stopped(self, member: int) -> bool: ...

    def bad_index(self, member: int) -> BadIndex | None: ...

    def read(
        self,
        member: int,
        base: int,
        offset: int,
        dtype: DType,
        shape: Sequence[int],
        strides: Sequence[int],
    ) -> Array:
        """A copy of a step's result, between steps."""

    def release(self) -> None: ...


class DeviceFrame(Frame, Protocol):
    device_ns: int
    """How long the last `run` computed, by device events."""

    def use_stream(self, stream: object) -> None:
        """Before `run`. The work goes to the first stream given, and waits for any others."""


class LinkedSegment(Protocol):
    """A segment whose kernels are loaded."""

    def launch(self, dynamic: Sequence[int], arena_bytes: int, scratch_bytes: int) -> Launch:
        """`dynamic` holds the values for the segment's `dynamic_positions`."""

    def frame(self, calls: Sequence[Call], threads: int, pooled: bool = True) -> Frame:
        """A frame that is not `pooled` has memory of its own, and may be kept and run again."""


class Backend(Protocol):
    @property
    def key(self) -> str:
        """Spells out everything about the back end that a build depends on."""

    @property
    def passes(self) -> Sequence[Pass]: ...

    @property
    def tiling(self) -> Tiling: ...

    def prepare(self, threads: int) -> None:
        """Do now whatever a first run on this many threads would have to."""

    def link(self, segment: Segment) -> LinkedSegment: ...


@runtime_checkable
class DeviceBackend(Backend, Protocol):
    def require_stream(self, stream: object) -> None:
        """Raise an `InputError` unless this is a stream of the back end's device."""


@dataclass(frozen=True)
class DeviceStats:
    """One GPU, as this process uses it. A stream here is a slot: one request or group in flight.

    Each run of a segment is a capture, a replay, a fallback after a failed capture, or the first
    of its shapes on its slot. `memory_bytes` and `pinned_bytes` are what Plait holds.
    """

    streams: int
    streams_in_use: int
    graphs: int
    captures: int
    replays: int
    fallbacks: int
    busy_seconds: float
    memory_bytes: int
    pinned_bytes: int
    total_memory_bytes: int
