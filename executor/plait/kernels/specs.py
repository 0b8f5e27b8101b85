"""What each kind of kernel computes, down to its strides.

Lowering writes these with symbolic dims and buffers. `split_arguments` then moves all that varies
between runs into an argument list, and what is left is the key of the compiled code.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias

from plait.graph.dims import Dim, Expr
from plait.graph.types import DType
from plait.kernels.views import Buffer
from plait.ops.fused import Formula


@dataclass(frozen=True)
class Argument:
    """A place in a step's argument list."""

    index: int


Extent: TypeAlias = Dim | Argument
Extents: TypeAlias = tuple[Extent, ...]


@dataclass(frozen=True)
class Address:
    """`offset` counts bytes. As an argument it takes two places: a base, then the offset."""

    buffer: Buffer
    offset: Dim = 0


@dataclass(frozen=True)
class Operand:
    """A tensor, with one stride in elements for each loop of the kernel.

    One that `is_constant` is the same for every request.
    """

    address: Address | Argument
    dtype: DType
    strides: Extents
    is_constant: bool = False


@dataclass(frozen=True)
class Kernel:
    """Loops over `rows`, and writes `output` and nothing else."""

    rows: Extents
    output: Operand


@dataclass(frozen=True)
class Map(Kernel):
    """A formula at each of a row's `length` places. With no terms it is a copy."""

    length: Extent
    inputs: tuple[Operand, ...]
    formula: Formula


@dataclass(frozen=True)
class Gather(Kernel):
    """Copies `length` elements to each row, from where the row's index points along one axis."""

    length: Extent
    data: Operand
    indices: Operand
    axis_extent: Extent
    axis_stride: Extent


@dataclass(frozen=True)
class Reduce(Kernel):
    """Folds the `reduced` loops away. The input's loops are `rows`, `length`, then `reduced`."""

    length: Extent
    reduced: Extents
    input: Operand
    kind: str


@dataclass(frozen=True)
class Softmax(Kernel):
    length: Extent
    input: Operand
    logarithm: bool


@dataclass(frozen=True)
class Normalise(Kernel):
    """A layer norm if `centred`, else an RMS norm. `weights` are the scale and any bias."""

    length: Extent
    input: Operand
    weights: tuple[Operand, ...]
    epsilon: float
    centred: bool


@dataclass(frozen=True)
class Dense(Kernel):
    """Each row times packed weights, then a formula. One call serves a whole group of requests.

    A row of the input is a nest of `depth` loops, so that it can be a convolution's window.
    It holds float32, or uint8 in fours for int8 weights and int32 sums.
    """

    depth: tuple[int, ...]
    length: int
    input: Operand
    weights: Address | Argument
    operands: tuple[Operand, ...]
    formula: Formula


@dataclass(frozen=True)
class Slide:
    """Windows along one axis of an image. Tap t of place p reads `p * stride + t * dilation -
    before`, if that lies within `extent`. There are `count` places."""

    extent: Extent
    count: Extent
    taps: int
    stride: int
    dilation: int
    before: Extent


@dataclass(frozen=True)
class Window(Kernel):
    """Folds the taps of each place, in each of `length` channels apart, then a formula.

    Every operand's loops are `rows`, one for each of `slides`, then the channels. Taps outside
    the image are left out, also from the count of a "mean". With `weights`, which are laid out
    as [taps, channels], it is a depthwise convolution; without, a pooling of this `kind`.
    """

    length: Extent
    slides: tuple[Slide, ...]
    kind: Literal["sum", "mean", "max"]
    input: Operand
    weights: Address | Argument | None
    operands: tuple[Operand, ...]
    formula: Formula


@dataclass(frozen=True)
class Winograd(Kernel):
    """A convolution of `depth` channels to `length` by way of `winograd`, then a formula.

    The loops are those of `Window`. `patch` is the size of a patch along each of `slides`.
    """

    depth: int
    length: int
    slides: tuple[Slide, ...]
    patch: tuple[int, ...]
    input: Operand
    weights: Address | Argument
    operands: tuple[Operand, ...]
    formula: Formula


@dataclass(frozen=True)
class MatMul(Kernel):
    """For each of `rows`, a `height` by `depth` matrix times a `depth` by `length` one."""

    height: Extent
    depth: Extent
    length: Extent
    left: Operand
    right: Operand


@dataclass(frozen=True)
class Attention(Kernel):
    """`ScoredAttention` for each head in `rows`. Keys are `span` by `depth`, like queries."""

    height: Extent
    span: Extent
    depth: Extent
    length: Extent
    queries: Operand
    keys: Operand
    values: Operand
    operands: tuple[Operand, ...]
    formula: Formula


def split_arguments(kernel: Kernel, arguments: list[Dim | Buffer]) -> Kernel:
    """The kernel with an `Argument` for each address and dynamic dim, which join `arguments`.

    The extents and strides of the outer loops become arguments even when they are static. That
    costs next to nothing, and lets the layers of a network share their code.
    """
    places: dict[Dim, Argument] = {}
    outer = len(kernel.rows)

    def place(dim: Any) -> Any:
        if dim not in (0, 1) and dim not in places:
            places[dim] = Argument(len(arguments))
            arguments.append(dim)
        return places.get(dim, dim)

    def erase(part: Any) -> Any:
        if isinstance(part, Address):
            arguments.extend((part.buffer, part.offset))
            return Argument(len(arguments) - 2)
        if isinstance(part, Expr):
            return place(part)
        if isinstance(part, tuple):
            return tuple(map(erase, part))
        if isinstance(part, Operand):
            part = replace(part, strides=(*map(place, part.strides[:outer]), *part.strides[outer:]))
        if isinstance(part, Kernel | Operand | Slide):
            return replace(part, **{f.name: erase(getattr(part, f.name)) for f in fields(part)})
        return part

    erased: Kernel = erase(replace(kernel, rows=tuple(map(place, kernel.rows))))
    return erased


def operands_read(kernel: Kernel) -> Iterator[Operand]:
    for field in fields(kernel):
        part = getattr(kernel, field.name)
        for operand in part if isinstance(part, tuple) else (part,):
            if isinstance(operand, Operand) and field.name != "output":
                yield operand


def buffer_of(operand: Operand) -> Buffer:
    assert isinstance(operand.address, Address)
    return operand.address.buffer


def offset_of(operand: Operand) -> Dim:
    assert isinstance(operand.address, Address)
    return operand.address.offset
