"""The geometry of sliding windows. It is written over dims, so rules and computations share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Self

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.guards import Guard
from plait.graph.types import Array, Shape

type Ints = Sequence[int] | None
type Require = Callable[..., None]
"""`Shapes.require` in a rule, and `require_now` in a computation."""

_SAME = ("SAME_UPPER", "SAME_LOWER")


def require_now(holds: Dim, message: str, *details: Dim | Shape) -> None:
    if not holds:
        raise ValueError(Guard(holds, "", message, details).explain().removeprefix(": "))


@dataclass(frozen=True)
class Sweep:
    """A window that takes `count` positions along an axis of `extent` elements.

    At position `i`, tap `k` lies on element `i * stride + k * dilation - before`.
    """

    extent: Dim
    count: Dim
    taps: int
    stride: int
    dilation: int
    before: Dim
    after: Dim

    @property
    def reach(self) -> Dim:
        """The distance covered by all positions, from the start of the padding."""
        return (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def trimmed(self) -> Self:
        """Without the taps at either end that lie in the padding at every position."""
        before, travel = int(self.before), (int(self.count) - 1) * self.stride
        first = min(max(before - travel, 0) // self.dilation, self.taps - 1)
        last = min((before + int(self.extent) - 1) // self.dilation, self.taps - 1)
        return replace(self, taps=max(last - first, 0) + 1, before=before - first * self.dilation)

    def tap(self, index: int) -> slice:
        """What one tap meets on the padded axis."""
        start = index * self.dilation
        return slice(start, start + int(self.count) * self.stride, self.stride)


def _per_axis(name: str, given: Ints, length: int, least: int) -> list[int]:
    numbers = [int(number) for number in given] if given else [least] * length
    if len(numbers) != length or min(numbers) < least:
        raise ValueError(f"{name} must be {length} numbers of at least {least}, not {numbers}")
    return numbers


def _axes(
    extents: Shape, kernel: Shape, auto_pad: str, pads: Ints, strides: Ints, dilations: Ints
) -> list[tuple[Dim, int, int, int, Dim, Dim]]:
    """For each axis: its extent, taps, stride, dilation and two pads."""
    rank = len(extents)
    if not rank or len(kernel) != rank:
        raise ValueError(f"a kernel of {len(kernel)} axes does not fit {rank} spatial axes")
    if auto_pad not in ("", "NOTSET", "VALID", *_SAME):
        raise ValueError(f"auto_pad '{auto_pad}' is not known")
    pads = _per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    taps = _per_axis("the kernel's shape", [int(dim) for dim in kernel], rank, 1)
    strides = _per_axis("strides", strides, rank, 1)
    dilations = _per_axis("dilations", dilations, rank, 1)
    return list(zip(extents, taps, strides, dilations, pads[:rank], pads[rank:], strict=True))


def _shared_out(padding: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    padding = dims.maximum(padding, 0)
    less, more = padding // 2, padding - padding // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def sweeps(
    require: Require,
    extents: Shape,
    kernel: Shape,
    auto_pad: str = "NOTSET",
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    ceil_mode: int = 0,
) -> list[Sweep]:
    """How a convolution or a pooling passes over an input with these spatial extents."""
    result = []
    for extent, taps, stride, dilation, before, after in _axes(
        extents, kernel, auto_pad, pads, strides, dilations
    ):
        span = (taps - 1) * dilation + 1
        room = extent + before + after - span
        if auto_pad in _SAME:
            count = dims.ceildiv(extent, stride)
            before, after = _shared_out((count - 1) * stride + span - extent, auto_pad)
        elif ceil_mode:
            # A last window that would start beyond the input is dropped.
            starts = dims.ceildiv(extent + before, stride)
            count = dims.minimum(dims.ceildiv(room, stride) + 1, starts)
        else:
            count = room // stride + 1
        require(dims.at_most(1, count), "extents {} are too small for kernel {}", extents, kernel)
        result.append(Sweep(extent, count, taps, stride, dilation, before, after))
    return result


def transposed_sweeps(
    require: Require,
    counts: Shape,
    kernel: Shape,
    auto_pad: str = "NOTSET",
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> list[Sweep]:
    """The sweeps over the output of a transposed convolution, one position per input element."""
    rank = len(counts)
    axes = _axes(counts, kernel, auto_pad, pads, strides, dilations)
    extras = _per_axis("output_padding", output_padding, rank, 0)
    wanted = output_shape and _per_axis("output_shape", output_shape[-rank:], rank, 1)
    result = []
    for axis, (count, taps, stride, dilation, before, after) in enumerate(axes):
        whole = (count - 1) * stride + (taps - 1) * dilation + 1 + extras[axis]
        extent = whole - before - after
        if wanted or auto_pad in _SAME:
            extent = wanted[axis] if wanted else count * stride
            before, after = _shared_out(whole - extent, auto_pad)
        fits = dims.at_most(1, dims.minimum(count, extent))
        require(fits, "extents {} are too small for kernel {}", counts, kernel)
        result.append(Sweep(extent, count, taps, stride, dilation, before, after))
    return result


def padded_extents(along: Sequence[Sweep]) -> list[int]:
    """Room for the input, the padding before it, and whatever the windows reach after it."""
    return [max(int(sweep.reach), int(sweep.before + sweep.extent)) for sweep in along]


def unpadded(x: Array, along: Sequence[Sweep]) -> Array:
    return x[..., *(slice(sweep.before, sweep.before + sweep.extent) for sweep in along)]


def padded(xp: ModuleType, x: Array, along: Sequence[Sweep], fill: float = 0) -> Array:
    shape = (*x.shape[:2], *padded_extents(along))
    if shape == x.shape:
        return x
    result = xp.full(shape, fill, x.dtype)
    unpadded(result, along)[...] = x
    return result


def windows(xp: ModuleType, x: Array, along: Sequence[Sweep], fill: float = 0) -> Array:
    """A view of shape [batch, channels, *taps, *positions]."""
    x = padded(xp, x, along, fill)
    steps = list(zip(along, x.strides[2:], strict=True))
    shape = [*x.shape[:2], *(sweep.taps for sweep in along), *(sweep.count for sweep in along)]
    between_taps = [step * sweep.dilation for sweep, step in steps]
    between_positions = [step * sweep.stride for sweep, step in steps]
    strides = [*x.strides[:2], *between_taps, *between_positions]
    return xp.lib.stride_tricks.as_strided(x, shape, strides)
