"""What the runtime asks of a back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from plait.graph.ir import Graph
from plait.graph.types import Array, DType
from plait.kernels.lowering import Tiling
from plait.kernels.segment import Segment

Pass: TypeAlias = Callable[[Graph], Graph]
Precision: TypeAlias = Literal["float32", "tf32", "bfloat16"]
"""What the factors of float32 products are rounded to. Sums and results stay float32."""


@dataclass(frozen=True)
class Launch:
    """A segment with the shapes of one plan: all that a frame needs besides the arrays."""

    table: Array
    table_address: int
    arena_bytes: int
    scratch_bytes: int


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
