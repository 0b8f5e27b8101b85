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
from plait.kernels import (
    lower_indices,
    lower_products,
    lower_resize,
    lower_scans,
    lower_sequences,
    lower_trees,
    specs,
)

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
    lower_indices.Count: indices.count,
    lower_indices.ByTuples: indices.by_tuples,
    lower_resize.Resample: resampling.resample,
    lower_scans.Position: scans.position,
    lower_scans.RunningSum: scans.running_sum,
    lower_scans.Calibrate: scans.calibrate,
    lower_sequences.Recurrence: sequences.recurrence,
    lower_sequences.Viterbi: sequences.viterbi,
    lower_products.WideMatMul: wide_products.wide_matmul,
    lower_trees.Forest: trees.forest,
}


def generate(kernel: specs.Kernel, target: Target) -> str:
    """The kernel as LLVM text."""
    code = KernelCode(target)
    _GENERATORS[type(kernel)](code, kernel)
    return code.finish()
