"""The kernels around a cuBLAS call, and a tiled product for what cuBLAS cannot take."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from plait.backends.cuda.code import THREADS, Code, Index
from plait.backends.cuda.values import Num, c_type
from plait.graph.types import FLOAT32, DType
from plait.kernels import specs
from plait.kernels.formulas import render

_SIDE = 16
"""A block's threads form a square, and each holds `_OWN` by `_OWN` sums."""
_OWN = 4
_TILE = _SIDE * _OWN
_DEPTH = 16


def list_rows(k: Code, spec: specs.Dense) -> None:
    """Copies each row, or window, into the group's matrix. The note is its first row there + 1."""
    with k.each_element([*spec.rows, *spec.depth]) as (flat, index):
        place = f"({k.note} - 1) * {math.prod(spec.depth)} + {flat}"
        k.assign(f"scratch[{place}]", k.at(spec.input, *index))


def finish_rows(k: Code, spec: specs.Dense) -> None:
    """Applies the formula to the member's rows of the group's sums."""
    with k.each_element([*spec.rows, spec.length]) as (flat, index):
        total = k.value(f"scratch[({k.note} - 1) * {spec.length} + {flat}]", FLOAT32)
        _store_result(k, spec, total, index)


def _store_result(k: Code, spec: specs.Dense, total: Num, index: Sequence[Index]) -> None:
    inputs = [total, *(k.load(operand, *index) for operand in spec.operands)]
    k.assign(k.at(spec.output, *index), render(k, spec.formula, inputs))


def integer_dense(k: Code, spec: specs.Dense) -> None:
    """cuBLAS has no product of unsigned bytes with signed ones."""
    *outer, height = spec.rows or (1,)
    weights = k.pointer(spec.weights, np.dtype(np.int8))
    with k.each_tile([*outer, height, spec.length], [_TILE, _TILE]) as (*batch, top, side):

        def row_index(row: Index) -> list[Index]:
            return [*batch, row] if spec.rows else []

        _multiply_tile(
            k,
            np.dtype(np.int32),
            (top, side),
            (k.extent(height), k.product(spec.depth), k.extent(spec.length)),
            lambda row, i: k.at(spec.input, *row_index(row), *k.unravel(i, spec.depth)),
            lambda i, column: f"{weights}[{i} * {spec.length} + {column}]",
            lambda row, column, total: _store_result(k, spec, total, [*row_index(row), column]),
        )


def matmul(k: Code, spec: specs.MatMul) -> None:
    with k.each_tile([*spec.rows, spec.height, spec.length], [_TILE, _TILE]) as (*batch, top, side):
        _multiply_tile(
            k,
            FLOAT32,
            (top, side),
            (k.extent(spec.height), k.extent(spec.depth), k.extent(spec.length)),
            lambda row, i: k.at(spec.left, *batch, row, i),
            lambda i, column: k.at(spec.right, *batch, i, column),
            lambda row, column, total: k.assign(k.at(spec.output, *batch, row, column), total),
        )


def _multiply_tile(
    k: Code,
    dtype: DType,
    corner: tuple[Num, Num],
    extents: tuple[str, str, str],
    left: Callable[[Num, Num], str],
    right: Callable[[Num, Num], str],
    store: Callable[[Num, Num, Num], None],
) -> None:
    """One block's tile. Both factors pass through shared memory, with zeros beyond their edges."""
    (top, side), (height, depth, length) = corner, extents
    lefts, rights = k.shared(dtype, _TILE, _DEPTH + 1), k.shared(dtype, _DEPTH, _TILE)
    down, along = f"threadIdx.x / {_SIDE}", f"threadIdx.x % {_SIDE}"

    def fetch(
        tile: str, width: int, first: Sequence[Index], ends: Sequence[str], read: Callable[..., str]
    ) -> None:
        with k.loop("threadIdx.x", _TILE * _DEPTH, THREADS) as flat:
            i, j = k.unravel(flat, [1, width])
            row, column = k.value(f"{first[0]} + {i}"), k.value(f"{first[1]} + {j}")
            k.assign(f"{tile}[{i}][{j}]", "0")
            with k.block(f"if ({row} < {ends[0]} && {column} < {ends[1]})"):
                k.assign(f"{tile}[{i}][{j}]", read(row, column))

    def each_sum() -> str:
        k.line("#pragma unroll")
        return f"for (int own = 0; own < {_OWN * _OWN}; ++own)"

    own_row, own_column = f"own / {_OWN} * {_SIDE} + {down}", f"own % {_OWN} * {_SIDE} + {along}"
    k.line(f"{c_type(dtype)} sums[{_OWN * _OWN}] = {{}};")
    with k.loop(0, depth, _DEPTH) as first:
        fetch(lefts, _DEPTH, (top, first), (height, depth), left)
        fetch(rights, _TILE, (first, side), (depth, length), right)
        k.barrier()
        with k.block(f"for (int i = 0; i < {_DEPTH}; ++i)"), k.block(each_sum()):
            a, b, total = (
                k.value(element, dtype)
                for element in (f"{lefts}[{own_row}][i]", f"{rights}[i][{own_column}]", "sums[own]")
            )
            k.assign("sums[own]", k.fma(a, b, total) if dtype == FLOAT32 else a * b + total)
        k.barrier()
    with k.block(each_sum()):
        row, column = k.value(f"{top} + {own_row}"), k.value(f"{side} + {own_column}")
        with k.block(f"if ({row} < {height} && {column} < {length})"):
            store(row, column, k.value("sums[own]", dtype))
