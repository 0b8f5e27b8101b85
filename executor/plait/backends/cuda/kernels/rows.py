"""Kernels that fold a row. A team of threads shares each, in an order that the spec fixes."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from plait.backends.cuda.code import A_BLOCK, A_COLUMN, A_WARP, Code, Team
from plait.backends.cuda.values import Num
from plait.graph.types import FLOAT32, DType
from plait.kernels import formulas, specs
from plait.kernels.specs import Extent

_LONGEST_FOR_A_WARP = 1024


def _team_for(*extents: Extent) -> Team:
    static = [extent for extent in extents if isinstance(extent, int)]
    is_short = len(static) == len(extents) and math.prod(static) <= _LONGEST_FOR_A_WARP
    return A_WARP if is_short else A_BLOCK


class _Row:
    def __init__(self, k: Code, team: Team, length: str) -> None:
        self._k, self._team, self._length = k, team, length

    def fold(
        self,
        element: Callable[[str], Num],
        combine: Callable[[Num, Num], Num] = operator.add,
        neutral: float = 0,
        dtype: DType = FLOAT32,
    ) -> Num:
        k, team = self._k, self._team
        part = k.variable(neutral, dtype)
        with k.loop(team.rank, self._length, team.size) as place:
            k.assign(part, combine(part, element(place)))
        return k.across(team, part, combine)

    @contextmanager
    def each_place(self, real: Num) -> Iterator[str]:
        k, team = self._k, self._team
        with k.block(f"if ({real})"), k.loop(team.rank, self._length, team.size) as place:
            yield place


def softmax(k: Code, spec: specs.Softmax) -> None:
    is_strided = spec.input.strides[-1] != 1 and 1 in spec.input.strides
    team = A_COLUMN if is_strided else _team_for(spec.length)
    row = _Row(k, team, k.extent(spec.length))
    with k.each_team(spec.rows, team) as (real, index):
        element = partial(k.load, spec.input, *index)
        # A NaN is passed over here, and spoils the sum instead.
        peak = row.fold(element, partial(formulas.at_least, k), -math.inf)

        def lowered(place: str) -> Num:
            return element(place) - peak

        if spec.logarithm:
            # The peak's own 1 would round away a tiny rest, so it stays out of the sum.
            ties = row.fold(lambda place: k.cast(lowered(place) == 0, FLOAT32))
            rest = row.fold(lambda place: k.where((x := lowered(place)) == 0, 0, k.exp(x)))
            total = k.apply("log1p", rest + (ties - 1))
        else:
            total = row.fold(lambda place: k.exp(lowered(place)))
        with row.each_place(real) as place:
            result = lowered(place) - total if spec.logarithm else k.exp(lowered(place)) / total
            k.assign(k.at(spec.output, *index, place), result)


def normalise(k: Code, spec: specs.Normalise) -> None:
    team = _team_for(spec.length)
    row, count = _Row(k, team, k.extent(spec.length)), k.value(k.extent(spec.length), FLOAT32)
    with k.each_team(spec.rows, team) as (real, index):
        element = partial(k.load, spec.input, *index)
        mean = row.fold(element) / count if spec.centred else 0
        squares = row.fold(lambda place: (deviation := element(place) - mean) * deviation)
        factor = 1 / k.apply("sqrt", squares / count + spec.epsilon)
        with row.each_place(real) as place:
            scale, *bias = (k.load(weight, *index, place) for weight in spec.weights)
            y = (element(place) - mean) * factor * scale
            k.assign(k.at(spec.output, *index, place), y + bias[0] if bias else y)


def calibrate(k: Code, spec: specs.Calibrate) -> None:
    row = _Row(k, A_BLOCK, k.extent(spec.length))
    with k.each_team([], A_BLOCK):
        low, high = (
            row.fold(partial(k.load, spec.input), partial(extreme, k))
            for extreme in (formulas.minimum, formulas.maximum)
        )
        scale = k.where(high == low, 1, (high - low) / 255)
        zero = k.apply("rint", -low / scale)
        with k.block("if (threadIdx.x == 0)"):
            k.assign(k.at(spec.output, 0), scale)
            k.assign(k.at(spec.output, 1), k.where(zero > 0, formulas.at_most(k, zero, 255), 0))


def reduce(k: Code, spec: specs.Reduce) -> None:
    """Adjacent threads read the reduced elements if those are adjacent, else adjacent results."""
    along_results = spec.input.strides[-1] != 1 and spec.length != 1
    team = A_COLUMN if along_results else _team_for(*spec.reduced)
    dtype, count = spec.input.dtype, k.product(spec.reduced)
    extreme = {"Max": formulas.maximum, "Min": formulas.minimum}.get(spec.kind)
    # Rounding would pile up in a thread's long chain of sums.
    wide = np.dtype(np.float64) if dtype == FLOAT32 and not extreme else dtype
    neutral = {"Max": -math.inf, "Min": math.inf}.get(spec.kind, 0)
    if dtype.kind != "f" and extreme:
        neutral = np.iinfo(dtype).min if spec.kind == "Max" else np.iinfo(dtype).max
    with k.each_team([*spec.rows, spec.length], team) as (real, index):

        def element(flat: str) -> Num:
            x = k.load(spec.input, *index, *k.unravel(flat, spec.reduced))
            if spec.kind in ("SumSquare", "L2"):
                x = x * x
            return k.cast(k.apply("fabs", x) if spec.kind == "L1" else x, wide)

        combine = partial(extreme, k) if extreme else operator.add
        total = k.cast(_Row(k, team, count).fold(element, combine, neutral, wide), dtype)
        if spec.kind == "Mean":
            total = total / k.value(count, dtype)
        with k.block(f"if ({real} && {team.rank} == 0)"):
            result = k.apply("sqrt", total) if spec.kind == "L2" else total
            k.assign(k.at(spec.output, *index), result)
