"""The generators of machine code, one for each kind of kernel."""

from collections.abc import Callable
from typing import Any

from plait.backends.cpu.calls import KernelCode
from plait.backends.cpu.kernels import (
    attention,
    dense,
    indices,
    maps,
    patches,
    products,
    resampling,
    rows,
    scans,
    sequences,
    trees,
    wide_products,
    windows,
)
from plait.backends.cpu.target import Target
from plait.kernels import specs

_GENERATORS: dict[type[specs.Kernel], Callable[[KernelCode, Any], None]] = {
    specs.Map: maps.map_,
    specs.Gather: maps.gather,
    specs.Reduce: rows.reduce,
    specs.Softmax: rows.softmax,
    specs.Normalise: rows.normalise,
    specs.Dense: dense.dense,
    specs.Window: windows.window,
    specs.Winograd: patches.convolve,
    specs.MatMul: products.matmul,
    specs.Attention: attention.attention,
    specs.Count: indices.count,
    specs.ByTuples: indices.by_tuples,
    specs.Resample: resampling.resample,
    specs.Position: scans.position,
    specs.RunningSum: scans.running_sum,
    specs.Calibrate: scans.calibrate,
    specs.Recurrence: sequences.recurrence,
    specs.Viterbi: sequences.viterbi,
    specs.WideMatMul: wide_products.wide_matmul,
    specs.Forest: trees.forest,
}


def generate(kernel: specs.Kernel, target: Target) -> str:
    """The kernel as LLVM text."""
    code = KernelCode(target)
    _GENERATORS[type(kernel)](code, kernel)
    return code.finish()
