"""What each kind of kernel computes, down to its strides.

Lowering writes these with symbolic dims and buffers. A segment then moves all that varies
between runs into an argument list, and what is left is the key of the compiled code.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from plait.graph.dims import Dim
from plait.graph.types import DType
from plait.kernels.views import Buffer
from plait.ops.fused import Formula
from plait.ops.ml.trees import MEMBER
from plait.ops.nn.recurrent import Setting


@dataclass(frozen=True)
class Argument:
    """A place in a step's argument list."""

    index: int


type Extent = Dim | Argument
type Extents = tuple[Extent, ...]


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
class ByTuples(Kernel):
    """Copies `length` elements for each row, whose coordinates along `extents` are in `indices`.

    They point into `data` or, if it `scatters`, into the output, where the last row wins.
    """

    length: Extent
    data: Operand
    indices: Operand
    coordinate_stride: Extent
    extents: Extents
    axis_strides: Extents
    scatters: bool


@dataclass(frozen=True)
class Count(Kernel):
    """`length` numbers from `first` up. A Pad's `mode` folds them into `range(extent)`."""

    length: Extent
    first: Extent = 0
    extent: Extent = 0
    mode: str | None = None


@dataclass(frozen=True)
class Resample(Kernel):
    """Resizes the loops in `rows` from `extents`: to the nearest by a `rounding`, or by blending.

    The blend is linear unless it has a `cubic` coefficient. A scale of None is the extents' ratio.
    """

    length: Extent
    input: Operand
    extents: Extents
    scales: tuple[float | None, ...]
    transformation: str
    rounding: str | None
    cubic: float | None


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
class Position(Kernel):
    """Where each row has its `greatest` or least element or a NaN, first or `last`."""

    length: Extent
    input: Operand
    greatest: bool
    last: bool


@dataclass(frozen=True)
class RunningSum(Kernel):
    length: Extent
    input: Operand
    exclusive: bool


@dataclass(frozen=True)
class Calibrate(Kernel):
    """`QuantisationRange` of `length` adjacent elements."""

    length: Extent
    input: Operand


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
    word_depth: int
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
class WideMatMul(Kernel):
    """`MatMul` in float64."""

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


PANEL = 64
"""Recurrent weights lie in panels of this many columns."""


ACTIVATIONS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softsign": "Softsign",
    "softplus": "Softplus",
    "leakyrelu": "LeakyRelu",
    "hardsigmoid": "HardSigmoid",
}
"""The formula for each activation that kernels have."""


def product_widths(cell: str, size: int, variant: bool) -> list[int]:
    """The columns of each product that a step of the cell makes, in whole panels."""
    gates = {"RNN": [1], "LSTM": [4], "GRU": [3] if variant else [2, 1]}[cell]
    return [-(-count * size // PANEL) * PANEL for count in gates]


@dataclass(frozen=True)
class Recurrence(Kernel):
    """Runs a `cell` along each sequence. `rows` are the directions and the sequences.

    `bounds` holds each sequence's length or, if `ragged`, offsets into one shared axis of `steps`.
    `projected` is the input's part of the sums, and `state` has a row of working memory for each
    of `rows`, which starts with the hidden state and the cell's. `extras` are an LSTM's peepholes,
    or the bias that a GRU adds before its reset.
    """

    steps: Extent
    bounds: Operand | None
    ragged: bool
    length: int
    cell: str
    projected: Operand
    state: Operand
    initial: tuple[Operand | None, ...]
    weights: Address | Argument
    extras: Operand | None
    activations: tuple[Setting, ...]
    clip: float | None
    reverse: bool
    variant: bool
    """An LSTM's `input_forget`, or a GRU's `linear_before_reset`."""


@dataclass(frozen=True)
class Viterbi(Kernel):
    """The best path through `length` tags for each sequence, bounded as in `Recurrence`.

    `scores` and `history` are working memory: two rows for a sequence, and one for each step.
    """

    steps: Extent
    bounds: Operand
    ragged: bool
    length: int
    emissions: Operand
    transitions: Operand
    ends: tuple[Operand | None, ...]
    scores: Operand
    history: Operand


SPLIT = np.dtype(
    [("threshold", np.float64), ("feature", np.int64), ("routes", np.int32, MEMBER)], align=True
)
"""A split as kernels read it. Each route is the index of a split, or `~index` of a leaf."""


@dataclass(frozen=True)
class Forest(Kernel):
    """For each row, the sum of the `length` votes of the leaves that it reaches, over `divisor`.

    `roots` lists `groups` of trees that are descended `abreast`, to hide each other's latency.
    """

    length: int
    input: Operand
    groups: Extent
    abreast: int
    roots: Address | Argument
    splits: Address | Argument
    leaves: Address | Argument
    divisor: int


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
