"""Descends decision trees with no branch on the data, several trees at a time."""

import operator
from functools import reduce

import numpy as np

from plait.backends.cpu.calls import KernelCode, Tensor, ceildiv
from plait.backends.cpu.code import Code
from plait.backends.cpu.values import Num, Pointer
from plait.graph.types import INT64
from plait.kernels.specs import SPLIT, Forest
from plait.ops.ml.trees import EQUAL, MISSING

_BLOCK_ROWS = 32
"""The most rows that meet a group of trees while it is in cache."""
_LONGEST_VECTOR = 32


def _descend(k: Code, splits: Num, row: Tensor, node: Num) -> Num:
    """The next node. A leaf stays where it is, and reads the first split for nothing."""
    record = splits + k.max(node, 0) * SPLIT.itemsize

    def field(name: str) -> Pointer:
        assert SPLIT.fields
        dtype, offset = SPLIT.fields[name][:2]
        return Pointer.at(record + offset, dtype.base)

    value, threshold = row.at(field("feature")[0]).pointer[0], field("threshold")[0]
    above, below, missing = (
        c.cast(INT64) for c in (value > threshold, value < threshold, value != value)
    )
    relation = above - below + missing * (MISSING - EQUAL) + EQUAL
    return k.where(node < 0, node, field("routes")[relation].cast(INT64))


def forest(k: KernelCode, spec: Forest) -> None:
    float64, length = np.dtype(np.float64), spec.length
    at_once = length if length <= _LONGEST_VECTOR else 0
    with k.each_request() as request:
        (rows,) = request.all(spec.rows)
        output, source = request.tensor(spec.output), request.tensor(spec.input)
        roots, splits = (request.pointer(table, INT64) for table in (spec.roots, spec.splits))
        leaves = Tensor(k, request.pointer(spec.leaves, float64), [length, 1])
        begin, end = k.share(rows)
        groups = request[spec.groups]
        with k.loop(0, ceildiv(end - begin, _BLOCK_ROWS)) as block, k.loop(0, groups) as group:
            first = begin + block * _BLOCK_ROWS
            with k.loop(first, k.min(first + _BLOCK_ROWS, end)) as row:
                nodes = [k.variable(roots[group * spec.abreast + n]) for n in range(spec.abreast)]
                with k.while_(lambda: reduce(operator.and_, (node.get() for node in nodes)) >= 0):
                    for node in nodes:
                        node.set(_descend(k, splits.address, source.at(row), node.get()))
                sums = output.at(row)
                for start, lanes in k.vectors(length, at_once):
                    total = k.where(group == 0, 0, sums.load(start, lanes))
                    for node in nodes:
                        total = total + leaves.at(~node.get()).load(start, lanes)
                    if spec.divisor != 1:
                        total = k.where(group + 1 == groups, total / spec.divisor, total)
                    sums.store(start, lanes, total)
